"""Short tables for the terminal."""

from decimal import ROUND_CEILING, Decimal
from typing import Any

MAX_ROWS = 20


def print_nodules(nodules: dict[str, list[list[float]]]) -> None:
    rows: list[Any] = [(seriesuid, *nodule) for seriesuid, found in nodules.items() for nodule in found]
    print(f"Possible nodules: {len(rows)}. Scans searched: {len(nodules)}.")
    if rows:
        print(f"{'x':>8}{'y':>8}{'z':>9}{'diameter':>12}{'probability':>13}  series")
    for seriesuid, x, y, z, diameter, probability in sorted(rows, key=lambda row: row[5], reverse=True)[:MAX_ROWS]:
        print(f"{x:8.1f}{y:8.1f}{z:9.1f}{diameter:9.1f} mm{probability:13.3f}  {repr(seriesuid)[1:-1]}")
    if len(rows) > MAX_ROWS:
        print(f"and {len(rows) - MAX_ROWS} more in nodules.csv")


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
