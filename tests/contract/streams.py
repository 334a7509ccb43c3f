"""Small seeded streams, and helpers to train, score and compare models."""

import functools

import numpy as np


def make_blobs(n_rows=1500, noise=0.5, n_classes=3, n_features=4, seed=0):
    """Return Gaussian classes at the corners of a cube of side 3, as new dicts on every call."""
    return [(x.copy(), y) for x, y in _generate_blobs(n_rows, noise, n_classes, n_features, seed)]


@functools.lru_cache(16)
def _generate_blobs(n_rows, noise, n_classes, n_features, seed):
    rng = np.random.default_rng(seed)
    corners = np.array([[3 * (k >> i % 3 & 1) for i in range(n_features)] for k in range(8)])
    labels = rng.integers(n_classes, size=n_rows)
    points = corners[labels] + noise * rng.normal(size=(n_rows, n_features))
    return [
        ({f"x{i}": v for i, v in enumerate(point)}, f"c{k}")
        for point, k in zip(points.tolist(), labels, strict=True)
    ]


def edit_rows(rows, edit):
    """Return copies of `rows` with `edit(i, x)` merged into each."""
    return [(x | edit(i, x), y) for i, (x, y) in enumerate(rows)]


def collect_probabilities(model, rows):
    """Return the probabilities of each row, predicted before it is learned."""
    probabilities = []
    for x, y in rows:
        probabilities.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    return probabilities


def compute_accuracy(model, rows, last_n_rows=None):
    """Return the test-then-train accuracy on all `rows`, or on the `last_n_rows`."""
    is_correct = []
    for x, y in rows:
        is_correct.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    return np.mean(is_correct[-(last_n_rows or len(rows)) :])


def train_model(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    return model


def get_learned_state(model):
    """Return the columns, labels, categories and state of `model`, for exact comparison."""
    snapshot = model.snapshot()
    values = {k: (np.shape(v), np.asarray(v).tobytes()) for k, v in snapshot.state.items()}
    return snapshot.columns, snapshot.labels, snapshot.categories, values
