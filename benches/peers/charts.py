"""charts.py RESULTS OUT: draws the charts of the cases that have been measured."""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from figures import middle, present, share_right, values
from workloads import Samples

OURS, THEIRS = "#2563a8", "#a3a9b1"
PANELS = [
    ("first_token_ms", 1000, ".1f", "First token, s (less is better)"),
    ("rate", 1, ".0f", "Decoding, tokens/s (more is better)"),
    ("peak_mib", 1, ",.0f", "Peak memory, MiB (less is better)"),
]
STYLE: dict[Any, Any] = {
    # Text stays text, and ids stay the same, so the files are small and their changes readable.
    "svg.fonttype": "none",
    "svg.hashsalt": "ocelli",
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def peers(samples: Samples, instructions: str) -> Figure:
    figure = Figure(figsize=(9, 2.5), layout="constrained")
    figure.suptitle(
        f"SmolVLM-256M with one picture, 8-bit weights, {instructions}: medians and ranges"
    )
    colours = [OURS if name.startswith("ocelli") else THEIRS for name in samples]
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for axes, (name, unit, form, title) in zip(panels, PANELS, strict=True):
        centres = [middle(taken, name) / unit for taken in samples.values()]
        axes.barh(list(samples), centres, color=colours)
        for row, taken in enumerate(samples.values()):
            low, high = (pick(values(taken, name)) / unit for pick in (min, max))
            axes.plot([low, high], [row, row], color="black", linewidth=1)
            label = format(centres[row], form)
            axes.annotate(label, (high, row), (4, 0), textcoords="offset points", va="center")
        axes.set(title=title, xticks=[])
        axes.margins(x=0.2)
        axes.tick_params(left=False)
        axes.spines["bottom"].set_visible(False)
    panels[0].invert_yaxis()
    return figure


def receipts(samples: Samples, instructions: str) -> Figure:
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    points = {
        limit: (middle(taken, "answer_ms") / 1000, 100 * share_right(taken))
        for limit, taken in samples.items()
    }
    seconds, shares = zip(*points.values(), strict=True)
    axes.plot(seconds, shares, "o-", color=OURS, clip_on=False)
    for limit, point in points.items():
        axes.annotate(limit, point, (0, 7), textcoords="offset points", ha="center")
    count = len(next(iter(samples.values())))
    axes.set(
        title=f"SmolVLM-256M on {count} drawn receipts, {instructions}, by --max-image-tokens",
        xlabel="Median time for the whole answer, s",
        ylabel="Fields read exactly, %",
        xlim=(0, max(seconds) * 1.1),
        ylim=(0, 110),
    )
    return figure


def main() -> None:
    file, out = map(Path, sys.argv[1:])
    results = json.loads(file.read_text())
    matplotlib.rcParams.update(STYLE)
    out.mkdir(parents=True, exist_ok=True)
    for case, draw in [("picture", peers), ("receipts", receipts)]:
        if case in results and (samples := present(results[case]["samples"])):
            path = out / f"performance-{draw.__name__}.svg"
            metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
            instructions = results[case]["conditions"].get("instructions", "on a CPU")
            draw(samples, instructions).savefig(path, metadata=metadata)


if __name__ == "__main__":
    main()
