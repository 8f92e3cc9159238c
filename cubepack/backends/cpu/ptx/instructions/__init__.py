"""The translation of each family of instructions. Importing one registers it."""

from . import (  # noqa: F401
    atomics,
    comparison,
    control,
    conversion,
    copies,
    floating,
    integer,
    matrices,
    memory,
    synchronization,
    video,
)
