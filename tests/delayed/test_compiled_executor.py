"""LateLabels with a streamart model, whose pending rows are stored and learned by kernels."""

import copy
import datetime
import math

import numpy as np
import pandas as pd
import pytest
from river import checks

import streamart
from streamart import FuzzyARTMAP, LateLabels, StreamARTMAP, storage
from streamart.base import GRADE, LEARN
from tests.contract.streams import collect_probabilities, get_learned_state, train_model
from tests.delayed.label_schedules import (
    DELAY_SCHEDULES,
    generate_events,
    make_numbered_rows,
    replay_events,
)
from tests.storage.samples import MODEL_NAMES, generate_mixed_rows

ROWS = [(x, y == "class 0") for x, y in generate_mixed_rows(1500)]


def replay_batch(model, rows, events):
    """Apply `events` in one batch, and return the predicted probability of True for each row."""
    frame = pd.DataFrame([x for x, _ in rows])
    names, indexes = zip(*events, strict=True)
    operations = np.where(np.array(names) == "predict", GRADE, LEARN)
    columns = {name: frame[name].to_numpy() for name in frame}
    labels = [y for _, y in rows]
    result = model.run_columns(columns, len(rows), operations, labels, rows=np.array(indexes))
    return result.probabilities[:, result.labels.index(True)]


def compute_log_loss(model, rows, schedule, start=1000, **options):
    p = replay_batch(model, rows, generate_events(rows, schedule, **options)).clip(1e-6, 1 - 1e-6)
    return -np.log(np.where([y for _, y in rows], p, 1 - p))[start:].mean()


@pytest.mark.parametrize("labeled_fraction", [1.0, 0.3])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_immediate_labels_match_the_unwrapped_model(name, labeled_fraction):
    model_class, rows = getattr(streamart, name), generate_mixed_rows(400)
    events = list(generate_events(rows, "immediate", labeled_fraction))
    start = 0 if labeled_fraction == 1 else 20  # With a single class, the rounding may differ.
    expected = replay_events(model_class(), rows, events)[start:]
    assert replay_events(LateLabels(model_class()), rows, events)[start:] == expected


def test_wrapping_a_trained_model_preserves_its_predictions():
    unwrapped, wrapped = (train_model(StreamARTMAP(), ROWS[:100]) for _ in range(2))
    expected = collect_probabilities(unwrapped, ROWS[100:150])
    assert collect_probabilities(LateLabels(wrapped), ROWS[100:150]) == expected


def test_new_bounded_feature_matches_the_unwrapped_model_and_is_validated():
    rows = [({"a": i % 7 / 7} | ({"b": i % 3 / 3} if i > 20 else {}), i % 7 > 3) for i in range(40)]
    unwrapped, wrapped = FuzzyARTMAP(bounds=(0, 1)), LateLabels(FuzzyARTMAP(bounds=(0, 1)))
    assert collect_probabilities(wrapped, rows) == collect_probabilities(unwrapped, rows)
    with pytest.raises(ValueError, match="outside its bounds"):
        wrapped.predict_one({"a": 2})
    assert wrapped.n_waiting == 0


@pytest.mark.parametrize("parameters", [{}, {"wait": 150, "otherwise": False}])
@pytest.mark.parametrize("schedule", DELAY_SCHEDULES)
def test_batch_equals_single_rows(schedule, parameters):
    events = list(generate_events(ROWS, schedule, 0.9))
    single, batched = (LateLabels(StreamARTMAP(), **parameters) for _ in range(2))
    expected = [p.get(True, 0) for p in replay_events(single, ROWS, events)]
    assert replay_batch(batched, ROWS, events).tolist() == expected
    assert get_learned_state(batched.model) == get_learned_state(single.model)
    assert (batched.n_waiting, batched.n_held) == (single.n_waiting, single.n_held)


def test_run_lines_matches_rows_by_id_and_rejects_duplicate_ids():
    model = LateLabels(FuzzyARTMAP(), wait=10)
    model.model.learn_one({"a": 0}, "x")
    events = [(7, 1, None), (8, None, "x"), (8, 2, None), (7, None, "y"), (7, None, "x")]
    ids, values, labels = map(list, zip(*events, strict=True))
    outcomes = model.run_lines({"a": values}, labels, ids, [a is not None for a in values])
    assert outcomes.found.tolist() == [True, False, True, True, True]
    assert outcomes.corrected.tolist() == [False, False, False, False, True]
    assert outcomes.answers.classes.tolist() == [0, -1, 0, 0, 0]
    for duplicate_ids in ([9, 8], [9, 9]):
        with pytest.raises(ValueError, match="an id that no other row has"):
            model.run_lines({"a": [1, 2]}, [None, None], duplicate_ids)
    assert [model.status(id) for id in (7, 8, 9)] == ["held", "waiting", None]


def test_frame_rows_are_stored_once_and_matched_by_value():
    X, y = pd.DataFrame([x for x, _ in ROWS[:300]]), pd.Series([y for _, y in ROWS[:300]])
    model = LateLabels(FuzzyARTMAP())
    model.predict_many(X)
    model.predict_proba_many(X)
    assert model.n_waiting == 300
    order = y.sort_values().index
    model.learn_many(X.loc[order], y[order])
    assert (model.n_waiting, model.model.n_learned) == (0, 300)
    unwrapped = FuzzyARTMAP()
    unwrapped.learn_many(X, y)
    assert model.model.predict_many(X).equals(unwrapped.predict_many(X))


@pytest.mark.parametrize(
    "copy_model", [lambda model: storage.loads(storage.dumps(model)), copy.deepcopy]
)
@pytest.mark.parametrize("schedule", ["per_class", "batched"])
def test_copy_resumes_exactly_with_its_pending_rows(schedule, copy_model):
    events, model = list(generate_events(ROWS, schedule, 0.9)), LateLabels(StreamARTMAP())
    replay_events(model, ROWS, events[:1100])
    prediction = model.answer_one({"a": 1, "colour": "mauve"}, id=("shop", 7))
    duplicate = copy_model(model)
    assert (duplicate.n_waiting, duplicate.n_held) == (model.n_waiting, model.n_held)
    expected = replay_events(model, ROWS, events[1100:])
    assert replay_events(duplicate, ROWS, events[1100:]) == expected
    assert duplicate.label(("shop", 7), True) == (*prediction, False)
    duplicate.flush()
    assert any(node.centre.get("colour") == "mauve" for node in duplicate.model.nodes())


def test_zero_weight_label_in_a_frame_removes_its_pending_row():
    model, X = LateLabels(FuzzyARTMAP()), pd.DataFrame({"a": [1.0, 2.0, 3.0]})
    model.predict_many(X)
    model.learn_many(X, ["x", "y", "z"], [1, 0, 1])
    assert (model.n_waiting, model.classes) == (0, ["x", "z"])


def test_duration_timeout_applies_to_frames_and_is_saved():
    model = LateLabels(FuzzyARTMAP(), datetime.timedelta(hours=10), "default", "t")
    model.predict_many(pd.DataFrame({"t": pd.date_range("2026-01-01", periods=30, freq="h")}))
    loaded = storage.loads(storage.dumps(model))
    loaded.predict_one({"t": "2026-01-02 10:00"})
    assert (model.n_assumed, loaded.n_assumed, loaded.wait) == (20, 25, model.wait)


def test_max_waiting_mb_limits_the_stored_values():
    model = LateLabels(FuzzyARTMAP(), max_waiting_mb=1)
    model.predict_many(pd.DataFrame(np.random.default_rng(0).random((3000, 100))))
    assert 700 < model.n_waiting == 3000 - model.n_expired < 900
    assert model._raw_memory_usage < 4e6


def test_error_rate_uses_the_original_predictions():
    rows, model = make_numbered_rows(1500), LateLabels(StreamARTMAP())
    probabilities = replay_events(model, rows, generate_events(rows, "fixed_200"))
    is_error = [
        max(p, key=p.get, default=None) != y for p, (_, y) in zip(probabilities, rows, strict=True)
    ]
    assert model.model.error_rate == np.mean(is_error[300:1300])


def test_class_dependent_label_order_barely_affects_log_loss():
    rows = [({"a": x["a"]}, y) for x, y in make_numbered_rows(4000)]
    ordered_loss = compute_log_loss(
        LateLabels(StreamARTMAP()), rows, "batched", sort_by_class=False
    )
    sorted_loss = compute_log_loss(LateLabels(StreamARTMAP()), rows, "batched")
    assert sorted_loss == pytest.approx(ordered_loss, rel=0.01)
    assert compute_log_loss(StreamARTMAP(), rows, "batched") > 1.5 * ordered_loss
    fixed_loss = compute_log_loss(LateLabels(StreamARTMAP()), rows, "fixed_200")
    per_class_loss = compute_log_loss(LateLabels(StreamARTMAP()), rows, "per_class")
    assert per_class_loss == pytest.approx(fixed_loss, rel=0.02)


def test_mixer_learns_from_the_cached_expert_outputs():
    """Labels come in runs that are shorter than the delay, and the features are uninformative."""
    rng = np.random.default_rng(0)
    labels = np.repeat(rng.random(600) < 0.5, 10).tolist()
    rows = [({"a": rng.random(), "b": rng.random()}, y) for y in labels]
    assert compute_log_loss(LateLabels(StreamARTMAP()), rows, "fixed_200") < math.log(2) + 0.04
    assert compute_log_loss(StreamARTMAP(), rows, "fixed_200") > math.log(2) + 0.2


@pytest.mark.parametrize("seed", range(3))
def test_accuracy_matches_the_last_label_baseline_on_long_runs(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(rng.random(40) < 0.5, rng.integers(500, 1500, 40))
    walk = rng.normal(size=(len(labels), 4)).cumsum(axis=0).tolist()
    rows = [(dict(enumerate(x)), y) for x, y in zip(walk, labels.tolist(), strict=True)]
    predictions = (
        replay_batch(LateLabels(StreamARTMAP()), rows, generate_events(rows, "fixed_97")) > 0.5
    )
    assert (predictions == labels)[97:].mean() > (labels[97:] == labels[:-97]).mean() - 0.02


def test_wrapped_model_can_be_trained_and_mutated():
    model = LateLabels(FuzzyARTMAP(), wait=5)
    collect_probabilities(model, ROWS[:50])
    model.model.learn_one({"new": 1.0}, "third")
    model.mutate({"wait": 9, "model": {"costs": {"third": 1e9}}})
    assert set(model.predict_proba_one(ROWS[0][0])) == {False, True, "third"}
    assert model.predict_one(ROWS[1][0]) == "third"
    with pytest.raises(AttributeError, match="mutate"):
        model.wait = 3


def test_answer_and_learn_one_reuses_the_prediction_of_a_pending_row():
    model = LateLabels(StreamARTMAP())
    collect_probabilities(model, ROWS[:50])
    first_prediction = model.answer_one(ROWS[50][0])
    expected = model.model.predict_proba_one(ROWS[51][0])
    assert model.answer_and_learn_one(*ROWS[51]).probabilities == expected
    assert model.answer_and_learn_one(*ROWS[50])[:2] == first_prediction
    assert (model.n_waiting, model.model.n_learned) == (0, 52)


def test_river_checks_pass():
    checks.check_estimator(LateLabels(FuzzyARTMAP()))
