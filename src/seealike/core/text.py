"""Reading the text files and tables that users write, and writing tables for them."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from seealike.core.errors import SeealikeError

if TYPE_CHECKING:
    import pandas as pd

HEADER_WITHIN = 30  # lines: room for titles and notes above a table
MOST_MB, MOST_ROWS = 256, 2_000_000  # ImageNet's training set has 1.3 million rows
MISSING = ("", "na", "nan", "n/a", "#n/a")


def read_text(path: Path, most_mb: int = MOST_MB) -> str:
    try:
        if path.stat().st_size > most_mb << 20:
            raise SeealikeError(f"{path} is larger than {most_mb} MB, the limit for such a file.")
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

    def measure(self, column: str) -> float:
        """A small number, such as a proportion or a time; NaN if the cell or column is missing."""
        missing = self.get(column, "").lower() in MISSING
        return math.nan if missing else self.number(column, thousands=False)


def require_one_spelling(names: Iterable[str], what: str, path: Path | str) -> None:
    """A slip of the shift key, or a stray full stop, must not found a new model or participant."""
    first: dict[str, str] = {}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".,")
        if first.setdefault(plain, name) != name:
            raise SeealikeError(f"{path} spells one {what} in two ways: {first[plain]}, {name}.")


def _column(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip()).casefold()


def _lines(path: Path) -> list[str]:
    text = read_text(path)
    if text.count("\n") > MOST_ROWS + HEADER_WITHIN:
        raise SeealikeError(f"{path} has more than {MOST_ROWS:,} rows, the limit for a table.")
    return io.StringIO(unicodedata.normalize("NFC", text).replace("\0", "")).readlines()


def _find_header(lines: list[str], required: Sequence[str], path: Path) -> tuple[int, str]:
    """The line that names the required columns, and the separator under which it does."""
    nearest, absent = set[str](), list(required)
    for number, line in enumerate(lines[:HEADER_WITHIN]):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = set(map(_column, cells))
            if not (lacking := [name for name in required if name not in names]):
                return number, separator
            if len(lacking) < len(absent):
                nearest, absent = names, lacking
    hint = f" It has no '{absent[0]}'." * bool(nearest)
    if near := get_close_matches(absent[0], nearest - set(required), n=1):
        hint += f" Is '{near[0]}' that column?"
    raise SeealikeError(f"{path} needs a header row with the columns {', '.join(required)}.{hint}")


def has_columns(path: Path, columns: Sequence[str]) -> bool:
    lines = _lines(path)
    try:
        _find_header(lines, columns, path)
    except (SeealikeError, csv.Error):
        return False
    return True


def read_table(path: Path, required: Sequence[str]) -> list[Row]:
    """A table's rows, whatever its separator, header case, title rows and empty rows."""
    lines, line, records = _lines(path), 1, []
    try:
        start, separator = _find_header(lines, required, path)
        # An open quotation mark would swallow all later rows, and with them this last, empty one.
        reader = csv.reader([*lines[start:], "\n"], delimiter=separator, skipinitialspace=True)
        line = start + 1
        for cells in reader:
            records.append((line, [cell.strip() for cell in cells]))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise SeealikeError(f"{path}, line {line}: not a readable table ({error}).") from None
    if records[-1][1]:
        raise SeealikeError(f"{path}, line {records[-1][0]}: a quotation mark is never closed.")
    header = [_column(cell) for cell in records[0][1]]
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise SeealikeError(f"{path} has the column '{twice[0]}' twice.")
    rows = []
    for line, cells in records:
        if not any(cells) or (_column(cells[0]) == header[0] and [*map(_column, cells)] == header):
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
        if not isinstance(cell, str):
            return cell
        # A bare carriage return is not quoted, and would begin a new row.
        return "'" * cell.startswith(tuple("=+-@\t\r")) + re.sub(r"\r\n?", "\n", cell)

    guarded = table.map(guard).rename(columns=guard)
    return guarded.to_csv(index=False, lineterminator="\n", float_format="%.8g").encode()
