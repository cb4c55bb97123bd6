"""Files of points and of lines: rows of numbers, as people type them or a spreadsheet saves them."""

import csv
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from geomtasks.errors import InputError
from geomtasks.io.location import Location
from geomtasks.io.text import numbered_lines

XY = (r"x|x\d|u|cols?|columns?", r"y|y\d|v|rows?")
XYZ = ("x", "y", "z")
MATCHES = ("x0", "y0", "x1", "y1")
LINES = tuple(f"{end}{axis}{image}" for image in "01" for end in "pq" for axis in "xy")
"""Each kind of file's columns, as patterns for their headings. LINES is P and Q in image 0, and then in image 1."""

_COMMENT = re.compile(r"(?:^|(?<=[\s,;]))(?:%|//).*|#(?!N/A|[A-Z/0]+[!?]).*")
"""A spreadsheet's #N/A or #DIV/0! is a bad value, and must not pass for a comment."""
_PLAIN = b"0123456789+-.eE \t\r\n"
_BRACKETS = str.maketrans("()[]{}−\xa0", "      - ")
_BRACKETED = re.compile(r"(\([\d.]+\))")
_CELL = re.compile(r""""([^"]*)"|'([^']*)'|([^\s,;|"]+)""")
_CELL_WITH_COMMAS = re.compile(r""""([^"]*)"|'([^']*)'|([^\s;|"]+)""")
_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_NEARLY_NUMBER = re.compile(rf"(?:\w+=)?(?:{_NUMBER.pattern}|[-+]?\d[\d.,olI]*)", re.IGNORECASE)
"""Also with a letter typed for a digit, or after a name, as in x=12."""
_AXIS = re.compile(r"(?<![a-z\d])(?:[pq]|pos|pixel|image|coord|point|cent[er]+)?([xyz])(?:pos|coord\w*)?(?![a-z])")
_ASSIGNMENT = re.compile(r"^\w+\s*=\s*(?:[\w.]+\()?(?=\[)")
_NAMED = re.compile(r"([^\W\d][^:,;]*):\s(.*)")
_IF_TITLE = "; if it is a title, start it with #"
_MISSING = re.compile(r"n/?a|null|none|-+|\?+", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand )?total|sum|mean|average", re.IGNORECASE)
_UNIT = re.compile(r"\s*[(\[][^)\]]*[)\]]|_(?:px|pixels?|m|mm)\b")


def read_points(where: str | os.PathLike[str], columns: Sequence[str] = XY) -> NDArray[np.float64]:
    """The (N, len(columns)) numbers of a file, at a path or an s3:// URL."""
    try:
        return parse_points(Location.parse(where).read(), columns, os.fspath(where))
    except FileNotFoundError:
        raise InputError(f"there is no file at {where}") from None


def parse_points(data: bytes, columns: Sequence[str], source: str) -> NDArray[np.float64]:
    """Rows may be split by spaces, tabs, commas or semicolons, and may start with a label such as P1.

    A heading that names every column picks them out from any others, in any order.
    """
    if data.strip() and not data.translate(None, _PLAIN):  # As programs write them, at many times the speed.
        with suppress(ValueError):
            values = np.loadtxt(data.splitlines(), ndmin=2)
            if values.shape[1] == len(columns) and np.isfinite(values).all():
                return values
    rows: list[list[str]] = []
    numbers: list[int] = []
    labels: list[str] = []
    width, picked, separator = len(columns), None, ""
    for number, line in numbered_lines(data, source):
        where, text = f"{source}, line {number}", _ASSIGNMENT.sub("", _COMMENT.sub("", line))
        in_table = bool(separator and separator in line and not _COMMENT.match(line))
        cells = _table_cells(line, separator, width) if in_table else _cells(text, width)
        if not rows and _is_heading(cells, width):
            heading, between = _headings(line)
            if places := _places(heading, columns, where):
                width, picked, separator = len(heading), places, between
            if places or not (picked and _holds_values(cells)):
                continue
        if not cells or _TOTAL.fullmatch(cells[0].rstrip(":")):
            continue
        if not in_table and len(cells) > width and (named := _NAMED.fullmatch(text)):
            cells = [named[1], *_cells(named[2], width)]
        extra = cells[:-width] if _is_label(cells[:-width], len(rows), bool(picked) and separator != ",") else []
        del cells[: len(extra)]
        if len(cells) != width:
            advice = "" if picked or len(cells) < width else "; a heading with those names picks them from others"
            wanted = f"{width} values, as in the heading," if picked else f"{width} numbers ({_names(columns)})"
            raise InputError(f"{where}: expected {wanted} and found {len(cells)}{advice}{'' if rows else _IF_TITLE}")
        rows.append([cells[place] for place in picked] if picked else cells)
        numbers.append(number)
        labels.append(" ".join(extra))
    if not rows:
        raise InputError(f"{source} holds no rows of {len(columns)} numbers")
    _require_alike_labels(labels, numbers, source)
    is_counting = not picked and rows[0] == list(map(str, range(width)))
    if is_counting and len(rows) > 1 and all("." in cell for row in rows[1:] for cell in row):
        del rows[0], numbers[0]  # The heading that pandas gives columns with no names.
    if b";" not in data:
        _require_decimal_commas(rows, numbers, source)
    numbered = zip(numbers, rows, strict=True)
    return np.array([[_value(cell, source, n, n == numbers[0] and not picked) for cell in row] for n, row in numbered])


def _cells(line: str, width: int) -> list[str]:
    """A comma separates values, unless something else does and each comma is inside a number."""
    line = _unbracketed(line).strip(" \t,;")
    plain = _found(_CELL, line)
    if "," not in line or (len(plain) == width and not (width < 4 and re.search(r"[;\t]", line))):
        return plain
    kept = _found(_CELL_WITH_COMMAS, line)
    decimal = len(kept) > 1 and all(_NUMBER.fullmatch(cell) and cell[-1] != "," for cell in kept if "," in cell)
    return kept if decimal else plain


def _unbracketed(text: str) -> str:
    """A lone number keeps its brackets, and so is refused: to a spreadsheet, (197) is −197."""
    return "".join(part if k % 2 else part.translate(_BRACKETS) for k, part in enumerate(_BRACKETED.split(text)))


def _found(pattern: re.Pattern[str], line: str) -> list[str]:
    return [cell for groups in pattern.findall(line) if (cell := "".join(groups).strip())]


def _is_heading(cells: Sequence[str], width: int) -> bool:
    """Text, unless it holds so many numbers that it is a row, whether a good one or a mistyped one."""
    if len(cells) == width and all(map(_MISSING.fullmatch, cells)) and not "".join(cells).startswith("---"):
        return False
    if sum(bool(_NEARLY_NUMBER.fullmatch(cell)) for cell in cells) >= max(2, width // 2):
        return False
    numeric = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
    return not cells or not (numeric[0] or (len(cells) in (width, width + 1) and sum(numeric) >= len(cells) - 1))


def _holds_values(cells: Sequence[str]) -> bool:
    """Under a heading, only a rule or a line of units is no row."""
    return any(re.search(r"\d|#|^(?:n/?a|null|none|\?+)$", cell, re.IGNORECASE) for cell in cells)


def _headings(line: str) -> tuple[list[str], str]:
    """The names of the columns without their units, and what separates them unless it is space."""
    line = line.rpartition(":")[2] if _COMMENT.match(line) else line
    line = _UNIT.sub("", line.lstrip("#%/ ")).lower().rstrip(" \t,;")
    separator = next((mark for mark in ";\t," if mark in line), "")
    return [cell.strip("\"' ") for cell in line.split(separator or None)], separator


def _places(heading: Sequence[str], columns: Sequence[str], where: str) -> list[int] | None:
    """Where the heading names each column, if it names each once. Otherwise it must not contradict their order."""
    places = [[k for k, name in enumerate(heading) if re.fullmatch(column, name)] for column in columns]
    if all(len(found) == 1 for found in places):
        return [found[0] for found in places]
    for name, column in zip(heading, columns, strict=True) if len(heading) == len(set(heading)) == len(columns) else ():
        if _AXIS.findall({"r": "y", "c": "x"}.get(name, name)) not in ([], _AXIS.findall(column)[:1]):
            raise InputError(f"{where}: expected the columns {_names(columns)}, and found {' '.join(heading)}")
    return None


def _names(columns: Sequence[str]) -> str:
    return " ".join(column.partition("|")[0] for column in columns)


def _table_cells(line: str, separator: str, width: int) -> list[str]:
    """Under a heading, the other columns may hold any text, or nothing."""
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
    cells = [_unbracketed(_COMMENT.sub("", cell)).strip(" '") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells + [""] * (width - len(cells))


def _is_label(cells: Sequence[str], row: int, may_count: bool) -> bool:
    """Words, or the row's number in a column with no heading, as pandas and R print it."""
    return not any(map(_NEARLY_NUMBER.fullmatch, cells)) or (may_count and cells in ([str(row)], [str(row + 1)]))


def _require_alike_labels(labels: Sequence[str], numbers: Sequence[int], source: str) -> None:
    """A row that alone has a label may be a title, and one that alone has a row number may have a value too many."""
    if not all(labels):
        for label, number in zip(labels, numbers, strict=True):
            if label.isdigit():
                raise InputError(f"{source}, line {number}: it has one more value than other rows")
        if labels[0] and not any(labels[1:]):
            raise InputError(f"{source}, line {numbers[0]}: it is the only row with a label{_IF_TITLE}")


def _require_decimal_commas(rows: Sequence[Sequence[str]], numbers: Sequence[int], source: str) -> None:
    commas = [(n, cell) for n, row in zip(numbers, rows, strict=True) for cell in row if "," in cell]
    if commas and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        number, cell = commas[0]
        raise InputError(
            f"{source}, line {number}: {cell} may be {cell.replace(',', '.')} or {cell.replace(',', '')}; "
            "write decimals with a point, and thousands with no separator"
        )


def _value(cell: str, source: str, number: int, may_be_title: bool) -> float:
    if not (_NUMBER.fullmatch(cell) and math.isfinite(value := float(cell.replace(",", ".")))):
        advice = "; write thousands with no separator" if re.fullmatch(r"[-+]?\d[\d.,' ]+", cell) else ""
        advice = advice or _IF_TITLE * may_be_title
        raise InputError(f"{source}, line {number}: {cell[:40]!r} is not a finite number{advice}")
    return value
