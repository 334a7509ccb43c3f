"""A sequential likelihood-ratio test of whether a row's bin predicts its target's stratum.

A *run* is a sequence of consecutive rows in one bin. Its strata are predicted twice: from earlier
runs in the same bin, and from earlier runs in all bins. The evidence is the log loss that the first
prediction saves. A monotonic feature never returns to a bin, so drift gives it no evidence.
"""

import math

import numpy as np

from streamart.jit import Array, State, array, kernel

PRIOR_ROWS = 6.0  # the pseudocount with which a bin's distribution starts at the marginal one
MAX_RUN_WEIGHT_ROWS = 30.0  # since consecutive rows are correlated
DECAY_THRESHOLD_ROWS = 8000.0  # at this total all counts are halved, to follow drift
MIN_RELATIVE_GAIN = 0.02  # the fraction of the log loss that a feature must save
MAX_EVIDENCE = 60.0  # in nats; bounded, so that it is lost quickly after a drift
MAX_GAIN_PER_RUN, MAX_LOSS_PER_RUN = 2.0, 4.0  # since one random event can decide a whole run
DISPERSION_RATE = 0.1  # averages over about ten runs


class BinnedLikelihoodTest(State):
    """One test for each calendar gate. Rows are partitioned into groups with separate counts."""

    evidence: Array = array(np.float64, "calendar_gates")
    counts: Array = array(np.float32, "calendar_gates", "groups", "bins", "strata")
    totals: Array = array(np.float32, "calendar_gates", "groups", "bins")
    marginal_counts: Array = array(np.float32, "calendar_gates", "groups", "strata")
    marginal_totals: Array = array(np.float32, "calendar_gates", "groups")
    current_bin: Array = array(np.uint32, "calendar_gates", index_bound="bins")
    run_counts: Array = array(np.float32, "calendar_gates", "groups", "strata")
    run_totals: Array = array(np.float64, "calendar_gates", "groups")
    dispersion: Array = array(np.float64, "calendar_gates", fill=1)

    @kernel(inline=True)
    def count_row(self, gate: int, group: int, stratum: int) -> None:
        """Add a row to the current run."""
        self.run_counts[gate, group, stratum] += 1
        self.run_totals[gate, group] += 1

    @kernel(inline=True)
    def select_bin(self, gate: int, position: float, n_strata: int) -> bool:
        """Move to the bin of a `position` from 0 to 1. Return whether that ends a run."""
        n_bins = self.totals.shape[2]
        bin_index = int(min(max(position * n_bins, 0), n_bins - 1))
        if bin_index == self.current_bin[gate]:
            return False
        self.score_bin_run(gate, n_strata)
        for group in range(self.totals.shape[1]):
            self.commit_bin_run(gate, group, n_strata)
        self.current_bin[gate] = bin_index
        return True

    @kernel
    def score_bin_run(self, gate: int, n_strata: int) -> None:
        """Add the current run's log-likelihood ratio to `evidence`, and update `dispersion`.

        Autocorrelated targets are overdispersed, so the ratio is divided by the running mean of
        Pearson's statistic per degree of freedom, as in a quasi-likelihood.
        """
        bin_index, run_counts = self.current_bin[gate], self.run_counts
        gain = dispersion_sum = n_groups = 0.0
        for group in range(self.totals.shape[1]):
            total, n_rows = self.totals[gate, group, bin_index], self.run_totals[gate, group]
            if total == 0 or n_rows == 0:
                continue
            marginal_total, pearson = self.marginal_totals[gate, group] + 1, -n_rows
            for k in range(n_strata):
                if run_counts[gate, group, k] > 0:
                    prior = (self.marginal_counts[gate, group, k] + 1 / n_strata) / marginal_total
                    count = self.counts[gate, group, bin_index, k] + PRIOR_ROWS * prior
                    posterior, observed = count / (total + PRIOR_ROWS), run_counts[gate, group, k]
                    baseline = (1 - MIN_RELATIVE_GAIN) * math.log(prior)
                    gain += observed * (math.log(posterior) - baseline)
                    pearson += observed * observed / (n_rows * posterior)
            dispersion_sum += min(pearson / max(n_strata - 1, 1), n_rows)
            n_groups += 1
        if n_groups:
            dispersion = self.dispersion
            dispersion[gate] += DISPERSION_RATE * (dispersion_sum / n_groups - dispersion[gate])
            gain = min(max(gain / max(dispersion[gate], 1.0), -MAX_LOSS_PER_RUN), MAX_GAIN_PER_RUN)
            self.evidence[gate] = min(max(self.evidence[gate] + gain, 0.0), MAX_EVIDENCE)

    @kernel
    def commit_bin_run(self, gate: int, group: int, n_strata: int) -> None:
        """Move the current run's counts for `group` into those of its bin and the marginal."""
        bin_index, run_counts = self.current_bin[gate], self.run_counts
        n_rows = self.run_totals[gate, group]
        if n_rows == 0:
            return
        self.run_totals[gate, group] = 0
        weight = min(MAX_RUN_WEIGHT_ROWS / n_rows, 1.0)
        self.totals[gate, group, bin_index] += weight * n_rows
        self.marginal_totals[gate, group] += weight * n_rows
        for k in range(n_strata):
            self.counts[gate, group, bin_index, k] += weight * run_counts[gate, group, k]
            self.marginal_counts[gate, group, k] += weight * run_counts[gate, group, k]
            run_counts[gate, group, k] = 0
        if self.marginal_totals[gate, group] > DECAY_THRESHOLD_ROWS:
            self.decay_counts(gate, group, 0.5, n_strata)

    @kernel
    def decay_counts(self, gate: int, group: int, factor: float, n_strata: int) -> None:
        """Multiply the committed counts of `group` by `factor`."""
        self.marginal_totals[gate, group] *= factor
        for k in range(n_strata):
            self.marginal_counts[gate, group, k] *= factor
        for bin_index in range(self.totals.shape[2]):
            self.totals[gate, group, bin_index] *= factor
            for k in range(n_strata):
                self.counts[gate, group, bin_index, k] *= factor
