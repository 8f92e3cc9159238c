"""Launching on the CPU's thread pool."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.mutex cimport recursive_mutex
from libcpp.string cimport string
from libcpp.vector cimport vector

from ..arrays.group cimport Arrays
from .executable cimport Borrowed, Executable, Launch, is_special

import os

from ...errors import LaunchError

ctypedef int (*Interrupted)() noexcept nogil


cdef extern from "cpu_runtime.h" nogil:
    ctypedef char* (*Origin "decltype(CpuSharedVariables::origin)")() noexcept

    cdef struct CpuSharedVariables:
        Origin origin
        const int64_t* spans
        size_t count

    cdef struct CpuGangs:
        uint32_t cluster[3]
        uint32_t required_cluster[3]
        bint cooperative

    cdef struct CpuJob:
        const void* entry
        bint uses_fibers
        void** params
        uint32_t grid[3]
        uint32_t block[3]
        uint32_t shared_bytes
        const CpuSharedVariables* poisoned
        const CpuGangs* gangs

    cdef enum CpuStatus:
        CPU_OK
        CPU_INTERRUPTED

    CpuStatus cpu_run(const CpuJob* job, Interrupted interrupted, char* message, size_t size)
    void cpu_catch_faults()
    int cpu_thread_count()

cdef extern from "sanitizer/sanitizer.h" namespace "cubepack::sanitizer" nogil:
    cdef struct Extent:
        size_t start, size, mask
        int space
        bint unwritten, per_thread, read_only

    cdef struct Footprint:
        string name, touched, written

    cdef struct Request:
        vector[Extent] extents
        size_t hooks, thread_index, thread_origin, dynamic_shared, shared_stride, shadow_limit
        bint any_address, any_exit, profiles
        Footprint previous

    cdef struct Party:
        uint32_t thread
        string action
        vector[size_t] calls

    cdef struct Problem:
        string kind, text
        size_t address, size
        int binding
        bint needs_other_lines
        vector[Party] parties
        vector[vector[size_t]] returns

    cdef struct Traffic:
        vector[size_t] calls
        bint shared, store
        uint64_t requests, sectors, fewest_sectors
        double conflict_ways

    cdef struct SharedArray:
        string name
        size_t start, size, item_size

    cdef struct Outcome:
        string failure
        bint cut_short, too_large
        vector[Problem] problems
        vector[Traffic] traffic
        vector[SharedArray] shared_arrays
        vector[long long] thread_shifts
        vector[size_t] written
        Footprint footprint

    bint run(const CpuJob& job, const Request& request, Interrupted interrupted, Outcome& outcome) except +

cdef extern from "Python.h":
    # Declared as not raising: the exception must stay set until cpu_run has returned.
    int PyErr_CheckSignals()

    ctypedef struct PyThreadState:
        PyThreadState* prev
        PyThreadState* next

    PyThreadState* PyThreadState_Get()


cdef inline bint is_only_thread() noexcept:
    cdef const PyThreadState* thread = PyThreadState_Get()
    return thread.prev == NULL and thread.next == NULL


cdef int interrupted() noexcept with gil:
    return PyErr_CheckSignals()


cdef recursive_mutex* borrowing = new recursive_mutex()  # held while a launch has another variant's variables


def _replace_lock():
    global borrowing
    borrowing = new recursive_mutex()


os.register_at_fork(after_in_child=_replace_lock)  # the thread that held it is not in the child


def thread_count():
    return cpu_thread_count()


cdef class CpuExecutable(Executable):
    cdef const void* entry
    cdef const CpuSharedVariables* poisoned
    cdef CpuSharedVariables variables
    cdef bytes spans
    cdef uint32_t cluster[3]  # its __cluster_dims__, or zeros

    def __init__(self, str name, size_t entry, bint uses_fibers):
        self.name = name
        self.entry = <const void*>entry
        self.synchronizes, self.syncs_grid = uses_fibers, True
        cpu_catch_faults()

    def poison_shared(self, size_t origin, bytes spans not None):
        """Before each block. `spans` has two int64s for each variable: its distance from `origin()`, and its size."""
        self.spans = spans
        self.variables.origin, self.variables.spans = <Origin>origin, <const int64_t*><const char*>spans
        self.variables.count = len(spans) // (2 * sizeof(int64_t))
        self.poisoned = &self.variables

    def require_cluster(self, cluster):
        self.cluster = cluster

    def detached_entry(self):
        """The address of a function that launches this with no GIL, for xla.pyx."""
        return <size_t><void*>run_detached

    cdef int run(self, const Launch* launch, const Arrays* arrays) except -1:
        return run_job(self, launch) if self.watch is None else run_watched(self, launch)


cdef int run_watched(CpuExecutable executable, const Launch* launch) except -1:
    with executable.watch(0):
        run_job(executable, launch)
    return 0


cdef inline void describe_job(
    CpuJob* job, CpuGangs* gangs, CpuExecutable executable, const Launch* launch
) noexcept nogil:
    cdef int d
    job.gangs = NULL
    if is_special(launch) or executable.cluster[0]:
        job.gangs, gangs.cooperative = gangs, launch.cooperative
        for d in range(3):
            gangs.cluster[d], gangs.required_cluster[d] = launch.cluster[d], executable.cluster[d]
    job.entry, job.uses_fibers, job.poisoned = executable.entry, executable.synchronizes, executable.poisoned
    job.params, job.shared_bytes = launch.params, launch.shared_bytes
    for d in range(3):  # word by word, as they were just written: a wider load would wait for those stores
        job.grid[d], job.block[d] = launch.grid[d], launch.block[d]


cdef int run_detached(
    CpuExecutable executable, const Launch* launch, void* stream, char* message, size_t size
) noexcept nogil:
    cdef CpuJob job
    cdef CpuGangs gangs
    describe_job(&job, &gangs, executable, launch)
    return run_described(executable, &job, NULL, message, size)


cdef inline CpuStatus run_described(
    CpuExecutable executable, const CpuJob* job, Interrupted check, char* message, size_t size
) noexcept nogil:
    if executable.borrowed.empty():
        return cpu_run(job, check, message, size)
    return run_borrowing(executable, job, check, message, size)


cdef CpuStatus run_borrowing(
    CpuExecutable executable, const CpuJob* job, Interrupted check, char* message, size_t size
) noexcept nogil:
    cdef Borrowed each
    cdef recursive_mutex* lock = borrowing
    lock.lock()
    for each in executable.borrowed:
        memcpy(<void*>each.own, <void*>each.home, each.size)
    cdef CpuStatus status = cpu_run(job, check, message, size)
    for each in executable.borrowed:
        memcpy(<void*>each.home, <void*>each.own, each.size)
    lock.unlock()
    return status


cdef inline int run_job(CpuExecutable executable, const Launch* launch) except -1:
    cdef CpuJob job
    cdef CpuStatus status
    cdef char message[1024]
    cdef CpuGangs gangs
    describe_job(&job, &gangs, executable, launch)
    if job.grid[0] | job.grid[1] | job.grid[2] == 1 and is_only_thread():
        # Handing over the GIL would cost more than a small kernel, and nobody is there to take it.
        status = run_described(executable, &job, interrupted, message, sizeof(message))
    else:
        with nogil:
            status = run_described(executable, &job, interrupted, message, sizeof(message))
    if status == CPU_OK:
        return 0
    if status == CPU_INTERRUPTED:
        return -1
    return raise_failure(executable, message)


cdef int raise_failure(CpuExecutable executable, const char* message) except -1:
    cpu_catch_faults()
    raise LaunchError(f"{executable.name}(): {message.decode(errors='replace')}")


def run_instrumented(
    dict asked, *, size_t entry, size_t params, grid, block, uint32_t shared_bytes, bint per_thread, CpuGangs gangs
):
    """`asked`, `gangs` and the result are the runtime's Request, CpuGangs and Outcome, as dicts."""
    cdef CpuJob job
    cdef Request request = asked
    cdef Outcome outcome
    cdef bint finished
    job.entry, job.params, job.uses_fibers = <const void*>entry, <void**>params, per_thread
    job.grid, job.block, job.shared_bytes = grid, block, shared_bytes
    job.poisoned = NULL
    job.gangs = &gangs
    cpu_catch_faults()
    with nogil:
        finished = run(job, request, interrupted, outcome)
    raise_if_interrupted(finished)
    return outcome


cdef int raise_if_interrupted(bint finished) except -1:
    return 0 if finished else -1  # `interrupted` has set the exception
