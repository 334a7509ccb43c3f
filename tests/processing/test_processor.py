"""`StreamProcessor` on native models, `LateLabels` and river models."""

import random

import numpy as np
import pytest
from river import naive_bayes

from streamart import FuzzyARTMAP, LateLabels, StreamARTMAP, storage
from streamart.base import GRADE, LEARN
from streamart.encoding.limits import MAX_CLASSES
from streamart.processing import (
    EventBatch,
    FieldStatistics,
    ScheduledBatch,
    StreamProcessor,
    UnknownIdError,
)

FEATURES = ("a", "b", "c")
MODELS = {
    "native": StreamARTMAP,
    "native with costs": lambda: FuzzyARTMAP(costs={"high": 3}),
    "wrapped native": lambda: LateLabels(FuzzyARTMAP()),
    "wrapped native with timeout": lambda: LateLabels(FuzzyARTMAP(), wait=15, otherwise="low"),
    "river": naive_bayes.GaussianNB,
    "wrapped river": lambda: LateLabels(naive_bayes.GaussianNB(), wait=15),
}


def generate_row(rng):
    x = {name: rng.random() for name in FEATURES}
    return x, rng.choice(["low", "high", "rare"]) if x["c"] < 0.1 else ["low", "high"][x["a"] > 0.5]


def generate_events(rng, has_ids):
    """Return (x, y, id) tuples, with immediate, delayed, corrected, missing and unknown labels."""
    timed_events = []
    for index in range(300):
        (x, y), id = generate_row(rng), index if has_ids else None
        if rng.random() < 0.3:
            timed_events.append((index, (x, y, id)))
            continue
        timed_events.append((index, (x, None, id)))
        for label in rng.choice([[], [y], [y], [y], [y, "high"]]):
            timed_events.append((index + rng.randint(1, 30), ({} if has_ids else x, label, id)))
        if has_ids and rng.random() < 0.01:  # a different row with the same id
            timed_events.append((index, (generate_row(rng)[0], None, id)))
    return [event for _, event in sorted(timed_events, key=lambda pair: pair[0])]


def to_columns(rows):
    return {name: np.array([x.get(name, np.nan) for x in rows]) for name in FEATURES}


def decode_result(result):
    """Return each row's prediction and nonzero probabilities, or the type of its error."""
    labels, classes, probabilities = result.predictions
    return [
        type(result.errors[i])
        if i in result.errors
        else ([*labels, None][index], {y: p for y, p in zip(labels, row, strict=True) if p})
        for i, (index, row) in enumerate(zip(classes, probabilities.tolist(), strict=True))
    ]


def process_single_event(processor, *arguments, **options):
    try:
        _, prediction, probabilities, _ = processor.process_event(*arguments, **options)
    except ValueError as error:
        return type(error)
    return prediction, {y: p for y, p in probabilities.items() if p}


def assert_models_are_equal(actual, expected):
    if isinstance(actual, LateLabels):
        for name in ("n_waiting", "n_held", "n_expired", "n_assumed"):
            assert getattr(actual, name) == getattr(expected, name)
        actual, expected = actual.model, expected.model
    rng = random.Random(0)
    for x, _ in (generate_row(rng) for _ in range(20)):
        assert actual.predict_proba_one(x) == expected.predict_proba_one(x)


@pytest.fixture
def event_counts(monkeypatch):
    """The number of `process_event` calls, by processor."""
    counts, process_event = {}, StreamProcessor.process_event

    def count_event(processor, *arguments, **options):
        counts[processor] = counts.get(processor, 0) + 1
        return process_event(processor, *arguments, **options)

    monkeypatch.setattr(StreamProcessor, "process_event", count_event)
    return counts


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("matching", ["features", "ids", "required ids"])
@pytest.mark.parametrize("name", MODELS)
def test_event_batch_equals_single_events_in_order(name, matching, seed, event_counts):
    rng, has_ids = random.Random(seed), matching != "features" and name.startswith("wrapped")
    statistics = [FieldStatistics() if has_ids else None for _ in range(2)]
    requires_id = has_ids and matching == "required ids"
    batched, single = (
        StreamProcessor(
            MODELS[name](), each, requires_id=requires_id, recoverable_errors=(ValueError,)
        )
        for each in statistics
    )
    events, start = generate_events(rng, has_ids), 0
    while start < len(events):
        stop = start + rng.randint(1, 60)
        rows, targets, ids = map(list, zip(*events[start:stop], strict=True))
        if has_ids and rng.random() < 0.2 and rows[0]:
            ids[0] = None
        is_row = np.array(list(map(bool, rows)))
        batch = EventBatch(rows, targets, to_columns(rows), ids if has_ids else None, is_row, start)
        expected = [
            process_single_event(single, *event, seq=seq)
            for seq, event in enumerate(zip(rows, targets, ids, strict=True), start)
        ]
        assert decode_result(batched.process_batch(batch)) == expected
        start = stop
    assert_models_are_equal(batched.model, single.model)
    assert statistics[0] == statistics[1]
    assert (event_counts.get(batched, 0) < len(events)) == ("native" in name)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", MODELS)
def test_scheduled_batch_equals_single_events_in_order(name, seed, event_counts):
    rng, n_rows = random.Random(seed), 200
    rows, targets = zip(*(generate_row(rng) for _ in range(n_rows)), strict=True)
    targets = [y if rng.random() < 0.9 else None for y in targets]
    weights = [rng.choice([1.0, 1.0, 2.5, 0.0]) for _ in rows]
    steps = [(i, i, GRADE) for i in range(n_rows)]
    steps += [(i + rng.randint(0, 20) + 0.5, i, LEARN) for i in range(n_rows)]
    _, row_indexes, operations = np.array(sorted(steps)).astype(int).T
    batched, single, expected = StreamProcessor(MODELS[name]()), StreamProcessor(MODELS[name]()), []
    for i, operation in zip(row_indexes, operations, strict=True):
        if operation == GRADE:
            expected.append(process_single_event(single, rows[i]))
        elif targets[i] is not None:
            single.process_event(rows[i], targets[i], None, weights[i], is_row=False)
    batch = ScheduledBatch(rows, targets, operations, row_indexes, weights, to_columns(rows))
    assert decode_result(batched.process_batch(batch)) == expected
    assert_models_are_equal(batched.model, single.model)
    assert (batched not in event_counts) == ("native" in name)


def test_invalid_row_is_reported_or_raised_after_the_earlier_rows_are_learned():
    rows = [dict.fromkeys(FEATURES, value) for value in (0.1, 5.0, 0.9)]
    batch = EventBatch(rows, ["low", "invalid", "high"], to_columns(rows))
    lenient = StreamProcessor(FuzzyARTMAP(bounds=(0, 1)), recoverable_errors=(ValueError,))
    assert list(lenient.process_batch(batch).errors) == [1]
    assert (lenient.model.classes, lenient.model.n_learned) == (["low", "high"], 2)
    strict = StreamProcessor(FuzzyARTMAP(bounds=(0, 1)))
    with pytest.raises(ValueError, match="outside its bounds"):
        strict.process_batch(batch)
    assert strict.model.n_learned == 1


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_batch_that_exceeds_the_class_limit_at_its_last_row_learns_no_row_twice(is_wrapped):
    model, rng = FuzzyARTMAP(), random.Random(0)
    rows = [generate_row(rng)[0] for _ in range(MAX_CLASSES + 1)]
    batch = EventBatch(rows, list(range(len(rows))), to_columns(rows))
    outer_model = LateLabels(model) if is_wrapped else model
    result = StreamProcessor(outer_model, recoverable_errors=(ValueError,)).process_batch(batch)
    assert (list(result.errors), model.n_learned) == ([MAX_CLASSES], MAX_CLASSES)


@pytest.mark.parametrize("name", MODELS)
def test_empty_batch_has_no_predictions(name):
    batch = EventBatch([], [], to_columns([]))
    assert decode_result(StreamProcessor(MODELS[name]()).process_batch(batch)) == []


def test_only_learning_modifies_an_unwrapped_native_model():
    processor = StreamProcessor(FuzzyARTMAP())
    processor.process_event({"a": 1.0}, "low")
    assert processor.is_modified
    processor, saved = StreamProcessor(processor.model), storage.dumps(processor.model)
    processor.process_event({"a": 2.0})
    assert not processor.is_modified
    assert storage.dumps(processor.model) == saved
    for model in (LateLabels(FuzzyARTMAP()), naive_bayes.GaussianNB()):
        assert StreamProcessor(model).is_modified


def test_key_error_of_a_river_model_is_not_reported_as_an_unknown_id():
    class FailingClassifier(naive_bayes.GaussianNB):
        def learn_one(self, x, y):
            raise KeyError("feature")

    processor = StreamProcessor(LateLabels(FailingClassifier()))
    processor.process_event({"a": 1.0}, id=1)
    with pytest.raises(UnknownIdError) as raised:
        processor.process_event({}, "low", id=2)
    assert raised.value.id == 2
    with pytest.raises(KeyError, match="feature"):
        processor.process_event({}, "low", id=1)


@pytest.mark.parametrize("n_fields", range(1, 7))
def test_schema_statistics_require_more_than_half_of_the_fields(n_fields):
    names = [f"field {index}" for index in range(n_fields)]
    statistics = FieldStatistics.from_schema(names)
    statistics.record_rows({"other": 1}, 5000, has_unlabeled_row=False)
    expected = [2 * count > n_fields for count in range(n_fields + 1)]
    rows = [dict.fromkeys(names[:count]) for count in range(n_fields + 1)]
    assert list(map(statistics.is_row, rows)) == expected
    assert statistics.is_row_overlap(np.arange(n_fields + 1)).tolist() == expected
