"""Each page's Python blocks run top to bottom, as one script."""

import re

import pytest

import cubepack

from .programs import ROOT, run_python

NEEDS_TORCH = ("interop.md", "operators.md")  # tests/interop runs them
NEEDS_GPU = "migrating.md"
GUIDES = ("porting.md", "shipping.md", "testing.md")  # of several files each, which test_guides.py runs
TUTORIAL = ROOT / "docs/tutorial.md"  # only its last step needs torch


def blocks_of(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def script_of(page):
    return "\n".join(blocks_of(page.read_text(), "python"))


def check_tutorial(text, folder):
    """Its code prints its `text` blocks and nothing else. The file's name is relative, so runs share the cache."""
    (folder / "tutorial.py").write_text("\n".join(blocks_of(text, "python")))
    printed = run_python("-c", "import runpy; runpy.run_path('tutorial.py')", cwd=folder)
    assert printed == "".join(blocks_of(text, "text"))


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.gpu] * (page.name == NEEDS_GPU))
        for page in PAGES
        if script_of(page) and page.name not in (*NEEDS_TORCH, *GUIDES, TUTORIAL.name)
    ],
)
def test_its_code_runs(page):
    run_python("-c", script_of(page))


@pytest.mark.cpu
def test_the_tutorial_prints_what_it_shows_up_to_the_torch_step(tmp_path):
    before_torch, _ = TUTORIAL.read_text().split("```python\nimport torch\n")
    check_tutorial(before_torch, tmp_path)


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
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
