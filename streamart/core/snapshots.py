"""Cloning and pickling through `snapshot` and `restore`."""

import copy
from typing import Any, Self

from streamart.core.parameters import FrozenParametersMixin
from streamart.migrations import FORMAT_VERSION, ModelSnapshot, migrate


class SnapshotMixin(FrozenParametersMixin):
    """A mixin for a river object whose state holds addresses, and so cannot be copied directly."""

    def snapshot(self) -> ModelSnapshot:
        raise NotImplementedError

    def restore(self, stored: ModelSnapshot) -> None:
        raise NotImplementedError

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        """Return a copy with `new_params`. It keeps the learned state if `include_attributes`."""
        if not include_attributes:
            return super().clone(new_params)  # type: ignore[misc, no-any-return]
        snapshot = copy.deepcopy(self.snapshot())
        changes = new_params or {}
        if "model" in changes:
            raise ValueError("new_params cannot replace 'model' when include_attributes=True")
        snapshot.parameters |= changes
        return self.from_snapshot(snapshot)

    @classmethod
    def from_snapshot(cls, stored: ModelSnapshot) -> Self:
        """Return the object that the snapshot `stored` describes, or raise `ValueError`."""
        instance = object.__new__(cls)
        instance._init_from_snapshot(stored)
        if unknown := stored.parameters.keys() - instance._get_parameter_values().keys():
            raise ValueError(f"{cls.__name__} has no parameter {min(unknown)!r}")
        return instance

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSION, "stored": self.snapshot()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._init_from_snapshot(migrate_pickled(state["stored"], state["format"]))

    def _init_from_snapshot(self, stored: ModelSnapshot) -> None:
        """Initialize an object whose `__init__` has not run."""
        type(self).__init__(self, **stored.parameters)
        self.restore(stored)


def migrate_pickled(snapshot: ModelSnapshot, version: int) -> ModelSnapshot:
    """Upgrade `snapshot` from the format `version` and return it, or raise `ValueError`."""
    if version > FORMAT_VERSION:
        raise ValueError("this model was pickled by a newer streamart; upgrade to load it")
    migrate(snapshot, version)
    return snapshot
