"""The one object, for the whole process, that is told what is being launched."""

cdef object kept = None


def set_observer(new):
    """Takes a CallObserver, or None to stop."""
    global observer, kept
    if new is not None and kept is not None:
        raise RuntimeError("export(): another export is in progress")
    observer = <PyObject*>NULL if new is None else <PyObject*>new
    kept = new


def current_observer():
    return kept
