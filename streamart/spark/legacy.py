"""Loads the pickled models of earlier formats."""

import io
import pickle
from typing import Any

from streamart.migrations import PickleSnapshot, migrate
from streamart.migrations.renames import rename_keys


class MigratingUnpickler(pickle.Unpickler):
    """Renames the modules, classes and attributes that have changed since the format `version`."""

    def __init__(self, data: bytes, version: int) -> None:
        super().__init__(io.BytesIO(data))
        self._snapshot = PickleSnapshot()
        migrate(self._snapshot, version)

    def find_class(self, module: str, name: str) -> Any:
        class_name, separator, method_name = name.partition(".")
        class_name = self._snapshot.renamed_classes.get((module, class_name), class_name)
        module = self._snapshot.renamed_modules.get(module, module)
        return super().find_class(module, class_name + separator + method_name)

    def load(self) -> Any:
        model, renamed_attributes = super().load(), self._snapshot.renamed_attributes
        for instance in self.memo.copy().values():  # The memo has every unpickled instance.
            for base in type(instance).__mro__:
                if renames := renamed_attributes.get((base.__module__, base.__name__)):
                    rename_keys(vars(instance), renames)
        return model
