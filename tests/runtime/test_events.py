"""The parsing, the validation and the effect of each type of event."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamart
from streamart.runtime.event_parser import MAX_EVENT_BYTES, LineSplitter
from streamart.runtime.progress import ProgressReporter
from streamart.runtime.status import describe_run
from tests.contract.streams import collect_probabilities, train_model
from tests.runtime.helpers import (
    collect_responses,
    create_processor,
    generate_events,
    get_estimator,
    snapshot_models,
    snapshot_processor,
)
from tests.storage.samples import generate_mixed_rows


def run_reference(lines, max_pending_rows):
    """Implement the event table of docs/reference/live.md.

    Return the responses, (y_true, y_pred, probabilities) for each scored label, and the wrapper.
    """
    wrapper = streamart.LateLabels(streamart.StreamARTMAP(), max_waiting=max_pending_rows)
    model, responses, scored = wrapper.model, [], []
    for seq, line in enumerate(lines, 1):
        try:
            x = json.loads(line)
            id, y = x.pop("id", None), x.pop("y", None)
            hash(y)  # A list or a dict raises TypeError.
            response = {"seq": seq} if id is None else {"seq": seq, "id": id}
            if id is None and y is None:
                y_pred, probabilities = model.predict_one(x), model.predict_proba_one(x)
            elif x:
                y_pred, probabilities = wrapper.answer_one(x, -seq if id is None else id)
            is_correction = False
            if y is not None:
                y_pred, probabilities, is_correction = wrapper.label(-seq if id is None else id, y)
        except ValueError, TypeError, KeyError:
            responses.append("error")
            continue
        if y is not None and not is_correction:
            scored.append((y, y_pred, probabilities))
        response |= (
            {"prediction": y_pred, "probabilities": probabilities} if x else {"learned": True}
        )
        responses.append(response | ({"corrected": True} if is_correction else {}))
    return responses, scored, wrapper


def test_processor_equals_the_reference_implementation():
    lines, processor = generate_events(2500), create_processor(max_waiting=60)
    expected, scored, wrapper = run_reference(lines, 60)
    responses = collect_responses(processor, lines)
    assert ["error" if "error" in response else response for response in responses] == expected

    summary, is_correct = describe_run(processor), [y == y_pred for y, y_pred, _ in scored]
    assert summary["refused"] == expected.count("error") > 0
    assert summary["expired"] == wrapper.n_expired > 0
    assert len(scored) > 1000
    assert summary["accuracy"] == sum(is_correct) / len(is_correct)
    assert summary["error_rate"] == is_correct[-1000:].count(False) / 1000

    losses = [-math.log(max(p.get(y, 0), 1e-15)) for y, _, p in scored if p]
    assert summary["log_loss"] == pytest.approx(sum(losses) / len(losses))
    n_recent = 1000 + len(scored) % 100
    assert processor.metrics.recent_log_loss == pytest.approx(sum(losses[-n_recent:]) / n_recent)

    rare_class = summary["rare_class"]
    pairs = [(y == "class 2", y_pred == "class 2") for y, y_pred, _ in scored]
    true_positives = pairs.count((True, True))
    false_negatives, false_positives = pairs.count((True, False)), pairs.count((False, True))
    assert rare_class["label"] == "class 2"
    assert rare_class["recall"] == true_positives / (true_positives + false_negatives)
    assert rare_class["precision"] == true_positives / (true_positives + false_positives)


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (b'{"a": 1, "y": ', "invalid JSON at column 15"),
        (b'{"a": 1}{"a": 2}', "one object on each line"),
        (b"", "empty"),
        (b" \r", "empty"),
        (b"[1, 2]", "must be a JSON object, not an array"),
        (b"null", "must be a JSON object, not null"),
        (b'{"a": "caf\xe9", "y": 1}', "not UTF-8"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(
            b'{"y": 1, "a": "' + b"x" * MAX_EVENT_BYTES + b'"}', "longer than 1 MB", id="long"
        ),
        pytest.param(dict.fromkeys(range(10_001), 1), "limit is 10,000", id="wide"),
        ({"a": {"b": 1}, "a.b": 2, "y": "new"}, "would both be the feature 'a.b'"),
        ({"id": "unknown", "y": 7, "at": "2026-01-05"}, 'no row is waiting with the id "unknown"'),
        ({"a": 1, "y": ["new"]}, "a label must be text, a number, true or false, not an array"),
        ({"id": "pending", "y": {}}, "not an object"),
        ({"a": 1, "y": "7"}, "'7' would be a second class that is written 7"),
        ({"a": 1, "y": 10**30}, "send it as text"),
        ({"a": 1, "y": math.inf}, "too large"),
        ({"a": 1, "y": "\ud800"}, "not valid Unicode"),
        ({"id": [1], "a": 1}, "an id must be text or a number, not an array"),
        ({"id": "unknown", "y": 7}, 'no row is waiting with the id "unknown"'),
        ({"id": "learned", "y": 7}, 'no row is waiting with the id "learned"'),
        ({"id": "pending", "a": 1}, 'the id "pending" is that of another row'),
        ({"id": "pending", "y": "n/a"}, "no features and no label"),
        ({"id": "pending", "y": None}, "no features and no label"),
        ({"y": 7}, "no features and no id"),
        ({}, "no features and no label"),
    ],
)
def test_invalid_event_gets_an_error_response_and_changes_no_model(event, message):
    processor = create_processor()
    history = [{"id": "learned", "a": 0}, {"id": "learned", "y": 7}, {"id": "pending", "a": 2}]
    collect_responses(processor, history)
    expected = snapshot_models(processor)
    [response] = collect_responses(processor, [event])
    assert response["seq"] == 4
    assert response["error"].startswith("line 4: ")
    assert message in response["error"]
    assert snapshot_models(processor) == expected
    _, response = collect_responses(processor, [{"id": "pending", "y": 8}, {"a": 2}])
    assert response["probabilities"].keys() == {"7", "8"}


def test_row_stays_pending_after_a_rejected_label():
    model = train_model(streamart.FuzzyARTMAP(), [({"a": i}, i) for i in range(1000)])
    events = [{"id": 1, "a": 5}, {"id": 1, "y": "class 1001"}, {"id": 1, "y": 5}]
    _, rejected, accepted = collect_responses(create_processor(model), events)
    assert "limit of 1,000 classes" in rejected["error"]
    assert accepted == {"seq": 3, "id": 1, "learned": True}


def test_id_and_target_are_not_features():
    rows, processor = generate_mixed_rows(100), create_processor()
    collect_responses(processor, [x | {"id": i, "y": y} for i, (x, y) in enumerate(rows)])
    expected = collect_probabilities(train_model(streamart.StreamARTMAP(), rows), rows)
    assert collect_probabilities(get_estimator(processor), rows) == expected
    assert describe_run(processor)["waiting"] == 0


@pytest.mark.parametrize("missing_value", [None, "", math.nan, "null", " N/A", "?"])
def test_row_with_a_missing_target_is_unlabeled(missing_value):
    processor = create_processor()
    events = [{"id": 1, "a": 1, "y": missing_value}, {"id": None, "a": 1, "y": missing_value}]
    assert collect_responses(processor, events) == [
        {"seq": 1, "id": 1, "prediction": None, "probabilities": {}},
        {"seq": 2, "prediction": None, "probabilities": {}},
    ]
    assert (processor.model_cache.totals.waiting, processor.metrics.n_labels) == (1, 0)


@pytest.mark.parametrize(
    ("label", "json_key"), [(False, "false"), (0, "0"), (2.5, "2.5"), ('é"\nb', 'é"\nb')]
)
def test_label_keeps_its_json_type(label, json_key):
    _, response = collect_responses(create_processor(), [{"a": 1, "y": label}] * 2)
    assert repr(response["prediction"]) == repr(label)
    assert response["probabilities"] == {json_key: 1.0}


def test_ids_stay_distinct_and_are_returned_exactly():
    ids = [0, "", "0", 0.5, 2**70, 2**70 + 1, -(2**63) - 1, -(2**63) - 2, 'é"\n', "\ud800"]
    processor = create_processor()
    responses = collect_responses(processor, [{"id": id, "a": 1} for id in ids])
    assert repr([response["id"] for response in responses]) == repr(ids)
    assert processor.model_cache.totals.waiting == len(ids)
    assert collect_responses(processor, [{"id": 0.0, "y": 1}])[0]["learned"]


def test_bom_whitespace_numeric_text_and_non_finite_numbers_are_accepted():
    processor, reference = create_processor(), create_processor()
    lines = [b'\xef\xbb\xbf{"a": 1, "y": 0}\r', b' {"y": 1, "a": "2.5", "b": NaN, "c": 1e999} ']
    expected = collect_responses(reference, [{"a": 1, "y": 0}, {"a": 2.5, "y": 1}])
    assert collect_responses(processor, lines) == expected
    assert snapshot_models(processor) == snapshot_models(reference)


JSON_SCALARS = st.none() | st.booleans() | st.floats() | st.text(st.characters(), max_size=2)
JSON_VALUES = JSON_SCALARS | st.integers() | st.just(10**400) | st.lists(JSON_SCALARS, max_size=1)
JSON_OBJECTS = st.dictionaries(st.sampled_from(["id", "y", "a", "b", "\ud800"]), JSON_VALUES)


@settings(max_examples=100)
@given(st.lists(JSON_OBJECTS | st.binary(max_size=8), max_size=20))
def test_any_event_gets_a_response_and_a_rejected_one_acts_like_an_empty_line(events):
    processor, reference = create_processor(), create_processor()
    pairs = zip(events, collect_responses(processor, events), strict=True)
    equivalent_events = [b"" if "error" in response else event for event, response in pairs]
    collect_responses(reference, equivalent_events)
    assert snapshot_processor(processor) == snapshot_processor(reference)


def test_pending_rows_expire_at_the_memory_limit():
    processor = create_processor(max_waiting_mb=1)
    collect_responses(processor, [{"id": i, "a": [i] * 5000} for i in range(30)])
    assert processor.model_cache.totals.expired > 0
    assert processor.get_key_model().wrapper.status("29") == "waiting"


@given(st.lists(st.text("a\n", min_size=1).map(str.encode)))
def test_line_splitting_is_independent_of_chunk_boundaries(chunks):
    splitter = LineSplitter()
    lines = [line for chunk in [*chunks, b""] for line in splitter.split_chunk(chunk)]
    assert [*lines, splitter.remainder] == b"".join(chunks).split(b"\n")


def test_splitter_truncates_an_oversized_line():
    splitter = LineSplitter()
    for _ in range(50):
        assert splitter.split_chunk(b"x" * 100_000) == []
    assert [len(line) for line in splitter.split_chunk(b"\nok\n")] == [MAX_EVENT_BYTES + 1, 2]


def test_similar_label_is_reported_once():
    processor, log = create_processor(), []
    progress = ProgressReporter(processor, log.append, interval_seconds=math.inf)
    for y in ("fraud", "a", "A", "Fraud.", "fine", "Fraud."):
        collect_responses(processor, [{"x": 1, "y": y}])
        progress.report_progress()
    assert [line.partition(",")[0] for line in log] == ["The label 'Fraud.' looks like 'fraud'"]
