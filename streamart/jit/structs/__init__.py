"""Structs of named arrays and scalars, in memory that Python and kernels share."""
