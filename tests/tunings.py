"""A fixture for the tests of the tuner."""

import logging

import pytest


@pytest.fixture(autouse=True)
def tunings(tmp_path, monkeypatch, caplog):
    """Keeps choices, but not code, in a cache of the test's own. Gives how many times it has tuned."""
    from cubepack.backends.cache import store
    from cubepack.tools import tuning

    class OwnStore:
        def __getattr__(self, name):
            def call(*args):
                with monkeypatch.context() as patch:
                    patch.setenv("CUBEPACK_CACHE_DIR", str(tmp_path / "choices"))
                    return getattr(store, name)(*args)

            return call

    monkeypatch.setattr(tuning, "store", OwnStore())
    caplog.set_level(logging.INFO, "cubepack")
    return lambda: sum(message.startswith("tuned ") for message in caplog.messages)
