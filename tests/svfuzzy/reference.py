"""Reference implementations based on libsvm and NumPy, and small data sets."""

import numpy as np
from sklearn.svm import SVC


def make_gaussian_classes(n_rows=120, n_classes=2, n_features=3, separation=1.5, seed=0):
    """Return overlapping Gaussian classes, which first appear in the order 0, 1, 2..."""
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(n_classes), rng.integers(n_classes, size=n_rows - n_classes)])
    centers = separation * np.eye(n_classes, n_features)
    return centers[y] + rng.normal(size=(n_rows, n_features)), y


def to_rows(X):
    return [dict(enumerate(x)) for x in np.asarray(X).tolist()]


def learn_stream(model, X, y):
    for x, label in zip(X if isinstance(X, list) else to_rows(X), y, strict=True):
        model.learn_one(x, label)
    return model


def compute_decisions(model, X):
    """Return the decision values, with shape (rows, classes)."""
    rows = X if isinstance(X, list) else to_rows(X)
    return np.array([[d[c] for c in sorted(d)] for d in map(model.decision_one, rows)])


def compute_gram(A, B, width):
    return np.exp(-((A[:, None] - B) ** 2).sum(axis=2) / (2 * width**2))


def fit_libsvm(X, y, width, C=10, w=None):
    return SVC(C=C, gamma=0.5 / width**2, tol=1e-9).fit(X, y, sample_weight=w)


def compute_ovr_decisions(X, y, queries, width, C=10, w=None):
    svms = [fit_libsvm(X, y == c, width, C, w) for c in np.unique(y)]
    return np.array([svm.decision_function(queries) for svm in svms]).T


def get_coefficients(svm, n_rows):
    beta = np.zeros(n_rows)
    beta[svm.support_] = svm.dual_coef_[0]
    return beta


def compute_span_decisions(K, beta, bias, C):
    """Return f(x_p) - β_p S_p², from the inverse of the bordered matrix."""
    free = np.flatnonzero((beta != 0) & (abs(beta) < C))
    bordered = np.pad(K[np.ix_(free, free)], (0, 1), constant_values=1)
    bordered[-1, -1] = 0
    inverse = np.linalg.inv(bordered)
    V = np.vstack([K[free], np.ones(len(K))])
    spans = 1 - (V * (inverse @ V)).sum(axis=0)
    spans[free] = 1 / inverse.diagonal()[:-1]
    return K @ beta + bias - beta * spans


def compute_loo_error(X, y, width, C=10):
    n_errors = 0
    for p in range(len(X)):
        mask = np.arange(len(X)) != p
        n_errors += compute_ovr_decisions(X[mask], y[mask], X[[p]], width, C).argmax() != y[p]
    return n_errors / len(X)
