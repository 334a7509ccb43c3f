"""Unit-free forms of a row: a list of normalized features, and a point on axes."""
