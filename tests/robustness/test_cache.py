"""Whatever happens to the cache folder, the right code runs."""

import os
import resource
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from cubepack.backends import cache
from cubepack.backends.cache import store

from . import processes

pytestmark = pytest.mark.cpu

PROGRAM = """
k = Kernel("k", {"out": Out[i64], "C": Const[int]}, "out[i] = C;", over="out")
def show(value):
    k(out := np.zeros(1, i64), value)
    print(out[0])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CUBEPACK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("CUBEPACK_CACHE_MB", raising=False)
    monkeypatch.setattr(cache, "_artifacts", {})
    return tmp_path / "cache"


def fetch(source, size=100):
    """Whether a new process would have to compile it. The code that comes back must be right either way."""
    builds, artifact = [], store.Artifact(source.encode().ljust(size, b"\n"), {"of": source})
    cache._artifacts.clear()
    _, got = cache.compiled(cache.Unit("k", source), "", "", [], lambda: builds.append(1) or artifact)
    assert got == artifact
    return "compiled" if builds else "loaded"


def entry_of(source, size=100):
    before = set(store.folder().glob("*"))
    fetch(source, size)
    (entry,) = set(store.folder().glob("*")) - before
    return entry


def test_every_truncation_and_every_changed_byte_is_noticed():
    entry = entry_of("a", size=8)
    whole = entry.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            entry.write_bytes(damaged)
            assert [fetch("a", 8), fetch("a", 8)] == ["compiled", "loaded"]


def huge_file(path):
    path.touch(0o600)
    os.truncate(path, 2**40)


@pytest.mark.parametrize(
    "plant",
    [os.mkfifo, huge_file, lambda path: path.symlink_to("/dev/zero"), lambda path: path.symlink_to(path)],
)
def test_a_foreign_entry_is_replaced(plant):
    (entry := entry_of("a")).unlink()
    plant(entry)
    assert [fetch("a"), fetch("a")] == ["compiled", "loaded"]


def test_swapped_entries_are_not_loaded():
    first, second = entry_of("a"), entry_of("b")
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])
    assert [fetch("a"), fetch("b")] == ["compiled", "compiled"]


def test_a_kill_in_mid_write_leaves_no_entry(folder):
    script = """
import resource
def limit_files(event, arguments):
    if event == "tempfile.mkstemp" and arguments[0].endswith(".draft"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
sys.addaudithook(limit_files)
show(5)
"""
    processes.finish(processes.start(PROGRAM + script), status=-signal.SIGXFSZ)
    (draft,) = folder.iterdir()
    assert (draft.suffix, draft.stat().st_size) == (".draft", 1000)
    output, log = processes.run(PROGRAM + "show(5)")
    assert (output, log.count("compiled k")) == ("5", 1)

    assert draft.exists()  # its writer could still be at work
    os.utime(draft, (0, 0))
    fetch("a")
    assert not draft.exists()


def test_a_full_disk_costs_only_the_compile(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        outcomes = [fetch("a"), fetch("a")]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (outcomes, list(folder.iterdir())) == (["compiled", "compiled"], [])


@pytest.fixture
def ordinary_users_folder(monkeypatch):
    """Root may write anywhere, so it is someone else for a while."""
    user = os.geteuid()
    fetch("imports what it needs")
    os.seteuid(user or 65534)
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            monkeypatch.setenv("CUBEPACK_CACHE_DIR", folder)
            yield Path(folder)
    finally:
        os.seteuid(user)


def test_a_read_only_folder_is_still_read(ordinary_users_folder):
    fetch("a")
    ordinary_users_folder.chmod(0o500)
    assert [fetch("a"), fetch("b"), fetch("b")] == ["loaded", "compiled", "compiled"]
    ordinary_users_folder.chmod(0)
    assert fetch("a") == "compiled"


def test_a_file_in_place_of_the_folder_is_left_alone(folder):
    folder.write_text("mine")
    folder.chmod(0o600)
    assert [fetch("a"), fetch("a"), folder.read_text()] == ["compiled", "compiled", "mine"]


def test_racing_processes_all_run_the_right_code(folder):
    script = """
import multiprocessing
context = multiprocessing.get_context("fork")
barrier = context.Barrier(8)
racers = [context.Process(target=lambda: (barrier.wait(), show(5))) for _ in range(8)]
[racer.start() for racer in racers]
[racer.join() for racer in racers]
"""
    output, log = processes.run(PROGRAM + script)
    assert "".join(output.split()) == "5" * 8, log
    assert [entry.suffix for entry in folder.iterdir()] == [".kernel"]
    assert processes.run(PROGRAM + "show(5)") == ("5", "")


def test_only_its_user_can_reach_the_cache(folder):
    mask = os.umask(0)
    try:
        entry = entry_of("a")
    finally:
        os.umask(mask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, entry)] == [0o700, 0o600]


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_neither_read_nor_written(folder, mode):
    entry = entry_of("a")
    folder.chmod(mode)
    with pytest.warns(RuntimeWarning, match="another user could write"):
        assert [fetch("a"), fetch("b")] == ["compiled", "compiled"]
    assert list(folder.iterdir()) == [entry]


def test_an_entry_that_others_can_write_is_not_loaded():
    entry_of("a").chmod(0o606)
    assert [fetch("a"), fetch("a")] == ["compiled", "loaded"]


def test_another_users_cache_is_not_loaded(ordinary_users_folder, monkeypatch):
    fetch("a")
    other = os.geteuid() + 1
    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="another user"):
        patch.setattr(os, "geteuid", lambda: other)
        assert fetch("a") == "compiled"


def test_the_folder_never_lands_in_the_working_directory(monkeypatch):
    monkeypatch.delenv("CUBEPACK_CACHE_DIR")
    monkeypatch.setenv("HOME", "/home/someone")
    for given, expected in [("/var/mine", "/var/mine"), ("relative", "/home/someone/.cache")]:
        monkeypatch.setenv("XDG_CACHE_HOME", given)
        assert store.folder() == Path(expected, "cubepack")
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert store.folder().parent == Path(tempfile.gettempdir())


def test_the_least_recently_used_entries_make_room(folder, monkeypatch):
    monkeypatch.setenv("CUBEPACK_CACHE_MB", "0.25")
    for age, source in enumerate("ab"):
        os.utime(entry_of(source, 100_000), (age, age))
    (folder / ("0" * 64 + ".kernel")).mkdir()
    (notes := folder / "notes.txt").write_bytes(bytes(1 << 20))
    assert [fetch(source, 100_000) for source in "ac"] == ["loaded", "compiled"]
    assert fetch("too large to keep", 300_000) == "compiled"
    assert sum(status.st_size for _, status in store.entries()) <= 2**18
    assert [fetch(source, 100_000) for source in "acb"] == ["loaded", "loaded", "compiled"]
    assert notes.exists()


@pytest.mark.parametrize("size", ["1GB", "nan", "-1"])
def test_a_size_that_is_no_bound_is_refused(size, monkeypatch):
    monkeypatch.setenv("CUBEPACK_CACHE_MB", size)
    with pytest.raises(ValueError, match="CUBEPACK_CACHE_MB"):
        fetch("a")


def test_the_command_line_clears_only_entries(folder):
    def clear():
        command = [sys.executable, "-m", "cubepack", "--clear-cache"]
        return subprocess.check_output(command, cwd=processes.ROOT, text=True)

    assert clear() == f"removed 0 entries from {folder}\n"
    fetch("a"), fetch("b")
    (folder / "notes.txt").touch()
    assert clear() == f"removed 2 entries from {folder}\n"
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_code_built_for_another_processor_is_not_loaded():
    script = """
import builtins, io, re
def open_elsewhere(path, *args, open=open, **kwargs):
    file = open(path, *args, **kwargs)
    if path != "/proc/cpuinfo":
        return file
    with file:
        return io.StringIO(re.sub(sys.argv[1], lambda match: match[0] + "1", file.read()))
builtins.open = open_elsewhere
show(5)
"""
    patterns = ["matches nothing", r"MHz.*", r"(flags|Features)\s*:.*"]
    logs = [processes.run(PROGRAM + script, pattern)[1] for pattern in patterns]
    assert [log.count("compiled k") for log in logs] == [1, 0, 1]


def test_a_large_folder_is_seldom_listed_and_still_keeps_near_its_limit(monkeypatch):
    monkeypatch.setenv("CUBEPACK_CACHE_MB", "1")
    listings, entries = [], store.entries
    for number in range(400):
        fetch(str(number), 1000)
    monkeypatch.setattr(store, "entries", lambda: listings.append(1) or entries())
    for number in range(400, 2000):
        fetch(str(number), 1000)
    assert 0 < len(listings) < 160
    assert sum(status.st_size for _, status in entries()) < 1.1 * 2**20
