"""What the steps of the multi-label methods cost, in nanoseconds of one core."""

BINNED_SCORE = 8.0  # scoring and binning one label of one row, for a threshold
MATCH = 15.0  # choosing and recording one between two labels, beside its dot product
LISTED_LABEL = 4.0  # comparing one with the truth
LOGARITHM = 8.0  # of a probability
PRODUCT_TERM = 4.0  # of two sparse matrices
GATHERED_ENTRY = 1.5  # of a sparse row, in a product with a wide vector
