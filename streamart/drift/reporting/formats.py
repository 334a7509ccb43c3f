"""Rendering of tables as terminal text, HTML, Markdown, LaTeX and CSV, with cells escaped."""

import functools
import html
import io
import re
from collections.abc import Callable, Iterable
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamart.drift.evaluation.result import BASELINES
from streamart.drift.reporting.tables import TextTable

_WIDE_CONSOLE_COLUMNS = 120  # A narrower console splits headings into one word per line.

_LATEX_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, [ and * would be parsed as part of the preceding \\.
    "*": "{*}",
    "±": r"$\pm$",
}


def print_table(table: TextTable, console: Console) -> None:
    """Print `table`. A narrow console wraps names but never truncates numbers."""
    rich_table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for j, heading in enumerate(table.header):
        if j < table.n_name_columns:
            rich_table.add_column(Text(heading), overflow="fold")
            continue
        if console.width < _WIDE_CONSOLE_COLUMNS:
            heading = re.sub("[ -]", "\n", heading)
        width = max((cell_len(row[j]) for row in table.rows), default=0)
        no_wrap = not table.highlighted_cells  # Otherwise the headings are long model names.
        rich_table.add_column(
            Text(heading), justify="right", overflow="fold", no_wrap=no_wrap, min_width=width
        )
    for i, row in enumerate(table.rows):
        styles = ("bold" * ((i, j) in table.highlighted_cells) for j in range(len(row)))
        cells = map(Text, row, styles, strict=True)
        rich_table.add_row(*cells, style="dim" if row[0] in BASELINES else None)
    console.print(Text(table.title, style="bold"), rich_table, "", sep="\n")


def to_text(tables: Iterable[TextTable], sentences: Iterable[str] = ()) -> str:
    buffer = io.StringIO()
    for table in tables:
        print_table(table, Console(file=buffer, width=200, force_jupyter=False, color_system=None))
    lines = [*buffer.getvalue().splitlines(), *sentences]
    return "\n".join(map(str.rstrip, lines)).rstrip()


def _format_cells(table: TextTable, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """Return the escaped header and rows. `bold` is the %-template for a highlighted cell."""
    rows = [[escape(" ".join(c.splitlines())) for c in row] for row in [table.header, *table.rows]]
    for i, j in table.highlighted_cells:
        rows[1 + i][j] = bold % rows[1 + i][j]
    return rows


def to_html(tables: Iterable[TextTable], sentences: Iterable[str] = ()) -> str:
    """Return HTML for a notebook. Its CSS classes stop MathJax from parsing dollar signs."""
    fragments = []
    for table in tables:
        header, *body = _format_cells(table, html.escape, "<b>%s</b>")
        styles = ["text-align: left" * (j < table.n_name_columns) for j in range(len(header))]
        lines = ""
        for tag, row in [("th", header), *(("td", row) for row in body)]:
            cells = (f'<{tag} style="{s}">{c}</{tag}>' for s, c in zip(styles, row, strict=True))
            lines += f"<tr>{''.join(cells)}</tr>"
        fragments.append(f"<p><b>{html.escape(table.title)}</b></p><table>{lines}</table>")
    fragments += (f"<p>{html.escape(sentence)}</p>" for sentence in sentences)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(fragments)}</div>'


def to_markdown(table: TextTable) -> str:
    escape = functools.partial(re.sub, r"[\\`*_\[\]<>|&$~]", r"\\\g<0>")
    header, *body = _format_cells(table, escape, "**%s**")
    rule = ["---" if j < table.n_name_columns else "--:" for j in range(len(header))]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def to_latex(table: TextTable) -> str:
    """Return a `tabular` that requires no package, with a rule above the last row."""
    escapes = str.maketrans(_LATEX_ESCAPES)
    cells = _format_cells(table, lambda text: text.translate(escapes), r"\textbf{%s}")
    header, *body, last = (" & ".join(row) + r" \\" for row in cells)
    columns = "l" * table.n_name_columns + "r" * (len(table.header) - table.n_name_columns)
    lines = [r"\hline", header, r"\hline", *body, r"\hline", last, r"\hline"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *lines, r"\end{tabular}", ""])


def format_csv_cell(value: Any) -> str:
    """Format `value` for CSV. Text that a spreadsheet would evaluate gets a leading apostrophe.

    >>> [format_csv_cell(value) for value in (-1, None, "=1+1", "a,b")]
    ['-1', '', "'=1+1", '"a,b"']
    """
    text = "" if value is None else str(value)
    if not isinstance(value, int | float) and re.match(r"[\t\r\n]|\s*[-=+@]", text):
        text = f"'{text}"
    # In locales with a decimal comma, spreadsheets split at semicolons.
    return '"{}"'.format(text.replace('"', '""')) if re.search(r'[",;\t\r\n]', text) else text


def to_csv(rows: Iterable[Iterable[Any]]) -> str:
    return "".join(",".join(map(format_csv_cell, row)) + "\n" for row in rows)
