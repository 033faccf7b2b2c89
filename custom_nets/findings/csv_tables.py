"""The one reader and writer of LUNA16-style tables."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from custom_nets.errors import InputError
from custom_nets.files import atomic
from custom_nets.findings.table import Findings

XYZ = ["coordX", "coordY", "coordZ"]
SPHERE = [*XYZ, "diameter_mm"]
MARK = [*SPHERE, "probability"]
NUMBERS = {*MARK, "fold", "soft_label"}
DELIMITERS = ",;\t|"
FORMULA_START = r"[=+\-@\t\r]"


def column_key(name: str) -> str:
    """A column's name, whatever its case, spaces and underscores."""
    return re.sub(r"[\W_]", "", name).lower()


def _lines(path: Path) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"The table {path} cannot be read: {error.strerror}.") from error
    if "\0" in text:
        raise InputError(f'{path} is not UTF-8 text, but UTF-16 or a workbook. Save it as "CSV UTF-8".')
    return text.split("\n")


def _find_header(lines: list[str], required: Sequence[str]) -> tuple[int, str] | None:
    """The first line that names the required columns, and its delimiter. Titles may stand above it."""
    wanted = {column_key(name) for name in required}
    for number, line in enumerate(lines[:50]):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            if wanted <= {column_key(cell) for cell in line.split(delimiter)}:
                return number, delimiter
    return None


def read_table(path: str | Path, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns of a CSV file, indexed by line number. Coordinates are floats, and the rest stays text."""
    return _parse(Path(path), _lines(Path(path)), required, optional)


def read_ids(path: str | Path) -> list[str]:
    """A list of scans: a table with a seriesuid column, or one id a line as in LUNA16."""
    lines = _lines(Path(path))
    if _find_header(lines, ["seriesuid"]) is None:
        lines = ["seriesuid", *(re.split(f"[{DELIMITERS}]", line)[0] for line in lines)]
    return _parse(Path(path), lines, ["seriesuid"], ()).seriesuid.unique().tolist()


def _parse(path: Path, lines: list[str], required: Sequence[str], optional: Sequence[str]) -> pd.DataFrame:
    header = _find_header(lines, required)
    if header is None:
        raise InputError(f"{path} has no header with the columns {', '.join(required)}. Add it, and save as UTF-8 CSV.")
    start, delimiter = header
    rows: list[list[str]] = []
    try:
        rows.extend(csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError(f"{path}, line {start + len(rows) + 1}: a quotation mark is not closed. Remove it.") from error
    keys = [column_key(cell) for cell in rows[0]]
    body = {number: row for number, row in enumerate(rows[1:], start + 2) if "".join(row).strip() and row != rows[0]}
    for number, row in body.items():
        if "".join(row[len(keys) :]).strip():
            raise InputError(
                f"{path}, line {number}: {len(row)} values under {len(keys)} columns. "
                "Write decimals with a point, or separate the columns with semicolons."
            )
    table = pd.DataFrame(index=list(body))
    for name in [*required, *optional]:
        if keys.count(column_key(name)) > 1:
            raise InputError(f"{path} has two columns called {name}. Remove one.")
        if column_key(name) in keys:
            at = keys.index(column_key(name))
            cells = pd.Series([row[at].strip() if at < len(row) else "" for row in body.values()], table.index, str)
            table[name] = _numbers(path, name, cells) if name in NUMBERS else _text(path, name, cells, name in required)
    return table


def _text(path: Path, name: str, cells: pd.Series, required: bool) -> pd.Series:
    if required and (cells == "").any():
        raise InputError(f"{path}, line {(cells == '').idxmax()}: {name} is empty. Fill it in, or remove the row.")
    if required and (garbled := cells.str.contains("\N{REPLACEMENT CHARACTER}")).any():
        raise InputError(f"{path}, line {garbled.idxmax()}: {name} is not UTF-8. Save the table as UTF-8 CSV.")
    return cells.str.replace(f"^'(?={FORMULA_START})", "", regex=True)


def _numbers(path: Path, name: str, cells: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    if numbers.isna().any() and not cells.str.contains(".", regex=False).any():
        cells = cells.str.replace(",", ".")
    if numbers.isna().any():
        numbers = pd.to_numeric(cells.str.replace("\N{MINUS SIGN}", "-"), errors="coerce").astype(float)
    if not np.isfinite(numbers).all():
        line = (~np.isfinite(numbers)).idxmax()
        raise InputError(
            f"{path}, line {line}: {name} is {cells[line]!r}, which is not a plain number. "
            "Use one decimal mark throughout, with no units and no thousands separator."
        )
    return numbers


def read_annotations(path: str | Path, optional: Sequence[str] = ()) -> pd.DataFrame:
    """Reference nodules, which all need a size."""
    table = read_table(path, ["seriesuid", *SPHERE], optional)
    if (table.diameter_mm <= 0).any():
        line = (table.diameter_mm <= 0).idxmax()
        raise InputError(f"{path}, line {line}: a nodule's diameter_mm must be above 0. Is this the excluded table?")
    return table


def read_training_annotations(path: str | Path) -> pd.DataFrame:
    """Reference nodules with their `soft_label`, the probability to teach for each. Without that column it is 1."""
    table = read_annotations(path, ["soft_label"])
    if "soft_label" not in table:
        return table.assign(soft_label=1.0)
    if (wrong := ~table.soft_label.between(0, 1, inclusive="right")).any():
        raise InputError(
            f"{path}, line {wrong.idxmax()}: soft_label must be above 0 and at most 1. Give a share, not a count."
        )
    return table


def read_places(path: str | Path) -> pd.DataFrame:
    """Excluded findings or candidates. A table without sizes gets LUNA16's -1."""
    table = read_table(path, ["seriesuid", *XYZ], ["diameter_mm"])
    return table if "diameter_mm" in table else table.assign(diameter_mm=-1.0)


def by_scan(table: pd.DataFrame, columns: list[str]) -> dict[str, np.ndarray]:
    """Each scan's rows as an array."""
    values = table[columns].to_numpy(float)
    return {str(seriesuid): values[rows] for seriesuid, rows in table.groupby("seriesuid").indices.items()}


def marks_table(marks: Mapping[str, Findings]) -> pd.DataFrame:
    """Each scan's marks in one table with LUNA16's columns, best first."""
    joined = Findings(one for own in marks.values() for one in own)
    table = pd.DataFrame(np.column_stack([joined.spheres, joined.column("probability")]), columns=MARK)
    table.insert(0, "seriesuid", pd.Series([uid for uid, own in marks.items() for _ in own], dtype=str))
    return table.sort_values("probability", ascending=False, kind="stable")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets an apostrophe, which the reader takes off."""
    text = table.select_dtypes(exclude="number")
    guarded = {name: text[name].str.replace(f"^(?={FORMULA_START})", "'", regex=True) for name in text}
    with atomic(path) as partial:
        table.assign(**guarded).to_csv(partial, index=False, errors="backslashreplace")
