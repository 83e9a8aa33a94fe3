"""Delimited text as programs, spreadsheets and people write it."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.io.headings import UNITS

MAX_TITLE_LINES = 500
_DELIMITERS = ("\t", ";", ",", "|", None)
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_WORDS = {**dict.fromkeys(_MISSING, "nan"), "true": "1", "yes": "1", "false": "0", "no": "0"}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """Rows of text under their headings, with each row's line number in the file."""

    headings: list[str]
    rows: list[str]
    lines: list[int]
    delimiter: str | None

    def cells(self) -> Iterator[list[str]]:
        """Each row's cells."""
        return (_cells(row, self.delimiter) for row in self.rows)

    def numbers(self, columns: Sequence[int], missing: bool = False) -> Floats:
        """The `columns` as a (column, row) array. If `missing` allows them, empty cells are NaN."""
        try:
            values = np.loadtxt(self.rows, delimiter=self.delimiter, usecols=columns, comments=None, ndmin=2)
            plain = not any('"' in row for row in self.rows)
        except ValueError:
            plain = False
        if not plain:
            values = self._spelled_numbers(columns)
        if not (missing or np.isfinite(values).all()):
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"Line {self.lines[row]} has no finite value for {self.headings[columns[column]]!r}. "
                "Fill it in."
            )
        return values.T

    def _spelled_numbers(self, columns: Sequence[int]) -> Floats:
        values = np.empty((len(self.rows), len(columns)))
        first: dict[str, str] = {}
        comma_is_decimal = False
        for row, (line, cells) in enumerate(zip(self.lines, self.cells(), strict=True)):
            for k, column in enumerate(columns):
                cell = cells[column].strip().lower().replace("\N{MINUS SIGN}", "-")
                if grouped := _GROUPED.fullmatch(cell):
                    cell = cell.replace(grouped[1], "")
                mark = "," if "," in cell else "." if "." in cell else ""
                if mark not in first:
                    first[mark] = f"Line {line} has {cells[column].strip()!r}"
                comma_is_decimal = comma_is_decimal or (mark == "," and not _THOUSANDS.fullmatch(cell))
                try:
                    # float() would skip an underscore.
                    values[row, k] = float(_WORDS.get(cell, cell).replace(",", ".").replace("_", "?"))
                except ValueError:
                    raise InputError(
                        f"Line {line} has {cells[column][:40]!r} for {self.headings[column]!r}, which is "
                        "not a number. Correct it, or start the line with # to skip it."
                    ) from None
        if "," in first and ("." in first or not comma_is_decimal):
            raise InputError(
                f"{first[',']}, whose comma could mark decimals or thousands. "
                "Write every number with a decimal point and no thousands separator."
            )
        return values


def _cells(row: str, delimiter: str | None) -> list[str]:
    # A stray quote stays in its cell, which is then no number.
    if '"' not in row or row.count('"') % 2:
        return row.split(delimiter)
    try:
        spaced = row if delimiter else row.strip()
        return next(csv.reader([spaced], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error:
        return [row]


def _headings(line: str, delimiter: str | None) -> list[str]:
    line = line.lstrip("#%! ")
    if delimiter is None and '"' not in line:
        return re.findall(r"[^\s\[(]+(?:\s*[\[(][^\[(\])]*[\])])*", line)
    return [cell.strip() for cell in _cells(line, delimiter)]


def find_header(text: str, fits: Callable[[list[str]], bool]) -> tuple[int, list[str], str | None] | None:
    """The line number, headings and delimiter of the first line whose headings `fits` accepts."""
    for number, line in enumerate(text[: 2**23].split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES], start=1):
        for delimiter in _DELIMITERS:
            if delimiter is None and re.search(r"[,;|]", line):
                continue
            if len(headings := _headings(line, delimiter)) > 1 and fits(headings):
                return number, headings, delimiter
    return None


def parse(text: str, fits: Callable[[list[str]], bool], names: Sequence[str] | None = None) -> Table | None:
    """The table under the first header that `fits`, or None if there is no such header.

    Titles above the header, empty rows and # comments are skipped. `names` stand in for a missing header.
    """
    if header := find_header(text, fits):
        start, headings, delimiter = header
    elif names and (header := find_header(text, lambda cells: _starts_data(cells, len(names)))):
        start, headings, delimiter = header[0] - 1, list(names), header[2]
    else:
        return None
    lines = text.split("\n")
    kept = [k for k in range(start, len(lines)) if _holds_data(lines[k])]
    if kept:
        units = [cell.strip("[]() ") for cell in _cells(lines[kept[0]], delimiter)]
        if len(units) == len(headings) and {unit.lower() for unit in units} <= {*UNITS, "", "-"}:
            headings = [f"{h} [{u}]" if u.strip("-") else h for h, u in zip(headings, units, strict=True)]
            del kept[0]
    if not kept:
        raise InputError(f"No rows follow the header on line {start}. Copy or write the file again.")
    table = Table(headings, [lines[k] for k in kept], [k + 1 for k in kept], delimiter)
    _check_widths(table)
    return table


def has_header(text: str) -> bool:
    """Whether any of the first lines has words for cells."""
    return find_header(text, lambda names: names[0][:1].isalpha()) is not None


def headless(text: str, names: list[str], first_line: int = 1) -> Table:
    """A program's rows, separated by spaces, under these `names`."""
    rows = text.split("\n")
    kept = [k for k, row in enumerate(rows) if row.strip()]
    table = Table(names, [rows[k] for k in kept], [first_line + k for k in kept], None)
    _check_widths(table)
    return table


def _starts_data(cells: list[str], width: int) -> bool:
    return len(cells) == width and all(re.fullmatch(r"[-+]?\.?\d[-+\d.,:eETZ ]*|nan", c) for c in cells)


def _holds_data(line: str) -> bool:
    content = line.lstrip(' \t,;|"')
    return bool(content.strip()) and (content[0] != "#" or bool(_SPREADSHEET_ERROR.match(content)))


def _check_widths(table: Table) -> None:
    width = len(table.headings)
    named = max(k for k, heading in enumerate(table.headings) if heading) + 1
    for line, cells in zip(table.lines, table.cells(), strict=True):
        if len(cells) != width and (len(cells) < named or "".join(cells[named:]).strip()):
            raise InputError(
                f"Line {line} has {len(cells)} cells, but the header has {width}. Check for a cut or stray "
                "line, and for decimal commas in a comma-separated file."
            )


def block(text: str, first_line: int, width: int, count: int | None = None) -> Floats:
    """A solver's rows of `width` finite numbers, separated by spaces, as a (column, row) array."""
    if not text or text.isspace():
        raise InputError(f"The table at line {first_line} has no rows. Export the file again.")
    try:
        values = np.loadtxt(text.split("\n"), comments=None, ndmin=2).T
        plain = len(values) == width and np.isfinite(values).all()
    except ValueError:
        plain = False
    if not plain:
        values = headless(text, [f"column {k + 1}" for k in range(width)], first_line).numbers(range(width))
    if count not in (None, values.shape[1]):
        raise InputError(
            f"The table at line {first_line} has {values.shape[1]} rows, but its header promises {count}. "
            "Copy or export the file again."
        )
    return values


def sections(text: str, marks: str) -> Iterator[tuple[str, str, int]]:
    """Each run of lines that start with one of `marks`, the text under it, and that text's line number."""
    marked = f"[{re.escape(marks)}][^\n]*"
    text = "\n" + text
    headers = list(re.finditer(rf"\n{marked}(?:\s*\n{marked})*+", text))
    line = counted = 0
    for header, following in zip(headers, [*headers[1:], None], strict=False):
        line += text.count("\n", counted, header.end())
        counted = header.end()
        yield header[0][1:], text[header.end() + 1 : following.start() if following else None], line + 1
