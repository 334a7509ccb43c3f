"""Writes the states that every later release must open: `python -m tests.runtime.write_fixture`.

They are stored with the other fixtures of the format version. Do not regenerate them after that
version is released.
"""

import json
import sqlite3
import tempfile
from contextlib import closing

from streamart.migrations import FORMAT_VERSION
from streamart.runtime import Run
from streamart.runtime.status import describe_state
from tests.runtime.helpers import (
    KEYED_SETTINGS,
    KEYS,
    create_processor,
    generate_events,
    generate_keyed_events,
)
from tests.storage.write_fixtures import FIXTURE_DIRECTORY


def write_state(path, lines, settings):
    """Write a state as after a crash, with pending rows, queued labels and events to replay.

    A JSON file records its summary, and the last 8 `lines` with the responses that they should get.
    """
    with tempfile.TemporaryDirectory() as directory, Run(f"{directory}/state") as run:
        run.start(create_processor(**settings))
        run.process_events(lines[:-24])
        run.write_checkpoint()
        run.process_events(lines[-24:-8])
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect(run.path)) as db:
            db.execute("VACUUM INTO ?", [str(path)])
        summary = describe_state(run.processor)
        del summary["seconds_since_label"]
        responses = list(map(json.loads, run.process_events(lines[-8:])))
    next_lines = [line.decode() for line in lines[-8:]]
    expected = {"facts": summary, "lines": next_lines, "replies": responses}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


def main():
    directory = FIXTURE_DIRECTORY / f"v{FORMAT_VERSION}"
    directory.mkdir(parents=True, exist_ok=True)
    write_state(directory / "run.state", generate_events(100), {"max_waiting": 30})
    lines = [line for line in generate_keyed_events(400) if json.loads(line)["unit"] in KEYS[3:5]]
    settings = KEYED_SETTINGS | {"wait": "10", "otherwise": "class 1"}
    write_state(directory / "run-keys.state", lines, settings)


if __name__ == "__main__":
    main()
