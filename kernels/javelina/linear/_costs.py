"""What the steps of the linear solvers cost, in nanoseconds of one core."""

CODED_ROW = 4.0  # A row's labels become bits.

# A sweep of dual descent pays these.
SWEEP = 40_000.0
SWEPT_ROW = 50.0
SWEPT_DENSE_ENTRY = 0.4
SWEPT_SPARSE_ENTRY = 1.5
DIVIDED_SWEEP = 5e6  # A shorter sweep stays on one thread, with the same bits at any count.
LONE_PROBLEM = 3e6  # Python sets up and steers a problem that is outside a batch.

# A pass of L-BFGS and its Hessian pay these.
CALLS = 10_000.0  # This is Python's part of a pass or of a Hessian.
TILED_ROW = 4.0
TILED_ENTRY = 0.3  # The entry is copied into a tile.
PRODUCTS = 0.16  # An entry takes two multiply-adds for each output.
LOSS = 5.0  # A row pays this for each output.
DRAWN_ROW = 3.0  # Every row is considered for the sample.
SAMPLED_ROW = 25.0
GRAM_ENTRY = 0.035  # A symmetric outer product pays this for each entry.
CHOLESKY = 0.02  # A factor costs this times the width cubed.
THREADED_PASS = 800_000.0  # A shorter pass gains nothing from a second thread.
LONGEST_BAND = 50e6  # A longer part of a Hessian would delay Ctrl-C.

# A pass of Newton's method pays these.
NEWTON_ROW = 5.0
NEWTON_ENTRY = 0.5
EIGENVECTORS = 0.3  # A symmetric matrix's cost this times its width cubed.

# SGD and Pegasos pay these.
ORDERED_ROW = 2.0  # A row costs this beside its entries.
SHUFFLED_ROW = 20.0  # A row in random order must be waited for.
ELASTIC_FEATURE = 8.0  # An elastic update pays this for each feature.
