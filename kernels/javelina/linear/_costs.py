"""What the steps of the linear solvers cost, in nanoseconds of one core."""

CODED_ROW = 4.0  # for its labels to become bits

# A sweep of dual descent.
SWEEP = 40_000.0
SWEPT_ROW = 50.0
SWEPT_DENSE_ENTRY = 0.4
SWEPT_SPARSE_ENTRY = 1.5
DIVIDED_SWEEP = 5e6  # a shorter one stays on one thread, with the same bits at any count
LONE_PROBLEM = 3e6  # to set up and steer a problem outside a batch

# A pass of L-BFGS, and a Hessian.
CALLS = 10_000.0  # Python's part of either
TILED_ROW = 4.0
TILED_ENTRY = 0.3  # its copy into a tile
PRODUCTS = 0.16  # an entry's two multiply-adds for an output
LOSS = 5.0  # of a row, for an output
DRAWN_ROW = 3.0  # its turn in the sampling
SAMPLED_ROW = 25.0
GRAM_ENTRY = 0.035  # of a symmetric outer product
CHOLESKY = 0.02  # times the width cubed
THREADED_PASS = 800_000.0  # a shorter one gains nothing from a second thread
LONGEST_BAND = 50e6  # of a Hessian, so that Ctrl-C is prompt

# A pass of Newton's method.
NEWTON_ROW = 5.0
NEWTON_ENTRY = 0.5
EIGENVECTORS = 0.3  # of a symmetric matrix, times its width cubed

# SGD and Pegasos.
ORDERED_ROW = 2.0  # beside its entries
SHUFFLED_ROW = 20.0  # the wait for it
ELASTIC_FEATURE = 8.0  # its part of an elastic update
