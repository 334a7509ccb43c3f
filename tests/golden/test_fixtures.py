"""Files of formats 1 and 2 must load, and then continue to learn with identical results."""

import json
import lzma
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest

import streamart
from streamart import storage
from tests.golden import commands, drivers, streams
from tests.golden.write_fixtures import (
    FIXTURES,
    RUN_OPTIONS,
    RUN_SPLIT_INDEX,
    SAVED_OBJECTS,
    STORAGE_FIXTURES,
    build_run_lines,
)

ROW_COUNT = 600


def read_fixture(file_name):
    return lzma.decompress((FIXTURES / f"{file_name}.xz").read_bytes())


def resume_model(path):
    model = streamart.load(path)
    outputs = drivers.learn_rows(model, streams.generate_storage_rows(ROW_COUNT))
    return outputs | drivers.explain_rows(model, streams.generate_storage_rows(30, seed=1))


def resume_saved_object(name):
    _, apply_stream, generate_stream, split_index = SAVED_OBJECTS[name]
    instance, items = storage.loads(read_fixture(f"{name}.streamart")), generate_stream()
    if isinstance(instance, streamart.LateLabels):
        assert min(instance.n_waiting, instance.n_held) > 0
    if isinstance(instance, streamart.StreamARTMAP):
        assert min(instance.feature_importances[feature] for feature in ("at", "note")) > 0
    return apply_stream(instance, items[split_index:])


def resume_run(state_path, lines):
    """Continue a run. All options but the required `--target` come from its state."""
    responses = commands.run_lines(state_path, "--target y", lines)
    assert b'"learned":true' in responses
    return {"responses": responses, "status": commands.inspect_path(state_path)}


def resume_insight_run(name):
    with tempfile.TemporaryDirectory() as directory:
        state_path = Path(directory, "run.state")
        state_path.write_bytes(read_fixture(f"{name}.state"))
        outputs = resume_run(state_path, build_run_lines(name)[RUN_SPLIT_INDEX:])
    assert b'"ask":true' in outputs["responses"]
    assert outputs["status"]["drift_alarms"] > 0
    return outputs


def resume_storage_run(path):
    """Send the lines recorded with the fixture, then new rows whose labels are 5 rows late."""
    lines = [line.encode() for line in json.loads(path.with_suffix(".json").read_text())["lines"]]
    rows = streams.generate_storage_rows(ROW_COUNT)
    headers = [{"id": f"new-{index}"} for index in range(ROW_COUNT)]
    if path.stem == "run-keys":
        headers = [header | {"unit": f"pump {3 + i % 3}"} for i, header in enumerate(headers)]
    for index in range(ROW_COUNT):
        lines.append(json.dumps(headers[index] | rows[index].x).encode())
        if index >= 5:
            lines.append(json.dumps(headers[index - 5] | {"y": rows[index - 5].y}).encode())
    with tempfile.TemporaryDirectory() as directory:
        outputs = resume_run(shutil.copy(path, directory), lines)
    assert outputs["status"]["accuracy"] > 0.5
    return outputs


CASES = {
    **{
        f"fixtures/{path.parent.name}/{path.stem}": partial(resume, path)
        for suffix, resume in (("streamart", resume_model), ("state", resume_storage_run))
        for path in sorted(STORAGE_FIXTURES.glob(f"v[12]/*.{suffix}"))
    },
    **{f"fixtures/v2/{name}": partial(resume_saved_object, name) for name in SAVED_OBJECTS},
    **{f"fixtures/v2/{name}": partial(resume_insight_run, name) for name in RUN_OPTIONS},
}


@pytest.mark.parametrize("name", CASES)
def test_resumed_outputs_are_unchanged(check_case, name):
    check_case(name, CASES[name])
