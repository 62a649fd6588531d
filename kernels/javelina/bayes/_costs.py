"""What the steps of naive Bayes cost, in nanoseconds of one core."""

SCORED_ENTRY = 0.48  # of a dense row, for a panel of classes
