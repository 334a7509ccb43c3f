"""Mutates each saved field of a model, recomputes the checksums, and runs the models that load.

Run as `python -m tests.storage.mutate_fields SEED [MODEL ...]`. It prints each mutation that gave
neither a ValueError on loading nor a model that runs. After a crash, the last line of standard
error names the mutation.
"""

import functools
import itertools
import random
import sys

import numpy as np

import streamart
from streamart.jit import State
from streamart.storage import dumps, loads
from tests.contract.streams import collect_probabilities, train_model
from tests.storage.reference_codec import decode_file, encode_file
from tests.storage.samples import MODEL_NAMES, generate_mixed_rows

MUTATED_MODEL_NAMES = [*MODEL_NAMES, "LateLabels"]
N_TRAINING_ROWS, N_STORED_ROWS = 120, 6


def list_edge_values(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [0, -1, -2, value - 1, value + 1, 2 * value + 3, 10**6, -(10**6), 2**61]
    return [0.0, -1.0, 1e6, 1e300, -1e300, np.inf, np.nan]


def generate_value_mutations(data, rng):
    """Yield a description and a file for each change to one field of `data`."""
    header, arrays = decode_file(data)
    encode_packed = functools.partial(encode_file, layout_source=data)
    for key in ("scalars", "parameters"):
        for name, old in header[key].items():
            for new in list_edge_values(old) if isinstance(old, int | float) else ():
                if key == "scalars" or not 1e6 <= new < 1e300:  # Such parameters are only slow.
                    changed = header | {key: header[key] | {name: new}}
                    yield f"{name} = {new}", encode_packed(changed, arrays)
    for name, old in arrays.items():
        if not old.size or name == "model":  # A wrapped model has its own checksum.
            continue
        seen, values = {old.tobytes()}, list_edge_values(old.max().item())
        if name.endswith(("targets", "predictions")):  # class indexes, stored as floats
            values += [-0.5, 0.5, *np.arange(1.0, len(header["labels"]) + 1)]
        for new in values:
            for index in (slice(None), 0, rng.randrange(old.size)):
                changed = old.copy()
                with np.errstate(over="ignore"):
                    changed.reshape(-1)[index] = np.array(new).astype(old.dtype)
                if changed.tobytes() not in seen:
                    seen.add(changed.tobytes())
                    file = encode_packed(header, arrays | {name: changed})
                    yield f"{name}.flat[{index}] = {new}", file
        code, length, *dimensions = header["arrays"][name]
        shorter = header | {"arrays": header["arrays"] | {name: [code, length - 1, *dimensions]}}
        yield f"{name} is shorter", encode_file(shorter, arrays | {name: old[:-1]})
    for key in ("columns", "labels", "categories"):
        yield f"fewer {key}", encode_packed(header | {key: header[key][:-1]}, arrays)
        yield f"repeated {key}", encode_packed(header | {key: header[key] * 2}, arrays)


def generate_size_mutations(data):
    """Yield a description and a file for each dimension, resized consistently in all its arrays."""
    scalars = decode_file(data)[0]["scalars"]
    for path, size in scalars.items():
        *parents, name = path.split(".")
        for new in sorted({0, 1, size // 2, max(size - 1, 0), size + 1}) if name[0] == "#" else ():
            model = loads(data)
            state = functools.reduce(getattr, parents, model._compiled_model)
            State.resize(state, **{name[1:]: new})
            model._vocabulary.category_codes.clear()
            yield f"{path} is resized to {new}", dumps(model)


def build_model(name, rows):
    """Train a model. `LateLabels` also gets pending rows, and a queued row of a new class."""
    if name != "LateLabels":
        return train_model(getattr(streamart, name)(), rows)
    model = train_model(streamart.LateLabels(streamart.StreamARTMAP(), wait=20), rows)
    for row_id, (x, _) in enumerate(rows[:N_STORED_ROWS]):
        model.answer_one(x, row_id)
    model.label(2, rows[2][1])
    model.label(3, "queued class")
    return model


def exercise_model(model, rows, mutation):
    """Call the methods that read the mutated field."""
    if isinstance(model, streamart.LateLabels):
        for row_id in range(N_STORED_ROWS):
            if model.status(row_id) == "waiting":
                model.label(row_id, rows[row_id][1])
        model.flush()
    if mutation.startswith("row_sample."):
        _ = model.feature_importances
    collect_probabilities(model, rows)
    dumps(model)


def check_model(name, seed):
    """Return whether some mutated files were rejected, some ran, and none failed."""
    rows = generate_mixed_rows(150, seed)
    new_row = {"new": 1.0, "colour": "pink"}, "new class"
    test_rows = [*rows[N_TRAINING_ROWS:], new_row, *rows[:10]]
    data = dumps(build_model(name, rows[:N_TRAINING_ROWS]))
    mutations = generate_value_mutations(data, random.Random(seed))
    if name in MODEL_NAMES:
        mutations = itertools.chain(mutations, generate_size_mutations(data))
    n_rejected = n_passed = n_failed = 0
    for mutation, file in mutations:
        print(name, mutation, file=sys.stderr, flush=True)
        try:
            model = loads(file)
        except ValueError:
            n_rejected += 1
            continue
        try:
            exercise_model(model, test_rows, mutation)
            n_passed += 1
        except Exception as error:
            n_failed += 1
            print(f"{mutation}: {error!r}", flush=True)
    print(f"{name}: {n_rejected} rejected, {n_passed} passed, {n_failed} failed", flush=True)
    return n_rejected and n_passed and not n_failed


if __name__ == "__main__":
    names = sys.argv[2:] or MUTATED_MODEL_NAMES
    results = [check_model(name, int(sys.argv[1])) for name in names]
    sys.exit(not all(results))
