"""`.ci/find-python` prints an interpreter of the required version, or a one-line error."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / ".ci/find-python"


def run_script(**environment):
    return subprocess.run([SCRIPT], env=os.environ | environment, capture_output=True, text=True)


def test_broken_shim_is_skipped(tmp_path):
    (tmp_path / "python3.14").write_text("#!/bin/sh\nexit 127\n")
    (tmp_path / "python3.14").chmod(0o755)
    (tmp_path / "python3").symlink_to(sys.executable)
    result = run_script(PYTHON="", PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert result.stdout == f"{tmp_path / 'python3'}\n"


def test_unusable_interpreter_is_reported_in_one_line():
    result = run_script(PYTHON="false")
    [message] = result.stderr.splitlines()
    assert result.returncode == 1
    assert message.startswith("PYTHON=false is not Python 3.14: install it from https://")
