"""Seeded input streams. Any change here invalidates the digests and the fixtures.

They use only `Random.random`, whose sequence is the same in every Python release, and arithmetic.
"""

import datetime
import random
from typing import Any, NamedTuple

START_TIME = datetime.datetime(2026, 1, 5)
ROW_INTERVAL = datetime.timedelta(minutes=37)
CLASSES = ("ok", "leak", "jam", "fire")
TOKENS = ("quiet steady idle", "wet drip puddle", "stuck grinding belt", "smoke hot alarm")


class Row(NamedTuple):
    x: dict
    y: Any
    weight: float = 1.0


class Event(NamedTuple):
    """A row that arrives without its label, or the label of the earlier row with the same `id`."""

    is_label: bool
    id: int
    row: Row


def choose_item(draw, items):
    return items[int(draw() * len(items))]


def generate_mixed_rows(row_count, seed=0):
    """Return JSON-compatible rows with every type of value, weights and missing labels.

    "jam" occurs mostly at night, and "fire" first occurs after 40% of the rows. After 60%, "ok" and
    "leak" are swapped, `load` shifts, and the feature `voltage` appears.
    """
    draw, rows = random.Random(seed).random, []
    for index in range(row_count):
        time, has_drifted = START_TIME + index * ROW_INTERVAL, index >= 0.6 * row_count
        cluster = choose_item(draw, (0, 0, 1, 1, 3) if index >= 0.4 * row_count else (0, 0, 1))
        if draw() < (0.7 if time.hour < 6 else 0.03):
            cluster = 2
        ambient, phase = 40 * draw(), draw()
        topic = TOKENS[cluster if draw() < 0.6 else int(4 * draw())].split()
        x = {
            "at": time.isoformat(),
            "counter": index,
            "inlet": round(ambient, 3),
            "outlet": round(ambient + 3 * cluster + 5 * draw(), 3),
            "heat": round(20 * cluster + 30 * (draw() + draw()), 3) if draw() < 0.9 else None,
            "load": round(draw() + 0.5 * (cluster % 2) + 2 * has_drifted, 3),
            "mode": ("eco", "boost", "manual", "off")[cluster if draw() < 0.6 else int(4 * draw())],
            "site": f"site-{4 * int(40 * draw()) + (cluster if draw() < 0.7 else 0)}",
            "code": 1000 + (cluster + int(3 * draw())) % 5,
            "note": f"unit {int(999 * draw())} {choose_item(draw, topic)} and {topic[index % 3]}",
            "sensor": {"phase": round(phase, 3), "axes": [round((phase + cluster / 3) % 1, 3), 1]},
        }
        if draw() < 0.3:
            x[f"tag{2 * cluster + int(3 * draw())}"] = 1
        if has_drifted:
            x["voltage"] = round(cluster + 2 * draw(), 3) if draw() < 0.95 else "n/a"
        label = CLASSES[1 - cluster if has_drifted and cluster < 2 else cluster]
        if draw() < 0.04:
            label = choose_item(draw, CLASSES[:3])
        weight = choose_item(draw, (0.0, 0.5, 3.0)) if draw() < 0.1 else 1.0
        rows.append(Row(x, label if draw() < 0.97 else None, weight))
    return rows


def generate_numeric_rows(row_count, seed=0):
    """Return dense rows in the unit cube, with a Boolean label whose rule changes after 50%."""
    draw, rows = random.Random(seed).random, []
    for index in range(row_count):
        a, b, c, *_ = values = [draw() for _ in range(5)]
        label = (a > 0.5) != (b > 0.4) if index < row_count / 2 else a * a + c * c < 0.6
        x = {f"x{column}": value for column, value in enumerate(values)}
        rows.append(Row(x, label != (draw() < 0.03)))
    return rows


def generate_sparse_rows(row_count, seed=0):
    """Return rows with integer labels, 12 of 300 recurring keys, and 15 keys that never recur."""
    draw, rows = random.Random(seed).random, []
    for index in range(row_count):
        label = int(3 * draw())
        x = {"level": label + 1.5 * draw()}
        x |= {f"k{3 * int(100 * draw() * draw()) + label}": 1 for _ in range(4)}
        x |= {f"k{int(300 * draw())}": draw() for _ in range(8)}
        rows.append(Row(x | {f"u{index}-{column}": 1 for column in range(15)}, label))
    return rows


def generate_storage_rows(row_count, seed=0):
    """Return rows with the features of `tests/storage/fixtures`, and a fourth class after 50%."""
    draw, rows = random.Random(seed).random, []
    for index in range(row_count):
        cluster = int(draw() * (3 if index < row_count / 2 else 4))
        x = {
            "a": cluster + 1.5 * draw(),
            "b": 100 * (cluster % 2 + draw()),
            "c": draw() if draw() < 0.8 else None,
            "colour": ("red", "green", "blue")[(cluster + (draw() < 0.3)) % 3],
            "late": cluster - draw(),
        }
        rows.append(Row(x, f"class {cluster}"))
    return rows


def delay_labels(rows, seed=0):
    """Return the events of `rows`, with the labels delayed.

    "ok" takes 60 to 90 rows and the other classes 1 to 20. A tenth of the labels never arrive, and
    a twentieth are preceded by an incorrect label.
    """
    draw, schedule = random.Random(seed).random, []
    for index, row in enumerate(rows):
        schedule.append((index, Event(False, index, row)))
        arrival = index + (60 + 30 * draw() if row.y == "ok" else 1 + 19 * draw())
        if row.y is not None and draw() < 0.9:
            if draw() < 0.05:
                schedule.append((arrival - 0.5, Event(True, index, row._replace(y="jam"))))
            schedule.append((arrival, Event(True, index, row)))
    return [event for _, event in sorted(schedule, key=lambda item: item[0])]


def split_batches(items, sizes=(1, 7, 64, 300)):
    """Yield consecutive slices of `items` whose lengths cycle through `sizes`."""
    for cycle_start in range(0, len(items), sum(sizes)):
        start = cycle_start
        for size in sizes:
            if batch := items[start : start + size]:
                yield batch
            start += size
