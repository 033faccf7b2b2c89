"""LUNA16-style tables."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from custom_nets.errors import InputError
from custom_nets.files import atomic
from custom_nets.findings.csv_parsing import DELIMITERS, FORMULA_START, column_key, find_header, parse, read_lines
from custom_nets.findings.table import Findings

XYZ = ["coordX", "coordY", "coordZ"]
SPHERE = [*XYZ, "diameter_mm"]
MARK = [*SPHERE, "probability"]


def read_table(
    path: str | Path, required: Sequence[str], optional: Sequence[str] = (), may_be_empty: Sequence[str] = ()
) -> pd.DataFrame:
    """The named columns of a CSV file, indexed by line number. Coordinates are floats, and the rest stays text.

    A column in `may_be_empty` holds numbers too, and an empty cell there is NaN.
    """
    return parse(Path(path), read_lines(Path(path)), required, optional, may_be_empty)


def read_ids(path: str | Path) -> list[str]:
    """A list of scans: a table with a seriesuid column, or one id a line as in LUNA16."""
    lines = read_lines(Path(path))
    if find_header(lines, ["seriesuid"]) is None:
        lines = ["seriesuid", *(re.split(f"[{DELIMITERS}]", line)[0] for line in lines)]
    return parse(Path(path), lines, ["seriesuid"]).seriesuid.unique().tolist()


def read_annotations(path: str | Path, optional: Sequence[str] = ()) -> pd.DataFrame:
    """Reference nodules, which all need a size. Rows that a review rejected are none."""
    table = read_table(path, ["seriesuid", *SPHERE], [*optional, "review"])
    check_diameters(path, table)
    return table[table.review.map(column_key) != "rejected"] if "review" in table else table


def check_diameters(path: str | Path, table: pd.DataFrame) -> None:
    if (table.diameter_mm <= 0).any():
        line = (table.diameter_mm <= 0).idxmax()
        raise InputError(f"{path}, line {line}: a nodule's diameter_mm must be above 0. Is this the excluded table?")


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
