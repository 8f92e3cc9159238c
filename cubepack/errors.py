"""The exceptions that are cubepack's own. Bad arguments raise Python's."""


class CompileError(Exception):
    """A kernel's C++ did not compile. The message holds the compiler's diagnostics."""


class BackendError(RuntimeError):
    """A back end cannot be used: a compiler, a package or the driver is missing."""


class LaunchError(RuntimeError):
    """The driver refused a launch, or a kernel failed while it ran on the CPU."""
