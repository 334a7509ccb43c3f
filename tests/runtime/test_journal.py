"""The event metadata in the journal, including that which the migration adds to format 2."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from streamart.migrations import RunSnapshot, runs
from streamart.runtime import ErrorResponse, Run, journal
from tests.runtime.helpers import (
    KEYED_SETTINGS,
    create_processor,
    encode_event,
    generate_events,
    generate_keyed_events,
)
from tests.storage.write_fixtures import FIXTURE_DIRECTORY

UNUSUAL_EVENTS = [
    encode_event({"id": id, "unit": key} | fields)
    for id in (0.5, 1e-7, 2**70, 'é","learned":true}', "\ud800")
    for key in (7, 2.5, 'é,"prediction":')
    for fields in ({"a": 1}, {"y": "class 0"})
]


@pytest.mark.parametrize("is_keyed", [False, True])
def test_migration_recovers_the_metadata_from_the_responses(tmp_path, is_keyed):
    lines = generate_keyed_events(60) if is_keyed else generate_events(200)
    with Run(tmp_path / "state") as run:
        run.start(create_processor(**KEYED_SETTINGS if is_keyed else {}))
        run.process_events(lines + UNUSUAL_EVENTS)
        [block] = run._read_blocks()
    record = b"\n".join([b"[0.0,{}]", *block.lines, *block.responses])
    runs.add_event_metadata(snapshot := RunSnapshot({}, {}, [(block.last_seq, record)]))
    [migrated] = journal.unpack_blocks(snapshot.journal)
    expected = [entry for entry in block.iter_entries() if entry[1]]
    assert [entry for entry in migrated.iter_entries() if entry[1]] == expected
    assert {entry[3] for entry in expected} == {False, True}


@pytest.mark.parametrize("name", ["run", "run-keys"])
def test_format_2_journal_deduplicates_after_the_upgrade_and_after_a_restart(tmp_path, name):
    path = shutil.copy(FIXTURE_DIRECTORY / f"v2/{name}.state", tmp_path)
    with closing(sqlite3.connect(path)) as db:
        [record] = db.execute("SELECT record FROM journal ORDER BY seq DESC").fetchone()
    body = record[4:].split(b"\n")[1:]
    latest_events = {}
    for line, response in zip(body[: len(body) // 2], body[len(body) // 2 :], strict=True):
        if line and "id" in (fields := json.loads(response)):
            latest_events[fields["id"]] = line, response, fields["seq"]
    lines, responses, seqs = map(list, zip(*latest_events.values(), strict=True))
    for _ in range(2):
        with Run(path) as run:
            run.start(run.recovered_processor)
            run.enable_deduplication()
            last_seq = run.processor.counts.seq
            assert run.process_events(lines) == responses
            assert (run.response_seqs, run.processor.counts.seq) == (seqs, last_seq)


@pytest.mark.parametrize("n_rows", [1, 100])
def test_only_a_rejected_event_gets_an_error_response(tmp_path, n_rows):
    rows = [encode_event({"id": id, "a": id, "y": "ok"}) for id in range(n_rows + 5)]
    with Run(tmp_path / "state") as run:
        run.start(create_processor())
        run.process_events(rows[:5])
        responses = run.process_events([*rows[5:], encode_event({"id": -1, "y": "ok"})])
    assert list(map(type, responses)) == [bytes] * n_rows + [ErrorResponse]
    assert list(run.response_seqs) == list(range(6, n_rows + 7))
