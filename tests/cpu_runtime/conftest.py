import functools

import pytest

from .harness import launch_on


@pytest.fixture
def launch(backend):
    return functools.partial(launch_on, backend)
