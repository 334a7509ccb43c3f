"""SIMD and numeric routines that do not depend on a model."""
