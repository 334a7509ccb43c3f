"""Evaluation of chunked streams, and the errors of its configuration."""

import pickle
from datetime import datetime, timedelta

import pytest
from river import dummy

from streamart.drift import compare
from streamart.drift.evaluation.config import ConfigError, EvaluationConfig
from streamart.files.chunks import CHUNK_ROWS

HOUR = timedelta(hours=1)


def test_last_chunk_may_have_no_label_times():
    times = [datetime(2024, 1, 1) + i * HOUR for i in range(2 * CHUNK_ROWS)]
    rows = [
        ({"at": time, "labeled_at": time + 5 * HOUR if i < CHUNK_ROWS else None}, i % 2)
        for i, time in enumerate(times)
    ]
    models = {"model": dummy.NoChangeClassifier()}
    result, *_ = compare(models, {"stream": rows}, time="at", label_time="labeled_at")
    assert (result.error, result.scores.rows) == (None, len(rows) - 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wait": HOUR}, "`wait` as a duration needs `time`, the column of times"),
        ({"label_time": "b"}, "`label_time` needs `time`, the column of times"),
        ({"time": "a", "label_time": "b", "delay": 5}, "give `delay` or `label_time`, not both"),
        ({"otherwise": 0}, "`otherwise` needs `wait`, the label timeout"),
        (
            {"time": "a", "delay": HOUR, "shuffle": 2},
            "`shuffle` breaks the time order, so give `delay` and `wait` in rows",
        ),
    ],
)
def test_config_error_lists_its_parameters(options, message):
    with pytest.raises(ConfigError) as error_info:
        EvaluationConfig(**options)
    error = pickle.loads(pickle.dumps(error_info.value))
    assert str(error) == message
    assert list(error.parameters) == message.split("`")[1::2]
