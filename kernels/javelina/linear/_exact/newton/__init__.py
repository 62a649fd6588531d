"""A truncated Newton method, for long sparse rows and for losses with a corner."""
