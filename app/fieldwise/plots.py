"""Plots saved as files. matplotlib is an extra, so it is imported on use."""

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fieldwise.errors import Invalid

# The colour-blind can tell these apart.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#555555",
)

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Plot:
    x_label: str
    y_label: str
    lines: Mapping[str, Points]
    logarithmic: bool = False


def check(path: Path) -> None:
    """Check that a plot can be saved, before the work is done rather than after it."""
    if path.suffix not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
        raise Invalid("--plot: name a .png, .svg or .pdf file in a folder that exists")
    if not importlib.util.find_spec("matplotlib"):
        raise Invalid('plots need matplotlib; in the checkout, run: pip install ".[plots]"')


def save(path: Path, *panels: Plot) -> None:
    check(path)
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.6 * len(panels) + 0.6, 3.9), layout="constrained")
    colours: dict[str, str] = {}
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for name, points in panel.lines.items():
            colour = colours.setdefault(name, COLOURS[len(colours) % len(COLOURS)])
            axes.plot(*zip(*points, strict=True), "o-", label=name, color=colour, markersize=4)
        scale = "log" if panel.logarithmic else "linear"
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label, xscale=scale, yscale=scale)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(fontsize=8, frameon=False)
    figure.savefig(path, dpi=110)
