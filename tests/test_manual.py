"""Each page's Python blocks run top to bottom, as one script."""

import re

import pytest

import cubepack

from .programs import ROOT, run_python

NEEDS_TORCH = ("interop.md", "operators.md")  # tests/interop runs them
NEEDS_GPU = "migrating.md"


def script_of(page):
    return "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text()))


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.gpu] * (page.name == NEEDS_GPU))
        for page in PAGES
        if script_of(page) and page.name not in NEEDS_TORCH
    ],
)
def test_its_code_runs(page):
    run_python("-c", script_of(page))


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\((?!https:)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
        ):
            linked = page.parent / (target or page.name)
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in cubepack.__all__ if not re.search(rf"`@?{name}\b", page)] == []
