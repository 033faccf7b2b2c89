"""Figures: FROC curves, scores by group, a gallery of findings, and Grad-CAM."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from custom_nets.files import atomic


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial, dpi=120)


def _plain(text: str) -> str:
    """Matplotlib would read what stands between dollar signs as a formula."""
    return text.replace("$", r"\$")


def plot_froc(summaries: Mapping[str, dict[str, Any]], path: Path) -> None:
    """Each summary's curve, with its 95% band if there are few."""
    figure = Figure((6.4, 4.8))
    axes = figure.subplots(gridspec_kw={"left": 0.1, "right": 0.97, "top": 0.97})
    lines = []
    for summary in summaries.values():
        curve, rates = summary["curve"], summary["false_positives_per_scan"]
        lines += axes.plot(np.log2(curve["rates"]), curve["sensitivity"])
        if len(summaries) <= 5:
            axes.fill_between(np.log2(curve["rates"]), *curve["band"], color=lines[-1].get_color(), alpha=0.15, lw=0)
    axes.set_xticks(np.log2(rates), [f"{rate:g}" for rate in rates])
    axes.set(xlim=(-3, 3), ylim=(0, 1.01), xlabel="False positives a scan", ylabel="Sensitivity")
    axes.grid(alpha=0.3)
    axes.legend(lines, [f"{_plain(name)}: CPM {one['cpm']:.3f}" for name, one in summaries.items()], loc="lower right")
    _save(figure, path)


def plot_epochs(history: Sequence[Mapping[str, Any]], metric: str, start: float | None, path: Path) -> None:
    """Each epoch's `mean_loss`, and its `metric` where it has one, against that of the starting weights."""
    figure = Figure((6.4, 4.8), layout="constrained")
    for name, axes in zip(("mean_loss", metric), figure.subplots(2, sharex=True), strict=True):
        known = [one for one in history if one[name] is not None]
        axes.plot([one["epoch"] for one in known], [one[name] for one in known], marker=".")
        axes.set_ylabel(_plain(name))
        axes.grid(alpha=0.3)
    axes.set_xlabel("Epoch")
    axes.locator_params("x", integer=True)
    if start is not None:
        axes.legend([axes.axhline(start, color="grey", linestyle="--")], ["Starting weights"])
    _save(figure, path)


def plot_cpm_bars(scores: Mapping[str, Mapping[str, float]], label: str, path: Path) -> None:
    """Each system's CPM in each group."""
    figure = Figure((6.4, 4.2))
    axes = figure.subplots(gridspec_kw={"left": 0.1, "right": 0.97, "top": 0.95, "bottom": 0.13})
    groups = list(dict.fromkeys(group for by_group in scores.values() for group in by_group))
    width, bars = 0.8 / len(scores), []
    for index, by_group in enumerate(scores.values()):
        places = np.arange(len(groups)) - 0.4 + (index + 0.5) * width
        bars.append(axes.bar(places, [by_group.get(group, np.nan) for group in groups], width))
        axes.bar_label(bars[-1], fmt="%.2f", fontsize=8)
    axes.set_xticks(range(len(groups)), map(_plain, groups))
    axes.set(ylim=(0, 1.05), xlabel=_plain(label), ylabel="CPM")
    axes.legend(bars, map(_plain, scores), loc="lower right")
    _save(figure, path)


def probability_text(probability: float) -> str:
    """Never 1.00, which would claim certainty."""
    return "p > 0.99" if 0.99 < probability <= 1 else f"p = {probability:.2f}"


def plot_patches(rows: Mapping[str, Sequence[dict[str, Any]]], width_mm: float, path: Path, title: str = "") -> None:
    """Rows of square patches, each with `grey` levels, a `title`, and a ring's `diameter` or a `heat` map in 0..1."""
    columns = max(1, *map(len, rows.values()))
    figure = Figure((2.1 * columns + 1, 2.5 * len(rows) + 0.3), layout="constrained")
    figure.suptitle(_plain(title))
    heat = None
    extent = (-width_mm / 2, width_mm / 2) * 2
    for (name, patches), row in zip(rows.items(), figure.subplots(len(rows), columns, squeeze=False), strict=True):
        row[0].set_ylabel(_plain(name))
        for axes in row:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for patch, axes in zip(patches, row, strict=False):
            axes.imshow(patch["grey"], cmap="gray", vmin=0, vmax=255, extent=extent)
            axes.set_title(_plain(patch["title"]), fontsize=8)
            if "heat" in patch:
                heat = axes.imshow(patch["heat"], cmap="jet", vmin=0, vmax=1, alpha=0.4, extent=extent)
            else:
                axes.add_patch(Circle((0, 0), patch["diameter"] / 2 + 3, fill=False, color="gold"))
    if heat is not None:
        figure.colorbar(heat, ax=figure.axes, shrink=0.8, label="Grad-CAM, as a share of its peak")
    _save(figure, path)
