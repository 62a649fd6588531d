"""A proximal Newton method, for a penalty that holds weights at zero."""
