"""Rows for several devices, and the predictions of local reference models for them."""

import collections
import json
import os
import random

from tests.storage.samples import generate_mixed_rows

DEVICES = ["pump", "fan", "valve", "mixer", "boiler", None]
COLUMN_ROLES = {"key": "device", "order": "n", "target": "y"}


def generate_device_rows(n_rows):
    """Return rows whose labels include the device, so that a misrouted row is detected."""
    rng, rows = random.Random(0), []
    for i, (x, y) in enumerate(generate_mixed_rows(n_rows)):
        device = rng.choice(DEVICES)
        rows.append({"device": device, "n": i} | x | {"y": f"{device} {y}" if i % 7 else None})
    return rows


def extract_features(row):
    reserved = {*COLUMN_ROLES.values(), "id"}
    return {
        name: value for name, value in row.items() if name not in reserved and value is not None
    }


def run_local_models(template_model, rows):
    """Return (device, n, prediction, probability) for each row, and the model of each device."""
    models, predictions = collections.defaultdict(template_model.clone), []
    for row in rows:
        x, model = extract_features(row), models[row["device"]]
        y_pred = model.predict_one(x)
        probability = model.predict_proba_one(x).get(y_pred)
        predictions.append((row["device"], row["n"], y_pred, probability))
        if row["y"] is not None:
            model.learn_one(x, row["y"])
    return predictions, models


def compute_expected_predictions(template_model, rows):
    return run_local_models(template_model, rows)[0]


def write_micro_batch(directory, rows):
    """Atomically add a file of shuffled `rows`, which Spark reads as one micro-batch."""
    shuffled, first_order = random.Random(0).sample(rows, len(rows)), rows[0]["n"]
    temporary_path, mtime = directory / "temporary", 1e9 + first_order
    temporary_path.write_text("".join(json.dumps(row) + "\n" for row in shuffled))
    os.utime(temporary_path, (mtime, mtime))  # Spark reads the oldest file first.
    (directory / "in").mkdir(exist_ok=True)
    temporary_path.rename(directory / "in" / f"{first_order}.json")


def collect_predictions(frame):
    """Assert that `frame` has no errors, and return its other columns in row order."""
    rows = frame.collect()
    assert [row.error for row in rows if row.error] == []
    return sorted((tuple(row)[:-1] for row in rows), key=lambda row: row[1])
