import errno
import os
import resource
import signal
import subprocess
import sys

import pytest

import streamart
from tests.contract.streams import get_learned_state

KILLED_SAVE_SCRIPT = """
import os, signal, sys, streamart
model = streamart.StreamARTMAP()
setattr(os, sys.argv[2], lambda *args: os.kill(os.getpid(), signal.SIGKILL))
streamart.save(model, sys.argv[1])
"""


@pytest.mark.parametrize("function_name", ["fsync", "replace"])
def test_kill_during_save_preserves_the_old_file(model, tmp_path, function_name):
    streamart.save(model, tmp_path / "model")
    result = subprocess.run(
        [sys.executable, "-c", KILLED_SAVE_SCRIPT, tmp_path / "model", function_name]
    )
    assert result.returncode == -signal.SIGKILL
    assert get_learned_state(streamart.load(tmp_path / "model")) == get_learned_state(model)


def test_write_error_preserves_the_old_file_and_removes_the_temporary_file(model, tmp_path):
    path = tmp_path / "model"
    streamart.save(streamart.StreamARTMAP(), path)
    original_bytes = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="model") as error:
            streamart.save(model, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG
    assert path.read_bytes() == original_bytes
    assert list(tmp_path.iterdir()) == [path]


def test_save_preserves_symlink_and_permissions(model, tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    streamart.save(model, link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert get_learned_state(streamart.load(target)) == get_learned_state(model)


def test_missing_directory_error_names_the_given_path(model, tmp_path):
    with pytest.raises(FileNotFoundError, match="missing/model"):
        streamart.save(model, tmp_path / "missing" / "model")


def test_only_regular_files_are_replaced(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path):
        with pytest.raises(ValueError, match="not a regular file"):
            streamart.save(model, path)
