"""Solvers that run to a linear model's optimum.

`fit` turns a table and its `targets` into problems, and `solve` hands each to a solver. The four
solvers have a package each, whose `solver` module offers `solve(problem, state, control)`.
"""
