"""The arrival order of labels, against river's `simulate_qa`."""

import datetime
import random

import pytest
from river import active, datasets, evaluate, metrics, naive_bayes, stream

from streamart.drift import compare
from streamart.drift.evaluation.batching import iter_evaluation_chunks
from streamart.drift.evaluation.config import EvaluationConfig
from streamart.drift.evaluation.schedule import LabelSchedule
from tests.drift.stubs import RecordingClassifier

START, HOUR = datetime.datetime(2025, 3, 1), datetime.timedelta(hours=1)


def generate_timed_rows(n_rows=1500):
    """Return rows with tied timestamps, whose labels arrive out of order."""
    rng, timestamp, rows = random.Random(0), START, []
    for i in range(n_rows):
        timestamp += rng.choice([0, 0, 1, 20]) * datetime.timedelta(minutes=1, microseconds=1)
        delay = datetime.timedelta(hours=rng.choice([0, 30, 60]), seconds=i * rng.randrange(2))
        x = {"i": i, "at": timestamp, "labeled_at": timestamp + delay}
        rows.append((x, rng.random() < 0.2))
    return rows


def run_schedule(rows, **options):
    """Return the (operation, row index) of each step in order, and the schedule."""
    config, steps = EvaluationConfig(**options), []
    schedule = LabelSchedule(config, 0)
    for chunk in iter_evaluation_chunks(rows, None, config, 0):
        batch = schedule.build_next_batch(chunk)
        batch_steps = [("predict", x["i"]) for x in batch.test_chunk.rows]
        batch_steps += [("learn", x["i"]) for x in batch.train_chunk.rows]
        steps += [batch_steps[index] for index in batch.compute_step_order()]
    return steps, schedule


@pytest.mark.parametrize(
    ("options", "river_delay"),
    [
        ({"delay": 48 * HOUR}, 48 * HOUR),
        ({"delay": 0 * HOUR}, 0 * HOUR),
        ({"label_time": "labeled_at"}, lambda x, y: x["labeled_at"] - x["at"]),
    ],
)
def test_time_based_label_order_equals_river(options, river_delay):
    rows = generate_timed_rows()
    steps, schedule = run_schedule(rows, time="at", **options)
    river_steps = stream.simulate_qa(rows, "at", river_delay)
    expected = [("predict" if y is None else "learn", i) for i, _, y in river_steps]
    assert steps == expected[: len(steps)]
    assert ("predict", 1499) in steps
    assert schedule.warm_up_rows == [operation for operation, _ in expected].index("learn")


def test_timestamps_may_be_iso_text_with_offsets_or_seconds():
    rows = generate_timed_rows(400)
    expected, _ = run_schedule(rows, time="at", delay=5 * HOUR)
    zones = [datetime.timezone(hours * HOUR) for hours in (-5, 0, 9)]
    for convert_time in (
        lambda x: x["at"].replace(tzinfo=datetime.UTC).astimezone(zones[x["i"] % 3]).isoformat(),
        lambda x: (x["at"] - START).total_seconds(),
    ):
        converted_rows = [({"i": x["i"], "at": convert_time(x)}, y) for x, y in rows]
        assert run_schedule(converted_rows, time="at", delay=5 * HOUR)[0] == expected


def test_label_time_is_not_a_feature_and_a_row_without_one_is_never_learned():
    rows = generate_timed_rows(600)
    for x, _ in rows[::2]:
        x["labeled_at"] = None
    model = RecordingClassifier()
    result = compare(model, rows, time="at", label_time="labeled_at", keep_models=True)[0]
    assert {(*x, x["i"] % 2) for x, _ in result.classifier.rows} == {("i", "at", 1)}
    assert result.scores.rows == 600 - result.warm_up
    assert result.windows[-1].time == rows[-1][0]["at"]


@pytest.mark.parametrize(("warm_up", "expected"), [(None, (200, 1050, 0)), (0, (0, 1250, 200))])
def test_warm_up_defaults_to_the_rows_before_the_first_label(warm_up, expected):
    rows = list(datasets.Phishing())
    result = compare(naive_bayes.GaussianNB(), rows, delay=200, warm_up=warm_up)[0]
    assert (result.warm_up, result.scores.rows, result.scores.unanswered) == expected


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda rows: rows[::-1], "goes back in time.*sort the rows by 'at'"),
        (lambda rows: [*rows, ({}, True)], "no time in 'at'"),
        (lambda rows: [({"at": "soon"}, True)], "'soon', which is not a time"),
        (lambda rows: [({"at": 1.7e12}, True)], "taken as seconds"),
    ],
)
def test_invalid_timestamps_are_rejected(transform, message):
    with pytest.raises(ValueError, match=message):
        run_schedule(transform(generate_timed_rows(100)), time="at", delay=HOUR)


def test_shuffling_is_seeded_and_keeps_each_row_in_its_block():
    rows, config = generate_timed_rows(1000), EvaluationConfig(shuffle=300)
    order, same_seed_order, other_seed_order = (
        [x["i"] for chunk in iter_evaluation_chunks(rows, 950, config, seed) for x in chunk.rows]
        for seed in (0, 0, 1)
    )
    assert order == same_seed_order != other_seed_order
    assert sorted(order) == list(range(950))
    assert [i // 300 for i in order] == [i // 300 for i in range(950)]


def test_active_learner_gets_the_same_labels_as_in_river():
    model = active.EntropySampler(naive_bayes.GaussianNB(), seed=1)
    [expected] = evaluate.iter_progressive_val_score(
        datasets.Phishing(), model.clone(), metrics.Accuracy(), step=1250
    )
    result = compare(model, datasets.Phishing(), warm_up=1)[0]
    assert result.labels_asked == expected["Samples used"] < 1000
    assert result.scores.accuracy == pytest.approx(expected["Accuracy"].get())


def test_delayed_label_is_delivered_only_if_it_was_queried():
    class PeriodicSampler(RecordingClassifier):
        def query_one(self, x):
            return self.predict_one(x), x["i"] % 7 == 0

    result = compare(PeriodicSampler(), generate_timed_rows(700), delay=300, keep_models=True)[0]
    assert [x["i"] for x, _ in result.classifier.rows] == list(range(0, 401, 7))
    assert result.labels_asked == 100
