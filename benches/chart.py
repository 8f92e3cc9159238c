"""Host time per launch as bars on one linear scale, a panel for each like-for-like comparison."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure as Canvas

from .report import format_value, processor
from .results import SuiteResult, is_ours
from .session import STAND_IN

CHARTED = ("launch", "elementwise", "raw")
OURS, THEIRS = "#1769aa", "#a9b1ba"


def write_chart(path: Path, results: list[SuiteResult]) -> bool:
    """Returns whether there was anything to draw."""
    panels = {
        result.title: sorted(
            (figure for figure in result.figures if not figure.name.startswith("empty loop")),
            key=lambda figure: -figure.value,
        )
        for result in results
        if result.name in CHARTED and result.figures
    }
    if not panels:
        return False
    figures = [figure for panel in panels.values() for figure in panel]
    canvas = Canvas(figsize=(8.5, 0.7 + 0.27 * len(figures) + 0.45 * len(panels)), layout="constrained")
    heights = [len(panel) for panel in panels.values()]
    column = canvas.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, panel) in zip(column, panels.items(), strict=True):
        colors = [OURS if is_ours(figure.name) else THEIRS for figure in panel]
        bars = axes.barh([figure.name for figure in panel], [figure.value for figure in panel], color=colors)
        axes.bar_label(bars, [format_value(figure.value, figure.unit) for figure in panel], padding=4)
        axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        axes.set(xlim=(0, 1.15 * max(figure.value for figure in figures)), xticks=[])
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    caption = f"Shorter is better. {processor()}; {figures[0].label}."
    if figures[0].label == STAND_IN:
        caption += "\nA real driver adds its own launch cost, about 2 µs, to every bar."
    canvas.supxlabel(caption, fontsize="small")
    with matplotlib.rc_context({"svg.hashsalt": "cubepack"}):  # stable ids keep diffs small
        canvas.savefig(path, metadata={"Date": None})
    return True
