"""Parses feature values and encodes them as the floats of an `InputBatch`."""
