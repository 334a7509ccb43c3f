"""The compiled model of StreamARTMAP, which connects its components."""

from collections.abc import Collection, Mapping
from typing import override

import numpy as np

from streamart.core.compiled_classifier import CompiledClassifier
from streamart.core.prediction_cache import NO_CACHE_SLOT, PredictionCache
from streamart.jit import Array, SavedValue, State, apply_atomically, child, kernel, scalar
from streamart.kernels.cusum import CusumDetector
from streamart.kernels.error_window import ErrorWindow
from streamart.kernels.simd import LANES
from streamart.streamartmap.expert_outputs import (
    MAX_EXPERT_OUTPUTS,
    MIXED_OUTPUT_INDEX,
    UNASSIGNED_INDEX,
    ExpertOutputs,
    OutputIndexField,
)
from streamart.streamartmap.expert_scheduler import SCHEDULING_PERIOD_ROWS
from streamart.streamartmap.experts.base import CapacityHint
from streamart.streamartmap.experts.expert_set import ExpertSet
from streamart.streamartmap.experts.text import TextModel
from streamart.streamartmap.mixing.class_weights import ClassWeights
from streamart.streamartmap.mixing.delay_detector import LabelDelayDetector
from streamart.streamartmap.mixing.mixer import CACHE_ENTRY_WIDTH, Mixer
from streamart.streamartmap.prototypes.multiscale import MultiscalePrototypes
from streamart.streamartmap.prototypes.nearest import BLOCK_SIZE
from streamart.streamartmap.space.axes import MAX_AXES, REASSIGNMENT_INTERVAL_ROWS, Axes
from streamart.streamartmap.space.normalized_features import CODE_MASK, NormalizedFeatures

# Experts allocate for a *horizon*, a multiple of the rows seen, so that a new model is small.
HORIZON_GROWTH_FACTOR = 4
INITIAL_HORIZON_ROWS, MAX_HORIZON_ROWS = 64, 4096
MAX_RESIZE_INTERVAL_ROWS = 512  # while new classes or features keep arriving
N_SAMPLED_NODES = 256  # in a `CapacityHint`: enough to detect a strong correlation

REPLAY_SCALE = 4000.0  # divided by the rows seen, it is the number of nodes replayed per row
MAX_REPLAYS_PER_ROW = 4
MAX_FULL_REPLAY_AXES = 24  # With more axes, fewer nodes are replayed, in the same time.
GOLDEN_STEP, GOLDEN_STEP_COMPLEMENT = 0.618034, 0.381966  # for low-discrepancy sequences
REPLAY_HASH_MULTIPLIER = 977  # decorrelates which node is replayed from when


class CompiledStreamARTMAP(CompiledClassifier):
    """Prototype sets and other experts, whose class probabilities a mixer combines."""

    shared_dims = ("axes",)
    uses_tokens = True

    features: NormalizedFeatures = child(NormalizedFeatures)
    axes: Axes = child(Axes)
    prototypes: MultiscalePrototypes = child(MultiscalePrototypes)
    experts: ExpertSet = child(ExpertSet)
    text_model: TextModel = child(TextModel)
    expert_outputs: ExpertOutputs = child(ExpertOutputs)
    delay_detector: LabelDelayDetector = child(LabelDelayDetector)
    mixer: Mixer = child(Mixer)
    class_weights: ClassWeights = child(ClassWeights)
    drift_detector: CusumDetector = child(CusumDetector)
    error_window: ErrorWindow = child(ErrorWindow)

    # When the experts are resized, and for how many axes and classes they last were
    next_resize_row: int = scalar(0)
    last_resize_row: int = scalar(0)
    n_axes_at_resize: int = scalar(0)
    class_capacity: int = scalar(0)

    def __init__(self, max_nodes: int) -> None:
        super().__init__(prototypes=MultiscalePrototypes(max_nodes))
        n_outputs = len(self.output_fields)
        if n_outputs > MAX_EXPERT_OUTPUTS:
            raise TypeError(f"{n_outputs} expert outputs exceed the maximum, {MAX_EXPERT_OUTPUTS}")
        self.expert_outputs.n_outputs, self.n_cached_outputs = n_outputs, CACHE_ENTRY_WIDTH
        self._assign_output_indexes()

    @property
    def output_fields(self) -> list[tuple[State, OutputIndexField]]:
        """All fields made by `declare_output`, each with the component that has it."""
        return self.get_fields_by_type(OutputIndexField)

    # Prediction

    @kernel
    def predict_class(self) -> int:
        features, axes, outputs = self.features, self.axes, self.expert_outputs
        prototypes, mixer = self.prototypes, self.mixer
        features.load_row(self.row, self.scaler)
        axes.load_row(self.row, self.scaler, features)
        if prototypes.long.n_nodes == 0:
            return -1
        outputs.n_classes = self.n_classes
        prototypes.predict(axes, outputs)
        self.experts.predict(features, axes, outputs)
        if self.row.n_tokens:
            index = self.experts.linear.binned_output_index
            self.text_model.add_token_logits(self.row, outputs, index)
        mixer.compute_inputs(outputs, prototypes.long_output_index, prototypes.flat_output_index)
        detector = self.delay_detector
        delay_probability = 0.0 if mixer.is_delayed else detector.estimate_delay_probability(axes)
        mixer.mix_outputs(outputs, delay_probability)
        self.class_weights.apply_class_weights(outputs)
        best, scores = 0, outputs.probabilities
        for k in range(self.n_classes):
            if scores[MIXED_OUTPUT_INDEX, k] > scores[MIXED_OUTPUT_INDEX, best]:
                best = k
        return best

    @kernel
    def compute_probabilities(self) -> None:
        total, scores = 0.0, self.expert_outputs.probabilities
        for k in range(self.n_classes):
            total += scores[MIXED_OUTPUT_INDEX, k]
        for k in range(self.n_classes):
            self.probabilities[k] = scores[MIXED_OUTPUT_INDEX, k] / total

    @kernel
    def compute_novelty_distance(self) -> float:
        """Return the nearest distance, reduced in sparse regions by its ratio to the 16th."""
        nearest = self.prototypes.long.nearest
        first, last = float(nearest.distances[0]), float(nearest.distances[nearest.n_neighbors - 1])
        return first * first / last if last > 0 else 0.0

    @kernel
    def cache_expert_outputs(self, cache: PredictionCache, slot: int) -> None:
        self.mixer.cache_outputs(cache, slot, self.n_classes)

    # Learning

    @kernel
    def learn_class_with_cache(
        self, label: int, weight: float, cache: PredictionCache, slot: int
    ) -> None:
        """Train all components, in an order that matters.

        Experts learn on the axes that they predicted on, and prototypes on the updated axes. Replay
        follows, since it overwrites the point. Scheduling is last, since a resumed expert has no
        prediction for this row.
        """
        outputs = self.expert_outputs
        outputs.weight = self.class_weights.update_and_normalize(label, weight)
        outputs.label, outputs.n_classes = label, self.n_classes
        self.features.exceeds_max_axes = self.row.n_columns > MAX_AXES
        predicted = self.best_class if slot == NO_CACHE_SLOT else cache.predicted_stratum[slot]
        has_drifted = self.update_drift_detector(predicted, slot != NO_CACHE_SLOT)
        self.train_mixer(cache, slot)
        self.train_experts()
        has_axis_changed = self.update_feature_space()
        self.axes.record_missing_values()
        self.delay_detector.store_point(self.axes, self.n_rows + 1)
        self.prototypes.learn(self.axes, outputs, has_axis_changed)
        if not has_axis_changed:
            self.replay_prototypes()
        self.update_scheduler(has_drifted)

    @kernel
    def update_drift_detector(self, predicted: int, is_delayed: bool) -> bool:
        """Update the error rate L(t). On drift, discount older rows and return true."""
        if predicted < 0 and is_delayed:  # The row arrived before the first label.
            return False
        is_error = predicted != self.expert_outputs.label
        self.error_window.record_outcome(is_error)
        rows_since_drift = self.drift_detector.update(is_error, self.error_window.get_error_rate())
        if rows_since_drift:
            self.prototypes.medium.age_stale_nodes(rows_since_drift)
            self.experts.handle_drift()
            self.mixer.get_active_group().fast.reset_covariance()
        return rows_since_drift > 0

    @kernel
    def train_mixer(self, cache: PredictionCache, slot: int) -> None:
        """Train the mixer and, unless labels are known to be delayed, the delay detector."""
        if self.best_class >= 0:
            if slot == NO_CACHE_SLOT and not self.mixer.is_delayed:
                self.delay_detector.learn(self.axes, self.n_rows + 1)
            self.mixer.learn(self.expert_outputs, cache, slot)

    @kernel
    def train_experts(self) -> None:
        """Compute the errors of the active outputs, and train the experts and the text model."""
        outputs = self.expert_outputs
        for index in range(outputs.n_outputs if self.best_class >= 0 else 0):
            if outputs.is_active(index):
                outputs.compute_errors(index)
        self.experts.learn(self.features, self.axes, outputs)
        if self.row.n_tokens:
            self.text_model.learn(self.row, outputs, self.experts.linear.binned_output_index)

    @kernel
    def update_feature_space(self) -> bool:
        """Update the scaler, and rescale or assign axes. Return whether any axis changed."""
        row, scaler, features, axes = self.row, self.scaler, self.features, self.axes
        n_rows = self.n_rows + 1
        scaler.update(row)
        can_add = features.update_ranks(row, scaler, n_rows) and axes.n_axes < MAX_AXES
        can_reassign = features.exceeds_max_axes and n_rows % REASSIGNMENT_INTERVAL_ROWS == 0
        has_changed = False
        while can_add or can_reassign or axes.is_rescale_needed:
            a = axes.apply_next_change(row, scaler, features, n_rows)
            if a < 0:
                break
            has_changed = True
            for prototypes in self.prototypes.child_structs:
                prototypes.transform_axis(a, axes.transform_scale, axes.transform_offset)
            if axes.transform_scale == 0:
                self.experts.clear_axis(a)
        return has_changed

    @kernel
    def replay_prototypes(self) -> None:
        """Train the experts on long-term nodes, at a rate that falls with the rows seen."""
        axes, outputs, long = self.axes, self.expert_outputs, self.prototypes.long
        n_rows = self.n_rows + 1
        limit = min(outputs.n_classes, MAX_REPLAYS_PER_ROW)  # With few classes, more fit noise.
        axis_factor = min(MAX_FULL_REPLAY_AXES / max(axes.n_axes, 1), 1)
        n_replays = min(REPLAY_SCALE / n_rows, limit) * axis_factor
        dither = n_rows * GOLDEN_STEP % 1
        for i in range(int(n_replays + dither)):
            position = (dither * REPLAY_HASH_MULTIPLIER + i * GOLDEN_STEP_COMPLEMENT) % 1
            node = int(position * long.n_nodes)
            outputs.label, outputs.weight = long.labels[node], long.weights[node]
            axes.load_prototype(long.centers, node // BLOCK_SIZE, node % BLOCK_SIZE)
            self.experts.replay(self.features, axes, outputs)

    @kernel
    def update_scheduler(self, has_drifted: bool) -> None:
        """Resume all experts on drift. Otherwise, update the suspensions once per period."""
        scheduler = self.expert_outputs.scheduler
        is_period_end = self.n_rows % SCHEDULING_PERIOD_ROWS == SCHEDULING_PERIOD_ROWS - 1
        if has_drifted:
            scheduler.resume_all()
        elif is_period_end and not self.mixer.legacy.mixture_weight:
            self.mixer.compute_output_weights(scheduler.output_weights)
            self.prototypes.update_growth_pause(scheduler.output_weights)
            self.experts.adjust_output_weights(scheduler.output_weights)
            scheduler.update_suspensions(self.n_rows)

    # Allocation and loading

    @kernel
    def is_full(self) -> bool:
        needs_resize = self.prototypes.needs_resize() or self.text_model.needs_resize(self.row)
        return needs_resize or self.is_expert_resize_needed()

    @kernel
    def is_expert_resize_needed(self) -> bool:
        """Return whether the horizon has ended, or the axes or classes changed after a cooldown."""
        has_changed = self.axes.n_axes != self.n_axes_at_resize
        has_changed |= compute_class_capacity(self.n_classes) != self.class_capacity
        cooldown_rows = min(self.last_resize_row // 2, MAX_RESIZE_INTERVAL_ROWS)
        earliest_row = max(self.last_resize_row + cooldown_rows, INITIAL_HORIZON_ROWS)
        return self.n_rows >= self.next_resize_row or (has_changed and self.n_rows >= earliest_row)

    def ensure_capacity(self) -> None:
        self.text_model.ensure_capacity(self.row)
        for prototypes in self.prototypes.child_structs:
            if prototypes.needs_resize():
                prototypes.grow_capacity()
        if not self.is_expert_resize_needed():
            return
        horizon = min(HORIZON_GROWTH_FACTOR * self.n_rows, MAX_HORIZON_ROWS)
        if self.n_rows < INITIAL_HORIZON_ROWS:
            horizon = INITIAL_HORIZON_ROWS
        hint = self._build_capacity_hint(horizon)
        for expert in self.experts.child_structs:
            expert.ensure_capacity(hint)
        is_growing = HORIZON_GROWTH_FACTOR * horizon <= MAX_HORIZON_ROWS
        writes = self.build_writes(
            next_resize_row=horizon if is_growing else self.n_rows + MAX_HORIZON_ROWS,
            n_axes_at_resize=self.axes.n_axes,
            class_capacity=hint.n_classes,
            last_resize_row=self.n_rows,
        )
        apply_atomically(writes)

    def _build_capacity_hint(self, horizon_rows: int) -> CapacityHint:
        row, long, n_axes = self.row, self.prototypes.long, self.axes.n_axes
        columns = self.axes.axis_to_column[:n_axes]
        rates = zip(self.scaler.repeat_rate[columns].tolist(), row.nominal[columns], strict=True)
        nodes = np.arange(0, long.n_nodes, long.n_nodes // N_SAMPLED_NODES + 1)
        points = long.centers[nodes // BLOCK_SIZE, :n_axes, nodes % BLOCK_SIZE]
        return CapacityHint(
            self.n_rows,
            horizon_rows,
            compute_class_capacity(self.n_classes),
            row.n_columns,
            has_categories=bool(row.nominal.any()),
            repeat_rates={a: rate if nominal else None for a, (rate, nominal) in enumerate(rates)},
            sample_points=points * self.axes.unit[:n_axes],
        )

    def resize(self, **sizes: int) -> None:
        if "classes" in sizes:
            sizes["classes"] = -(-sizes["classes"] // LANES) * LANES
        if "columns" in sizes:
            sizes["axes"], self.next_resize_row = min(sizes["columns"], MAX_AXES), 0
        super().resize(**sizes)

    def find_referenced_categories(self, codes: Array) -> Array:
        nominal = np.flatnonzero(self.row.nominal[self.axes.axis_to_column[: self.axes.n_axes]])
        referenced = [s.centers[:, nominal].ravel() for s in self.prototypes.child_structs]
        # A constant column's category enters the nodes when a second category arrives.
        referenced.append(self.scaler.previous_value[self.row.nominal].astype(np.int64) & CODE_MASK)
        return np.isin(codes.astype(np.int64) & CODE_MASK, np.concatenate(referenced))

    def restore(self, saved: Mapping[str, SavedValue], added: Collection[str] = ()) -> None:
        for state, field in self.output_fields if added else ():
            setattr(state, field.name, UNASSIGNED_INDEX)
        super().restore(saved, added)

    @override
    def validate_restored_state(self) -> None:
        sizes = self.sizes
        if sizes["classes"] % LANES or sizes["axes"] != min(sizes["columns"], MAX_AXES):
            raise ValueError(f"the model's dimensions are inconsistent: {sizes}")
        if self.n_classes and not all(s.n_nodes for s in self.prototypes.child_structs):
            raise ValueError("a prototype set of a trained model has no nodes")
        if any(getattr(s, field.name) != i for i, (s, field) in enumerate(self.output_fields)):
            self._assign_output_indexes()  # The saved indexes differ from the constructor's.

    def _assign_output_indexes(self) -> None:
        """Give each unassigned output an index. In a loaded model, its weight starts at 0."""
        indexes = [getattr(state, field.name) for state, field in self.output_fields]
        free_indexes = [index for index in range(len(indexes)) if index not in indexes]
        if len(free_indexes) != indexes.count(UNASSIGNED_INDEX):
            raise ValueError(f"the output indexes {indexes} have duplicates or are out of range")
        initial_weights = np.zeros(len(indexes))
        for (state, field), index in zip(self.output_fields, indexes, strict=True):
            index = free_indexes.pop(0) if index == UNASSIGNED_INDEX else index
            setattr(state, field.name, index)
            initial_weights[index] = field.initial_weight
            self.expert_outputs.scheduler.suspendable[index] = field.suspendable
        self.mixer.configure_groups(initial_weights, self.experts.label_prior.last_output_index)


@kernel(inline=True)
def compute_class_capacity(n_classes: int) -> int:
    """Return `n_classes`, rounded up to a multiple of LANES if large, so that resizes are rare."""
    return n_classes if n_classes <= LANES else n_classes + -n_classes % LANES
