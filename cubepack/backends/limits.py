"""The limits that depend on a device or on compiled code. `_native/limits.pxd` has the rest."""

DEFAULT_BLOCK = 256  # so many threads fit whatever registers they use
MAX_ARGUMENTS = 32764  # a byte of parameters each at the least; a call keeps a word for each on the stack
STATIC_SHARED_BYTES = 48 * 1024
H100_SHARED_BYTES = 227 * 1024


def check_shared_memory(name: str, dynamic: int, static: int, limit: int) -> None:
    if dynamic + static > limit:
        raise ValueError(
            f"{name}() needs {dynamic + static} bytes of shared memory ({dynamic} dynamic and {static} static), "
            f"but the limit is {limit}"
        )
