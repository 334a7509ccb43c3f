"""Writes the files that every later release must load: `python -m tests.storage.write_fixtures`.

Each format version has a directory, which is never rewritten once that version is released.
"""

import json
from pathlib import Path

import streamart
from streamart.migrations import FORMAT_VERSION
from streamart.runtime.status import describe_model
from tests.contract.streams import train_model
from tests.storage.samples import MODEL_NAMES, generate_mixed_rows

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"


def write_model(model, n_rows, path):
    rows = generate_mixed_rows(n_rows + 8)
    streamart.save(train_model(model, rows[:n_rows]), path)
    probabilities = [model.predict_proba_one(x) for x, _ in rows[n_rows:]]
    record = {"facts": describe_model(model), "rows": rows[n_rows:], "at once": probabilities}
    path.with_suffix(".json").write_text(json.dumps(record) + "\n")


def main():
    directory = FIXTURE_DIRECTORY / f"v{FORMAT_VERSION}"
    directory.mkdir(parents=True, exist_ok=True)
    for name in MODEL_NAMES:
        write_model(getattr(streamart, name)(), 60, directory / f"{name}.streamart")
    # Trained long enough for every component to be allocated
    write_model(streamart.StreamARTMAP(300), 1200, directory / "grown-StreamARTMAP.streamart")


if __name__ == "__main__":
    main()
