"""Detection of a file's decimal separator or date order from its unambiguous cells."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamart.files.blocks import Block

type DetectionFunction = Callable[[Sequence[str]], str | None]  # None if the cells are ambiguous


class FormatDetector:
    """A search of all columns, which assumes that a file has one number and one date format."""

    def __init__(self, first_block: Block, reread_blocks: Callable[[], Iterator[Block]]) -> None:
        self._reread_blocks = reread_blocks
        self.detect_in_first_block = functools.cache(functools.partial(_detect_format, first_block))

    def detect_in_file(self, name: str, detect: DetectionFunction) -> str | None:
        """Return the format of the first unambiguous block, preferring the column `name`."""
        for block in self._reread_blocks():
            column_format = detect(get_text_cells(block.columns.get(name, ())))
            if block_format := column_format or _detect_format(block, detect):
                return block_format
        return None


def get_text_cells(cells: Sequence[Any]) -> Sequence[str]:
    if isinstance(cells, np.ndarray):
        return ()
    try:
        "".join(cells)  # the fastest test that all cells are strings
    except TypeError:
        if str not in set(map(type, cells)):
            return ()
        return [cell for cell in cells if isinstance(cell, str)]
    return cells


def _detect_format(block: Block, detect: DetectionFunction) -> str | None:
    """Return the format on which the unambiguous columns of `block` agree, if any."""
    formats = {detect(get_text_cells(cells)) for cells in block.columns.values()} - {None}
    return formats.pop() if len(formats) == 1 else None
