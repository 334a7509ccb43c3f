"""The documented code runs, the guides give their stated results, and the reference is complete."""

import contextlib
import importlib
import json
import os
import pkgutil
import re
import shutil
import signal
import socket
import subprocess
import sys
import types
from pathlib import Path

import click
import pytest

from streamart.cli import cli

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "docs/guides"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PUBLIC_MODULES = [
    "streamart",
    "streamart.artmap",
    "streamart.drift",
    "streamart.files",
    "streamart.insight",
    "streamart.spark",
    "streamart.storage",
    "streamart.streamartmap",
    "streamart.svfuzzy",
]


def get_page_id(page):
    return str(page.relative_to(ROOT))


def find_code_blocks(page, language):
    """Return the title (or "") and the code of each fenced block in `language`."""
    fence = rf'^```{language}(?: title="(.*?)")?\n(.*?)^```'
    return re.findall(fence, page.read_text(), re.M | re.S)


def run_page(page, directory):
    """Run the code blocks of `page` in `directory`, and return their output.

    A Python block with a title is saved under that name, and the others run as one program. In a
    guide, the shell blocks then run in one shell, with a free port instead of 8000.
    """
    for title, code in find_code_blocks(page, "python"):
        with (directory / (title or "page.py")).open("a") as file:
            file.write(code)
    commands = ["python page.py"] if (directory / "page.py").exists() else []
    if page.parent == GUIDES:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = str(listener.getsockname()[1])
        commands += [code.replace("8000", port) for _, code in find_code_blocks(page, "sh")]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (directory / "output.txt").open("w") as output_file:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", "\n".join(commands)],
            cwd=directory,
            env=os.environ | {"PATH": path, "COLUMNS": "200"},
            stdout=output_file,
            stderr=output_file,
            start_new_session=True,
        )
    try:
        exit_code = shell.wait()
    finally:  # Stop any server that a failed page has left running.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    output = (directory / "output.txt").read_text()
    assert exit_code == 0, output
    return output


def parse_responses(text):
    starts = [match.start() for match in re.finditer('{"seq"', text)]
    return [json.JSONDecoder().raw_decode(text, start)[0] for start in starts]


def parse_numbers(pattern, text):
    return [float(number) for number in re.search(pattern, text).groups()]


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if p.parent != GUIDES and find_code_blocks(p, "python")],
    ids=get_page_id,
)
def test_code_blocks_run(page, tmp_path):
    if page.stem == "spark" and not shutil.which("java"):
        pytest.skip("Spark needs Java")
    run_page(page, tmp_path)


def test_fraud_guide_runs_a_backtest_and_a_service(tmp_path):
    output = run_page(GUIDES / "rare-class.md", tmp_path)
    default_row, cost_sensitive_row = re.findall(
        r"^StreamARTMAP\S*(?: 9\}\))? +0\.\d+ .*", output, re.M
    )
    precision, recall = parse_numbers(r"([\d.]+)% +([\d.]+)%", default_row)
    lower_precision, higher_recall = parse_numbers(r"([\d.]+)% +([\d.]+)%", cost_sensitive_row)
    assert lower_precision < precision
    assert higher_recall > max(recall, 60)
    assert (tmp_path / "report.html").exists()

    row_response, label_response = parse_responses(output)
    assert row_response["prediction"] is True
    assert set(row_response["reasons"]) == {"card_age", "goods"}
    assert label_response["learned"]
    assert re.search(r"last stored seq +2$", output, re.M)


def test_sensor_guide_detects_the_new_fault_and_the_stuck_sensor(tmp_path):
    output = run_page(GUIDES / "sensor-fleet.md", tmp_path)
    for fault in ("worn bearings", "leaks"):
        n_detected, n_faults = parse_numbers(rf"Found (\d+) of (\d+) {fault}", output)
        assert n_detected > 0.8 * n_faults
    normal_novelty, leak_novelty = parse_numbers(r"usual ([\d.]+), leaking ([\d.]+)", output)
    assert normal_novelty < 0.9 < leak_novelty
    assert "leak because of pressure" in output
    assert re.findall(r": (.*) has changed in (.*)", output) == [("pump 7", "['heat']")]

    row_response, label_response = parse_responses(output)
    assert row_response["prediction"] == "leak"
    assert label_response["learned"]


def test_drift_guide_writes_a_table_and_figures(tmp_path):
    output = run_page(GUIDES / "drift-study.md", tmp_path)
    assert re.search(r"Mean rank +1\.00 ", output)
    assert "Holm's correction: none of 3" in output
    assert r"\begin{tabular}" in (tmp_path / "table.tex").read_text()
    assert {"accuracy.pdf", "ranks.pdf", "runs.csv"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("page", list(ROOT.glob("*.md")), ids=get_page_id)
def test_relative_links_in_root_pages_resolve(page):
    """`make docs` checks the links of the pages in docs/."""
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"\S+\.md$", (ROOT / "mkdocs.yml").read_text(), re.M)
    assert {ROOT / "docs" / name for name in listed} == set(ROOT.glob("docs/**/*.md"))


def find_undocumented(obj):
    """Return those of `obj` and its public methods and properties that have no docstring."""
    members = {}
    for owner in reversed(obj.__mro__ if isinstance(obj, type) else []):
        members |= vars(owner) if owner.__module__.startswith("streamart") else {}
    public = [obj, *(member for name, member in members.items() if not name.startswith("_"))]
    member_types = (type, types.FunctionType, classmethod, property)
    return [item for item in public if isinstance(item, member_types) and not item.__doc__]


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_api_pages_cover_every_public_name(module):
    text = "".join(page.read_text() for page in ROOT.glob("docs/api/*.md"))
    documented = [pkgutil.resolve_name(path) for path in re.findall(r"^::: (\S+)", text, re.M)]
    for name in importlib.import_module(module).__all__:
        obj = pkgutil.resolve_name(f"{module}:{name}")
        assert any(obj is other for other in documented), f"add {module}.{name} to docs/api/"
        assert find_undocumented(obj) == [], f"the API pages omit undocumented members of {name}"


@pytest.mark.parametrize(
    ("command", "pages"),
    [
        ("evaluate", ["evaluate", "files"]),
        ("run", ["live", "brokers"]),
        ("serve", ["live", "service"]),
        ("inspect", ["live", "saving"]),
        ("compile", ["compile"]),
    ],
)
def test_reference_documents_every_cli_option(command, pages):
    text = "".join((ROOT / f"docs/reference/{page}.md").read_text() for page in pages)
    documented = set(re.findall(r"--[a-z-]+", text))
    parameters = cli.get_command(click.Context(cli), command).params
    options = [p for p in parameters if isinstance(p, click.Option)]
    assert [o.name for o in options if documented.isdisjoint(o.opts + o.secondary_opts)] == []
