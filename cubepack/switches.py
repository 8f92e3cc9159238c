"""The environment variables that turn something on."""

import os


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")
