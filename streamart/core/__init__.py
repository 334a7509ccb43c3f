"""The compiled state that all models share, and the loop that runs a model over encoded rows."""
