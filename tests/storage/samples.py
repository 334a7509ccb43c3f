"""Rows that exercise every component of a model, and the names of the models."""

import random

import streamart
from streamart.base import StreamClassifier

MODEL_NAMES = [
    name
    for name in streamart.__all__
    if name[0].isupper() and issubclass(getattr(streamart, name), StreamClassifier)
]


def generate_mixed_rows(n_rows, seed=0):
    """Return overlapping classes with text, missing values, and a later new feature and class.

    The fixtures depend on these rows, so only `random()` is used, which is stable across releases.
    """
    draw = random.Random(seed).random
    rows = []
    for i in range(n_rows):
        k = int(draw() * (3 if i > n_rows // 3 else 2))
        x = {
            "a": k + 1.5 * draw(),
            "b": 100 * (k % 2 + draw()),
            "c": draw() if draw() < 0.8 else None,
            "colour": ["red", "green", "blue"][(k + (draw() < 0.3)) % 3],
        }
        if i > n_rows // 2:
            x["late"] = k - draw()
        rows.append((x, f"class {k}"))
    return rows
