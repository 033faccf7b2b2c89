import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from custom_nets.engines.run_record import series_digest
from custom_nets.files import read_json, write_json
from custom_nets.findings.csv_tables import SPHERE, XYZ
from custom_nets.findings.result import ScanResult
from custom_nets.findings.saved import SavedScan
from custom_nets.findings.table import Findings
from custom_nets.scoring.froc import RATES, Froc
from custom_nets.scoring.matching import match
from custom_nets.scoring.summary import cpm_difference, summarise
from custom_nets.workflows import gallery
from tests.support.phantoms import CENTRE, NODULE, phantom
from tests.support.running import nodules, python
from tests.support.variants import saved


def spheres(*rows):
    return pd.DataFrame(rows, columns=["seriesuid", *SPHERE])


def marks(*rows):
    return pd.DataFrame(rows, columns=["seriesuid", *XYZ, "probability"])


def test_the_rules_by_hand():
    reference = spheres(("a", 0, 0, 0, 10), ("a", 4, 0, 0, 10), ("b", 0, 0, 0, 4), ("unlisted", 0, 0, 0, 9))
    predicted = marks(
        ("a", 2, 0, 0, 0.9),  # hits two nodules, although it is in an excluded finding too
        ("a", -4, 0, 0, 0.8),  # a duplicate
        ("a", 0, 50, 4.9, 0.7),  # in an unmeasured excluded finding
        ("b", 2, 0, 0, 0.95),  # on the rim, so false
    )
    outcome = match(predicted, reference, spheres(("a", 0, 50, 0, -1), ("a", 2, 0, 0, 5)), ["a", "b", "c", "d"])
    summary = summarise(outcome, resamples=20)
    assert [summary[key] for key in ("hits", "misses", "false_positives", "ignored", "duplicates")] == [2, 1, 1, 1, 1]
    assert summary["sensitivities"] == pytest.approx([0] + [2 / 3] * 6)
    assert {name: group["cpm"] for name, group in summary["by"]["size"].items()} == {
        "under 5 mm": 0,
        "5 to 20 mm": 6 / 7,
    }


def test_the_cap_keeps_marks_strictly_above_the_101st():
    predicted = marks(*[("a", 50 + i, 0, 0, 0.9 if i < 99 else 0.5) for i in range(103)])
    assert match(predicted, spheres(("a", 0, 0, 0, 5)), spheres(), ["a"]).counts["marks"] == 99


@given(st.integers(0, 2**32 - 1))
def test_the_curve_equals_trying_every_threshold_in_any_row_order(seed):
    rng, ids = np.random.default_rng(seed), list("abcdefg")
    reference = spheres(*[(rng.choice(ids), 30.0 * i, 0, 0, 8) for i in range(9)])
    hits = reference[rng.random(9) < 0.8].assign(probability=lambda table: rng.integers(0, 12, len(table)) / 12)
    false = marks(*[(rng.choice(ids), 0, 99, 0, rng.integers(0, 12) / 12) for _ in range(rng.integers(1, 80))])
    thresholds = np.arange(13, -1, -1)[:, None] / 12
    expected = np.interp(
        RATES,
        (false.probability.to_numpy() >= thresholds).sum(1) / 7,
        (hits.probability.to_numpy() >= thresholds).sum(1) / 9,
    )
    shuffled = pd.concat([hits, false]).sample(frac=1, random_state=seed)
    assert Froc(match(shuffled, reference, spheres(), ids)).sensitivities() == pytest.approx(expected)


def test_a_bootstrap_weight_is_a_repeated_scan():
    reference = spheres(("a", 0, 0, 0, 9), ("b", 0, 0, 0, 9), ("a2", 0, 0, 0, 9))
    predicted = marks(
        *[(uid, x, 0, 0, p) for uid in ("a", "a2") for x, p in ((0, 0.5), (40, 0.6))], ("b", 0, 0, 0, 0.9)
    )
    weighted = Froc(match(predicted, reference, spheres(), ["a", "b", "c"])).sensitivities(weights=np.array([2, 1, 0]))
    assert weighted == pytest.approx(Froc(match(predicted, reference, spheres(), ["a", "a2", "b"])).sensitivities())


def test_a_threshold_is_the_lowest_that_keeps_to_its_rate():
    false = [("a", 50, 0, 0, p) for p in (0.8, 0.6, 0.6, 0.3)]
    froc = Froc(match(marks(("a", 0, 0, 0, 0.2), *false), spheres(("a", 0, 0, 0, 9)), spheres(), ["a", "b"]))
    thresholds = froc.thresholds([0.25, 0.5, 1, 1.5, 2, 8])
    assert thresholds == pytest.approx([0.8, 0.6, 0.6, 0.3, 0.2, 0.2])
    assert [sum(row[4] >= one for row in false) for one in thresholds] == [0, 1, 1, 3, 4, 4]
    assert summarise(match(marks(), spheres(("a", 0, 0, 0, 9)), spheres(), ["a"]))["thresholds"] == [None] * 7


def outcome_of(found, nodules_a_scan=1):
    """Nodules of which those that `found` says are hit, with no false mark."""
    reference = spheres(*[(str(index // nodules_a_scan), 30 * index, 0, 0, 9) for index in range(len(found))])
    return match(reference[list(found)].assign(probability=0.9), reference, spheres(), reference.seriesuid.unique())


def test_a_few_nodules_give_a_wide_interval():
    five = summarise(outcome_of([True] * 5))
    assert five["cpm_interval"] == five["overall_sensitivity_interval"] == pytest.approx([0.025 ** (1 / 5), 1])
    low, high = summarise(outcome_of([True] * 4 + [False] * 3, nodules_a_scan=7))["cpm_interval"]
    assert low < 0.1 < 0.9 < high


@pytest.mark.parametrize(("count", "sensitivity"), [(5, 0.9), (12, 0.8), (40, 0.95)])
def test_the_interval_covers_the_true_sensitivity_95_times_in_100(count, sensitivity):
    covered = 0
    for hits in range(count + 1):
        if (chance := stats.binom.pmf(hits, count, sensitivity)) > 1e-3:
            low, high = summarise(outcome_of(np.arange(count) < hits), resamples=100)["cpm_interval"]
            covered += chance * (low <= sensitivity <= high)
    assert covered >= 0.95


def test_a_difference_is_paired_and_claims_nothing_from_a_few_nodules():
    index = np.arange(300)
    better, worse = outcome_of(index < 165), outcome_of(index < 150)
    difference = cpm_difference(better, worse)
    assert 0.01 < difference["cpm_interval"][0] < difference["cpm"] == pytest.approx(0.05)
    assert summarise(better)["cpm_interval"][0] < 0.5
    for found in ([True] * 5, [True] * 3 + [False] * 2):
        low, high = cpm_difference(outcome_of([True] * 5), outcome_of(found))["cpm_interval"]
        assert low < 0 < 0.5 < high


@pytest.fixture
def tables(tmp_path):
    spheres(("056", 0, 0, 0, 9), ("057", 0, 0, 0, 4)).assign(texture=["solid", "$ground$"]).to_csv(tmp_path / "ann.csv")
    marks(("056", 0, 0, 0, 0.9), ("057", 50, 0, 0, 0.1)).to_csv(tmp_path / "marks.csv")
    (tmp_path / "ids.csv").write_text("056\n057\n")
    options = ["--annotations", tmp_path / "ann.csv", "--seriesuids", tmp_path / "ids.csv", "--out", tmp_path / "out"]
    return ["score", tmp_path / "marks.csv", *options]


def test_score_by_a_column_without_torch(tables, tmp_path):
    program = "import sys; from custom_nets.cli.main import main; assert not main(); assert 'torch' not in sys.modules"
    assert "solid: 1.000" in python("-c", program, *tables, "--excluded", "none", "--by", "texture").stdout
    assert json.loads((tmp_path / "out/score.json").read_text())["cpm"] == 0.5
    assert {path.name for path in (tmp_path / "out").glob("*.png")} == {
        "froc.png",
        "cpm_by_size.png",
        "cpm_by_column.png",
    }


def test_two_files_get_thresholds_and_their_difference(tables, tmp_path, capsys):
    marks(("056", 0, 0, 0, 0.9), ("057", 0, 0, 0, 0.8), ("057", 50, 0, 0, 0.5)).to_csv(tmp_path / "better.csv")
    assert nodules(*tables[:2], tmp_path / "better.csv", *tables[2:], "--excluded", "none") == 0
    printed, better = capsys.readouterr().out, read_json(tmp_path / "out/score.json")["others"]["better"]
    assert "1.0000  0.500001" in printed
    assert "CPM less that of marks: +0.5000, 95% interval -0.4" in printed
    assert (better["difference"]["cpm"], better["seen_in_training"]) == (0.5, None)


@pytest.mark.parametrize("told_by", ["results", "model"])
def test_score_says_when_the_model_trained_on_the_scans(told_by, tables, tmp_path, capsys):
    if told_by == "results":
        write_json(tmp_path / "detection.json", {"format_version": 2})
        for name in ("056", "057", "unlisted"):
            about = {"seen_in_training": name != "056"}
            SavedScan(tmp_path / name, ScanResult(name, Findings()), {}, about).write_result()
    else:
        (tmp_path / "bundle/docs").mkdir(parents=True)
        (tmp_path / "bundle/docs/trained_on.txt").write_text(f"{series_digest('057')}\nunlisted\n")
        tables += ["--model", tmp_path / "bundle"]
    assert nodules(*tables, "--excluded", "none") == 0
    assert "trained on 1 of the 2 scored scans, such as 057" in capsys.readouterr().err
    assert read_json(tmp_path / "out/score.json")["seen_in_training"] == 1


def test_the_gallery_says_whose_figure_each_is(tmp_path, monkeypatch):
    drawn = {}
    monkeypatch.setattr(gallery, "plot_patches", lambda rows, *_: drawn.update(rows))
    predicted = marks(("a", *NODULE[:3], 0.999), ("a", *CENTRE, 0.4))
    outcome = match(predicted, spheres(("a", *NODULE)), spheres(), ["a"])
    gallery.plot_gallery(outcome, saved(phantom(), tmp_path, "a.mha").parent, tmp_path / "gallery.png")
    assert [patch["title"] for row in drawn.values() for patch in row] == [
        "a\nModel: p > 0.99\nReference: 8.0 mm",
        "a\nModel: p = 0.40\nReference: no nodule",
    ]


def test_a_missing_excluded_table_is_named(tables, capsys):
    assert nodules(*tables) == 1
    assert "`--excluded none`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("predicted", "listed", "message", "way_on"),
    [
        (["56", "057"], 2, "has the id 56, where the scans have 056", None),
        (["x", "y"], 2, "matches a scan", None),
        (["056", "057", "x"], 2, "match nothing", "--allow-unmatched"),
        (["056", "057"], 20, "has marks in only 2", "--allow-unmarked"),
    ],
)
def test_tables_that_would_give_a_wrong_number_are_named(predicted, listed, message, way_on, tables, tmp_path, capsys):
    marks(*[(seriesuid, 0, 0, 0, 0.5) for seriesuid in predicted]).to_csv(tmp_path / "marks.csv")
    (tmp_path / "ids.csv").write_text("".join(f"{56 + number:03}\n" for number in range(listed)))
    assert nodules(*tables, "--excluded", "none") == 1
    error = capsys.readouterr().err
    assert message in error
    assert way_on is None or (way_on in error and nodules(*tables, "--excluded", "none", way_on) == 0)


def test_a_title_above_a_bare_scan_list_is_not_counted_as_a_scan(tables, tmp_path, capsys):
    (tmp_path / "ids.csv").write_text("Test scans\n056\n057\n")
    assert nodules(*tables, "--excluded", "none") == 1
    assert "If that is a title" in capsys.readouterr().err


def test_deeplungs_predictions_give_the_official_figures(luna16_tables, tmp_path):
    names = {"annotations": "annotations", "excluded": "annotations_excluded", "seriesuids": "seriesuids"}
    options = [f"--{option}={luna16_tables / name}.csv" for option, name in names.items()]
    assert nodules("score", luna16_tables / "deeplung_predictions.csv", *options, "--out", tmp_path) == 0
    summary = json.loads((tmp_path / "score.json").read_text())
    official = [0.692243, 0.768971, 0.823777, 0.865093, 0.892917, 0.917369, 0.933390]
    assert [*summary["sensitivities"], summary["cpm"]] == pytest.approx([*official, 0.841966], abs=1e-6)
    counts = [summary[key] for key in ("marks", "hits", "misses", "false_positives", "ignored", "duplicates")]
    assert counts == [52708, 1136, 50, 46078, 5308, 186]
    assert summary["cpm_interval"][0] < summary["cpm"] < summary["cpm_interval"][1]
