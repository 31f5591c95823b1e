"""Reading the text files and tables that users write, and writing tables for them."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from seealike.core.errors import SeealikeError

if TYPE_CHECKING:
    import pandas as pd

HEADER_WITHIN = 30  # lines: room for titles and notes above a table


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SeealikeError(
            f"{path} is not UTF-8 text. Save it again as UTF-8 ('CSV UTF-8' in Excel)."
        ) from None
    except OSError as error:
        raise SeealikeError(f"Cannot read {path}: {error.strerror}.") from None


class Row(dict[str, str]):
    """One row of a user's table, as text, which knows its place for error messages."""

    def __init__(self, cells: dict[str, str], path: Path, line: int) -> None:
        super().__init__(cells)
        self.path, self.line = path, line

    def error(self, problem: str) -> SeealikeError:
        return SeealikeError(f"{self.path}, line {self.line}: {problem}")

    def number(self, column: str, thousands: bool = True) -> float:
        """A cell's value, with a decimal point or comma. `thousands`: it could be that large."""
        cell = self[column]
        if thousands and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
            raise self.error(f"{column} is '{cell}', which could be thousands or a fraction.")
        if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", cell):
            raise self.error(f"{column} is '{cell}', which is not a number.")
        return float(cell.replace(",", "."))


def _column(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip()).casefold()


def _find_header(lines: list[str], required: Sequence[str], path: Path) -> tuple[int, str]:
    """The line that names the required columns, and the separator under which it does."""
    for number, line in enumerate(lines[:HEADER_WITHIN]):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if set(required) <= set(map(_column, cells)):
                return number, separator
    raise SeealikeError(f"{path} needs a header row with the columns {', '.join(required)}.")


def has_columns(path: Path, columns: Sequence[str]) -> bool:
    lines = io.StringIO(read_text(path)).readlines()
    try:
        _find_header(lines, columns, path)
    except (SeealikeError, csv.Error):
        return False
    return True


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """A table's rows, whatever its separator, header case, title rows and empty rows."""
    lines = io.StringIO(unicodedata.normalize("NFC", read_text(path))).readlines()
    try:
        start, separator = _find_header(lines, required, path)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        header = [_column(cell) for cell in next(reader)]
        records = [(start + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise SeealikeError(f"{path} is not a readable table: {error}.") from None
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise SeealikeError(f"{path} has the column '{twice[0]}' twice.")
    rows = []
    for line, cells in records:
        if not any(cells) or list(map(_column, cells)) == header:
            continue
        padded = cells + [""] * len(header)
        row = Row({name: padded[i] for i, name in enumerate(header) if name}, path, line)
        if any(cells[len(header) :]):
            raise row.error(f"more cells than the header has. Quote any that holds '{separator}'.")
        rows.append(row)
    return rows


def csv_bytes(table: "pd.DataFrame") -> bytes:
    """A CSV file in which no text can run as a spreadsheet formula."""

    def guard(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    guarded = table.map(guard).rename(columns=guard)
    return guarded.to_csv(index=False, lineterminator="\n", float_format="%.8g").encode()
