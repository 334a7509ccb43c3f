"""The base class of everything that a model learns.

Resizing, saving, validation and the numba type are all derived from a `State`'s declared fields.
"""

import functools
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

from streamart.jit.packing.named_loader import load_by_name
from streamart.jit.packing.packer import Packer
from streamart.jit.structs.base import Struct
from streamart.jit.structs.buffers import Array
from streamart.migrations.dumps import Dump

type SavedValue = Array | int | float | bool


class State(Struct):
    """A struct that can be saved and restored."""

    @property
    def nbytes(self) -> int:
        """The total size of the arrays, including those of the children."""
        return self._get_packer().count_bytes(self.address)

    def dump(self) -> Dump:
        """Return a copy of the saved fields by dotted name. `#name` is the size of a dimension."""
        return self._get_packer().pack(self.address)

    def restore(self, saved: Mapping[str, SavedValue], added: Collection[str] = ()) -> None:
        """Load a `dump` into a new state, and validate it, since kernels check no bounds.

        The fields and dimensions named in `added` are newer than the dump, and keep their initial
        values. After a `ValueError`, the state must not be used.
        """
        packer = self._get_packer()
        if not added and isinstance(saved, Dump) and saved.is_packed_as(packer.layout):
            self._invalidate_views(packer.unpack(self.address, saved.content))
        else:
            load_by_name(self, saved, added)
        packer.check_constraints(self.address)
        added_prefixes = tuple(f"{name}." for name in added)
        for prefix, get_hook in self._get_restore_hooks():
            if not prefix.startswith(added_prefixes):
                get_hook(self)()

    def validate_restored_state(self) -> None:
        """Raise `ValueError` if an undeclared invariant is violated, and rebuild unsaved fields."""

    @classmethod
    @functools.cache
    def _get_packer(cls) -> Packer:
        return Packer(cls)

    @classmethod
    @functools.cache
    def _get_restore_hooks(cls) -> list[tuple[str, Callable[[Any], Any]]]:
        """Return the prefix and a getter of each `validate_restored_state`, children first."""
        return [
            (prefix, operator.attrgetter(f"{prefix}validate_restored_state"))
            for prefix, struct_class in cls._get_packer().classes_by_prefix.items()
            if issubclass(struct_class, State)
            and struct_class.validate_restored_state is not State.validate_restored_state
        ]
