"""Delayed labels, weights, costs and value types in the events of a run."""

import datetime
import random

import pytest

import streamart
from streamart.runtime import Run
from streamart.runtime.status import describe_run
from tests.contract.streams import collect_probabilities, get_learned_state, make_blobs, train_model
from tests.runtime.helpers import (
    collect_responses,
    create_processor,
    encode_events,
    get_estimator,
    snapshot_models,
)


@pytest.mark.parametrize("id_field", ["id", None])
def test_labels_sorted_by_class_do_not_inflate_positive_predictions(id_field):
    rng, processor, n_positive_predictions = random.Random(0), create_processor(id=id_field), 0
    for start in range(0, 6000, 500):
        rows = [{"a": rng.random(), "b": rng.random()} for _ in range(500)]
        labels = [row["a"] > 0.9 and rng.random() < 0.3 for row in rows]
        identifiers = [{"id": start + i} if id_field else row for i, row in enumerate(rows)]
        row_events = [row | fields for row, fields in zip(rows, identifiers, strict=True)]
        responses = collect_responses(processor, row_events)
        n_positive_predictions += sum(response["prediction"] is True for response in responses)
        label_events = [fields | {"y": y} for fields, y in zip(identifiers, labels, strict=True)]
        collect_responses(processor, sorted(label_events, key=lambda event: event["y"]))
    assert processor.metrics.n_labels == 6000
    assert n_positive_predictions < 2 * processor.metrics.label_counts[True]


def test_delayed_label_may_have_extra_fields_or_repeat_its_row():
    processor, reference = create_processor(), create_processor()
    rows = [{"id": i, "a": i, "at": 100 + i} for i in range(3)]
    collect_responses(reference, [*rows, *({"id": i, "y": "x"} for i in range(3))])
    extra_fields = [{"at": 500}, {"by": "support", "comment": "confirmed", "at": 501}, rows[2]]
    labels = [fields | {"id": i, "y": "x"} for i, fields in enumerate(extra_fields)]
    assert all(response["learned"] for response in collect_responses(processor, rows + labels)[3:])
    assert snapshot_models(processor) == snapshot_models(reference)
    for response in collect_responses(processor, labels[:2]):
        assert "no row is waiting" in response["error"]


def test_labeled_sparse_rows_with_ids_are_not_treated_as_delayed_labels():
    rng, tokens, events = random.Random(0), [f"token {n}" for n in range(200)], []
    for i in range(200):
        features = ([] if i % 50 == 49 else ["the"]) + rng.sample(tokens, 5)
        events.append(dict.fromkeys(features, 1) | {"id": i, "y": i % 2})
    responses = collect_responses(create_processor(), events)
    assert all("prediction" in response for response in responses)


def test_repeated_pending_row_gets_its_cached_prediction():
    processor, row = create_processor(), {"id": "r", "a": 1}
    events = [{"a": 1, "y": "old"}, row, *[{"a": 1, "y": "new"}] * 20, row]
    _, first, *_, repeated = collect_responses(processor, events)
    assert repeated == first | {"seq": len(events)}
    assert describe_run(processor)["waiting"] == 1


def test_queued_label_can_be_corrected_and_its_id_reused():
    processor = create_processor(wait="3")
    events = [{"id": 1, "a": 1}, {"id": 2, "a": 2}, {"id": 2, "y": "typo"}, {"id": 2, "y": "ok"}]
    response = collect_responses(processor, events)[-1]
    assert response == {"seq": 4, "id": 2, "learned": True, "corrected": True}
    responses = collect_responses(processor, [{"id": i, "a": 9} for i in range(2, 7)])
    assert all("prediction" in response for response in responses)
    assert (get_estimator(processor).classes, processor.metrics.n_labels) == (["ok"], 1)


def test_timed_out_row_is_learned_and_scored_with_the_default_label():
    processor = create_processor(wait="30d", time="at", otherwise="fine")
    dates = ["2026-01-01", "2026-01-20", "2026-02-05", "2026-02-25"]
    rows = [{"id": i, "at": date, "a": i} for i, date in enumerate(dates)]
    collect_responses(processor, [*rows[:2], {"id": 1, "y": "fraud"}, *rows[2:]])
    summary = describe_run(processor)
    assert get_estimator(processor).classes == ["fine", "fraud"]
    assert (summary["assumed"], summary["labels"], summary["waiting"]) == (1, 2, 2)


def test_load_includes_pending_rows_only_on_request(tmp_path):
    with Run(tmp_path / "state") as run:
        run.start(create_processor(wait="5"))
        run.process_events(encode_events([{"a": 0, "y": 0}, {"id": 1, "a": 1}, {"a": 2, "y": 1}]))
    model, wrapper = streamart.load(run.path), streamart.load(run.path, waiting=True)
    assert (type(model), model.n_learned) == (streamart.StreamARTMAP, 1)
    assert (wrapper.n_waiting, wrapper.n_held) == (1, 1)


def test_labels_are_normalized_as_in_a_file():
    processor, labels = create_processor(), ["b", "b ", "\xa0b", "é", "e\u0301", "NULL"]
    collect_responses(processor, [{"a": 1, "y": y} for y in labels])
    assert (get_estimator(processor).classes, processor.metrics.n_labels) == (["b", "é"], 5)


def test_weight_may_be_sent_with_the_row_or_with_its_label():
    rows, reference = make_blobs(60, noise=2), streamart.FuzzyARTMAP()
    processor = create_processor(streamart.FuzzyARTMAP(), weight="w")
    for i, (x, y) in enumerate(rows):
        w = i % 4 + 0.5
        equivalent_events = [
            [x | {"w": w, "y": y}],
            [x | {"w": w, "id": i}, {"id": i, "y": y}],
            [x | {"id": i}, {"w": w, "id": i, "y": y}],
        ]
        collect_responses(processor, [*equivalent_events[i % 3], x | {"y": "ignored", "w": 0}])
        reference.learn_one(x, y, w)
    [response] = collect_responses(processor, [{"a": 1, "y": 1, "w": -1}])
    assert "a weight must be" in response["error"]
    expected = collect_probabilities(reference, rows)
    assert collect_probabilities(get_estimator(processor), rows) == expected


def test_predictions_minimize_the_expected_cost():
    costs = {"c0": 50}
    processor = create_processor(streamart.StreamARTMAP(costs=costs))
    _, *responses = collect_responses(
        processor, [x | {"y": y} for x, y in make_blobs(300, noise=2)]
    )
    expected = [
        max(response["probabilities"], key=lambda y: response["probabilities"][y] * costs.get(y, 1))
        for response in responses
    ]
    assert [response["prediction"] for response in responses] == expected
    assert expected.count("c0") > 150


def test_json_values_are_encoded_like_python_values():
    zone, rows = datetime.timezone(datetime.timedelta(hours=-7)), []
    for i in range(200):
        timestamp = datetime.datetime(2026, 3, 1, tzinfo=zone) + datetime.timedelta(hours=5 * i)
        x = {"at": timestamp, "sim": 89014103211118510720 + i % 3, "sensor": {"v": [i % 5, 1.5]}}
        x["comment"] = f"the pump number {i % 7} runs very hot today"
        rows.append((x, timestamp.hour < 12))
    processor = create_processor()
    collect_responses(processor, [x | {"at": x["at"].isoformat(), "y": y} for x, y in rows])
    model, reference = get_estimator(processor), train_model(streamart.StreamARTMAP(), rows)
    assert get_learned_state(model)[:2] == get_learned_state(reference)[:2]
    assert collect_probabilities(model, rows[:20]) == collect_probabilities(reference, rows[:20])
