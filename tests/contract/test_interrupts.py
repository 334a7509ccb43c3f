"""A KeyboardInterrupt at any point leaves a model as if trained on a prefix of the rows.

A real timer delivers the signals, since NumPy also checks for them within a call. The invariants
hold wherever a signal arrives, so timing affects only which points are covered.
"""

import contextlib
import random
import signal
import time

import pandas as pd
import pytest

from streamart import LateLabels, StreamARTMAP, storage
from tests.contract.streams import collect_probabilities, get_learned_state, train_model

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers"),
    # An interrupt that is raised in a garbage collector callback is discarded.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]

N_INTERRUPTS, MAX_INTERRUPTS = 100, 10_000
MIN_DISTINCT_PREFIXES = 6


def generate_growing_rows(n_rows):
    """Return rows that nearly all add a class, feature or category, or grow the node arrays."""
    rng = random.Random(0)
    return [
        ({f"x{j}": rng.random() for j in range(1 + i // 4)} | {"town": f"t{i // 2}"}, f"c{i // 5}")
        for i in range(n_rows)
    ]


ROWS = generate_growing_rows(80)


def raise_interrupt(*_):
    raise KeyboardInterrupt


def train_with_timeout(seconds, train, model):
    previous_handler = signal.signal(signal.SIGALRM, raise_interrupt)
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        train(model)
        signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous_handler)


def generate_interrupted_models(factory, train, count):
    """Yield `count` models, each interrupted at a random fraction of the duration of `train`."""
    durations = []
    for _ in range(4):
        model, start = factory(), time.perf_counter()
        train(model)
        durations.append(time.perf_counter() - start)
    rng = random.Random(0)
    for _ in range(count):
        model = factory()
        train_with_timeout(min(durations) * rng.random() + 1e-6, train, model)
        yield model


@pytest.mark.parametrize("batch", [False, True])
def test_interrupted_model_round_trips_and_resumes_exactly(model_class, batch):
    X, y = pd.DataFrame([x for x, _ in ROWS]), [y for _, y in ROWS]
    reference = model_class()
    expected_states = [
        get_learned_state(reference),
        *(get_learned_state(train_model(reference, [row])) for row in ROWS),
    ]

    def train(model):
        return model.learn_many(X, y) if batch else train_model(model, ROWS)

    prefix_lengths = set()
    for i, model in enumerate(generate_interrupted_models(model_class, train, MAX_INTERRUPTS), 1):
        prefix_lengths.add(n := model.n_learned)
        loaded = storage.loads(storage.dumps(model))
        assert get_learned_state(loaded)[:2] == expected_states[n][:2]
        assert get_learned_state(loaded)[-1] == expected_states[n][-1]
        next_rows = ROWS[n : n + 3]
        assert collect_probabilities(model, next_rows) == collect_probabilities(loaded, next_rows)
        assert get_learned_state(model)[-1] == expected_states[min(n + 3, len(ROWS))][-1]
        if i >= N_INTERRUPTS and len(prefix_lengths) >= MIN_DISTINCT_PREFIXES:
            break
    assert len(prefix_lengths) >= MIN_DISTINCT_PREFIXES


def test_interrupted_wrapper_loses_no_accepted_label():
    def train(model):
        for i, (x, _) in enumerate(ROWS):
            model.predict_one(x)
            if i % 10 == 9:
                for row in reversed(ROWS[i - 9 : i + 1]):
                    model.learn_one(*row)

    for model in generate_interrupted_models(
        lambda: LateLabels(StreamARTMAP()), train, N_INTERRUPTS
    ):
        n_predicted = model._pending_rows.next_row_number
        assert model.n_waiting + model.n_held + model.model.n_learned == n_predicted
        loaded = storage.loads(storage.dumps(model))
        next_rows = ROWS[n_predicted:][:3]
        assert collect_probabilities(model, next_rows) == collect_probabilities(loaded, next_rows)
