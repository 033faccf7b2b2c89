"""Short tables for the terminal."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from custom_nets.files import safe_name

if TYPE_CHECKING:
    from custom_nets.findings.result import ScanResult
    from custom_nets.measuring.comparison import Comparison

MAX_ROWS = 20


def print_results(
    results: "Mapping[str, ScanResult]", failures: Mapping[str, str], out: Path, searched: bool = True
) -> None:
    """The worst findings, each incomplete scan with its reason, and where the report is.

    Args:
        searched: False if the findings are places that the user gave.
    """
    from custom_nets.reports.summary import Summary, description, probability_text, severity, worst_first

    if not results:
        return
    scans = worst_first(map(Summary, results.values()))
    rows = sorted(
        ((one, scan) for scan in scans for one in scan.standing), key=lambda row: severity(row[0]), reverse=True
    )
    incomplete = [scan for scan in scans if scan.result.incomplete and searched]
    whole = f"Scans fully searched: {len(scans) - len(incomplete)} of {len(scans) + len(failures)}."
    print(f"Findings: {len(rows)}.", whole if searched else "Only the given places were measured.")
    if rows:
        print(f"{'Lung-RADS':11}{'finding':28}{'x':>7}{'y':>8}{'z':>9}{'probability':>13}  series")
    for one, scan in rows[:MAX_ROWS]:
        facts = f"{one.lung_rads or '':11}{description(one):28}{one.x:7.1f}{one.y:8.1f}{one.z:9.1f}"
        print(f"{facts}{probability_text(one.probability) if searched else '':>13}  {_harmless(scan.seriesuid)}")
    if len(rows) > MAX_ROWS:
        print(f"and {len(rows) - MAX_ROWS} more in nodules.csv")
    for scan in incomplete:
        print(f"Incomplete: {_harmless(scan.seriesuid)}. {scan.reason}")
    alone = len(scans) == 1 and not failures
    print("Report:", out / safe_name(scans[0].seriesuid) / "report.html" if alone else out / "index.html")


def print_comparison(comparison: "Comparison") -> None:
    from custom_nets.reports.summary import description

    print("Lung-RADS at follow-up: {} ({})".format(*comparison.lung_rads))
    changes = [one for one in comparison.changes if one.latest.review != "rejected"]
    for one in changes[:MAX_ROWS]:
        doubling = f"; it doubles in {one.doubling_days:g} days" if one.doubling_days else ""
        print(f"{one.change:16}{description(one.latest):28}{one.reason}{doubling}")
    if len(changes) > MAX_ROWS:
        print(f"and {len(changes) - MAX_ROWS} more in changes.csv")
    for name, result in (("prior", comparison.prior), ("current", comparison.current)):
        if result.incomplete:
            print(f"Incomplete: the {name} scan.", *result.incomplete)


def _harmless(text: str) -> str:
    """With control characters spelt out, so that an id cannot drive the terminal."""
    return repr(text)[1:-1]


def print_scores(summaries: dict[str, dict[str, Any]]) -> None:
    for name, summary in summaries.items():
        print(
            f"{name}: {summary['scans']} scans ({summary['unmarked_scans']} with no mark), {summary['nodules']} nodules"
        )
        print(f"  {'False positives a scan':24}{'Sensitivity':>11}  {'95% interval':16}  Threshold")
        rates = [f"{rate:g}" for rate in summary["false_positives_per_scan"]]
        thresholds = map(_rounded_up, summary["thresholds"])
        rows = list(zip(rates, summary["sensitivities"], summary["sensitivity_intervals"], thresholds, strict=True))
        rows += [("CPM", summary["cpm"], summary["cpm_interval"], "")]
        rows += [("All marks", summary["overall_sensitivity"], summary["overall_sensitivity_interval"], "")]
        for label, value, (low, high), threshold in rows:
            print(f"  {label:24}{value:11.4f}  {low:.4f} to {high:.4f}  {threshold}".rstrip())
        if gain := summary.get("difference"):
            print("  CPM less that of {from}: {cpm:+.4f}".format(**gain), end=", ")
            print("95% interval {:+.4f} to {:+.4f}".format(*gain["cpm_interval"]))
        if summary.get("seen_in_training"):
            print(f"  No fair test: the model was trained on {summary['seen_in_training']} of these scans.")
        print(
            "  {marks} marks, {candidates_per_scan:.1f} a scan: {hits} hits, {misses} misses, {false_positives} false, "
            "{ignored} ignored, {duplicates} duplicate hits".format(**summary)
        )
        for grouping, groups in summary["by"].items():
            scores = (f"{key}: {group['cpm']:.3f} ({group['nodules']})" for key, group in groups.items())
            print(f"  CPM by {grouping} (nodules):", "; ".join(scores))


def _rounded_up(threshold: float | None) -> str:
    """Rounded down, it would let one more false positive through."""
    return "" if threshold is None else f"{Decimal(threshold).quantize(Decimal('1e-6'), ROUND_CEILING)}"


def print_crossval(summary: dict[str, Any]) -> None:
    print_scores({"Pooled": summary})
    for fold, cpm in summary["fold_cpm"].items():
        print(f"Fold {fold}:", "no nodule" if cpm is None else f"CPM {cpm:.4f}")
    print(f"Mean CPM {summary['mean_cpm']:.4f}; {summary['parameters']:,} parameters, {summary['model_mb']:.1f} MB")
    if summary["missing_folds"]:
        print("Not run yet, and in none of these figures: folds", *summary["missing_folds"])
