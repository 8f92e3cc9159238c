"""Threads, forks, signals and exits in the middle of launching and compiling."""

import logging
import signal
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cubepack import Batch, Const, In, InOut, Kernel, Out, Scalar, i32

from . import processes

THREADS = 8


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def in_threads(work):
    barrier = threading.Barrier(THREADS)

    def at_once(number):
        barrier.wait(processes.HANG_SECONDS)
        work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(at_once, range(THREADS)))


def test_threads_launch_bind_and_compile_each_variant_once(backend, caplog, eager_switching):
    params = {"a": Scalar[i32], "x": In[i32], "out": Out[i32], "C": Const[int]}
    body = f"out[i] = a * x[i] + C;  // {uuid.uuid4()}"
    shared = Kernel("racer", params, body, over="out")
    values = np.arange(700, dtype=i32)
    arrays = [[backend.array(values.copy()) for _ in range(4)] for _ in range(THREADS)]

    def work(number):
        k = shared if number % 2 else Kernel("racer", params, body, over="out")
        x, *outs = arrays[number]
        for turn in range(30):
            constant = (number + turn) % 3
            k(number, x, outs[0], constant)
            bound = k.bind(turn, x, outs[1], constant)
            bound()
            bound.update(a=-number, out=outs[2])
            Batch([bound], repeat=2)()
            for out, a in zip(outs, (number, turn, -number), strict=True):
                assert not backend.executes or (backend.numpy(out) == a * values + constant).all()

    with caplog.at_level(logging.INFO, "cubepack"):
        in_threads(work)
    assert sum(message.startswith("compiled racer") for message in caplog.messages) == 3


def test_a_launch_never_mixes_two_updates(eager_switching):
    params = {"n": Scalar[i32], "x": In[i32], "tally": InOut[i32]}
    k = Kernel("k", params, "if (x[i] != n || x.len() != n) atomicAdd(&tally[0], 1); "
               "if (i == 0) atomicAdd(&tally[1], 1);", over="x")  # fmt: skip
    tally = np.zeros(2, i32)
    bound = k.bind(1, np.ones(1, i32), tally)
    batch = Batch([bound])

    def work(number):
        for n in range(3000, 3300):
            bound.update(n=n + number, x=np.full(n + number, n + number, i32))  # frees the array before it
            bound()
            batch()

    in_threads(work)
    assert tally.tolist() == [0, THREADS * 300 * 2]


FILL = """
def fill(salt=""):
    return Kernel("fill", {"n": int, "out": Out[i64]}, "out[i] = n;  //" + salt, over="out")

def works(k, n, size=1 << 18):
    k(n, out := np.zeros(size, i64))
    return bool((out == n).all())

def in_child(check):
    if (pid := os.fork()) == 0:
        signal.alarm(100)
        sys.exit(not check())  # not os._exit: a child may well run the exit handlers
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""


def test_fork_while_other_threads_launch():
    script = """
k, done, results = fill(), threading.Event(), set()
def launch():
    while not done.is_set():
        results.add(works(k, 1))
works(k, 0)
threads = [threading.Thread(target=launch, daemon=True) for _ in range(3)]
[thread.start() for thread in threads]
statuses = {in_child(lambda: works(k, 2)) for _ in range(5)}
done.set()
[thread.join() for thread in threads]
print(statuses, results)
"""
    assert processes.run(FILL + script, CUBEPACK_NUM_THREADS=4)[0] == "{0} {True}"


@pytest.mark.parametrize(
    ("event", "detail"),
    [("import", "cubepack.backends.cpu.elf"), ("subprocess.Popen", "-shared")],
    ids=["import", "link"],
)
def test_fork_while_another_thread_is_in_its_first_call(event, detail, tmp_path):
    script = """
k, reached, resume, results = fill(), threading.Event(), threading.Event(), []
def pause(event, arguments):
    if event == sys.argv[1] and not reached.is_set() and sys.argv[2] in repr(arguments[:2]):
        reached.set()
        resume.wait(1 if event == "import" else 100)  # a fork may wait for an import
sys.addaudithook(pause)
thread = threading.Thread(target=lambda: results.append(works(k, 1)), daemon=True)
thread.start()
assert reached.wait(100)
status = in_child(lambda: works(k, 2))
resume.set()
thread.join()
print(status, results)
"""
    output, log = processes.run(FILL + script, event, detail, CUBEPACK_CACHE_DIR=tmp_path)
    assert output == "0 [True]", log


SPIN = """
spin = Kernel("spin", {"out": InOut[i64]}, "atomicAdd((u64*)&out[0], 1ULL);", grid=1, block=1)
out = np.zeros(1, i64)
for_ever = spin[(2**31 - 1, 65535), 1]
def once_running():
    while not out[0]:
        time.sleep(0.01)
"""


def test_exit_while_other_threads_launch_on_the_cpu():
    script = """
def short_launches():
    while True:
        spin(np.zeros(1, i64))
for work in (lambda: for_ever(out), short_launches, lambda: Batch([spin.bind(out.copy())])(repeat=2**62)):
    threading.Thread(target=work, daemon=True).start()
once_running()
time.sleep(0.1)
sys.exit(7)
"""
    _, log = processes.finish(processes.start(SPIN + script, CUBEPACK_NUM_THREADS=2), status=7)
    assert all(line.startswith("compiled") for line in log.splitlines())


def test_exit_with_launches_pending_on_a_device(cuda):
    script = """
        import tests.conftest, cupy
        k = Kernel("add", {"out": InOut[i64]}, "out[i] += 1;", over="out")
        with cupy.cuda.Stream(non_blocking=True):
            batch = Batch([k.bind(cupy.empty(256, i64)) for _ in range(3)], repeat=5)
            batch()
            k(cupy.empty(256, i64))
        sys.exit(7)
    """
    _, log = processes.finish(processes.start(script), status=7)
    assert all(line.startswith("compiled") for line in log.splitlines())


def test_ctrl_c_stops_a_launch_or_a_batch_and_the_next_one_works():
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)
for launch in (lambda: for_ever(out), for_ever.bind(out), lambda: Batch([spin.bind(out)])(repeat=2**62)):
    out[0] = 0
    threading.Thread(target=lambda: (once_running(), os.kill(os.getpid(), signal.SIGINT))).start()
    try:
        launch()
    except KeyboardInterrupt:
        before = int(out[0])
        time.sleep(0.05)  # a block that was still running would show
        spin[1000, 1](out)
        print(out[0] - before)
"""
    assert processes.run(SPIN + script, CUBEPACK_NUM_THREADS=3)[0].split() == ["1000"] * 3


def test_ctrl_c_stops_a_batch_on_a_device(cuda):
    k = Kernel("nothing", {"out": Out[i32]}, "", grid=1, block=1)
    batch = Batch([k.bind(cuda.array(np.zeros(1, i32)))])
    batch()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            batch(repeat=2**62)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    batch()


def test_a_signal_handler_may_launch_in_the_middle_of_a_launch():
    script = """
        body = "if (blockDim.x != B || gridDim.x != G) flags[0] = 1; __syncthreads(); flags[1] = 1;"
        k = Kernel("k", {"B": int, "G": int, "flags": InOut[i64]}, body, grid="G", block="B")
        k = k.using(address_type=AddressType.U64)
        flags, inner, calls = np.zeros(2, i64), np.zeros(2, i64), []
        def handler(*_):
            k(7, 3, inner)
            calls.append(1)
            if len(calls) == 3:
                raise KeyboardInterrupt
            signal.setitimer(signal.ITIMER_REAL, 0.03)
        k(2, 2, flags)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.03)
        try:
            k(4, 2**31 - 1, flags)
        except KeyboardInterrupt:
            print(flags, inner)
    """
    assert processes.run(script)[0] == "[0 1] [0 1]"
