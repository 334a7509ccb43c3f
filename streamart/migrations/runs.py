"""Migrations of the states of runs."""

import json
from typing import Any

from streamart.migrations.snapshots import LegacyRunData, LegacyStep, RunSnapshot

_ERROR_WINDOW_LABELS = 1000  # of L(t), in formats 1 and 2


def migrate_pending_rows(snapshot: RunSnapshot) -> None:
    """In format 1, the run stored the pending rows, and its model learned each label on arrival."""
    settings, counts = snapshot.summary["settings"], snapshot.summary["tally"]
    if len(snapshot.pending_records) != snapshot.summary["waiting"]:
        raise ValueError("some of its pending rows are missing")
    snapshot.legacy_data = _replay_journal(snapshot)
    seq, n_labels, error_bits = counts["seq"], counts["learned"], counts["recent_errors"]
    # A bitmask, whose lowest bit is the newest label, becomes indexes in a ring buffer.
    error_ages = [age for age in range(_ERROR_WINDOW_LABELS) if error_bits >> age & 1]
    snapshot.summary = {
        "release": snapshot.summary["release"],
        "settings": settings,
        "counts": {"seq": seq, "refused": counts["refused"], "expired_before": counts["expired"]},
        "scores": {
            "n_labels": n_labels,
            "n_wrong": n_labels - counts["correct"],
            "recent_errors": [(n_labels - 1 - age) % _ERROR_WINDOW_LABELS for age in error_ages],
            **{name: [] for name in ("labelled", "missed", "mistaken", "history")},
        },
        "usual_fields": {},
        "totals": {"keys": 0},
        "unsaved": {},
        "bookmarks": {},
    }
    snapshot.artifacts = {"origin": snapshot.artifacts["model"]}
    snapshot.journal, snapshot.pending_records = [], []


def add_event_metadata(snapshot: RunSnapshot) -> None:
    """Format 3 stores each event's type, id and key in its block. Take them from the responses."""
    for index, (last_seq, record) in enumerate(snapshot.journal):
        header, _, body = record.partition(b"\n")
        lines = body.split(b"\n")
        responses = list(map(json.loads, lines[len(lines) // 2 :]))
        is_row = ["prediction" in response for response in responses]
        ids = [json.dumps(response["id"]) if "id" in response else None for response in responses]
        keys = [str(response.get("key", "")) for response in responses]
        header = json.dumps([*json.loads(header), is_row, ids, keys]).encode()
        snapshot.journal[index] = last_seq, header + b"\n" + body


def _replay_journal(snapshot: RunSnapshot) -> LegacyRunData:
    """Apply the rules of format 1, and add the rejected and the expired rows to the counts."""
    settings, counts = snapshot.summary["settings"], snapshot.summary["tally"]
    data = LegacyRunData([], {}, {}, counts["seq"])
    sizes: dict[str, int] = {}  # the bytes in the line of each pending row
    for seq, record in snapshot.pending_records:
        header, _, line = record.partition(b"\n")
        id, data.sent_predictions[seq] = json.loads(header)
        data.pending_rows[id], sizes[id] = (seq, _parse_event(line, settings)[0]), len(line)
    free_bytes = (settings["max_waiting_mb"] << 20) - sum(sizes.values())
    for last_seq, block in snapshot.journal:
        lines = block.split(b"\n")
        if last_seq != data.last_seq + len(lines):
            raise ValueError("its journal has a gap")
        for seq, line in enumerate(lines, data.last_seq + 1):
            if not line:
                counts["refused"] += 1
                continue
            (x, id, label), row_seq = _parse_event(line, settings), seq
            if not x:
                row_seq, x = data.pending_rows.pop(id)
                free_bytes += sizes.pop(id)
            elif id and label is None:
                data.pending_rows[id], sizes[id] = (seq, x), len(line)
                free_bytes -= len(line)
            data.steps.append(LegacyStep(seq, row_seq, x, label))
            while len(sizes) > settings["max_waiting"] or free_bytes < 0:
                oldest_id = next(iter(sizes))
                free_bytes += sizes.pop(oldest_id)
                del data.pending_rows[oldest_id]
                counts["expired"] += 1
        data.last_seq = last_seq
    return data


def _parse_event(line: bytes, settings: dict[str, Any]) -> tuple[dict[str, Any], str, Any]:
    """Return the features of an accepted line, its id as JSON or "", and its label or None."""
    x = json.loads(line.decode("utf-8-sig"))
    label, id = x.pop(settings["target"], None), x.pop(settings["id"], None)
    if isinstance(id, float) and id.is_integer():
        id = int(id)
    id_text = json.dumps(id)
    has_id = id_text not in ("null", "NaN", "Infinity", "-Infinity")
    return x, id_text if has_id else "", None if label == "" or label != label else label
