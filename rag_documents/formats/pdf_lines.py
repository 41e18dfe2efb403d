"""A PDF page's runs of text, gathered into lines. Distances are in points, from the page's top left."""

import itertools
import re
from collections.abc import Iterable, Sequence

from liteparse import AnnotationRect, TextItem


def lines_of(items: Iterable[TextItem]) -> list[list[TextItem]]:
    lines: list[list[TextItem]] = []
    for item in sorted((item for item in items if item.text.strip()), key=middle_of):
        if lines and middle_of(item) < lines[-1][0].y + lines[-1][0].height:
            lines[-1].append(item)
        else:
            lines.append([item])
    return [sorted(line, key=lambda item: item.x) for line in lines]


def runs_of(line: Sequence[TextItem]) -> list[list[TextItem]]:
    """Parted only where there is more than a space."""
    runs: list[list[TextItem]] = []
    for item in line:
        if runs and item.x - runs[-1][-1].x - runs[-1][-1].width < 0.6 * size_of(item):
            runs[-1].append(item)
        else:
            runs.append([item])
    return runs


def middle_of(item: TextItem) -> float:
    return float(item.y + item.height / 2)


def is_inside(item: TextItem, box: AnnotationRect) -> bool:
    across, down = item.x + item.width / 2 - box.x, middle_of(item) - box.y
    return bool(0 <= across <= box.width and 0 <= down <= box.height)


def text_of(line: Sequence[TextItem]) -> str:
    text = line[0].text
    for before, item in itertools.pairwise(line):
        text += " " * (item.x - before.x - before.width > 0.1 * size_of(item)) + item.text
    return " ".join(text.split())


def size_of(item: TextItem) -> int:
    return round(float(item.font_height or item.font_size or item.height))


def font_of(line: Sequence[TextItem]) -> tuple[int, bool]:
    """Its size, and whether it is bold."""
    is_bold = all(re.search("bold|medi|cmbx", item.font_name or "", re.IGNORECASE) for item in line)
    return size_of(max(line, key=lambda item: len(item.text))), is_bold


def is_monospaced(line: Sequence[TextItem]) -> bool:
    return all(re.search("mono|courier|consol|cmtt", item.font_name or "", re.IGNORECASE) for item in line)
