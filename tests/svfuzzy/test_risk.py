"""Risk estimates, width selection and probability calibration."""

import pickle

import numpy as np
import pytest
from scipy import optimize, special

from streamart import SVFuzzyClassifier
from streamart.svfuzzy.span import BATCH_COST_BUDGET, CALIBRATION_PRIOR_WEIGHT
from tests.contract.streams import get_learned_state
from tests.svfuzzy import reference
from tests.svfuzzy.reference import learn_stream, make_gaussian_classes, to_rows


def fit_model(X, y, width, C=10):
    return SVFuzzyClassifier(len(X), C=C, width=width, scale=False).fit(X, y)


def get_loo_decisions(model):
    compiled = model._compiled_model
    return compiled.span_estimator.loo_decisions[: len(model.classes), : compiled.window.n_rows]


def compute_span_decisions(model, K, C):
    betas, biases = model._compiled_model.betas[:, : len(K)], model._compiled_model.biases
    classes = range(len(model.classes))
    return np.array([reference.compute_span_decisions(K, betas[c], biases[c], C) for c in classes])


def make_checkerboard(n_rows, seed=0):
    X = np.random.default_rng(seed).random((n_rows, 2))
    return X, (X * 4).astype(int).sum(axis=1) % 2


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("width", "C"), [(0.5, 10), (1, 10), (0.7, 1)])
def test_spans_match_bordered_inverse(n_classes, width, C):
    X, y = make_gaussian_classes(n_classes=n_classes)
    model, K = fit_model(X, y, width, C), reference.compute_gram(X, X, width)
    expected = compute_span_decisions(model, K, C)
    assert get_loo_decisions(model) == pytest.approx(expected, abs=1e-5)
    assert model.predicted_risk == pytest.approx(np.mean(expected.argmax(axis=0) != y))


def test_span_is_exact_when_support_set_is_unchanged():
    X, y = make_gaussian_classes(80)
    values = get_loo_decisions(fit_model(X, y, 0.2, 1))[1]
    beta = reference.get_coefficients(reference.fit_libsvm(X, y, 0.2, 1), len(X))
    vector_types = (beta != 0) * 1 + (abs(beta) == 1)
    checked_types = []
    for p in np.flatnonzero(beta):
        mask = np.arange(len(X)) != p
        svm = reference.fit_libsvm(X[mask], y[mask], 0.2, 1)
        loo_beta = reference.get_coefficients(svm, len(X) - 1)
        if ((loo_beta != 0) * 1 + (abs(loo_beta) == 1) == vector_types[mask]).all():
            assert values[p] == pytest.approx(svm.decision_function(X[[p]])[0], abs=1e-4)
            checked_types.append(vector_types[p])
    assert set(checked_types) == {1, 2}  # both free and bounded vectors


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("width", [0.5, 1, 2])
def test_span_estimate_is_near_brute_force(n_classes, width):
    X, y = make_gaussian_classes(120, n_classes, n_features=5)
    expected = reference.compute_loo_error(X, y, width)
    assert fit_model(X, y, width).predicted_risk == pytest.approx(expected, abs=0.05)


def test_span_estimate_tolerates_duplicate_rows():
    X, y = make_gaussian_classes(80)
    X, y = np.vstack([X, X[:30]]), np.concatenate([y, y[:20], 1 - y[20:30]])
    expected = reference.compute_loo_error(X, y, 1)
    assert fit_model(X, y, 1).predicted_risk == pytest.approx(expected, abs=0.06)


def test_truncated_basis_is_near_full_estimate():
    X, y = make_gaussian_classes(400, n_classes=30, n_features=30, separation=4)
    model, K = fit_model(X, y, 3), reference.compute_gram(X, X, 3)
    betas = model._compiled_model.betas[:30, :400]
    assert (betas != 0).sum(axis=1).mean() > (BATCH_COST_BUDGET * 400 / 30) ** (1 / 3)
    decisions = compute_span_decisions(model, K, 10)
    assert model.predicted_risk == pytest.approx(np.mean(decisions.argmax(axis=0) != y), abs=0.01)


def test_every_support_vector_is_an_error_without_free_vectors():
    model = fit_model(np.array([[0.0], [1], [2], [3]]), [0, 0, 1, 1], 1, C=0.01)
    assert model.predicted_risk == 1


def test_risk_estimates_match_the_papers_formulas():
    X, y = make_gaussian_classes(60)
    K, svm, signs = reference.compute_gram(X, X, 1), reference.fit_libsvm(X, y, 1), 2 * y - 1
    beta, f, sv = reference.get_coefficients(svm, 60), svm.decision_function(X), svm.support_
    literal = signs[sv] * f[sv] <= abs(beta[sv]) / np.linalg.inv(K[np.ix_(sv, sv)]).diagonal()
    sphere = optimize.minimize(
        lambda weights: weights @ K @ weights,
        np.full(60, 1 / 60),
        bounds=[(0, 1)] * 60,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    )
    vc_dimension = (1 - sphere.fun) * beta @ K @ beta
    h = min(vc_dimension, 60)
    confidence = np.sqrt((h * (np.log(120 / h) + 1) - np.log(0.05 / 4)) / 60)
    loo_decisions = reference.compute_span_decisions(K, beta, svm.intercept_, 10)
    expected = {
        "span": np.mean(signs * loo_decisions <= 0),
        "literal": literal.sum() / 60,
        "radius_margin": vc_dimension / 60,
        "vc_bound": np.mean(signs * f <= 0) + confidence,
        "support_vectors": len(sv) / 60,
    }
    assert fit_model(X, y, 1).risk_estimates() == pytest.approx(expected, rel=2e-3)


def test_risk_estimates_do_not_change_the_model():
    X, y = make_gaussian_classes(400, 3)
    model = learn_stream(SVFuzzyClassifier(100), X[:233], y[:233])
    restored = pickle.loads(pickle.dumps(model))
    assert restored.risk_estimates() == model.risk_estimates()
    control = learn_stream(SVFuzzyClassifier(100), X, y)
    assert get_learned_state(learn_stream(restored, X[233:], y[233:])) == get_learned_state(control)


def test_fit_selects_width_with_minimum_penalized_risk():
    X, y = make_checkerboard(200)
    widths = 2 ** (np.arange(-6, 5) / 2)
    risks = np.array([SVFuzzyClassifier(width=w).fit(X, y).predicted_risk for w in widths])
    best = np.argmin(risks + 0.01 * abs(np.arange(-6, 5) + 1))
    model = SVFuzzyClassifier().fit(X, y)
    assert model.current_width == pytest.approx(widths[best])
    assert model.current_width < 0.5
    assert model.predicted_risk == pytest.approx(risks[best])


def test_width_adapts_to_concept_drift():
    X, y = make_checkerboard(3000)
    model, widths = SVFuzzyClassifier(), []
    for labels in (X[:, 0] > 0.5, y == 1, X[:, 0] > 0.5):
        widths.append(learn_stream(model, X, labels).current_width)
        assert model.predicted_risk < 0.15
    assert widths[1] < 0.4 < min(widths[0], widths[2])


def test_width_search_needs_minimum_row_count():
    X, y = make_checkerboard(49)
    assert learn_stream(SVFuzzyClassifier(), X, y).current_width == pytest.approx(2**-0.5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_temperature_minimizes_loo_log_loss(n_classes):
    X, y = make_gaussian_classes(300, n_classes, 4)
    model = fit_model(X, y, 2)

    def compute_loss(t):
        log_probabilities = special.log_softmax(t * get_loo_decisions(model), axis=0)
        return (
            CALIBRATION_PRIOR_WEIGHT * (t - 1) ** 2 / 2 - log_probabilities[y, np.arange(300)].sum()
        )

    best = optimize.minimize_scalar(compute_loss, bounds=(0.02, 50)).x
    for x in to_rows(X[:10]):
        expected = special.softmax(best * np.array(list(model.decision_one(x).values())))
        assert list(model.predict_proba_one(x).values()) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("separation", [0.5, 1.5, 3])
def test_confidence_matches_accuracy_on_new_rows(separation):
    X, y = make_gaussian_classes(3500, 3, separation=separation)
    model = learn_stream(SVFuzzyClassifier(), X[:1500], y[:1500])
    P = np.array([list(model.predict_proba_one(x).values()) for x in to_rows(X[1500:])])
    assert P.max(axis=1).mean() == pytest.approx(np.mean(P.argmax(axis=1) == y[1500:]), abs=0.06)
