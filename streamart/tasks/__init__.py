"""What differs between learning tasks: how targets and predictions map to a kernel's floats."""
