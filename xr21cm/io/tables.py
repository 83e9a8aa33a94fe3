"""Delimited text as programs, spreadsheets and people write it."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats
from xr21cm.io.headings import UNITS, split
from xr21cm.io.sources import MissingOption

MAX_TITLE_LINES = 500
_DELIMITERS = ("\t", ";", ",", "|", None)
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_WORDS = {**dict.fromkeys(_MISSING, "nan"), "true": "1", "yes": "1", "false": "0", "no": "0"}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_VALUE = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[-+\d.,:/eETZ ]*|[-+]?(?i:nan|inf)")
_NOTE = re.compile(r"(?:\s#(?![A-Z/0]+[!?]|N/A)|\s//|\s[%!]\s).*")
_ECSV_UNIT = re.compile(r"# - \{name: '?([^,']+)'?, unit: '?([^,'}]+)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """Rows of text under their headings, with each row's line number in the file."""

    headings: list[str]
    rows: list[str]
    lines: list[int]
    delimiter: str | None
    notes: str = ""  # the titles and comments

    def cells(self) -> Iterator[list[str]]:
        """Each row's cells."""
        return (_cells(row, self.delimiter) for row in self.rows)

    def check_notes(self, column: int, pattern: str) -> None:
        """Refuse a column with no unit if a title or comment fits `pattern`, and so may give it another."""
        heading = self.headings[column]
        if not split(heading)[1] and (found := re.search(pattern, self.notes)):
            raise MissingOption(
                f"A title or comment says {found[0]!r}, but the column {heading!r} states no unit. "
                f"State it in the heading, as in '{heading} [...]', or remove the comment."
            )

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
    line = line.lstrip("#%!/ ")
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

    Titles above the header, empty rows and comments become its notes. `names` stand in for a missing header.
    """
    lines = text.split("\n")
    if header := find_header(text, fits):
        start, headings, delimiter = header
        if (first := _first_row(lines[: start - 1], len(headings))) is not None:
            raise InputError(f"Line {first + 1} holds values, above the header on line {start}. Move it.")
    elif names and (first := _first_row(lines[:MAX_TITLE_LINES], 2)) is not None:
        start, headings, delimiter = first, list(names), None
    else:
        return None
    # Files that were joined end to end repeat their header.
    repeat = lines[start - 1] if header else None
    kept = [k for k in range(start, len(lines)) if _holds_data(lines[k]) and lines[k] != repeat]
    if not kept:
        raise InputError(f"No rows follow the header on line {start}. Copy or write the file again.")
    skipped = sorted(set(range(len(lines))).difference(kept))
    notes = "\n".join(lines[k][:1000] for k in skipped if lines[k] != repeat)
    rows = [lines[k] for k in kept]
    delimiter = _delimiter([_NOTE.sub("", row) for row in rows[:20]], len(headings), delimiter, bool(header))
    if any(mark in text for mark in "#/%!"):
        rows = [_without_note(row, delimiter, len(headings)) for row in rows]
    units = [cell.strip("[]() ") for cell in _cells(rows[0], delimiter)]
    if len(units) == len(headings) and _are_units(units, rows[0]) and len(rows) > 1:
        del kept[0], rows[0]
    else:
        below = _headings(lines[start], delimiter) if header and start not in kept[:1] else []
        units = [cell.strip("[]() ") for cell in below]
        if not (len(units) == len(headings) and _are_units(units, "")):
            stated = dict(_ECSV_UNIT.findall(notes))
            units = [stated.get(heading, "") for heading in headings]
    headings = [f"{h} [{u}]" if u.strip("-") else h for h, u in zip(headings, units, strict=True)]
    table = Table(headings, rows, [k + 1 for k in kept], delimiter, notes)
    _check_widths(table)
    return table


def _are_units(cells: list[str], row: str) -> bool:
    known = {cell.lower() for cell in cells} <= {*UNITS, "", "-"}
    return known or (row.count("[") + row.count("(") > 0 and not any(map(_VALUE.fullmatch, cells)))


def _first_row(lines: Sequence[str], least: int) -> int | None:
    """The first line that starts with a value, and has values in half its cells and `least` cells in all."""
    for k, line in enumerate(lines):
        for delimiter in _DELIMITERS if _holds_data(line) else ():
            cells = [cell.strip() for cell in _cells(_NOTE.sub("", line[:10_000]), delimiter)]
            values = [bool(_VALUE.fullmatch(cell)) for cell in cells if cell]
            if len(values) >= least and values[0] and 2 * sum(values) >= len(values):
                return k
    return None


def _delimiter(rows: list[str], width: int, stated: str | None, has_header: bool) -> str | None:
    """The delimiter of the rows, which is not their header's if that was typed by hand."""

    def fit(delimiter: str | None) -> tuple[int, int]:
        cut = [[cell.strip() for cell in _cells(row, delimiter)] for row in rows]
        whole = sum(len(cells) == width for cells in cut)
        return whole, sum(bool(_VALUE.fullmatch(cell)) for cells in cut for cell in cells if len(cells) > 1)

    if has_header and (stated is None or any(stated in row for row in rows)) and fit(stated) > (0, 0):
        return stated
    # A space beside a comma belongs to the comma, but a comma between digits may be a decimal one.
    spaced = all(re.search(r"[^\s,;|]\s+[^\s,;|]", row) for row in rows) and fit(None)[0]
    spaced = spaced and not any(":" in row for row in rows)
    return max(("\t", ";", None, ",", "|") if spaced else _DELIMITERS, key=fit)


def _without_note(row: str, delimiter: str | None, width: int) -> str:
    bare = row if '"' in row else _NOTE.sub("", row)
    # EDGES' programs put the number of spectra between the first row and its note.
    return " ".join(bare.split()[:width]) if delimiter is None and " //" in row else bare


def has_header(text: str) -> bool:
    """Whether the line above the first values has a word for each of them."""
    lines = text[: 2**23].split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    first = _first_row(lines, 2)
    above = [line for line in lines[:first] if re.search(r"\w", line)]
    if first is None or not above:
        return bool(above)
    widths = {len(_cells(_NOTE.sub("", lines[first]), delimiter)) for delimiter in _DELIMITERS} - {1}
    candidates = (_headings(above[-1], delimiter) for delimiter in _DELIMITERS)
    return any(len(cells) in widths and max(cell.count(" ") for cell in cells) < 3 for cells in candidates)


def headless(text: str, names: list[str], first_line: int = 1) -> Table:
    """A program's rows, separated by spaces, under these `names`."""
    rows = text.split("\n")
    kept = [k for k, row in enumerate(rows) if row.strip()]
    table = Table(names, [rows[k] for k in kept], [first_line + k for k in kept], None)
    _check_widths(table)
    return table


def _holds_data(line: str) -> bool:
    content = line.lstrip(' \t,;|"')
    is_comment = content.startswith(("#", "%", "!", "//", "```")) and not _SPREADSHEET_ERROR.match(content)
    return bool(content.strip(" \t-=+|")) and not is_comment


def _check_widths(table: Table) -> None:
    width = len(table.headings)
    named = max(k for k, heading in enumerate(table.headings) if heading) + 1
    for line, cells in zip(table.lines, table.cells(), strict=True):
        if len(cells) != width and (len(cells) < named or "".join(cells[named:]).strip()):
            raise InputError(
                f"Line {line} has {len(cells)} cells, but {width} columns are named. Check for a cut or "
                "stray line, and for decimal commas in a comma-separated file."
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
