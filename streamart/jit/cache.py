"""The disk cache of machine code: one file for each entry point and CPU target.

numba's own cache cannot be read from a read-only directory, on another processor model, or from
another install path.
"""

import contextlib
import pickle
import tempfile
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, compiler_lock, registry, runtime, serialize
from numba.misc import appdirs

from streamart.jit.targets import CpuTarget, get_native_target, list_supported_targets

_COMPRESSION_LEVEL = 1  # The fastest: zlib is used for its checksum.


def find_writable_directory() -> Path | None:
    """Return the directory that new cache files go to, or None if none is writable."""
    return next(filter(_is_writable, _list_directories()), None)


def require_writable_directory() -> Path:
    """Return the directory that new cache files go to, or raise `PermissionError`."""
    if directory := find_writable_directory():
        return directory
    raise PermissionError("no cache directory is writable; set NUMBA_CACHE_DIR to one that is")


def read_cache_file(cache_key: str, targets: Iterable[CpuTarget]) -> bytes | None:
    """Return the content of the first intact file of `cache_key` for one of `targets`, or None.

    The read-only directories that precede the writable one are searched too.
    """
    directories = _list_directories()
    if writable_directory := find_writable_directory():
        del directories[directories.index(writable_directory) + 1 :]
    for target in targets:
        for directory in directories:
            with contextlib.suppress(OSError, zlib.error):
                path = directory / _format_file_name(cache_key, target)
                return zlib.decompress(path.read_bytes())
    return None


def load_machine_code(cache_key: str) -> Any:
    """Return the cached `CompileResult` for the fastest target that can run here, or None."""
    content = read_cache_file(cache_key, list_supported_targets())
    if content is None:
        return None
    # The context is not refreshed: that imports all of numba's compiler, which takes 0.2 s.
    context = registry.cpu_target.target_context
    with compiler_lock.global_compiler_lock:
        runtime.rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(content))


def save_machine_code(cache_key: str, result: Any) -> None:
    """Write a `CompileResult` to the cache atomically, or raise `OSError`."""
    directory = require_writable_directory()
    with compiler_lock.global_compiler_lock:
        content = serialize.dumps(result._reduce())
    path = directory / _format_file_name(cache_key, get_native_target())
    # Not from `tempfile`, whose files other users cannot read.
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.write_bytes(zlib.compress(content, _COMPRESSION_LEVEL))
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _list_directories() -> list[Path]:
    """Return `NUMBA_CACHE_DIR` if it is set, the package's directory, and the user's."""
    package_directory = Path(__file__).parent / "__pycache__"
    user_directory = appdirs.user_cache_dir("streamart", appauthor=False)
    return [Path(d) for d in (numba.config.CACHE_DIR, package_directory, user_directory) if d]


def _is_writable(directory: Path) -> bool:
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return False
    return True


def _format_file_name(cache_key: str, target: CpuTarget) -> str:
    return f"{cache_key}.{target.name}-{zlib.crc32(target.features.encode()):08x}.bin"
