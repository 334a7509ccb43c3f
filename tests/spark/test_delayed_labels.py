"""Labels that arrive in later rows and in later micro-batches."""

import collections

import numpy as np
import pandas as pd
import pytest

import streamart
from streamart.processing import StreamProcessor
from tests.contract.streams import get_learned_state
from tests.spark.device_data import (
    COLUMN_ROLES,
    collect_predictions,
    extract_features,
    generate_device_rows,
    write_micro_batch,
)

pytest.importorskip("pyspark")

from streamart.spark import group, learn_by_key, load_model
from streamart.spark.rows import PackedLayout
from tests.spark.session import SCHEMA, build_parquet_writer, process_available_input

pytestmark = pytest.mark.spark


def generate_delayed_events(repeats_features):
    """Return blocks of rows, each followed by its sorted labels. `n` is the event index."""
    rows, events = [row | {"id": row["n"]} for row in generate_device_rows(300)], []
    for start in range(0, len(rows), 100):
        block = rows[start : start + 100]
        events += [row | {"y": None} for row in block]
        for row in sorted((row for row in block if row["y"]), key=lambda row: row["y"]):
            label_fields = row if repeats_features else ("device", "id", "y")
            events.append({name: row[name] for name in label_fields})
    return [event | {"n": n} for n, event in enumerate(events)]


def test_label_is_matched_by_id_across_micro_batches(spark, tmp_path):
    model = streamart.LateLabels(streamart.FuzzyARTMAP(), wait=30, otherwise="fine")
    events = generate_delayed_events(repeats_features=False)
    references, expected = collections.defaultdict(model.clone), []
    for event in events:
        reference, id = references[event["device"]], str(event["id"])
        if event["y"]:
            y_pred, probabilities, _ = reference.label(id, event["y"])
        else:
            y_pred, probabilities = reference.answer_one(extract_features(event), id)
        probability = probabilities.get(y_pred)
        expected.append((event["device"], event["n"], event["id"], y_pred, probability))
    unmatched_label = {"device": "fan", "n": len(events), "id": -1, "y": "x", "a": 1.0}
    write_micro_batch(tmp_path, events[:280])
    write_micro_batch(tmp_path, [*events[280:], unmatched_label])
    reader = spark.readStream.schema(f"{SCHEMA}, id long").option("maxFilesPerTrigger", 1)
    predictions = learn_by_key(reader.json(f"{tmp_path}/in"), model, **COLUMN_ROLES, id="id")
    process_available_input(build_parquet_writer(predictions, tmp_path))

    output = spark.read.parquet(f"{tmp_path}/out")
    assert collect_predictions(output.where("id >= 0")) == expected
    assert "no row is waiting with the id -1" in output.where("id < 0").first().error
    loaded = load_model(spark, tmp_path / "checkpoint", "fan")
    assert get_learned_state(loaded.model) == get_learned_state(references["fan"].model)
    assert loaded.n_assumed == references["fan"].n_assumed > 0


@pytest.mark.parametrize("has_ids", [True, False])
def test_columnar_group_processing_equals_individual_events(has_ids, monkeypatch):
    events = generate_delayed_events(repeats_features=not has_ids)
    events = [event for event in events if event["device"] == "fan"]
    events.append({"n": 10**6, "id": -1, "y": "unmatched"})
    packed = pd.DataFrame(
        {
            "order": event["n"],
            "label": event["y"] or "",
            "numbers": np.array([0, not event["y"], event.get("a"), event.get("b")], float),
            "id": str(event["id"]),
        }
        for event in events
    )
    if not has_ids:
        packed = packed.drop(columns="id")
    model = streamart.LateLabels(streamart.FuzzyARTMAP(), wait=12, otherwise="fine")
    layout = PackedLayout(str, {"a": float, "b": float}, [], [], [])
    event_model, batch_model = model.clone(), model.clone()
    with monkeypatch.context() as patch:
        patch.setattr(StreamProcessor, "supports_columns", False)
        expected = group.process_group(event_model, layout, packed).output_columns
    monkeypatch.delattr(StreamProcessor, "process_event")
    actual = group.process_group(batch_model, layout, packed).output_columns
    np.testing.assert_equal([*map(list, actual)], [*map(list, expected)])
    assert get_learned_state(batch_model.model) == get_learned_state(event_model.model)
    if has_ids:
        assert "no row is waiting with the id -1" in expected[-1][-1]


def test_label_without_an_id_is_matched_by_feature_values(spark):
    model = streamart.LateLabels(streamart.FuzzyARTMAP())
    events = generate_delayed_events(repeats_features=True)
    references, expected = collections.defaultdict(model.clone), []
    for event in events:
        x, reference = extract_features(event), references[event["device"]]
        y_pred, probabilities, _ = reference.answer_and_learn_one(x, event["y"])
        expected.append((event["device"], event["n"], y_pred, probabilities.get(y_pred)))
    result = learn_by_key(spark.createDataFrame(events, SCHEMA), model, **COLUMN_ROLES)
    assert collect_predictions(result) == expected
