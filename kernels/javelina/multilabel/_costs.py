"""What the steps of the multi-label methods cost, in nanoseconds of one core."""

BINNED_SCORE = 8.0  # One label of one row is scored and binned for a threshold.
MATCH = 15.0  # A match of two labels is chosen and recorded, apart from its dot product.
LISTED_LABEL = 4.0  # A listed label is compared with the truth.
LOGARITHM = 8.0  # The logarithm of a probability is taken.
PRODUCT_TERM = 4.0  # One term is added to a product of two sparse matrices.
GATHERED_ENTRY = 1.5  # An entry of a sparse row meets its place in a wide vector.
