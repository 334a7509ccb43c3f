"""Each model by row and by batch."""

import datetime
import itertools
from functools import partial

import pandas as pd
import polars as pl
import pytest

import streamart
from tests.golden import streams
from tests.golden.drivers import check_accuracy, explain_rows, learn_rows
from tests.golden.harness import round_floats

ROW_COUNT = 3000
SPARSE_ROW_COUNT = 800  # 12,000 features, which exceeds the limit of 10,000
SIZE_LIMITS = {
    "StreamARTMAP": {"max_nodes": 400},
    "FuzzyARTMAP": {"max_nodes": 60},
    "ALSLMAP": {"max_nodes": 60},
    "ExplicitImplicitARTMAP": {"max_nodes": 30},
    "GaussianARTMAP": {"max_nodes": 30},
    "HypersphereARTMAP": {"max_nodes": 60},
    "SVFuzzyClassifier": {"window_size": 200},
}
"""Parameters that force evictions on the mixed and sparse streams."""


def create_model(name):
    return getattr(streamart, name)(
        nominal_attributes=["code"], costs={"fire": 3}, **SIZE_LIMITS[name]
    )


def describe_model(model):
    outputs = {"summary": [model.classes, model.n_learned]}
    if isinstance(model, streamart.SVFuzzyClassifier):
        outputs["summary"] += [model.n_support_vectors, model.current_width]
        rules = [str(rule) for rule in model.rules()]
        return outputs | {"rules": rules, "risk": round_floats(model.predicted_risk)}
    outputs["summary"] += [model.features, model.n_nodes, model.error_rate]
    return outputs | {"nodes": round_floats(model.nodes())}


def run_mixed_rows(name):
    model, rows = create_model(name), streams.generate_mixed_rows(ROW_COUNT)
    outputs = learn_rows(model, rows) | describe_model(model)
    assert set(model.classes) == set(streams.CLASSES)
    if name == "StreamARTMAP":
        assert "trees" in model.debug_one(rows[-1].x)
        assert {"at", "note"} <= {key for key, value in model.feature_importances.items() if value}
    return outputs | explain_rows(model, rows[::60])


def run_numeric_rows(name):
    model, rows = getattr(streamart, name)(), streams.generate_numeric_rows(ROW_COUNT)
    return learn_rows(model, rows) | describe_model(model) | explain_rows(model, rows[::60])


def run_sparse_rows(name):
    return learn_rows(create_model(name), streams.generate_sparse_rows(SPARSE_ROW_COUNT))


def run_published_form(name):
    model = getattr(streamart, name).as_published(vigilance=0.7)
    return learn_rows(model, streams.generate_numeric_rows(ROW_COUNT)) | describe_model(model)


def learn_batches(model, rows, create_frame):
    predictions, probabilities = [], []
    for batch in streams.split_batches(rows):
        records, labels, weights = map(list, zip(*batch, strict=True))
        frame = create_frame(records)
        batch_probabilities = model.predict_proba_many(frame)
        probabilities.append((list(batch_probabilities.columns), batch_probabilities.to_numpy()))
        predictions += model.predict_learn_many(frame, labels, weights).to_list()
    predictions = [None if pd.isna(prediction) else prediction for prediction in predictions]
    check_accuracy(predictions, rows)
    model.learn_many(frame, labels)
    outputs = {"predictions": predictions, "probabilities": probabilities}
    outputs["final_predictions"] = model.predict_many(frame).to_list()
    if hasattr(model, "novelty_many"):
        outputs["novelty"] = model.novelty_many(frame).to_list()
    return outputs | describe_model(model)


def run_pandas_batches(name):
    rows = streams.generate_mixed_rows(ROW_COUNT, seed=1)
    for row in rows:
        row.x["at"] = datetime.datetime.fromisoformat(row.x["at"])
    return learn_batches(create_model(name), rows, pd.DataFrame)


def run_polars_batches(name):
    rows = streams.generate_numeric_rows(ROW_COUNT, seed=1)
    return learn_batches(getattr(streamart, name)(), rows, pl.DataFrame)


VARIANTS = {
    "mixed": run_mixed_rows,
    "numeric": run_numeric_rows,
    "sparse": run_sparse_rows,
    "pandas": run_pandas_batches,
    "polars": run_polars_batches,
}
CASES = {
    f"models/{name}/{variant}": partial(VARIANTS[variant], name)
    for name, variant in itertools.product(SIZE_LIMITS, VARIANTS)
} | {
    f"models/{name}/published": partial(run_published_form, name)
    for name in ("FuzzyARTMAP", "ALSLMAP", "ExplicitImplicitARTMAP")
}


@pytest.mark.parametrize("name", CASES)
def test_model_outputs_are_unchanged(check_case, name):
    check_case(name, CASES[name])
