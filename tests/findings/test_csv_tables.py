import pytest

from custom_nets import InputError
from custom_nets.findings.csv_tables import marks_table, read_annotations, read_ids, write_table
from custom_nets.findings.table import Findings

PLAIN = "seriesuid,coordX,coordY,coordZ,diameter_mm\n056,-1.5,2.25,-300.125,6\n1.20,4,5,6,7.5\n"
SEMICOLONS = "seriesuid;coordX;coordY;coordZ;diameter_mm\n056;-1,5;2,25;-300,125;6\n1.20;4;5;6;7,5\n"
SAVED_AS = {
    "plain": PLAIN,
    "byte_order_mark": "\ufeff" + PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "header_case": PLAIN.replace("seriesuid,coordX", " Series UID , COORD X").replace("diameter_mm", "Diameter (mm)"),
    "extra_columns": "".join(f'"a, b",{line},\n' for line in PLAIN.splitlines()),
    "empty_rows": PLAIN.replace("\n", "\n,,,,\n\n"),
    "joined_tables": PLAIN.replace("\n1.20", "\n" + PLAIN.split()[0] + "\n1.20"),
    "note_of_two_lines": PLAIN.replace("mm\n", "mm,note\n").replace(",6\n", ',6,"one\ntwo"\n'),
    "title": "Nodules; read twice, in 2020\n\n" + PLAIN,
    "quoted": "".join(",".join(f'"{cell}"' for cell in line.split(";")) + "\n" for line in SEMICOLONS.splitlines()),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_reads_alike_and_ids_stay_text(form, tmp_path):
    (tmp_path / "a.csv").write_bytes(SAVED_AS[form].encode())
    assert read_annotations(tmp_path / "a.csv").to_numpy().tolist() == [
        ["056", -1.5, 2.25, -300.125, 6],
        ["1.20", 4, 5, 6, 7.5],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SEMICOLONS.replace(";", ","), "line 2: 8 values under 5 columns"),
        (SEMICOLONS.replace(";4;", ";1.234;"), "line 2: coordX is '-1,5'"),
        (PLAIN.replace("7.5", ""), "line 3: diameter_mm is ''"),
        (PLAIN.replace("7.5", "-1"), "line 3: a nodule's diameter_mm must be above 0"),
        (PLAIN.replace("056", ""), "line 2: seriesuid is empty"),
        (PLAIN.replace("056", '"056'), "line 2: a quotation mark is not closed"),
        (PLAIN.replace("056", '"056').replace("1.20", '"1.20'), "line 2: a quotation mark is not closed"),
        (PLAIN.replace("7.5", "inf"), "line 3: diameter_mm is 'inf'"),
        (PLAIN.replace("056", "Müller"), "line 2: seriesuid is not UTF-8"),
        (PLAIN.replace("coordZ", "depth"), "no header with the columns"),
        (PLAIN.replace("mm\n", "mm,coordx\n"), "two columns called coordX"),
    ],
)
def test_an_ambiguous_table_is_named(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text, "cp1252")
    with pytest.raises(InputError, match=message):
        read_annotations(tmp_path / "a.csv")


@pytest.mark.parametrize("text", ["056\n1.20\n", "\ufeff056,\r\n\r\n1.20,\r\n", "SeriesUID\n056\n1.20", PLAIN])
def test_a_scan_list_needs_no_header(text, tmp_path):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert read_ids(tmp_path / "a.csv") == ["056", "1.20"]


def test_an_id_is_no_formula_in_a_spreadsheet_and_comes_back_whole(tmp_path):
    write_table(marks_table({"=1+1": Findings.at([-1, 2, 3], 4, 0.5)}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=1+1,-1.0,2.0,3.0,4.0,0.5"
    assert read_ids(tmp_path / "a.csv") == ["=1+1"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_utf16_table_is_told_how_to_be_saved(encoding, tmp_path):
    (tmp_path / "a.csv").write_text("seriesuid,coordX,coordY,coordZ,diameter_mm\na,1,2,3,4\n", encoding)
    for read in (read_annotations, read_ids):
        with pytest.raises(InputError, match=r"not UTF-8.*CSV UTF-8"):
            read(tmp_path / "a.csv")
