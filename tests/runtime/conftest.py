collect_ignore = ["preload.py"]  # It has no doctest, and importing it compiles two models.
