"""The script that plots the paper's figures."""

import runpy
import sys
from pathlib import Path

import pytest

from tests.svfuzzy.reference import make_gaussian_classes

SCRIPT = Path(__file__).parents[2] / "examples" / "novak_figures.py"
LINES = [f"{a},{b},{c},{y}\n" for (a, b, c), y in zip(*make_gaussian_classes(60), strict=True)]


@pytest.fixture
def run_script(tmp_path, monkeypatch, capsys):
    def run(*args, lines=()):
        monkeypatch.chdir(tmp_path)
        Path("data.csv").write_text("".join(lines))
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), *args])
        runpy.run_path(str(SCRIPT), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_predicted_error_is_near_true_error_on_bundled_dataset(run_script, tmp_path):
    assert float(run_script("--splits", "6").splitlines()[-2].split()[-2]) < 2
    assert (tmp_path / "novak.png").stat().st_size > 5000


def test_header_does_not_change_output(run_script):
    output = run_script(
        "data.csv", "--splits=2", "--raw", "--target=y", lines=["a,b,c,y\n", *LINES]
    )
    assert output == run_script("data.csv", "--splits=2", "--raw", lines=LINES)


def test_header_without_target_option_is_a_usage_error(run_script, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_script("data.csv", lines=["a,b,c,y\n", *LINES])
    assert "--target" in capsys.readouterr().err
