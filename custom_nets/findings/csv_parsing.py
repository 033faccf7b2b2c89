"""Reading a CSV file as people really save it."""

import csv
import re
from collections.abc import Sequence
from io import BytesIO
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd

from custom_nets.errors import InputError

NUMBERS = {"coordX", "coordY", "coordZ", "diameter_mm", "probability", "fold", "soft_label"}
DELIMITERS = ",;\t|"
FORMULA_START = r"[=+\-@\t\r]"


def column_key(name: str) -> str:
    """A column's name, whatever its case, spaces and underscores."""
    return re.sub(r"[\W_]", "", name).lower()


def read_lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"The table {path} cannot be read: {error.strerror}.") from error
    if "\0" in text:
        raise InputError(f'{path} is not UTF-8 text, but UTF-16 or a workbook. Save it as "CSV UTF-8".')
    return text.split("\n")


def find_header(lines: list[str], required: Sequence[str]) -> tuple[int, str] | None:
    """The first line that names the required columns, and its delimiter. Titles may stand above it."""
    wanted = {column_key(name) for name in required}
    for number, line in enumerate(lines[:50]):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            if wanted <= {column_key(cell) for cell in line.split(delimiter)}:
                return number, delimiter
    return None


def parse(
    path: Path,
    lines: list[str],
    required: Sequence[str],
    optional: Sequence[str] = (),
    may_be_empty: Sequence[str] = (),
) -> pd.DataFrame:
    """See `csv_tables.read_table`."""
    header = find_header(lines, required)
    if header is None:
        raise InputError(f"{path} has no header with the columns {', '.join(required)}. Add it, and save as UTF-8 CSV.")
    keys, cells = _cells(path, lines, *header)
    table = pd.DataFrame(index=cells.index)
    for name in dict.fromkeys([*required, *optional]):
        if keys.count(column_key(name)) > 1:
            raise InputError(f"{path} has two columns called {name}. Remove one.")
        if column_key(name) in keys:
            column = cells[keys.index(column_key(name))]
            if name in NUMBERS or name in may_be_empty:
                table[name] = _numbers(path, name, column.dropna() if name in may_be_empty else column)
            else:
                table[name] = _text(path, name, column, name in required)
    return table


def _cells(path: Path, lines: list[str], start: int, delimiter: str) -> tuple[list[str], pd.DataFrame]:
    """The header's keys, and the cells by line number: numbers where a column of them is plain, else text."""
    body = "\n".join(lines[start + 1 :])
    rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    keys, line = [], start + 1
    try:
        keys = [column_key(cell) for cell in next(rows)]
        line += 1
        for _ in rows if '"' in body else ():  # pandas would let two stray marks swallow the rows between them
            line += 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quotation mark is not closed. Remove it.") from error
    width = max(len(keys), 1 + max(map(str.count, lines[start:], repeat(delimiter))))
    numeric = {column_key(name) for name in NUMBERS}
    cells = pd.read_csv(
        BytesIO(f"{delimiter.join(map(str, range(width)))}\n{body}".encode()),
        sep=delimiter,
        header=0,
        names=range(width),
        dtype={at: object for at in range(width) if at >= len(keys) or keys[at] not in numeric},
        na_values=[""],
        keep_default_na=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    cells.index += start + 2
    cells = cells[cells.notna().any(axis=1)]
    if (surplus := cells.iloc[:, len(keys) :].notna().any(axis=1)).any():
        raise InputError(
            f"{path}, line {surplus.idxmax()}: {cells.loc[surplus.idxmax()].last_valid_index() + 1} values under "
            f"{len(keys)} columns. Write decimals with a point, or separate the columns with semicolons."
        )
    # Tables that were joined repeat their header.
    named = keys.index("seriesuid") if "seriesuid" in keys else 0
    repeats = [one for one in set(cells[named].to_numpy()) if column_key(str(one)) == keys[named]]
    return keys, cells[~cells[named].isin(repeats)] if repeats else cells


def _text(path: Path, name: str, cells: pd.Series, required: bool) -> pd.Series:
    """The work is done once for each distinct value."""
    codes, distinct = pd.factorize(cells)
    values = pd.Series([*map(str.strip, distinct), ""], dtype=str)  # an empty cell has the code -1
    for wrong, cause in (
        (values == "", "is empty. Fill it in, or remove the row"),
        (values.str.contains("\N{REPLACEMENT CHARACTER}"), "is not UTF-8. Save the table as UTF-8 CSV"),
    ):
        if required and (rows := wrong.to_numpy()[codes]).any():
            raise InputError(f"{path}, line {cells.index[rows.argmax()]}: {name} {cause}.")
    return values.str.replace(f"^'(?={FORMULA_START})", "", regex=True).take(codes).set_axis(cells.index)


def _numbers(path: Path, name: str, cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "if" and np.isfinite(cells).all():
        return cells.astype(float)
    cells = cells.astype(object).fillna("").astype(str).str.strip()
    plain = cells if cells.str.contains(".", regex=False).any() else cells.str.replace(",", ".")
    numbers = pd.to_numeric(plain.str.replace("\N{MINUS SIGN}", "-"), errors="coerce").astype(float)
    if not np.isfinite(numbers).all():
        line = (~np.isfinite(numbers)).idxmax()
        raise InputError(
            f"{path}, line {line}: {name} is {cells[line]!r}, which is not a plain number. "
            "Use one decimal mark throughout, with no units and no thousands separator."
        )
    return numbers
