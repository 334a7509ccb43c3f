"""A trained model, and row-by-row access to its compiled components."""

import copy
import functools

import numpy as np

from streamart import StreamARTMAP
from tests.contract.streams import edit_rows, make_blobs, train_model

N_CLASSES = 5
ROWS = edit_rows(
    make_blobs(1500, noise=1.5, n_classes=N_CLASSES),
    lambda i, x: {"town": f"t{i * i % 7}", "x2": None if i % 9 == 0 else x["x2"]},
)


@functools.cache
def _train_shared_model():
    model = StreamARTMAP(max_nodes=700)
    model._compiled_model.expert_outputs.scheduler.suspendable[:] = 0
    return train_model(model, ROWS[:1400])


def get_trained_model():
    return copy.deepcopy(_train_shared_model())


def iterate_steps():
    """Predict 100 rows. Yield the compiled model, the class index and a callback that learns."""
    model = get_trained_model()
    compiled = model._compiled_model
    compiled.n_rows += 10**9  # This disables replay, which would add learning steps.
    compiled.next_resize_row += 2 * 10**9
    compiled.expert_outputs.scheduler.suspendable[:] = 0
    for x, y in ROWS[1400:]:
        model.predict_one(x)
        yield compiled, model.classes.index(y), functools.partial(model.learn_one, x, y)


def compute_softmax(logits):
    exponentials = np.exp(logits - logits.max())
    return exponentials / exponentials.sum()


def get_probabilities(compiled, output_index):
    return compiled.expert_outputs.probabilities[output_index, :N_CLASSES]


def compute_error(compiled, output_index, label):
    return np.eye(N_CLASSES)[label] - get_probabilities(compiled, output_index)
