"""The translation of each family of instructions. Importing one registers it."""

from . import (  # noqa: F401
    atomics,
    bulk,
    clusters,
    comparison,
    control,
    conversion,
    copies,
    floating,
    integer,
    matrices,
    mbarriers,
    memory,
    synchronization,
    video,
    wgmma,
)
