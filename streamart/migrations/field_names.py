"""The saved field and dimension names that format 3 changed, as `old name: new name`.

The tables are nested like the states, since an old name can mean something else in another state.
"""

type FieldRenames = dict[str, str | tuple[str, FieldRenames]]
"""A value is the new name, or for a child state the new name and the table of that state."""

# fmt: off
DIMENSION_RENAMES = {
    "cells": "score_buckets", "interval": "check_interval_rows", "kept_rows": "sampled_rows",
    "lines": "dense_columns", "outputs": "tree_outputs", "padded": "padded_columns",
    "parts": "weight_components", "table": "augmented_columns", "trials": "calendar_gates",
    "votes": "cached_outputs", "words": "tokens",
}

_BINNED_LIKELIHOOD_TEST: FieldRenames = {
    "overall_counts": "marginal_counts", "overall_totals": "marginal_totals",
    "visited": "current_bin", "visitors": "run_counts", "n_visitors": "run_totals",
}
_COMPILED_MODEL: FieldRenames = {
    "last_full": "last_complete_row", "last_seen": "last_seen_row",
    "row": ("row", {"readings": "parse_modes", "hidden": "masked"}),
    "scale": ("scaler", {
        "centre": "center", "repeats": "repeat_rate", "fixed": "has_fixed_bounds",
        "floor": "lower_fence", "ceiling": "upper_fence", "least_spread": "min_spread",
        "count": "n_values", "previous": "previous_value", "changes": "n_changes",
        "outside": "n_consecutive_outliers", "wait": "sample_countdown",
    }),
    "trials": ("calendar_gate", {
        "trial_of": "gate_indexes", "column": "column_indexes", "centre": "center",
        "lean": "sign_bias", "credit": "pending_bonus", "partner": "partner_column",
        "turn": "period_runs", "n_visits": "n_partner_runs",
        "alone": ("marginal_test", _BINNED_LIKELIHOOD_TEST),
        "paired": ("interaction_test", _BINNED_LIKELIHOOD_TEST),
        "early": ("warmup_test", _BINNED_LIKELIHOOD_TEST),
    }),
    "history": ("row_sample", {
        "labels": "targets", "stands_for": "sample_weights", "n_kept": "n_sampled",
        "passed": "rows_since_sample", "due": "next_sample_row",
    }),
}
_ATTENTION: FieldRenames = {"powers": "exponents", "squares": "squared_gradients"}
_CUSUM_DETECTOR: FieldRenames = {"evidence": "statistic"}
_COMPETITIVE_LAYER: FieldRenames = _COMPILED_MODEL | {
    "n_let_go": "n_removed", "errors": "error_window",
    "coverage": ("coverage", {"met": "seen"}),
    "map": ("map_field", {
        "label": "labels", "single": "is_single_class", "rest": "default_weights",
        "head": "first_link", "n_spare": "n_free_links", "spare": "first_free_link",
        "after": "next_link", "target": "link_labels", "weight": "link_weights",
    }),
    "eviction": ("eviction", {
        "last_met": "class_last_seen", "hand": "cursor", "misses": "consecutive_errors",
        "missed_label": "error_labels", "repeats": "repeated_errors",
        "repeated_point": "repeated_fingerprints", "repeated_label": "repeated_labels",
    }),
    "odds": ("calibrator", {
        "factors": "class_factors", "last_lesson": "last_calibration_row",
        "waiting": "rows_since_calibration", "n_met": "class_counts",
        "usual_nearby": "mean_neighbor_counts", "rare_below": "rare_class_threshold",
        "weighted": "has_sample_weights",
    }),
    "probe": ("query", {
        "whole": "is_seen_by_all_nodes", "heeds_presence": "uses_feature_presence",
    }),
    "votes": ("soft_voting", {"width": "bandwidth"}),
    "neighbours": ("neighbors", {
        "usual_gap": "mean_distance",
        "attention": ("attention", _ATTENTION),
    }),
    "relevance": ("relevance", {"logarithms": "log_relevances"}),
    "jumps": ("drift", {
        "began": "start_row", "count": "n_drifts",
        "alarm": ("detector", _CUSUM_DETECTOR),
    }),
}
_QUERY_BUDGET_STATE: FieldRenames = {
    "credit": "tokens", "n_asked": "n_queries", "doubts": "uncertainties",
}
_FORCED_GENERATION_LAYER: FieldRenames = _COMPETITIVE_LAYER | {
    "sets": "set_weights", "sole_set": "single_set_link", "last_error": "support_at_last_error",
    "all_errors": "total_errors", "satisfied": "exceeded_at_last_check",
    "past_rates": "error_rate_history", "armed": "is_check_pending",
    "new_node_errors": "new_node_error_rate",
}
_FEATURE_DRIFT_DETECTOR: FieldRenames = _COMPILED_MODEL | {
    "is_counted": "is_tracked", "previous": "previous_value", "block_end": "block_end_value",
    "rises": "increase_counts", "falls": "decrease_counts", "alarms": "alarm_counts",
    "blocks_due": "n_warning_blocks", "alarms_end": "n_rows_at_last_alarm",
    "bins": ("bins", {"cuts": "edges", "n_own": "n_dedicated_bins"}),
    "counts": ("g_test", {
        "filling": "current_block", "unrest": "adjacent_g_sum", "freedom": "degrees_of_freedom",
    }),
}
_GAUSSIAN_LAYER: FieldRenames = _COMPETITIVE_LAYER | {
    "rows": "row_counts", "widening": "variance_factors", "usual_gap": "mean_squared_distances",
}
_HYPERSPHERE_LAYER: FieldRenames = _COMPETITIVE_LAYER | {"radius": "radii"}
_LABEL_SCHEDULER: FieldRenames = {
    "time": "last_event_time", "last_event": "last_predicted_row", "n_assumed": "n_defaulted",
    "run_task": "last_operation", "run_echo": "next_repeated_row", "kept": "stored_rows",
    "ledger": ("pending_rows", {
        "now": "next_row_number", "n": "n_slots", "number": "row_numbers", "status": "statuses",
        "fingerprint": "fingerprints", "time": "event_times", "label": "targets",
        "weight": "weights",
        "shelf": ("value_store", {
            "column": "entry_columns", "value": "entry_values", "length": "slot_lengths",
            "born": "column_allocated_at",
        }),
        "memos": ("prediction_cache", {
            "answer": "predictions", "best": "predicted_stratum", "n_classes": "n_outputs",
            "n_graded": "n_stored_outputs", "probabilities": "outputs",
            "distance": "novelty_distance", "votes": "expert_outputs",
        }),
    }),
    "delays": ("delay_estimator", {
        "hold": "reorder_delay", "longest": "max_delay",
        "longest_since_halving": "max_delay_since_decay", "trusted_from": "warmup_end",
        "rush": "label_rate", "n_classes": "n_strata", "usual": "last_stratum_delay",
        "last_usual": "last_delay",
    }),
}
_COMPILED_SV_FUZZY: FieldRenames = _COMPILED_MODEL | {
    "span": "span_estimator", "totals": "class_weight_sums", "level": "width_level",
    "sharpness": "inverse_temperature", "next_refit": "next_refit_row",
    "next_estimate": "next_estimate_row", "next_scan": "next_width_search_size",
    "window": ("window", {"n": "n_rows"}),
    "thinning": ("subsampler", {
        "n_met": "n_seen", "log_weight": "mean_log_weight", "gap": "mean_interval",
        "away": "rows_since_seen", "credit": "sampling_accumulator",
    }),
    "space": ("space", {
        "kinds": "column_types", "centres": "centers", "gains": "scale_factors",
        "shares": "variance_fractions",
    }),
}
_PROTOTYPE_SET: FieldRenames = {
    "is_stunted": "is_growth_paused", "size": "n_nodes", "hand": "eviction_cursor",
    "clock": "step_count", "usual": "mean_distance", "centres": "centers", "hits": "support",
    "used_at": "last_used_step",
    "relevance": ("relevance", {"logarithms": "log_relevances"}),
    "attention": ("attention", _ATTENTION),
}
_SCORE_TABLE: FieldRenames = {"squares": "squared_gradients"}
_KALMAN_MIXER: FieldRenames = {"record": "log_likelihood"}
_MIXER_GROUP: FieldRenames = {
    "steady": ("slow", _KALMAN_MIXER),
    "quick": ("fast", _KALMAN_MIXER),
    "lazy": ("persistence", _KALMAN_MIXER),
}
_COMPILED_STREAM_ARTMAP: FieldRenames = _COMPILED_MODEL | {
    "window": "error_window", "next_growth": "next_resize_row", "sized_at": "last_resize_row",
    "sized_axes": "n_axes_at_resize", "sized_classes": "class_capacity",
    "signals": ("features", {"first_key": "key_offsets", "merit": "importance"}),
    "axes": ("axes", {
        "n": "n_axes", "axis_of": "column_to_axis", "column": "axis_to_column",
        "has_gaps": "has_missing_values",
    }),
    "memory": ("prototypes", {
        "long_seat": "long_output_index", "flat_seat": "flat_output_index",
        "medium_seat": "medium_output_index", "short_seat": "short_output_index",
        "long": ("long", _PROTOTYPE_SET),
        "medium": ("medium", _PROTOTYPE_SET),
        "short": ("short", _PROTOTYPE_SET),
    }),
    "voters": ("experts", {
        "gaussians": ("naive_bayes", {"seat": "output_index"}),
        "linear": ("linear", {
            "line_seat": "linear_output_index", "steps_seat": "binned_output_index",
            "slopes": "coefficients", "squares": "squared_gradients",
            "intercept_squares": "intercept_squared_gradients",
            "steps": ("bin_scores", _SCORE_TABLE),
        }),
        "triples": ("random_grids", {"seat": "output_index", "table": ("table", _SCORE_TABLE)}),
        "network": ("mlp", {
            "seat": "output_index", "inputs": "input_weights", "biases": "hidden_biases",
            "squares": "hidden_squared_gradients", "outputs": "output_weights",
            "intercepts": "output_biases", "output_squares": "output_squared_gradients",
        }),
        "recent": ("label_prior", {
            "last_seat": "last_output_index", "lately_seat": "recent_output_index",
            "shares": "class_frequencies",
        }),
        "trees": ("trees", {
            "plain_seat": "base_output_index", "shifted_seat": "adapted_output_index",
            "shifts": "leaf_offsets", "credit": "budget_balance",
            "n_turns": "n_boosting_iterations", "usual_error": "mean_error",
            "inputs": ("inputs", {
                "kind": "input_type", "other": "other_axis", "shares": "class_priors",
                "anchors": ("bin_edges", {
                    "n": "n_edges", "values": "edges", "traffic": "bin_counts",
                }),
                "tallies": ("category_counts", {
                    "cells": "entries", "n_returned": "n_repeated_keys",
                }),
            }),
            "window": ("window", {"n": "n_rows", "hand": "oldest_index"}),
            "forest": ("forest", {
                "n": "n_trees", "inputs": "split_inputs", "cuts": "thresholds",
                "leaves": "leaf_values",
            }),
            "booster": ("booster", {
                "grower": "tree_builder", "base": "base_scores", "worth": "importance",
                "next_rescored": "rescore_cursor", "random": "rng_state",
            }),
        }),
    }),
    "words": ("text_model", {
        "n": "n_tokens", "word_totals": "token_totals", "squares": "squared_gradients",
        "trust": "bayes_weight", "trust_squares": "bayes_squared_gradient",
    }),
    "ballot": ("expert_outputs", {
        "rota": ("scheduler", {
            "worth": "output_weights", "asleep": "suspended_periods", "idle": "idle_periods",
            "last_nap": "backoff_periods",
        }),
    }),
    "lateness": ("delay_detector", {
        "past": "past_points", "slopes": "coefficients", "squares": "squared_gradients",
    }),
    "mixer": ("mixer", {
        "is_started": "is_initialized", "is_late": "is_delayed", "counts": "class_counts",
        "away": "rows_since_seen",
        "fresh": ("immediate", _MIXER_GROUP),
        "late": ("delayed", _MIXER_GROUP),
        "heritage": ("legacy", {
            "share": "mixture_weight", "plain": "linear_weights", "logarithmic": "log_weights",
            "cautious": "delayed_weights",
        }),
    }),
    "weights": ("class_weights", {"are_used": "is_enabled"}),
    "alarm": ("drift_detector", _CUSUM_DETECTOR),
}

FIELD_RENAMES_BY_MODEL = {
    "ALSLMAP": _COMPETITIVE_LAYER, "ARTMAP": _COMPETITIVE_LAYER,
    "AskForLabels": _QUERY_BUDGET_STATE, "ExplicitImplicitARTMAP": _FORCED_GENERATION_LAYER,
    "FeatureWatch": _FEATURE_DRIFT_DETECTOR, "FuzzyARTMAP": _COMPETITIVE_LAYER,
    "GaussianARTMAP": _GAUSSIAN_LAYER, "HypersphereARTMAP": _HYPERSPHERE_LAYER,
    "LabelBudget": _QUERY_BUDGET_STATE, "LateLabels": _LABEL_SCHEDULER,
    "SVFuzzyClassifier": _COMPILED_SV_FUZZY, "StreamARTMAP": _COMPILED_STREAM_ARTMAP,
}
# fmt: on
