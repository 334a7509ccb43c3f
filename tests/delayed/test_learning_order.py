"""The time and order in which LateLabels passes rows to the wrapped model."""

import datetime
import math
import pickle
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import checks, datasets, evaluate, metrics, naive_bayes

from streamart import LateLabels
from tests.delayed.label_schedules import (
    RecordingClassifier,
    generate_events,
    make_numbered_rows,
    replay_events,
)

ROWS = make_numbered_rows(3000)


def run_schedule(schedule, rows=ROWS, labeled_fraction=1.0, **parameters):
    model = LateLabels(RecordingClassifier(), **parameters)
    replay_events(model, rows, generate_events(rows, schedule, labeled_fraction))
    return model


@pytest.mark.parametrize("labeled_fraction", [1.0, 0.2])
@pytest.mark.parametrize("schedule", ["immediate", "fixed_200", "per_class", "batched"])
def test_rows_are_learned_in_prediction_order(schedule, labeled_fraction):
    model = run_schedule(schedule, labeled_fraction=labeled_fraction)
    order = model.model.learning_order[1:]  # The first label is never queued.
    assert order == sorted(order)
    assert len(order) > 0.85 * labeled_fraction * len(ROWS)


@pytest.mark.parametrize("labeled_fraction", [1.0, 0.2])
@pytest.mark.parametrize(
    ("schedule", "expected_delay"), [("immediate", 0), ("fixed_200", 199), ("per_class", 199)]
)
def test_max_learning_delay_is_that_of_the_slower_class(schedule, expected_delay, labeled_fraction):
    model = run_schedule(schedule, labeled_fraction=labeled_fraction)
    assert max(model.model.get_learning_delays(start=500)) == expected_delay


def test_class_independent_delays_queue_no_labels():
    model = run_schedule("random")
    assert (model.hold, model.n_held) == (0, 0)
    assert statistics.median(model.model.get_learning_delays(start=500)) < 80


def test_new_class_is_not_estimated_to_have_a_shorter_delay():
    rows = [(x, i // 500 if i >= 1000 else int(y)) for i, (x, y) in enumerate(ROWS)]
    delays = run_schedule("random", rows).model.get_learning_delays(start=1000)
    assert statistics.median(delays) < 90


def test_sorted_labels_interleaved_with_new_rows_are_learned_in_order():
    model = LateLabels(RecordingClassifier())
    for start in range(0, 3000, 500):
        label_batch = sorted(ROWS[max(start - 500, 0) : start], key=lambda row: row[1])
        for x, _ in ROWS[start : start + 500]:
            model.predict_one(x)
            for row in label_batch[:50]:
                model.learn_one(*row)
            del label_batch[:50]
    assert model.model.learning_order[1:] == sorted(model.model.learning_order[1:])


def test_reorder_delay_resets_when_class_delays_become_equal():
    rows, model = make_numbered_rows(40_000), LateLabels(RecordingClassifier())
    replay_events(model, rows, generate_events(rows[:1000], "per_class"))
    assert model.hold == 199
    replay_events(model, rows[1000:], generate_events(rows[1000:], "immediate"))
    assert model.hold == 0


def compute_reference_calls(events, wait, otherwise):
    """Return the expected `learn_calls`, from a list-based implementation of the timeout."""
    pending, calls, n_predicted = [], [], 0
    for label, age in events:
        if label is not None:
            for row in pending:
                row[1] = label if row[0] == n_predicted - 1 - age else row[1]
            continue
        while pending and (pending[0][1] is not None or n_predicted - pending[0][0] >= wait):
            i, y = pending.pop(0)
            if y is not None or otherwise is not None:
                calls.append((i, otherwise if y is None else y, 1.0, n_predicted))
        pending.append([n_predicted, None])
        n_predicted += 1
    return calls


@given(
    st.lists(st.tuples(st.sampled_from([None, None, "a", "b"]), st.integers(0, 12)), max_size=300),
    st.integers(1, 20),
    st.sampled_from([None, "c"]),
)
def test_timeout_matches_the_reference_implementation(events, wait, otherwise):
    model, n_predicted = LateLabels(RecordingClassifier(), wait, otherwise), 0
    for label, age in events:
        if label is None:
            model.predict_one({"i": n_predicted}, id=n_predicted)
            n_predicted += 1
        elif model.status(n_predicted - 1 - age):
            model.label(n_predicted - 1 - age, label)
    assert model.model.learn_calls == compute_reference_calls(events, wait, otherwise)


@pytest.mark.parametrize("convert", [lambda t: t, lambda t: t.isoformat(), lambda t: t.timestamp()])
@pytest.mark.parametrize("wait", [datetime.timedelta(days=2), "48h"])
def test_timeout_can_be_a_duration(convert, wait):
    start = datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC)
    model = LateLabels(RecordingClassifier(), wait, "default", "t")
    for i, hours in enumerate([0, 1, 47, 48, 100]):
        model.predict_one({"i": i, "t": convert(start + datetime.timedelta(hours=hours))})
    calls = [(i, n_predictions) for i, _, _, n_predictions in model.model.learn_calls]
    assert calls == [(0, 3), (1, 4), (2, 4), (3, 4)]
    assert (model.n_assumed, model.n_expired, model.n_waiting) == (4, 0, 1)


def test_outlier_event_time_does_not_block_later_rows():
    model = LateLabels(RecordingClassifier(), 5, "default", "day")
    for i, day in enumerate([1e9, *range(20)]):
        model.predict_one({"i": i, "day": day})
    assert model.model.learning_order == list(range(16))


def test_id_supports_lookup_repeated_prediction_and_label_correction():
    model = LateLabels(RecordingClassifier())
    model.predict_one({"i": 0}, id="first")
    prediction = model.predict_proba_one({"i": 1}, id=7)
    assert model.predict_proba_one({"i": 1}, id=7) == prediction
    assert (model.model.n_predictions, model.n_waiting, model.status(7)) == (2, 2, "waiting")
    with pytest.raises(ValueError, match="id 7 is that of another row"):
        model.predict_one({"i": 2}, id=7)
    model.predict_one({"i": 2})
    assert model.label(7, True) == (False, prediction, False)
    assert model.label(7, False, w=3).corrected
    assert model.status(7) == "held"
    model.label("first", True)
    assert [call[:3] for call in model.model.learn_calls] == [(0, True, 1), (1, False, 3)]
    with pytest.raises(KeyError, match="no row is stored with the id 7"):
        model.label(7, True)


def test_second_label_replaces_a_queued_label():
    model = LateLabels(RecordingClassifier(), wait=10)
    for i in range(2):
        model.predict_one({"i": i})
    for y in (True, False):
        model.learn_one({"i": 1}, y)
    model.flush()
    assert [call[:2] for call in model.model.learn_calls] == [(1, False)]


def test_row_with_a_zero_weight_label_is_neither_learned_nor_defaulted():
    model = LateLabels(RecordingClassifier(), 2, False)
    model.predict_one({"i": 0}, id=0)
    model.label(0, True, w=0)
    for i in range(1, 4):
        model.predict_one({"i": i})
    assert model.model.learning_order == [1]


def test_label_weight_overrides_row_weight():
    model = LateLabels(RecordingClassifier(), 3, False)
    for i in range(3):
        model.answer_one({"i": i}, i, w=5)
    model.label(1, True)
    model.label(2, True, w=2)
    model.predict_one({"i": 3})
    expected = [(0, False, 5), (1, True, 5), (2, True, 2)]
    assert [call[:3] for call in model.model.learn_calls] == expected


def test_unpredicted_row_is_learned_immediately():
    model = LateLabels(RecordingClassifier(), wait=10)
    model.predict_one({"i": 0})
    model.learn_one({"i": 5}, True, w=2)
    model.learn_one({"i": 0}, None)
    assert (model.model.learn_calls, model.n_waiting) == ([(5, True, 2, 1)], 1)


def test_lookup_by_value_ignores_key_order_and_missing_values():
    model = LateLabels(RecordingClassifier(), wait=10)
    model.predict_one({"i": -1, "b": math.nan, "c": [1, {"d": None}]})
    model.predict_one({"i": -2, "b": None})
    model.predict_one({"i": -1})
    model.learn_one({"c": [1.0, {}], "i": -1.0}, True)
    model.learn_one({"i": -1, "b": float("nan")}, True)
    model.flush()
    assert (model.model.learning_order, model.n_waiting) == ([-1, -1], 1)


def test_predict_one_then_predict_proba_one_stores_the_row_once():
    model = LateLabels(RecordingClassifier(), 3, False)
    for x, _ in ROWS[:10]:
        model.predict_one(x)
        model.predict_proba_one(x)
    assert model.model.learning_order == list(range(7))


@pytest.mark.parametrize(("schedule", "expected_delay"), [("immediate", 0), ("fixed_200", 199)])
def test_unlabeled_duplicate_rows_do_not_inflate_the_delay_estimate(schedule, expected_delay):
    rng = random.Random(0)
    rows = [
        ({"category": rng.randrange(50) if i > 30 else -i - 2}, y) for i, (_, y) in enumerate(ROWS)
    ]
    model = run_schedule(schedule, rows, labeled_fraction=0.3)
    assert model._executor.scheduler.delay_estimator.max_delay == expected_delay


def test_memory_is_bounded_and_expired_rows_are_counted():
    model, sizes = LateLabels(naive_bayes.GaussianNB(), max_waiting=100), []
    for i in range(12_000):
        model.predict_one({"i": i}, id=i)
        if i % 4000 == 3999:
            sizes.append(len(pickle.dumps(model)))
    assert (model.n_waiting, model.n_expired) == (100, 11_900)
    assert max(sizes) < 1.05 * min(sizes)


def test_evicted_row_gets_the_default_label_with_a_warning():
    with pytest.warns(RuntimeWarning, match="before their timeout"):
        model = run_schedule("immediate", ROWS[:50], 0, wait=1000, otherwise=False, max_waiting=10)
    assert (model.model.learning_order, model.n_expired) == (list(range(40)), 40)


def test_on_assumed_receives_the_predictions_of_defaulted_rows():
    model, reported = LateLabels(RecordingClassifier(), 2, False), []
    model.on_assumed = lambda *prediction: reported.append(prediction)
    predictions = [model.answer_one(x) for x, _ in ROWS[:6]]
    assert reported == predictions[:4]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"otherwise": "default"}, "otherwise needs wait"),
        ({"wait": "30d"}, "time must name"),
        ({"wait": 0}, "wait, as a number of rows"),
        ({"wait": "soon"}, "neither a number of rows"),
        ({"max_waiting": 0}, "max_waiting"),
    ],
)
def test_invalid_parameter_is_named_in_the_error(parameters, message):
    with pytest.raises(ValueError, match=message):
        LateLabels(RecordingClassifier(), **parameters)


@pytest.mark.parametrize(
    ("wait", "x", "message"),
    [
        (5, {"t": "2026-01-01"}, "wait must be a duration"),
        ("5d", {"t": "soon"}, "not a timestamp"),
        ("5d", {"time": 1}, "no time in its feature 't'"),
    ],
)
def test_row_with_an_invalid_event_time_is_rejected(wait, x, message):
    model = LateLabels(RecordingClassifier(), wait, time="t")
    with pytest.raises(ValueError, match=message):
        model.predict_one(x)
    assert model.n_waiting == 0


def test_river_delayed_validation_matches_the_unwrapped_model():
    unwrapped, wrapped = (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.LogLoss(), delay=50)
        for model in (naive_bayes.GaussianNB(), LateLabels(naive_bayes.GaussianNB()))
    )
    assert wrapped.get() == pytest.approx(unwrapped.get())


def test_unpickled_wrapper_resumes_exactly():
    events, model = list(generate_events(ROWS, "per_class")), LateLabels(RecordingClassifier())
    replay_events(model, ROWS, events[:2000])
    loaded = pickle.loads(pickle.dumps(model))
    for wrapper in (model, loaded):
        replay_events(wrapper, ROWS, events[2000:])
    assert loaded.model.learn_calls == model.model.learn_calls


def test_river_checks_pass():
    checks.check_estimator(LateLabels(naive_bayes.GaussianNB()))
