"""Host time per launch as bars on one linear scale: an SVG with a line for each bar, so that it can be diffed."""

from pathlib import Path
from xml.sax.saxutils import escape

from .report import format_value, processor
from .results import SuiteResult, is_ours
from .session import STAND_IN

CHARTED = ("launch", "elementwise", "raw")
OURS, THEIRS = "#1769aa", "#a9b1ba"
WIDTH, NAMES, BARS, ROW = 760, 290, 390, 20  # pixels


def write_chart(path: Path, results: list[SuiteResult]) -> bool:
    """Returns whether there was anything to draw."""
    panels = {
        result.title: [figure for figure in result.figures if not figure.name.startswith("empty loop")]
        for result in results
        if result.name in CHARTED and result.figures
    }
    if not panels:
        return False
    figures = [figure for panel in panels.values() for figure in panel]
    scale = BARS / max(figure.value for figure in figures)
    rows = []
    for title, panel in panels.items():
        rows.append(f'<text x="8" font-weight="bold">{escape(title)}</text>')
        for figure in sorted(panel, key=lambda figure: figure.value):
            length, color = round(figure.value * scale), OURS if is_ours(figure.name) else THEIRS
            rows.append(
                f'<text x="{NAMES - 6}" text-anchor="end">{escape(figure.name)}</text>'
                f'<rect x="{NAMES}" y="-11" width="{length}" height="14" fill="{color}"/>'
                f'<text x="{NAMES + length + 6}">{format_value(figure.value, figure.unit)}</text>'
            )
    caption = f"Shorter is better. {processor()}; {figures[0].label}."
    caption += " A real driver adds about 2 µs to every bar." * (figures[0].label == STAND_IN)
    rows.append(f'<text x="8" font-size="11">{escape(caption)}</text>')
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{ROW * len(rows) + 10}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        *(f'<g transform="translate(0 {ROW * at})">{row}</g>' for at, row in enumerate(rows, 1)),
        "</svg>\n",
    ]
    path.write_text("\n".join(lines), encoding="utf-8")
    return True
