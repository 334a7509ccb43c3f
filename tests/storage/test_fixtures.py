"""Files written by earlier releases. A failure here needs a migration, not new files.

A file must load completely, reproduce its predictions and continue to learn accurately. It need not
learn identically.
"""

import json

import pytest

import streamart
from streamart import migrations
from streamart.migrations import FORMAT_VERSION, Migration
from streamart.runtime.status import describe_model
from streamart.storage import dumps, loads
from tests.contract.streams import compute_accuracy, get_learned_state
from tests.storage.reference_codec import decode_file
from tests.storage.samples import MODEL_NAMES, generate_mixed_rows
from tests.storage.write_fixtures import FIXTURE_DIRECTORY

CURRENT_DIRECTORY = FIXTURE_DIRECTORY / f"v{FORMAT_VERSION}"
TOLERANCE = 1e-4  # Another CPU may round single-precision sums differently.


def parametrize_fixture_paths(pattern):
    return pytest.mark.parametrize(
        "path",
        sorted(FIXTURE_DIRECTORY.glob(pattern)),
        ids=lambda path: f"{path.parent.name}-{path.stem}",
    )


def read_expected_results(path):
    return json.loads(path.with_suffix(".json").read_text())


def assert_summary_matches(summary, expected):
    """Assert that `summary` contains `expected`. A later release may add keys and parameters."""
    summary = json.loads(json.dumps(summary))
    assert summary["parameters"].items() >= expected.pop("parameters").items()
    assert {name: summary[name] for name in expected} == expected


@pytest.mark.skipif(
    FORMAT_VERSION == 3 and not CURRENT_DIRECTORY.exists(), reason="format 3 is not final"
)
def test_current_version_has_all_fixtures():
    stems = {path.stem for path in CURRENT_DIRECTORY.iterdir() if path.suffix != ".json"}
    assert stems >= {*MODEL_NAMES, "run", "spark"}


@parametrize_fixture_paths("*/*.streamart")
def test_saved_model_reproduces_its_predictions(path):
    model, record = streamart.load(path), read_expected_results(path)
    assert_summary_matches(describe_model(model), record["facts"])
    expected = [pytest.approx(outputs, abs=TOLERANCE) for outputs in record["at once"]]
    assert [model.predict_proba_one(x) for x, _ in record["rows"]] == expected


@parametrize_fixture_paths("*/*.streamart")
def test_saved_model_continues_to_learn(path):
    model, rows = streamart.load(path), generate_mixed_rows(4500, seed=1)[2500:]
    assert compute_accuracy(model, rows) > compute_accuracy(model.clone(), rows) - 0.02
    assert get_learned_state(loads(dumps(model))) == get_learned_state(model)


@parametrize_fixture_paths("*/*.streamart")
def test_migration_preserves_all_learned_arrays(path):
    _, arrays = decode_file(path.read_bytes())
    _, migrated_arrays = decode_file(dumps(streamart.load(path)))
    migrated = b"".join(array.tobytes() for array in migrated_arrays.values())
    arrays.pop("mixer.squares", None)  # Format 2 drops the mixer's step sizes.
    if "history.labels" in arrays:  # Format 3 stores them as floats.
        arrays["history.labels"] = arrays["history.labels"].astype(float)
    for name, array in arrays.items():
        is_split_into_rows = name in ("mixer.weights", "line.intercepts")
        for chunk in array if is_split_into_rows else [array]:
            assert chunk.tobytes() in migrated, name


def test_only_newer_migrations_run_in_version_order(monkeypatch):
    applied = []
    steps = [
        Migration(version, str, lambda _, v=version: applied.append(v)) for version in (4, 2, 3)
    ]
    monkeypatch.setattr(migrations, "MIGRATIONS", [*steps, Migration(4, int, applied.append)])
    migrations.migrate("snapshot", 2)
    assert applied == [3, 4]


@parametrize_fixture_paths(f"{CURRENT_DIRECTORY.name}/*.streamart")
def test_current_version_loads_without_data_loss(path):
    header, arrays = decode_file(path.read_bytes())
    new_header, new_arrays = decode_file(dumps(streamart.load(path)))
    assert new_header["parameters"].items() >= header.pop("parameters").items()
    assert {key: new_header[key] for key in header} == header
    for name, array in arrays.items():
        assert new_arrays[name].tobytes() == array.tobytes(), name
