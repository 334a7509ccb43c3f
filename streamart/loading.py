"""Loads a model from a model file or from the state file of a run."""

import os
from typing import Any

from streamart import storage

_SQLITE_SIGNATURE = b"SQLite format 3\0"


def is_state_file(path: str | os.PathLike[str]) -> bool:
    """Return whether the file has the SQLite signature, as the state of a run does."""
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_SIGNATURE)) == _SQLITE_SIGNATURE


def load(path: str | os.PathLike[str], key: Any = None, *, waiting: bool = False) -> Any:
    """Read a model that `save` wrote, or one from a state file of `streamart run`.

    No code from the file is run, and the model continues exactly as the original would.

    Parameters
    ----------
    path
        The file to read.
    key
        The key of the model to load, from a state file that has a model per key.
    waiting
        Whether to include a state file's pending and queued rows, by returning the model's
        `LateLabels` wrapper. By default, the model that would predict the next row is returned.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, not streamart's, or in a newer format.
    KeyError
        If the key has no model.
    """
    if not is_state_file(path):
        if key is not None:
            raise ValueError(f"{path}: key={key!r} was given, but a saved model has no keys")
        return storage.read(path)
    from streamart.runtime import open_state  # deferred, to keep `import streamart` fast
    from streamart.runtime.key_model import convert_ids_from_json

    with open_state(path) as processor:
        wrapper = processor.get_key_model(key).wrapper
    if waiting:
        convert_ids_from_json(wrapper)
    return wrapper if waiting else wrapper.model
