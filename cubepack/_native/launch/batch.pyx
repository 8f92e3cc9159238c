"""Several bound launches in one trip: a replay where the back end has one, and else a native loop."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from ..arrays.group cimport device_name
from ..arrays.view cimport NO_DEVICE
from ..values.numbers cimport Number, integer_of, read_number
from .bound cimport BoundLaunch, Prepared, own_workspaces, run_prepared
from .executable cimport Replay, is_intercepted
from .vectorcall cimport PySequence_Fast_ITEMS

cdef enum:
    MOST_UNROLLED = 256  # an inner batch that makes more launches than this is repeated, not written out
    MAX_NESTING = 32


cdef int64_t count_of(repeat) except -1:
    cdef Number number
    read_number(repeat, &number, "Batch(): repeat")
    if integer_of(&number, "Batch(): repeat") < 0:
        raise ValueError(f"Batch(): repeat is {repeat}, but cannot be negative")
    return number.integer


@cython.final
cdef class Batch:
    """Bound launches and other batches that run in order, `repeat` times over, when the batch is called.

        Batch([start, Batch([step], repeat=10), finish])()
    """

    cdef readonly tuple launches
    cdef readonly int64_t repeat
    cdef tuple bound  # every bound launch in it, at any depth, once
    cdef int depth
    cdef tuple steps  # one round as bound launches, with inner batches written out; None if one is too long for that
    cdef tuple parts  # in that case, one round as batches that each have a replay of their own
    cdef list prepared  # the state of each step when the batch last ran, to tell what has changed since
    cdef Replay replay  # None if the launches cannot have one
    cdef bint replaying  # a replay is for one thread at a time

    def __cinit__(self, launches, repeat=1):
        self.launches = tuple(launches)
        self.repeat = count_of(repeat)
        bound = []
        for launch in self.launches:
            if isinstance(launch, Batch):
                bound += (<Batch>launch).bound
                self.depth = max(self.depth, (<Batch>launch).depth + 1)
            elif isinstance(launch, BoundLaunch):
                bound.append(launch)
            else:
                raise TypeError(f"Batch() takes what bind() returns, and batches, not {type(launch).__name__}")
        if self.depth > MAX_NESTING:
            raise ValueError(f"Batch(): batches are nested past the limit of {MAX_NESTING}")
        self.bound = tuple(dict.fromkeys(bound))
        check_devices(current_of(self.bound))
        self.arrange()

    cdef int arrange(self) except -1:
        cdef Batch inner
        steps, parts = [], []
        for launch in self.launches:
            if not isinstance(launch, Batch):
                steps.append(launch)
                continue
            inner = <Batch>launch
            if inner.steps is not None and len(inner.steps) * <object>inner.repeat <= MOST_UNROLLED:
                steps += inner.steps * inner.repeat
            elif inner.repeat:
                parts += [Batch(steps), inner] if steps else [inner]
                steps = []
        if parts:
            self.parts = (*parts, Batch(steps)) if steps else tuple(parts)
        else:
            self.steps, self.prepared = tuple(steps), current_of(tuple(steps))
            self.replay = replay_for(self.prepared)
        return 0

    def __len__(self):
        return len(self.launches)

    def __call__(self, repeat=None):
        cdef int64_t rounds = self.repeat if repeat is None else count_of(repeat)
        if self.parts is not None:
            check_devices(current_of(self.bound))
        self.run(rounds)

    def update(self, /, **changes):
        """Replaces arguments by name in every launch that has such a parameter, as in `batch.update(dt=0.1)`.

        A refusal by one changes none. A RawKernel's parameters have no names, so its launches stay as they are.
        """
        cdef Prepared prepared
        cdef tuple names, values
        cdef list fresh = []
        cdef set unused = set(changes)
        for launch in self.bound:
            prepared = (<BoundLaunch>launch).prepared
            parameters = prepared.parameters
            names = tuple([name for name in changes if name in parameters])
            values = tuple([changes[name] for name in names])
            unused.difference_update(names)
            fresh.append(prepared.updated(names, PySequence_Fast_ITEMS(values)) if names else prepared)
        if unused:
            raise TypeError(f"Batch.update(): no launch has a parameter {min(unused)!r}")
        check_devices(fresh)
        replaced = [(<BoundLaunch>launch).prepared for launch in self.bound]  # freeing one may run the user's code
        for launch, prepared in zip(self.bound, fresh):
            (<BoundLaunch>launch).prepared = prepared
        replaced.clear()

    cdef int run(self, int64_t rounds) except -1:
        cdef int64_t _
        if self.parts is not None:
            for _ in range(rounds):
                for part in self.parts:
                    (<Batch>part).run((<Batch>part).repeat)
            return 0
        if self.replaying:
            return run_in_turn(current_of(self.steps), rounds)
        self.replaying = True
        try:
            self.catch_up()
            if self.replay is None or is_intercepted() or not self.replay.run(self.prepared, rounds):
                run_in_turn(self.prepared, rounds)
        finally:
            self.replaying = False
        return 0

    cdef int catch_up(self) except -1:
        """Takes in what `update` has changed since the last call."""
        cdef Py_ssize_t k
        cdef list latest = None
        for k in range(len(self.steps)):
            prepared = (<BoundLaunch>self.steps[k]).current()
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


cdef list current_of(tuple launches):
    return [(<BoundLaunch>launch).current() for launch in launches]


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
    if not (launches and rounds):
        return 0
    cdef dict copies = own_workspaces(launches, {})
    if copies:
        launches = [copies.get(prepared, prepared) for prepared in launches]
    for _ in range(rounds):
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
