"""Format-1 models, which parsed timestamp text and free text as categories, and ids as numbers."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest

import streamart
from streamart import storage
from tests.contract.streams import compute_accuracy
from tests.storage.format_1.write_fixtures import FIXTURE_DIRECTORY, MODEL_NAMES, build_row


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_predictions_are_reproduced_after_loading_and_saving_again(name):
    expected = json.loads((FIXTURE_DIRECTORY / "expected_probabilities.json").read_text())[name]
    rows = [build_row(i)[0] for i in range(50, 62)]
    loaded = streamart.load(FIXTURE_DIRECTORY / f"{name}.streamart")
    for model in (loaded, storage.loads(storage.dumps(loaded))):
        probabilities = np.array([list(model.predict_proba_one(x).values()) for x in rows])
        assert probabilities == pytest.approx(np.array(expected), abs=1e-4)
        assert (model.predict_proba_many(pd.DataFrame(rows)).to_numpy() == probabilities).all()


def test_migrated_model_learns_timestamp_components_and_tokens():
    def build_timestamp_row(i):
        day = datetime.datetime(2026, 2, 1) + datetime.timedelta(minutes=317 * i)
        return {"day": day.isoformat()}, int(day.hour < 12)

    model = streamart.load(FIXTURE_DIRECTORY / "StreamARTMAP.streamart")
    assert (
        compute_accuracy(model, [build_timestamp_row(i) for i in range(1500)], last_n_rows=500)
        > 0.9
    )
    labels = np.random.default_rng(0).integers(3, size=600).tolist()
    rows = [({"message": f"case {i} is {'abc'[y]}"}, y) for i, y in enumerate(labels)]
    assert compute_accuracy(model, rows, last_n_rows=200) > 0.9
