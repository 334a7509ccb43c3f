"""The informative columns of a row, as z-scores and hash keys."""

import numpy as np

from streamart.core.row import Row
from streamart.core.scaler import RunningScaler
from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels.gradients import UNDERFLOW_EPSILON

NUMERIC, CATEGORICAL, PRESENCE = 0, 1, 2
MAX_Z_SCORE = 4.0
BINS_PER_FEATURE = 16
MAX_KEYS = 2**13  # distinct in a score table, which takes 0.5 MB per 16 classes
STD_PER_SPREAD = 0.8  # a normal distribution's mean absolute deviation, in standard deviations
SOFTSIGN_SCALE = 0.62  # maps the clipped z-scores to just inside (0, 1)
IMPORTANCE_DECAY_INTERVAL_ROWS, IMPORTANCE_DECAY = 64, 0.97  # a window of about 2,000 rows
CODE_MASK = 2**24 - 1  # the bits of a category code that a float32 holds exactly


class NormalizedFeatures(State):
    """A list of the row's numeric, categorical and presence features.

    A constant column is uninformative unless it is sometimes missing, as in sparse rows: then it
    is a presence feature. A column receives the next rank when it becomes informative. Learning
    depends on ranks and not on column indexes, so a constant feature has no effect.
    """

    rank: Array = array(np.int64, "columns", fill=-1)
    key_offsets: Array = array(np.int64, "columns")  # the first of each column's keys
    n_ranked: int = scalar(0)
    n_seen: Array = array(np.int64, "columns")
    importance: Array = array(np.float32, "columns")  # recent logits for the true class

    exceeds_max_axes: bool = scalar(False, saved=False)  # whether there are too many columns
    n_features: int = scalar(0, saved=False)
    n_numeric: int = scalar(0, saved=False)
    columns: Array = array(np.uint32, "columns", saved=False)
    feature_types: Array = array(np.int32, "columns", saved=False)
    z_scores: Array = array(np.float32, "columns", saved=False)  # 0 unless numeric
    keys: Array = array(np.int64, "columns", saved=False)  # key offset + bin or category code

    @kernel
    def load_row(self, row: Row, scaler: RunningScaler) -> None:
        """Overwrite the list with the features of `row`, after `scaler.prepare_row`."""
        present, active, values = row.present_columns, scaler.active_columns, row.values
        columns, types, z, keys = self.columns, self.feature_types, self.z_scores, self.keys
        center, spread, n_active = scaler.center, scaler.spread, scaler.n_active_columns
        rank, key_offsets = self.rank, self.key_offsets
        count = n_numeric = next_active = 0
        for i in range(row.n_present):
            c = present[i]
            is_active = next_active < n_active and active[next_active] == c
            next_active += is_active
            if rank[c] < 0 or not (is_active or scaler.n_changes[c] < 2):
                continue
            columns[count], types[count], z[count], keys[count] = c, PRESENCE, 0, key_offsets[c]
            if row.nominal[c]:
                types[count] = CATEGORICAL
                keys[count] += np.int64(values[c]) & CODE_MASK
            elif is_active:
                z_score = compute_z_score((values[c] - center[c]) / spread[c])
                types[count], z[count] = NUMERIC, z_score
                keys[count] += int(map_to_unit_interval(z_score) * BINS_PER_FEATURE)
                n_numeric += 1
            count += 1
        self.n_features, self.n_numeric = count, n_numeric

    @kernel
    def update_ranks(self, row: Row, scaler: RunningScaler, n_rows: int) -> bool:
        """Rank the columns that row number `n_rows` makes informative. Return whether any is."""
        if self.exceeds_max_axes and n_rows > 1 and n_rows % IMPORTANCE_DECAY_INTERVAL_ROWS == 1:
            for c in range(row.n_columns):
                self.importance[c] = IMPORTANCE_DECAY * self.importance[c] + UNDERFLOW_EPSILON
        present, rank, n_seen, n_before = row.present_columns, self.rank, self.n_seen, self.n_ranked
        for i in range(row.n_present):
            c = present[i]
            if rank[c] < 0:
                n_seen[c] += 1
                if scaler.n_changes[c] > 1 or 1 < n_seen[c] < n_rows:
                    rank[c] = self.n_ranked
                    # A sparse column uses one key, so a shift at each wraparound avoids collisions.
                    offset = rank[c] * BINS_PER_FEATURE
                    self.key_offsets[c] = offset + offset // MAX_KEYS
                    self.n_ranked += 1
        return self.n_ranked > n_before


@kernel
def compute_z_score(deviation: float) -> float:
    """Convert `deviation` from mean absolute deviations to a clipped z-score."""
    return min(max(STD_PER_SPREAD * deviation, -MAX_Z_SCORE), MAX_Z_SCORE)


@kernel
def map_to_unit_interval(z: float) -> float:
    """Map a clipped z-score to (0, 1) by a softsign, which has most resolution near the mean."""
    return 0.5 + SOFTSIGN_SCALE * z / (1 + abs(z))
