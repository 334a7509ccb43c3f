"""Compare `streamart serve` with river's forest behind FastAPI, or time a run with 100,000 keys.

Needs Linux. Each server is pinned to one core, and its clients to another. Both servers listen on
the loopback address.
"""

import argparse
import asyncio
import itertools
import os
import re
import socket
import sys
import time
from pathlib import Path

import numpy as np
import orjson
import uvloop

from benchmarks.comparison import print_table
from benchmarks.live_run import (
    N_DISTINCT_ROWS,
    build_command,
    create_state_directory,
    encode_labeled_events,
    generate_rows,
    pin_client,
    send_events,
    start_process,
)
from streamart import StreamARTMAP
from streamart.runtime import KeyedProcessor, Run, Settings

N_CLIENTS = 16
WARMUP_ROWS = 20_000  # so that both models have grown before they are timed
INITIAL_ROWS_PER_KEY = 5
TARGET_SPEEDUPS = {1: 2, 100: 5}  # by the number of rows in a request
TARGET_KEYED_RATE_RATIO, TARGET_KEYED_BYTES = 1 / 3, 1e9


def serve_forest():
    """Serve river's forest with minimal overhead: no thread pool, validation, log or storage."""
    import uvicorn
    from fastapi import FastAPI, Request, Response
    from river import forest

    app, model = FastAPI(), forest.ARFClassifier(seed=0)

    def process_row(x):
        y = x.pop("y", None)
        proba = model.predict_proba_one(x)
        if y is not None:
            model.learn_one(x, y)
        return {"prediction": max(proba, key=proba.get, default=None), "probabilities": proba}

    @app.post("/rows")
    async def post_rows(request: Request):
        body = orjson.loads(await request.body())
        result = list(map(process_row, body)) if isinstance(body, list) else process_row(body)
        return Response(orjson.dumps(result), media_type="application/json")

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"Ready, at http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False)).run([listener])


def encode_requests(events, batch_size):
    bodies = events
    if batch_size > 1:
        batches = itertools.batched(events, batch_size, strict=False)
        bodies = [b"[%b]" % b",".join(batch) for batch in batches]
    head = b"POST /rows HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return [head + b"Content-Length: %d\r\n\r\n%b" % (len(body), body) for body in bodies]


async def send_requests(port, requests, max_seconds):
    """Return the requests per second and their latencies in ms, with one in flight per client."""
    latencies, start = [], time.perf_counter()

    async def run_client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in requests:
            send_time = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            if not head.startswith(b"HTTP/1.1 200") or b'"error"' in body:
                sys.exit(f"a request was rejected: {body[:200]!r}")
            latencies.append(time.perf_counter() - send_time)
            if send_time > start + max_seconds:
                break
        writer.close()

    await asyncio.gather(*(run_client() for _ in range(N_CLIENTS)))
    return len(latencies) / (time.perf_counter() - start), 1000 * np.array(latencies)


def format_outcome(is_target_met):
    return "meets" if is_target_met else "MISSES"


def report_http(args, events, core):
    events, rates, table = [event.strip() for event in events], {}, []
    with create_state_directory() as directory:
        commands = {
            "streamart serve": build_command("serve", directory, "--port", "0"),
            "The forest": [sys.executable, "-m", "benchmarks.service", "forest"],
        }
        for name, command in commands.items():
            with start_process(command, core) as (_, ready_line):
                port = int(ready_line.rpartition(b":")[2])
                requests = iter(encode_requests(events[:WARMUP_ROWS], 100))
                uvloop.run(send_requests(port, requests, np.inf))
                for size in TARGET_SPEEDUPS:
                    requests = itertools.cycle(encode_requests(events[WARMUP_ROWS:], size))
                    rate, latencies = uvloop.run(send_requests(port, requests, args.seconds))
                    rates[name, size] = rate
                    cells = [str(size), name, f"{rate:,.0f}", f"{rate * size:,.0f}"]
                    cells += [f"{ms:.1f} ms" for ms in np.percentile(latencies, [50, 99])]
                    table.append(cells)
    header = ["Rows in a request", "Server", "Requests a second", "Rows a second"]
    print_table([*header, "Median", "99th percentile"], sorted(table, key=lambda row: int(row[0])))
    for size, target in TARGET_SPEEDUPS.items():
        speedup = rates["streamart serve", size] / rates["The forest", size]
        outcome = format_outcome(speedup >= target)
        print(f"{size} per request: {speedup:.1f}x the forest ({outcome} {target}x)")


def measure_rate(process, events):
    return send_events(process, [b"".join(events)], len(events))


def add_keys(events, keys):
    pairs = zip(keys, itertools.cycle(events))
    return [b'{"unit":"k%d",%b' % (key, event[1:]) for key, event in pairs]


def sample_zipf_keys(n_keys, exponent, n_events, rng):
    """Return `n_events` keys, where rank r has a probability proportional to r ** -exponent."""
    weights = np.arange(1, n_keys + 1) ** -exponent
    return rng.choice(n_keys, n_events, p=weights / weights.sum()).tolist()


def create_keyed_state(path, events, n_keys):
    """Store a copy of one small model for every key, since training each would take minutes."""
    with Run(path) as run:
        run.start(KeyedProcessor.from_model(StreamARTMAP(), Settings("y", key="unit")))
        run.process_events([e.strip() for e in add_keys(events, [0] * INITIAL_ROWS_PER_KEY)])
        run.write_checkpoint()
        cache = run.processor.model_cache
        data = cache.get_or_create_model("k0").dumps()
        for key in range(1, n_keys):
            cache.store.write_model(f"k{key}", None, INITIAL_ROWS_PER_KEY, data)
        cache.saved_totals = cache.saved_totals._replace(keys=n_keys)
        run.finalize_state()


def report_keys(args, events, core):
    with (
        create_state_directory() as directory,
        start_process(build_command("run", directory), core) as (process, _),
    ):
        measure_rate(process, events[:WARMUP_ROWS])
        base_rate = measure_rate(process, events)
    print(f"One model: {base_rate:,.0f} events/s")
    with create_state_directory() as directory:
        create_keyed_state(f"{directory}/state", events, args.keys)
        command, rng, table = build_command("run", directory), np.random.default_rng(0), []
        with start_process(command, core) as (process, _):
            for exponent in args.exponents:
                keys = sample_zipf_keys(args.keys, exponent, 2 * args.lines, rng)
                keyed_events = add_keys(events, keys)
                measure_rate(process, keyed_events[: args.lines])
                rate = measure_rate(process, keyed_events[args.lines :])
                cells = [f"−{exponent}", f"{len(set(keys)):,}", f"{rate:,.0f}", rate / base_rate]
                table.append(cells)
            status = Path(f"/proc/{process.pid}/status").read_text()
        header = ["Power", f"Keys that had any of {2 * args.lines:,} lines"]
        print_table([*header, "Lines a second in the second half", "Against one model"], table)
        print(f"Target: {TARGET_KEYED_RATE_RATIO:.2f} of one model's rate.")
        peak_bytes = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
        outcome = format_outcome(peak_bytes < TARGET_KEYED_BYTES)
        print(f"Peak memory: {peak_bytes / 1e6:,.0f} MB ({outcome} 1 GB)")
        print(f"State: {os.path.getsize(f'{directory}/state') / 1e6:,.0f} MB")
        for previous_exit in ("SIGKILL", "a clean shutdown"):
            start = time.perf_counter()
            with start_process(command, core) as (process, _):
                print(f"Restart after {previous_exit}: {time.perf_counter() - start:.1f} s")
                process.communicate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["http", "keys", "forest"])
    parser.add_argument("--seconds", type=float, default=5, help="duration per request size")
    parser.add_argument("--keys", type=int, default=100_000)
    parser.add_argument("--lines", type=int, default=20_000, help="timed events per exponent")
    parser.add_argument("--exponents", type=float, nargs="*", default=[2.0, 1.5, 1.2])
    args = parser.parse_args()
    if args.mode == "forest":
        serve_forest()
    else:
        report = report_http if args.mode == "http" else report_keys
        report(args, encode_labeled_events(generate_rows(N_DISTINCT_ROWS)), pin_client())


if __name__ == "__main__":
    main()
