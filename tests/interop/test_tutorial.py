"""The tutorial to its end, which needs torch."""

from ..test_manual import TUTORIAL, check_tutorial


def test_the_tutorial_prints_what_it_shows(tmp_path):
    check_tutorial(TUTORIAL.read_text(), tmp_path)
