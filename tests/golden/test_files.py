"""The rows that `TableFile` reads from each sample file."""

from functools import partial

import pytest

from streamart.files import TableFile
from tests.golden.harness import TESTS_DIRECTORY

SAMPLES_DIRECTORY = TESTS_DIRECTORY / "files" / "samples"
TARGETS = {"letter-case": "Y", "libsvm": "label", "free-text": "label", "time-of-day": "shift"}


def read_sample(path):
    if path.name == "no-header.data":
        table = TableFile(path, "4", header=False)
    else:
        table = TableFile(path, TARGETS.get(path.name.split(".")[0], "fault"))
    features, labels = zip(*table, strict=True)
    assert all(features)
    assert len(set(labels)) > 1
    weights = [w for chunk in table.chunks() for w in chunk.weights or [1.0] * len(chunk)]
    outputs = {"features": features, "labels": labels, "weights": weights}
    return outputs | {"warning_count": len(table.notes)}


CASES = {
    f"files/{path.name}": partial(read_sample, path) for path in sorted(SAMPLES_DIRECTORY.iterdir())
}


@pytest.mark.parametrize("name", CASES)
def test_sample_rows_are_unchanged(check_case, name):
    check_case(name, CASES[name])
