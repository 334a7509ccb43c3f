import pytest
from click.testing import CliRunner

from streamart.cli import cli


@pytest.fixture
def run_evaluate(tmp_path, monkeypatch):
    """Return a function that runs `streamart evaluate` in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(cli, ["evaluate", *args], catch_exceptions=False)
