"""Several bound launches in one trip: a replay where the back end has one, and else a native loop."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from ..arrays.group cimport device_name
from ..arrays.view cimport NO_DEVICE
from ..values.numbers cimport Number, integer_of, read_number
from .bound cimport BoundLaunch, Prepared, run_prepared
from .executable cimport Replay


cdef int64_t count_of(repeat) except -1:
    cdef Number number
    read_number(repeat, &number, "Batch(): repeat")
    if integer_of(&number, "Batch(): repeat") < 0:
        raise ValueError(f"Batch(): repeat is {repeat}, but cannot be negative")
    return number.integer


@cython.final
cdef class Batch:
    """Bound launches that run in order, `repeat` times over, when the batch is called."""

    cdef readonly tuple launches
    cdef readonly int64_t repeat
    cdef list prepared  # what the replay was last given
    cdef Replay replay  # None if the launches cannot have one
    cdef bint replaying  # a replay is for one thread at a time

    def __cinit__(self, launches, repeat=1):
        self.launches = tuple(launches)
        self.repeat = count_of(repeat)
        for launch in self.launches:
            if not isinstance(launch, BoundLaunch):
                raise TypeError(f"Batch() takes what bind() returns, not {type(launch).__name__}")
        self.prepared = [(<BoundLaunch>launch).current() for launch in self.launches]
        check_devices(self.prepared)
        self.replay = replay_for(self.prepared)

    def __len__(self):
        return len(self.launches)

    def __call__(self, repeat=None):
        cdef int64_t rounds = self.repeat if repeat is None else count_of(repeat)
        if self.replaying:
            run_in_turn([(<BoundLaunch>launch).current() for launch in self.launches], rounds)
            return
        self.replaying = True
        try:
            self.catch_up()
            if self.replay is None or not self.replay.run(self.prepared, rounds):
                run_in_turn(self.prepared, rounds)
        finally:
            self.replaying = False

    cdef int catch_up(self) except -1:
        """Takes in what `update` has changed since the last call."""
        cdef Py_ssize_t k
        cdef list latest = None
        for k in range(len(self.launches)):
            prepared = (<BoundLaunch>self.launches[k]).current()
            if prepared is not self.prepared[k]:
                if latest is None:
                    latest = self.prepared.copy()
                latest[k] = prepared
        if latest is not None:
            check_devices(latest)
            replay, self.replay = self.replay, None  # a failure below must not leave it half updated
            if replay is None or not (<Replay>replay).update(self.prepared, latest):
                replay = replay_for(latest)
            self.replay = replay
            self.prepared = latest
        return 0


cdef int check_devices(list launches) except -1:
    cdef Prepared prepared
    cdef int device = NO_DEVICE
    for prepared in launches:
        if prepared.arrays.count and device != NO_DEVICE and prepared.arrays.device != device:
            raise ValueError(
                f"Batch(): one launch is on {device_name(device)}, "
                f"but another is on {device_name(prepared.arrays.device)}"
            )
        if prepared.arrays.count:
            device = prepared.arrays.device
    return 0


cdef int run_in_turn(list launches, int64_t rounds) except -1:
    cdef int64_t _
    for _ in range(rounds if launches else 0):
        for prepared in launches:
            run_prepared(<Prepared>prepared)
            PyErr_CheckSignals()
    return 0


cdef Replay replay_for(list launches):
    cdef Prepared prepared
    for prepared in launches:
        if prepared.executable is not None:
            return prepared.executable.replay_for(launches)
    return None
