"""With fixed bounds and no node limit, the models equal artlib's."""

import artlib
import numpy as np
import pandas as pd
import pytest

from streamart import FuzzyARTMAP, GaussianARTMAP, HypersphereARTMAP

N_FEATURES = 4
SIGMA = 0.15


def generate_overlapping_classes(n_rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)
    points = np.eye(N_FEATURES)[y] + 0.7 * rng.normal(size=(n_rows, N_FEATURES))
    return 1 / (1 + np.exp(-points)), y


def complement_code(X):
    return np.hstack([X, 1 - X])


def build_fuzzy_case(*args):
    """Return the model class, its arguments, artlib's module and a node-to-weights function."""

    def get_weights(node):
        return [*node.low.values(), *(1 - high for high in node.high.values())]

    return FuzzyARTMAP, args, artlib.FuzzyART(*args), get_weights


def build_gaussian_case(vigilance, choice):
    def get_weights(node):
        return [*node.centre.values(), *(node.high[c] - node.centre[c] for c in range(N_FEATURES))]

    module = artlib.GaussianART(vigilance, np.full(N_FEATURES, SIGMA), choice)
    return GaussianARTMAP, (vigilance, choice, SIGMA), module, get_weights


def build_hypersphere_case(*args):
    def get_weights(node):
        return [*node.centre.values(), node.high[0] - node.centre[0]]

    return HypersphereARTMAP, args, artlib.HypersphereART(*args), get_weights


@pytest.mark.parametrize("rule", ["MT+", "MT-", "MT0", "MT1", "MT~"])
@pytest.mark.parametrize(
    ("build_case", "params", "epsilon"),
    [
        (build_fuzzy_case, (0.6, 1e-10, 1.0), 1e-10),
        (build_fuzzy_case, (0.75, 0.1, 0.4), 0.05),
        (build_gaussian_case, (0.0, 1e-10), 1e-10),
        (build_gaussian_case, (0.1, 1e-3), 0.05),
        (build_hypersphere_case, (0.6, 1e-10, 1.0, 1.0), 1e-10),
        (build_hypersphere_case, (0.8, 0.1, 0.4, 1.5), 0.05),
    ],
)
def test_nodes_and_predictions_match_artlib(build_case, params, epsilon, rule):
    model_class, args, module, get_weights = build_case(*params)
    search = {"match_tracking": rule, "epsilon": epsilon}
    model = model_class(*args, **search, bounds=(0, 1), max_nodes=None)
    encode = complement_code if model_class is FuzzyARTMAP else np.array
    X, y = generate_overlapping_classes(250, seed=0)
    X_test, _ = generate_overlapping_classes(60, seed=1)
    oracle = artlib.SimpleARTMAP(module).fit(encode(X), y, **search)
    model.learn_many(pd.DataFrame(X), y)

    nodes = model.nodes()
    assert [node.label for node in nodes] == [oracle.map[j] for j in range(oracle.n_clusters)]
    assert [node.support for node in nodes] == np.bincount(oracle.labels_a).tolist()
    weights = np.array([get_weights(node) for node in nodes])
    np.testing.assert_allclose(weights, np.array(module.W)[:, : weights.shape[1]], atol=1e-9)
    predictions = model.predict_many(pd.DataFrame(X_test))
    assert predictions.tolist() == oracle.predict(encode(X_test)).tolist()


def test_default_parameters_match_artlib_cpp_backend_on_long_stream():
    model = FuzzyARTMAP(bounds=(0, 1), max_nodes=None)
    X, y = generate_overlapping_classes(7000, seed=2)
    encoded = complement_code(X)
    oracle = artlib.FuzzyARTMAP(model.vigilance, model.choice, model.learning_rate).fit(encoded, y)
    model.learn_many(pd.DataFrame(X), y)
    assert model.n_nodes == oracle.n_clusters > 1000
    assert model.predict_many(pd.DataFrame(X)).tolist() == oracle.predict(encoded).tolist()
