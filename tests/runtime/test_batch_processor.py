"""The columnar path of a run gives the same results as individual events."""

import json
import random

import pytest

from streamart import FuzzyARTMAP
from streamart.runtime import Run
from streamart.runtime.batch_processor import process_batch
from streamart.runtime.event_parser import parse_events
from tests.runtime.helpers import (
    collect_payloads,
    collect_responses,
    create_processor,
    encode_event,
    encode_events,
    encode_in_time_order,
    snapshot_processor,
    snapshot_saved_state,
)
from tests.storage.samples import generate_mixed_rows


def generate_labeled_events(has_ids=True):
    """Return rows with every value type, in which the feature `b` drifts."""
    lines = []
    for i, (x, y) in enumerate(generate_mixed_rows(1600)):
        x |= {"card": 2**60 + i % 2 if i % 3 else 1.5, "n": i % 4, "on": i % 2 == 0, "v": [i % 5]}
        x |= {"t": i, "at": f"2026-03-01T{i % 24:02}:00+01:00", "b": x["b"] + 500 * (i > 1250)}
        lines.append(encode_event(x | {"y": y} | ({"id": i} if has_ids else {})))
    return lines


def generate_delayed_events(has_ids=True, extra_fields=None):
    """Delay most labels, by fewer rows for class 0. Some are corrected, and some are missing."""
    rng, timed_events = random.Random(0), []
    for i, row in enumerate(map(json.loads, generate_labeled_events(has_ids))):
        if rng.random() < 0.1 or i < 20:
            timed_events.append((i, row))
            continue
        y = row.pop("y")
        timed_events.append((i, row))
        for label in rng.choice([[], [y], [y], [y], [y, "class 1"]]):
            delay = rng.randint(1, 10) if label == "class 0" else rng.randint(50, 150)
            fields = {"id": row["id"]} | (extra_fields or {}) if has_ids else row
            timed_events.append((i + delay, fields | {"y": label}))
    return encode_in_time_order(timed_events)


TIMEOUT_SETTINGS = {"wait": "100", "otherwise": "class 1"}
SCENARIOS = {
    "labeled": (lambda: generate_labeled_events(has_ids=False), {}),
    "labeled, with ids": (generate_labeled_events, {}),
    "labeled, with a timeout": (generate_labeled_events, TIMEOUT_SETTINGS),
    "delayed": (generate_delayed_events, {}),
    "delayed, with extra fields": (
        lambda: generate_delayed_events(extra_fields={"by": "Ann"}),
        TIMEOUT_SETTINGS,
    ),
    "delayed, with a duration timeout": (
        generate_delayed_events,
        TIMEOUT_SETTINGS | {"wait": "99s", "time": "t"},
    ),
    "delayed, without ids": (
        lambda: generate_delayed_events(has_ids=False),
        TIMEOUT_SETTINGS | {"id": None},
    ),
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_batch_results_equal_individual_results(tmp_path, monkeypatch, scenario):
    generate_lines, settings = SCENARIOS[scenario]
    model = None if scenario == "delayed" else FuzzyARTMAP(costs={"class 0": 2})
    lines, reference, batch_results = generate_lines(), create_processor(model, **settings), []
    blocks = [lines[start : start + 100] for start in range(0, len(lines), 100)]

    def process_and_record_batch(*arguments):
        batch_results.append(process_batch(*arguments))
        return batch_results[-1]

    monkeypatch.setattr("streamart.runtime.run.process_batch", process_and_record_batch)
    with Run(tmp_path / "state") as run:
        run.start(create_processor(model, **settings))
        payloads = [payload for block in blocks for payload in run.process_events(block)]
        assert payloads == collect_payloads(reference, lines)
        expected = snapshot_processor(reference)
        assert snapshot_processor(run.processor) == expected
        assert snapshot_saved_state(run.path) == expected
    assert sum(result is not None for result in batch_results) >= 0.75 * len(blocks)
    assert ["b"] in [alarm.moved for alarm in reference.monitor.alarms]


@pytest.mark.parametrize("classes", [["100% d", '"%b"', "é"], [1.5, 2e-7], [True, False]], ids=str)
def test_batch_serializes_labels_like_individual_responses(classes):
    events = [{"a": i % 3, "y": classes[i % len(classes)]} for i in range(60)]
    processor, reference = create_processor(FuzzyARTMAP()), create_processor(FuzzyARTMAP())
    assert collect_responses(processor, events) == collect_responses(reference, events)
    responses = list(map(json.loads, process_batch(processor, events).payloads))
    assert responses == collect_responses(reference, events)


@pytest.mark.parametrize(
    "unbatchable_event",
    [
        {"a": 1, "y": "new"},
        {"a": 1, "y": None},
        {"a": 1, "y": [1]},
        {"a": 1, "y": True},
        {"a": 1, "id": 1},
        {"a": 10**25, "y": 1},
        {"a": json.loads("[" * 20 + "]" * 20), "y": 1},
        [1, 2],
        b"{",
    ],
)
def test_batch_with_an_unbatchable_event_changes_nothing(unbatchable_event):
    processor, reference, events = create_processor(), create_processor(), [{"a": 1, "y": 1}] * 60
    collect_responses(processor, events[:1])
    collect_responses(reference, events[:1])
    lines = encode_events([*events, unbatchable_event])
    assert process_batch(processor, parse_events(lines)) is None
    assert snapshot_processor(processor) == snapshot_processor(reference)
    assert process_batch(processor, parse_events(lines[:-1])) is not None
