"""The metrics of `evaluate`, of a run and of each of its keys."""
