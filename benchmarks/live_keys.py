"""Time an event in `streamart run --key` when its key's model is new, on disk or in memory.

Needs Linux. Labeled rows are sent to the keys in round-robin order. So unless all the models fit in
memory, every event loads one model and saves another.
"""

import argparse

import orjson

from benchmarks.comparison import print_table
from benchmarks.live_run import generate_rows, get_megabytes, pin_client, send_events, start_run

N_CACHED_KEYS = 100  # few enough to stay in memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=100_000)
    parser.add_argument("--memory", default="512", help="size of the model cache, in MB")
    args = parser.parse_args()
    core, n_keys = pin_client(), args.keys
    rows, table = iter(generate_rows(3 * n_keys + 3)), []
    keys_by_phase = {
        "New": range(n_keys),
        "On disk": range(n_keys),
        "In memory": [i % N_CACHED_KEYS for i in range(n_keys)],
    }
    with start_run(core, "--key", "device", "--max-memory-mb", args.memory) as (process, directory):
        for phase, keys in keys_by_phase.items():
            events = b"".join(
                orjson.dumps(x | {"y": y, "device": key}) + b"\n"
                for key, (x, y) in zip(keys, rows, strict=False)
            )
            rate = send_events(process, [events], n_keys)
            values = [rate, 1e6 / rate, *get_megabytes(process, directory)]
            table.append([phase, *(f"{value:,.0f}" for value in values)])
    print_table(["Model", "Events per second", "µs per event", "Memory, MB", "State, MB"], table)


if __name__ == "__main__":
    main()
