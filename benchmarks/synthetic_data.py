"""Seeded synthetic datasets of different shapes, for timing."""

import numpy as np

from benchmarks.streams import Rows


def generate_numeric_rows(
    n_rows: int, n_features: int = 10, n_classes: int = 4, missing_rate: float = 0
) -> Rows:
    """Return overlapping Gaussian classes, with at most 20 informative features."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(n_classes, n_features)) * 3 / np.sqrt(min(n_features, 20))
    centers[:, rng.permutation(n_features)[20:]] = 0
    labels = rng.integers(n_classes, size=n_rows)
    values = centers[labels] + rng.normal(size=(n_rows, n_features))
    names = [f"x{i}" for i in range(n_features)]
    rows = [dict(zip(names, row, strict=True)) for row in values.tolist()]
    if missing_rate:
        rows = [{k: v for k, v in x.items() if rng.random() > missing_rate} for x in rows]
    return list(zip(rows, labels.tolist(), strict=True))


def generate_nominal_rows(n_rows: int) -> Rows:
    """Return 10 features of 20 categories. Three are correlated with the class."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=n_rows)
    codes = rng.integers(20, size=(n_rows, 10))
    is_biased = rng.random((n_rows, 3)) < 0.6
    codes[:, :3] = np.where(is_biased, codes[:, :3] // 4 * 4 + labels[:, None], codes[:, :3])
    rows = [{f"t{i}": f"word{code}" for i, code in enumerate(row)} for row in codes.tolist()]
    return list(zip(rows, labels.tolist(), strict=True))


def generate_sparse_rows(n_rows: int) -> Rows:
    """Return bags of about 20 tokens out of 5,000, with a range of topic tokens per class."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=n_rows)
    common = (5000 ** rng.random((n_rows, 16))).astype(int)
    topical = 1000 + 50 * labels[:, None] + rng.integers(70, size=(n_rows, 4))
    rows = [{f"w{w}": 1 for w in row} for row in np.hstack([common, topical]).tolist()]
    return list(zip(rows, labels.tolist(), strict=True))


DATASET_FACTORIES = {
    "100 rows": lambda: generate_numeric_rows(100),
    "2 features": lambda: generate_numeric_rows(10_000, 2, 2),
    "10 features": lambda: generate_numeric_rows(10_000),
    "100 features": lambda: generate_numeric_rows(5000, 100),
    "5,000 features": lambda: generate_numeric_rows(600, 5000),
    "500 classes": lambda: generate_numeric_rows(3000, 20, 500),
    "text": lambda: generate_nominal_rows(3000),
    "sparse": lambda: generate_sparse_rows(3000),
    "half missing": lambda: generate_numeric_rows(5000, 20, missing_rate=0.5),
}
