"""Generates events, and sends them to a processor in this process or to `streamart run`."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys

import orjson

import streamart
from streamart.runtime import KeyedProcessor, Settings, open_state
from streamart.runtime.status import describe_run
from tests.contract.streams import get_learned_state
from tests.storage.samples import generate_mixed_rows

STREAMART_COMMAND = [sys.executable, "-m", "streamart.cli"]
TIMEOUT_SECONDS = 120  # It only guards against a hang.

KEYS = [f"pump {n}" for n in range(12)]
# A small model, and a memory limit so low that models are evicted and reloaded continually
KEYED_SETTINGS = {"model": streamart.FuzzyARTMAP(), "key": "unit", "wait": "40", "max_memory_mb": 1}
KEYED_CLI_OPTIONS = ["--model=FuzzyARTMAP", "--key=unit", "--wait=40", "--max-memory-mb=1"]


def create_processor(model=None, **settings):
    model = streamart.StreamARTMAP() if model is None else model
    return KeyedProcessor.from_model(model, Settings(**{"target": "y", "id": "id"} | settings))


def get_estimator(processor, key=None):
    return processor.get_key_model(key).wrapper.model


def encode_event(event):
    return event if isinstance(event, bytes) else json.dumps(event).encode()


def encode_events(events):
    return list(map(encode_event, events))


def to_json_lines(events):
    return b"".join(line + b"\n" for line in encode_events(events))


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


def collect_payloads(processor, events):
    """Process `events` individually, and return their serialized responses."""
    return [
        orjson.dumps(processor.process_event(line)[0], option=orjson.OPT_NON_STR_KEYS)
        for line in encode_events(events)
    ]


def collect_responses(processor, events):
    """Process `events` individually, and return their responses as a client would parse them."""
    return list(map(json.loads, collect_payloads(processor, events)))


def snapshot_models(processor, keys=(None,)):
    """Return the model and the pending rows of each key, in a form that `==` compares exactly."""
    return [
        (
            get_learned_state(model.wrapper.model),
            model.wrapper.snapshot().ids,
            model.totals[1:],
            model.statistics.labels,
            model.ranking_error_rate,
        )
        for model in [processor.get_key_model(key) for key in keys]
    ]


def snapshot_processor(processor, keys=(None,)):
    """Return the state of `processor`, except the timestamp of its last label."""
    return (
        describe_run(processor) | {"seconds_since_label": None},
        processor.metrics,
        processor.field_statistics,
        processor.monitor.alarms,
        snapshot_models(processor, keys),
    )


def snapshot_saved_state(state_path, keys=(None,)):
    with open_state(state_path) as processor:
        return snapshot_processor(processor, keys)


def read_run_summary(state_path):
    with open_state(state_path) as processor:
        return describe_run(processor)


def generate_events(n_rows, seed=0):
    """Return rows with immediate, delayed, duplicate and missing labels, and invalid lines."""
    rng, events, delayed_labels = random.Random(seed), [], []
    for i, (x, y) in enumerate(generate_mixed_rows(n_rows, seed)):
        random_value = rng.random()
        if random_value < 0.3:
            events.append(x | {"y": y})
        elif random_value < 0.95:
            events.append(x | {"id": i})
            delayed_labels += [{"id": i, "y": y}] * rng.choice([0, 1, 1, 1, 1, 1, 1, 2])
        else:
            events.append(rng.choice([x, b"{broken", b"", x | {"y": [1]}]))
        while len(delayed_labels) > rng.randrange(20, 60):
            events.append(delayed_labels.pop(rng.randrange(len(delayed_labels))))
    return encode_events(events)


def generate_keyed_events(n_rows, seed=0):
    """Return rows with keys and ids. Class 0 has a shorter label delay, so labels are queued."""
    rng, timed_events = random.Random(seed), []
    for i, (x, y) in enumerate(generate_mixed_rows(n_rows, seed)):
        identifiers = {"id": i, "unit": rng.choices(KEYS, [1 / n for n in range(1, 13)])[0]}
        if rng.random() < 0.1:
            timed_events.append((i, identifiers | x | {"y": y}))
            continue
        timed_events.append((i, identifiers | x))
        delay = rng.randint(1, 10) if y == "class 0" else rng.randint(100, 200)
        if i + delay < n_rows and rng.random() < 0.9:
            timed_events.append((i + delay, identifiers | {"y": y, "labeled_at": i + delay}))
    return encode_in_time_order(timed_events)


def encode_in_time_order(timed_events):
    """Sort (time, event) pairs stably by time, and return the encoded events."""
    return [encode_event(event) for _, event in sorted(timed_events, key=lambda pair: pair[0])]


def build_cli_arguments(state_path, *options, command="run"):
    return [command, "--state", str(state_path), "--target", "y", "--id", "id", *map(str, options)]


@contextlib.contextmanager
def start_run_process(state_path, *options, command=STREAMART_COMMAND):
    """Yield a `streamart run` process that is ready. By default it logs no periodic progress."""
    arguments = build_cli_arguments(state_path, "--report-every", 10**9, *options)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*command, *arguments], bufsize=0, **pipes) as process:
        try:
            assert any(line.startswith(b"Ready") for line in process.stderr)
            yield process
        finally:
            process.kill()


def send_event(process, event):
    """Write `event` to `process`, and return its response."""
    process.stdin.write(to_json_lines([event]))
    return json.loads(process.stdout.readline())


def kill_current_process(*_):
    os.kill(os.getpid(), signal.SIGKILL)
