"""The rows that a Spark worker passes to `StreamProcessor`. These tests need no Spark session."""

import numpy as np
import pandas as pd
import pytest

from streamart import AskForLabels, FuzzyARTMAP, LateLabels
from streamart.encoding.timestamps import get_timestamp_component

pytest.importorskip("pyspark")

from streamart.spark.group import process_group
from streamart.spark.rows import PackedLayout


@pytest.mark.parametrize(
    ("wrap", "has_unix_time"),
    [(lambda model: model, True), (LateLabels, True), (AskForLabels, False)],
)
def test_timestamps_are_flattened_inside_an_active_learner(wrap, has_unix_time):
    """A key's features must be those that its model in an existing checkpoint has learned."""
    packed = pd.DataFrame(
        {"order": day, "label": "ok", "numbers": np.zeros(2), "texts": [f"2026-01-0{day}T08:00"]}
        for day in range(1, 4)
    )
    model = FuzzyARTMAP()
    result = process_group(wrap(model), PackedLayout(str, {}, ["at"], ["at"], []), packed)
    assert result.output_columns[-1].tolist() == [None] * 3
    assert ("time" in map(get_timestamp_component, model.features)) == has_unix_time
