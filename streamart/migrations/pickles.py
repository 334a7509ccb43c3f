"""Migrations of the pickles in Spark checkpoints, which name modules, classes and attributes."""

from streamart.migrations.snapshots import PickleSnapshot

# A pickled river pipeline also names the methods of its steps, by the class that defines them.
_VERSION_3_MODULES = {
    "streamart.base.many": "streamart.base.frame_methods",
    "streamart.insight.asking": "streamart.insight.active_learning",
    "streamart.insight.watch": "streamart.insight.feature_drift",
    "streamart.late.classifier": "streamart.delayed.wrapper",
    "streamart.late.many": "streamart.delayed.batch_methods",
    "streamart.migrations.stored": "streamart.migrations.snapshots",
    "streamart.retrained.fit": "streamart.retrained.fitted_estimator",
    "streamart.retrained.inputs": "streamart.retrained.preprocessing",
}
_VERSION_3_CLASSES = {
    ("streamart.base.many", "FrameMethods"): "DataFrameMixin",
    ("streamart.late.many", "ManyMethods"): "DelayedBatchMixin",
    ("streamart.migrations.stored", "StoredModel"): "ModelSnapshot",
    ("streamart.retrained.classifier", "_Lessons"): "_TrainingBlock",
    ("streamart.retrained.fit", "Fit"): "FittedEstimator",
    ("streamart.retrained.inputs", "CatBoostInputs"): "CatBoostPreprocessor",
    ("streamart.retrained.inputs", "LightGBMInputs"): "LightGBMPreprocessor",
    ("streamart.retrained.inputs", "PlainInputs"): "DefaultPreprocessor",
    ("streamart.retrained.rows", "Encoded"): "EncodedRow",
}
_VERSION_3_ATTRIBUTES = {
    ("streamart.retrained.classifier", "Retrained"): {
        "_answered": "_probability_cache",
        "_expected": "_prefetched_rows",
        "_fit": "_fitted_estimator",
        "_fitted_at": "_n_learned_at_last_fit",
        "_newest": "_buffered_examples",
        "_numbers": "_class_indexes",
        "_readings": "_parse_modes",
        "_totals": "_class_weight_totals",
    },
    ("streamart.retrained.fitted_estimator", "FittedEstimator"): {
        "classes": "class_indexes",
        "inputs": "preprocessor",
    },
    ("streamart.retrained.preprocessing", "Preprocessor"): {
        "deviation": "standard_deviation",
        "gaps": "has_missing_values",
        "nominal": "nominal_columns",
        "numeric": "numeric_columns",
    },
    ("streamart.retrained.rows", "RowBlock"): {
        "_places": "_column_indexes",
        "_rows": "_row_indexes",
        "counts": "column_counts",
    },
}


def rename_stream_package(snapshot: PickleSnapshot) -> None:
    snapshot.renamed_modules["streamart.stream.classifier"] = "streamart.streamartmap.classifier"


def rename_classes_and_attributes(snapshot: PickleSnapshot) -> None:
    """Apply format 3's renames of the wrappers' modules and of the internals of `Retrained`."""
    snapshot.renamed_modules |= _VERSION_3_MODULES
    snapshot.renamed_classes |= _VERSION_3_CLASSES
    snapshot.renamed_attributes |= _VERSION_3_ATTRIBUTES
