"""Writes and reads model files."""

import contextlib
import functools
import os
import stat
from typing import Any

from streamart.storage import envelope
from streamart.storage.codec import loads, serialize_to_buffers


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to a data-only file, which later releases can load.

    The file is replaced atomically, so a crash or a full disk leaves the old file intact.

    Parameters
    ----------
    model
        A streamart model, alone or in its wrappers. Its labels, feature names and ids must be
        text, ints, floats, bools or tuples of these. Any other type raises `TypeError`.
    path
        The file to write.

    Examples
    --------
    >>> import tempfile
    >>> import streamart

    >>> model = streamart.StreamARTMAP()
    >>> model.learn_one({"size": 1.0}, "small")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     streamart.save(model, f"{directory}/sizes.streamart")
    ...     streamart.load(f"{directory}/sizes.streamart").predict_one({"size": 1.0})
    'small'
    """
    buffers, target = serialize_to_buffers(model), os.path.realpath(path)
    directory, old_mode = os.path.dirname(target), None
    with contextlib.suppress(FileNotFoundError):
        old_mode = os.stat(target).st_mode
        if not stat.S_ISREG(old_mode):
            raise ValueError(f"cannot save to {path}: it is not a regular file")
    temporary_path = os.path.join(directory, f".streamart-{os.urandom(8).hex()}.tmp")
    try:
        _write_new_file(temporary_path, buffers, old_mode)
        os.replace(temporary_path, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary_path)
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    if os.name == "posix":  # The rename is durable only after the directory is synced.
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write_new_file(path: str, buffers: list[Any], mode: int | None) -> None:
    """Create, write and sync a file. With `mode`, it is private until it has those permissions."""
    opener = functools.partial(os.open, mode=0o666 if mode is None else 0o600)
    with open(path, "xb", opener=opener) as file:
        if mode is not None:
            os.chmod(path, stat.S_IMODE(mode))
        file.writelines(buffers)
        file.flush()
        os.fsync(file.fileno())


def read(path: str | os.PathLike[str]) -> Any:
    """Return the model that `save` wrote, or raise `ValueError` as `streamart.load` does."""
    with open(path, "rb", buffering=0) as file:
        try:
            # This comes first, so that a large foreign file is not read into memory.
            envelope.check_signature(file.read(len(envelope.SIGNATURE)))
            file.seek(0)
            return loads(file.read())
        except ValueError as error:
            raise type(error)(f"{path}: {error}") from None
