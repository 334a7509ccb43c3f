"""The long-, medium- and short-term prototype sets."""

from streamart.jit import Array, State, child, kernel
from streamart.streamartmap.expert_outputs import ExpertOutputs, declare_output
from streamart.streamartmap.prototypes.prototype_set import PrototypeSet
from streamart.streamartmap.space.axes import Axes

MEDIUM_CAPACITY_DIVISOR = 10  # of `max_nodes`
SHORT_CAPACITY_DIVISOR, MAX_SHORT_NODES = 80, 64  # one block of the search
MEDIUM_HALF_LIFE_ROWS, SHORT_HALF_LIFE_ROWS = 1200, 20  # the age at which a distance is doubled
LONG_VIGILANCE = 2.5  # in mean distances; merging many rows lets the set cover a long history
RECENT_VIGILANCE = 0.3  # The other two sets rarely merge rows, to track drift.
LONG_IDLE_WEIGHT_THRESHOLD = 0.2  # of both outputs together; below it, more nodes do not help
MIN_LONG_FILL_FRACTION = 0.125  # of the capacity, before growth may pause
LONG_MAX_LOG_RELEVANCE = 1.2  # lower, since among many nodes even noise can seem relevant
RECENT_MAX_LOG_RELEVANCE = 2.0
SHORT_MIN_LEARNING_RATE = 0.5  # A short-term node moves at least halfway to each row.


class MultiscalePrototypes(State):
    """Three prototype sets that divide `max_nodes`. The long-term set has two outputs."""

    long: PrototypeSet = child(PrototypeSet)
    medium: PrototypeSet = child(PrototypeSet)
    short: PrototypeSet = child(PrototypeSet)

    long_output_index: int = declare_output("long-term", initial_weight=1.0)
    flat_output_index: int = declare_output("long-term, flat", initial_weight=1.0)
    medium_output_index: int = declare_output("medium-term", initial_weight=0.0, suspendable=True)
    short_output_index: int = declare_output("short-term", initial_weight=0.0, suspendable=True)

    def __init__(self, max_nodes: int) -> None:
        n_medium = max(max_nodes // MEDIUM_CAPACITY_DIVISOR, 2)
        n_short = min(max(max_nodes // SHORT_CAPACITY_DIVISOR, 2), MAX_SHORT_NODES)
        n_long = max_nodes - n_medium - n_short
        long = PrototypeSet(capacity=n_long, vigilance=LONG_VIGILANCE, is_long_term=True)
        long.relevance.max_log_relevance = LONG_MAX_LOG_RELEVANCE
        medium = PrototypeSet(capacity=n_medium, vigilance=RECENT_VIGILANCE)
        medium.nearest.age_penalty, medium.nearest.uses_l2 = 1 / MEDIUM_HALF_LIFE_ROWS, True
        short = PrototypeSet(capacity=n_short, vigilance=RECENT_VIGILANCE)
        short.nearest.age_penalty = 1 / SHORT_HALF_LIFE_ROWS
        short.min_learning_rate = SHORT_MIN_LEARNING_RATE
        for recent in (medium, short):
            recent.relevance.max_log_relevance = RECENT_MAX_LOG_RELEVANCE
        super().__init__(long=long, medium=medium, short=short)

    @property
    def sets_by_name(self) -> dict[str, PrototypeSet]:
        return {"long": self.long, "medium": self.medium, "short": self.short}

    @kernel
    def predict(self, axes: Axes, outputs: ExpertOutputs) -> None:
        """Write the outputs of the active sets."""
        self.long.predict(axes, outputs, self.long_output_index)
        self.long.predict_flat(outputs, self.flat_output_index)
        medium_index, short_index = self.medium_output_index, self.short_output_index
        for prototypes, index in ((self.medium, medium_index), (self.short, short_index)):
            if outputs.is_active(index):
                prototypes.predict(axes, outputs, index)

    @kernel
    def learn(self, axes: Axes, outputs: ExpertOutputs, force_new_node: bool) -> None:
        """Train the active sets, and regularize the long-term set's relevances."""
        self.long.learn(axes, outputs, force_new_node)
        medium, short = self.medium, self.short
        medium_index, short_index = self.medium_output_index, self.short_output_index
        for prototypes, index in ((medium, medium_index), (short, short_index)):
            if outputs.is_active(index):
                prototypes.learn(axes, outputs, force_new_node)
        if outputs.is_active(medium_index) or outputs.is_active(short_index):
            self.long.relevance.shrink_toward(medium.relevance, short.relevance, axes.n_axes)

    @kernel
    def update_growth_pause(self, output_weights: Array) -> None:
        """Pause the growth of the long-term set, which is never suspended, if its weight is low."""
        weight = output_weights[self.long_output_index] + output_weights[self.flat_output_index]
        long, is_idle = self.long, weight < LONG_IDLE_WEIGHT_THRESHOLD
        long.is_growth_paused = is_idle and long.n_nodes >= long.capacity * MIN_LONG_FILL_FRACTION

    @kernel
    def needs_resize(self) -> bool:
        return self.long.needs_resize() or self.medium.needs_resize() or self.short.needs_resize()
