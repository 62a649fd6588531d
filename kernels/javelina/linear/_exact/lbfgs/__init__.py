"""L-BFGS on factored Hessians, for a smooth loss on dense or short rows."""
