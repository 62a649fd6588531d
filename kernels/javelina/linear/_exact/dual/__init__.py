"""Dual coordinate descent, for well conditioned problems and for batches of small ones."""
