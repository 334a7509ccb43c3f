"""The peer models, with default parameters and with string features declared nominal."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
from river import base, dummy, forest, tree

from benchmarks.streams import Rows

type ModelFactory = Callable[[Rows], Any]  # returns an untrained model for a stream

RIVER_FOREST_NAME = "river_arf10"
DISPLAY_NAMES = {
    RIVER_FOREST_NAME: "river's forest",
    "river_ht": "river's Hoeffding tree",
    "no_change": "last label",
    "moa_samknn": "MOA's SAM-kNN",
    "moa_arf100": "MOA's forest (100 trees)",
    "moa_srp100": "MOA's Random Patches (100 trees)",
}


def find_categories(rows: Rows) -> dict[Any, list[str]]:
    """Return the sorted values of each string feature."""
    names = {name for x, _ in rows for name, value in x.items() if isinstance(value, str)}
    return {name: sorted({str(x[name]) for x, _ in rows if name in x}) for name in names}


def create_forest(rows: Rows) -> base.Classifier:
    return forest.ARFClassifier(nominal_attributes=list(find_categories(rows)), seed=1)


class MoaAdapter(base.Classifier):
    """A MOA classifier with river's interface. Its schema has all the features and classes."""

    def __init__(self, rows: Rows, class_name: str) -> None:
        from capymoa import classifier, core, stream

        self.names = list({name: None for x, _ in rows for name in x})
        self.labels = list({y: None for _, y in rows})
        self.class_by_row_id = {id(x): self.labels.index(y) for x, y in rows}
        categories = find_categories(rows)
        self.codes = {name: {v: i for i, v in enumerate(categories[name])} for name in categories}
        nominal = {f"f{self.names.index(name)}": values for name, values in categories.items()}
        self.schema = stream.Schema.from_custom(
            [*(f"f{i}" for i in range(len(self.names))), "class"],
            "class",
            nominal | {"class": [f"c{k}" for k in range(len(self.labels))]},
        )
        self.model = getattr(classifier, class_name)(schema=self.schema)
        self.create_instance = core.LabeledInstance.from_array

    def _to_instance(self, x: dict[Any, Any], class_index: int) -> Any:
        x = x | {name: codes[str(x[name])] for name, codes in self.codes.items() if name in x}
        values = np.array([x.get(name, np.nan) for name in self.names])
        return self.create_instance(self.schema, values, class_index)

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self.model.train(self._to_instance(x, self.labels.index(y)))

    def predict_one(self, x: dict[Any, Any]) -> Any:
        # As in MOA's own evaluation, the instance includes its label: SAM-kNN reads it after
        # predicting, to score its short-term and long-term memories.
        class_index = self.model.predict(self._to_instance(x, self.class_by_row_id[id(x)]))
        return None if class_index is None else self.labels[class_index]


def get_peer_factories() -> dict[str, ModelFactory]:
    """Return the factory of each installed peer, by name. MOA's classifiers need CapyMOA."""
    factories: dict[str, ModelFactory] = {
        RIVER_FOREST_NAME: create_forest,
        "river_ht": lambda rows: tree.HoeffdingTreeClassifier(
            nominal_attributes=list(find_categories(rows))
        ),
        "no_change": lambda rows: dummy.NoChangeClassifier(),
    }
    if importlib.util.find_spec("capymoa"):
        factories["moa_samknn"] = lambda rows: MoaAdapter(rows, "SAMkNN")
        factories["moa_arf100"] = lambda rows: MoaAdapter(rows, "AdaptiveRandomForestClassifier")
        factories["moa_srp100"] = lambda rows: MoaAdapter(rows, "StreamingRandomPatches")
    return factories
