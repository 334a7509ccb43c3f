"""The compiled entry points that each feature calls, so that a command can compile them first."""

from collections.abc import Sequence
from typing import Any

from streamart.artmap.node_store import NodeStore, evict_nodes
from streamart.base import StreamClassifier
from streamart.core.compiled_model import run_steps
from streamart.delayed.pending_rows import find_slot
from streamart.delayed.scheduler import schedule_steps
from streamart.encoding.dict_reader import read_row
from streamart.insight.budget_kernels import decide_query
from streamart.insight.drift_kernels import FeatureDriftDetector
from streamart.jit import EntryPoint
from streamart.jit.packing import schema
from streamart.svfuzzy.compiled_model import CompiledSVFuzzy
from streamart.svfuzzy.risk_estimates import compute_squared_radius


def _build_group(*functions: Any) -> tuple[EntryPoint, ...]:
    return tuple(map(EntryPoint.from_function, functions))


DICT_READING = _build_group(read_row)
DELAYED_LABELS = _build_group(schedule_steps)
FEATURE_DRIFT = (EntryPoint.from_function(run_steps, FeatureDriftDetector),)
LABEL_QUERIES = _build_group(decide_query)
MEMORY_USAGE = _build_group(schema.count_total_bytes)
SAVING = _build_group(schema.write_dump)
_LOADING = _build_group(schema.read_shapes, schema.read_arrays, schema.find_violation)

SHARED = DELAYED_LABELS + FEATURE_DRIFT + DICT_READING + SAVING + _LOADING
SHARED += _build_group(find_slot) + LABEL_QUERIES + MEMORY_USAGE
"""The model-independent entry points, slowest to compile first. `run` and `serve` use all."""


def get_model_entry_point(model: StreamClassifier[Any]) -> EntryPoint:
    return EntryPoint.from_function(run_steps, type(model.components.compiled_model))


def list_all_entry_points(models: Sequence[StreamClassifier[Any]]) -> list[EntryPoint]:
    """Return every entry point that a program with `models` can call."""
    entry_points = [*map(get_model_entry_point, models), *SHARED]
    for compiled_model in (model.components.compiled_model for model in models):
        if isinstance(compiled_model, NodeStore):
            entry_points.append(EntryPoint.from_function(evict_nodes, type(compiled_model)))
        elif isinstance(compiled_model, CompiledSVFuzzy):
            entry_points.append(EntryPoint.from_function(compute_squared_radius))
    return entry_points
