"""Box and mean kernels that several node types share."""

from streamart.artmap.query_vector import QueryVector
from streamart.core.row import Row
from streamart.core.scaler import CYCLIC, RunningScaler
from streamart.jit import Array, kernel
from streamart.kernels.simd import Lanes, load, maximum, minimum, where
from streamart.kernels.simd_math import add_product

MEAN, DISPERSION = 0, 1  # weight components


@kernel
def is_in_range(scaler: RunningScaler, c: int, value: float) -> bool:
    """Return False for NaN, and for a weight left by an outlier or from before a level shift."""
    return bool(scaler.lower_fence[c] <= value <= scaler.upper_fence[c])


@kernel(inline=True)
def compute_box_sizes(
    query: QueryVector, weights: Array, block: int, component: int
) -> tuple[Lanes, Lanes]:
    """Return the sum of the sides of each box in `block`, before and after it includes the row.

    The corners are in `component` and `component + 1`. For complement-coded weights U, the sums
    are M − |U| and M − |A ∧ U|.
    """
    size = expanded_size = 0.0
    for i in range(query.n_features):
        c = query.get_column(i)
        low = load(weights, block, c, component, 0)
        high = load(weights, block, c, component + 1, 0)
        x, scale, side = query.values[c], query.scale_factors[c], high - low
        if not query.skips_clipping:
            side = where(side == side, minimum(side, query.extents[c]), 0)
        size = add_product(size, side, scale)
        expanded_side = query.clip_distances(c, maximum(x, high) - minimum(x, low))
        expanded_size = add_product(expanded_size, expanded_side, scale)
    return size, expanded_size


@kernel(inline=True)
def update_mean(
    node: Array, row: Row, scaler: RunningScaler, rate: float, power: int, cyclic_rate: float = 1.0
) -> None:
    """Move the mean in `node`, of shape (columns, components), toward `row`.

    A `power` of 1 or 2 also updates the mean absolute deviation or the variance about the new mean,
    and replaces a category whose mismatch rate exceeds 0.5.

    `cyclic_rate` limits the rate in a cyclic column, such as tool wear. A faster mean would follow
    the current cycle, and no node would cover the start of the next.
    """
    present, nominal, values = row.present_columns, row.nominal, scaler.clipped
    lower_fence, upper_fence = scaler.lower_fence, scaler.upper_fence
    for i in range(row.n_present):
        c = present[i]
        x, mean = values[c], node[c, MEAN]
        if not lower_fence[c] <= mean <= upper_fence[c]:  # See `is_in_range`.
            node[c, MEAN] = x
            if power:
                node[c, DISPERSION] = 0.0
        elif not nominal[c]:
            step = min(rate, cyclic_rate) if scaler.direction[c] == CYCLIC else rate
            mean = node[c, MEAN] = mean + step * (x - mean)
            if power:
                deviation = abs(x - mean) if power == 1 else (x - mean) * (x - mean)
                node[c, DISPERSION] += step * (deviation - node[c, DISPERSION])
        elif power:
            node[c, DISPERSION] += rate * ((x != mean) - node[c, DISPERSION])
            if node[c, DISPERSION] > 0.5:
                node[c, MEAN] = x
