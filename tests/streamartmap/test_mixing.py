"""The mixer, compared with a NumPy reference implementation, and the expert scheduler."""

import numpy as np
import pandas as pd
import pytest

from streamart import LateLabels, StreamARTMAP
from streamart.streamartmap import expert_scheduler
from streamart.streamartmap.expert_outputs import MIXED_OUTPUT_INDEX
from streamart.streamartmap.mixing import mixer, mixer_group
from streamart.streamartmap.mixing.kalman_mixer import MIN_CURVATURE
from tests.contract.streams import collect_probabilities, get_learned_state, make_blobs
from tests.streamartmap.helpers import (
    N_CLASSES,
    ROWS,
    compute_softmax,
    get_probabilities,
    get_trained_model,
    iterate_steps,
)


def compute_mixer_inputs(compiled):
    """Return the inputs as [class, lane]."""
    priors = compiled.mixer.class_counts[:N_CLASSES] + 1.0
    priors /= priors.sum()
    inputs, n_outputs = np.zeros((N_CLASSES, 16)), compiled.expert_outputs.n_outputs
    floors = np.minimum(0.05 * priors, mixer.MAX_PROBABILITY_FLOOR)
    probabilities = compiled.expert_outputs.probabilities[:n_outputs, :N_CLASSES] + floors
    inputs[:, :n_outputs], inputs[:, -1] = np.log(probabilities / priors).T, np.log(priors)
    return inputs


def compute_probabilities(kalman, inputs):
    return compute_softmax(inputs @ kalman.weights + inputs[:, -1])


def compute_kalman_step(kalman, inputs, label):
    """Return the weights and the covariance that `kalman` should have after learning `label`."""
    probabilities, is_other = compute_probabilities(kalman, inputs), np.arange(N_CLASSES) != label
    error = probabilities[is_other].sum()
    margin = inputs[label] - probabilities[is_other] @ inputs[is_other] / error
    curvature = error * max(1 - error, MIN_CURVATURE)
    direction = kalman.covariance.astype(float) @ margin
    innovation_variance = 1 / curvature + margin @ direction
    covariance = kalman.covariance - np.outer(direction, direction) / innovation_variance
    weights = kalman.weights + covariance @ margin * error
    covariance += np.diag(kalman.process_noise * (np.diag(covariance) < kalman.prior_variances))
    for i in range(15):
        if weights[i] < 0:
            weights -= covariance[i] * weights[i] / covariance[i, i]
    return np.append(weights[:-1].clip(min=0), weights[-1]), covariance


def test_mixed_output_averages_kalman_mixers_by_likelihood():
    decays = np.array([mixer_group.LIKELIHOOD_DECAY, mixer_group.LIKELIHOOD_DECAY, 1])
    for compiled, label, learn in iterate_steps():
        mixers, inputs = compiled.mixer.immediate.child_structs, compute_mixer_inputs(compiled)
        assert compiled.mixer.inputs[:N_CLASSES] == pytest.approx(inputs, abs=2e-3)
        probabilities = np.array([compute_probabilities(kalman, inputs) for kalman in mixers])
        log_likelihoods = np.array([kalman.log_likelihood for kalman in mixers])
        delay_probability = compiled.delay_detector.estimate_delay_probability(compiled.axes)
        mean = compute_softmax(mixer_group.INVERSE_TEMPERATURE * log_likelihoods) @ probabilities
        expected = (1 - delay_probability) * mean + delay_probability * probabilities[0]
        assert get_probabilities(compiled, MIXED_OUTPUT_INDEX) == pytest.approx(expected, abs=2e-3)
        log_likelihoods = decays * log_likelihoods + np.log(probabilities[:, label])
        learn()
        expected = (log_likelihoods - log_likelihoods.max()).clip(min=[-40, -40, -400])
        assert [kalman.log_likelihood for kalman in mixers] == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("mixer_name", ["slow", "fast", "persistence"])
def test_kalman_update_matches_reference_with_nonnegative_weights(mixer_name):
    for compiled, label, learn in iterate_steps():
        kalman = getattr(compiled.mixer.immediate, mixer_name)
        weights, covariance = compute_kalman_step(kalman, compiled.mixer.inputs[:N_CLASSES], label)
        learn()
        assert kalman.weights == pytest.approx(weights, abs=2e-4)
        assert kalman.covariance == pytest.approx(covariance, abs=1e-5)
    assert compiled.mixer.immediate.slow.weights[compiled.prototypes.short_output_index] == 0


def test_detected_delay_selects_the_slow_mixer():
    model = get_trained_model()
    slow = model._compiled_model.mixer.immediate.slow
    slow.log_likelihood, model._compiled_model.delay_detector.intercept = -40, 100
    actual = list(model.predict_proba_one(ROWS[-1][0]).values())
    assert actual == pytest.approx(slow.probabilities[0, :N_CLASSES], abs=1e-5)


def test_absent_class_falls_back_to_long_term_outputs():
    model, x = get_trained_model(), ROWS[-1][0]
    compiled, k = model._compiled_model, model.classes.index(model.predict_one(x))
    rows_since_seen, prototypes = compiled.mixer.rows_since_seen, compiled.prototypes
    rows_since_seen[k], compiled.is_prediction_current = 2 * mixer.ABSENCE_THRESHOLD_ROWS, False
    model.predict_one(x)
    outputs = compiled.expert_outputs.probabilities[: compiled.expert_outputs.n_outputs, k]
    fallback = outputs[prototypes.long_output_index] * outputs[prototypes.flat_output_index]
    expected = outputs * (1 - fallback) + fallback
    assert compiled.mixer.expert_probabilities[k, : len(outputs)] == pytest.approx(expected)
    model.learn_one(x, model.classes[k - 1])
    assert compiled.mixer.rows_since_seen[[k, (k - 1) % N_CLASSES]].tolist() == [2001, 0]


def test_delayed_group_learns_from_cached_outputs():
    model = LateLabels(get_trained_model())
    compiled = model.model._compiled_model
    model.predict_one(ROWS[1400][0])
    inputs_on_arrival = compiled.mixer.inputs[:N_CLASSES].copy()
    collect_probabilities(model.model, ROWS[1401:1450])
    model.predict_one(ROWS[1450][0])
    label = model.classes.index(ROWS[1400][1])
    expected, _ = compute_kalman_step(compiled.mixer.delayed.fast, inputs_on_arrival, label)
    model.learn_one(*ROWS[1400])
    assert compiled.mixer.is_delayed
    assert compiled.mixer.delayed.fast.weights == pytest.approx(expected, abs=2e-4)


def test_idle_output_is_suspended_with_exponential_backoff():
    compiled, suspensions = get_trained_model()._compiled_model, []
    index, scheduler = compiled.experts.mlp.output_index, compiled.expert_outputs.scheduler
    scheduler.output_weights[index] = 0
    for _ in range(60):
        was_active = not scheduler.suspended_periods[index]
        scheduler.update_suspensions(expert_scheduler.WARMUP_ROWS)
        if was_active and scheduler.suspended_periods[index]:
            suspensions.append(scheduler.suspended_periods[index])
    assert suspensions[:4] == [2, 6, 14, 14]


def test_suspended_expert_is_neither_trained_nor_mixed():
    model = get_trained_model()
    compiled = model._compiled_model
    mlp, medium = compiled.experts.mlp, compiled.prototypes.medium
    indexes = [mlp.output_index, compiled.prototypes.medium_output_index]
    compiled.expert_outputs.scheduler.suspended_periods[indexes] = 5
    old_weights, old_step_count = mlp.output_weights.copy(), medium.step_count
    collect_probabilities(model, ROWS[1400:1410])
    assert np.array_equal(mlp.output_weights, old_weights)
    assert medium.step_count == old_step_count
    assert not compiled.mixer.inputs[:N_CLASSES, mlp.output_index].any()


def test_long_term_relevance_shrinks_only_toward_active_sets():
    def learn_log_relevance(suspended_periods):
        model = get_trained_model()
        sets = model._compiled_model.prototypes
        indexes = [sets.medium_output_index, sets.short_output_index]
        scheduler = model._compiled_model.expert_outputs.scheduler
        scheduler.suspended_periods[indexes] = suspended_periods
        sets.medium.relevance.log_relevances[0] = sets.short.relevance.log_relevances[0] = 2
        model.learn_one(*ROWS[-1])
        return sets.long.relevance.log_relevances[0]

    assert learn_log_relevance(0) > learn_log_relevance(5) + 1e-4


def test_scheduler_uses_mixer_weights_at_period_end():
    model = get_trained_model()
    compiled = model._compiled_model
    scheduler, group = compiled.expert_outputs.scheduler, compiled.mixer.immediate
    compiled.n_rows = 10 * expert_scheduler.SCHEDULING_PERIOD_ROWS - 1
    scheduler.idle_periods[compiled.prototypes.short_output_index] = 1
    group.slow.log_likelihood, group.fast.log_likelihood = 0, -40
    model.learn_one(*ROWS[-1])
    assert scheduler.suspended_periods[compiled.prototypes.short_output_index]
    assert not scheduler.suspended_periods[compiled.prototypes.long_output_index]


def test_constant_class_weight_scales_odds_without_changing_learning():
    rows = make_blobs(150, noise=2, n_classes=2)
    X, y = pd.DataFrame([x for x, _ in rows]), [y for _, y in rows]
    unweighted, weighted = StreamARTMAP(), StreamARTMAP()
    unweighted.learn_many(X, y)
    weighted.learn_many(X, y, [300.0 if label == "c1" else 1.0 for label in y])
    p, q = unweighted.predict_proba_one(rows[0][0]), weighted.predict_proba_one(rows[0][0])
    assert q["c1"] / q["c0"] == pytest.approx(300 * p["c1"] / p["c0"], rel=1e-3)
    field = "experts.mlp.output_weights"
    assert get_learned_state(weighted)[-1][field] == get_learned_state(unweighted)[-1][field]


def test_row_weight_above_class_mean_has_larger_effect():
    unweighted, weighted = get_trained_model(), get_trained_model()
    x, y = ROWS[-1][0], next(y for y in weighted.classes if y != ROWS[-1][1])
    unweighted.learn_one(x, y)
    weighted.learn_one(x, y, 30)
    assert weighted._compiled_model.prototypes.long.weights.max() > 20
    assert weighted.predict_proba_one(x)[y] > unweighted.predict_proba_one(x)[y]
