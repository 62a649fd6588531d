"""Classifier chains and label powersets, as adapters under binary relevance's own methods."""
