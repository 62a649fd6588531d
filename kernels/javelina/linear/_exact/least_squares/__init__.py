"""The squared loss with a free intercept, whose Hessian never changes and so is worth keeping."""
