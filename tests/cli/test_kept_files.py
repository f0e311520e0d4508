"""A run that `--max-steps` cuts short leaves every file as it was. Most of these drive the protection without torch."""

import os
import random
import shutil
import signal
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links, fork and signals")

LARGE = bytes(range(256)) * 8
LOWER_THE_BAR = "from rnnguard.launch.files import keeper; keeper.LARGE_BYTES = 1000"
PROLOGUE = f"""
{LOWER_THE_BAR}
import os, shutil, sys, threading
from pathlib import Path
from rnnguard.launch.files.protection import Protection
from rnnguard.launch.ranks import Ranks

def cut_short(reason=None):
    files.freeze()
    print(*filter(None, [reason]), *files.put_back(), sep="\\n", file=sys.stderr)
    sys.stdout.flush()
    os._exit(0)

ending = sys.argv[1]
if ending != "unprotected":
    files = Protection(Ranks(0), cut_short)
    files.start()
"""
EPILOGUE = """
if ending == "cut short":
    cut_short()
elif ending == "killed":
    os.kill(os.getpid(), 9)
elif ending == "by itself":
    files.let_stand()
"""
CHANGES = [
    "with open(a, 'w') as f: f.write('new')",
    "with open(a, 'a') as f: f.write('more')",
    "with open(a, 'r+b') as f: f.write(b'edit')",
    "with open(a, 'a+') as f: f.truncate(2)",
    "with open(a, 'x') as f: f.write('only')",
    "with open(os.open(a, os.O_WRONLY | os.O_TRUNC), 'w') as f: f.write('raw')",
    "os.write(os.open(a, os.O_WRONLY | os.O_TRUNC, dir_fd=os.open('runs', os.O_RDONLY)), b'at')",
    "Path(a).write_bytes(b'large' * 300)",
    "Path(a).touch()",
    "os.truncate(a, 3)",
    "os.chmod(a, 0o750)",
    "os.remove(a)",
    "os.rmdir(a)",
    "os.mkdir(a)",
    "os.replace(a, b)",
    "os.link(a, b)",
    "os.symlink(b, a)",
    "shutil.rmtree(a)",
    "shutil.move(a, b)",
    "shutil.copy2(a, b)",
    "shutil.copytree(a, b, symlinks=True, dirs_exist_ok=True)",
]
NAMES = ["small", "large", "twin", "latest", "runs", "runs/small", "runs/large", "runs/empty", "new", "new/small"]


def make_project(folder):
    (folder / "runs/empty").mkdir(parents=True)
    for parent in (folder, folder / "runs"):
        (parent / "small").write_text(f"work in {parent == folder}")
        (parent / "large").write_bytes(LARGE)
    os.link(folder / "small", folder / "twin")
    (folder / "latest").symlink_to("runs/large")


def snapshot(folder, with_times=False):
    def describe(path):
        if path.is_symlink() or path.is_dir():
            return os.readlink(path) if path.is_symlink() else path.stat().st_mode
        return hash(path.read_bytes()), path.stat().st_mode, with_times and path.stat().st_mtime_ns

    return {path.relative_to(folder).as_posix(): describe(path) for path in folder.rglob("*")}


def attempts(steps):
    """Each step may fail. What it raised, and what the script then reads, are printed."""
    return "".join(
        f"a, b = {a!r}, {b!r}\ntry:\n    {change}\n    print(os.path.getsize(a), open(a, 'rb').read(9))\n"
        "except OSError as error:\n    print(type(error))\n"
        for change, a, b in steps
    )


def drive(shell, script, ending):
    return shell.python("-B", "-c", PROLOGUE + script + EPILOGUE, ending)


def assert_kept_and_undisturbed(shell, script):
    results, root = {}, shell.folder
    for ending in ("unprotected", "by itself", "cut short"):
        shell.folder = root / ending
        make_project(shell.folder)
        before = snapshot(shell.folder, with_times=True)
        results[ending] = drive(shell, script, ending)
        assert (results[ending].returncode, results[ending].stdout) == (0, results["unprotected"].stdout)
    assert snapshot(root / "by itself") == snapshot(root / "unprotected")
    after = snapshot(root / "cut short", with_times=True)
    assert {name: after.get(name) for name in before} == before, results["cut short"].stderr
    assert "rnnguard-originals" not in after
    shell.folder = root
    for ending in results:
        shutil.rmtree(root / ending)


def test_each_way_to_change_a_file(shell):
    """Each change has a project of its own, in which it is the first."""
    cases = [(change, a) for change in CHANGES for a in ("small", "large", "latest", "runs")]
    root, results = shell.folder, {}
    script = "".join(
        f"os.chdir({str(number)!r})\n{attempts([(change, a, 'runs/small')])}os.chdir('..')\n"
        for number, (change, a) in enumerate(cases)
    )
    for ending in ("unprotected", "cut short"):
        shell.folder = root / ending
        for number in range(len(cases)):
            make_project(shell.folder / str(number))
        before = snapshot(shell.folder, with_times=True)
        results[ending] = drive(shell, script, ending).stdout, snapshot(shell.folder, with_times=True)
        assert (before.items() <= results[ending][1].items()) is (ending == "cut short")
        shutil.rmtree(shell.folder)
    assert results["cut short"][0] == results["unprotected"][0]


@pytest.mark.parametrize("seed", range(6))
def test_random_sequences_of_changes(shell, seed):
    draw = random.Random(seed)
    changes = [change for change in CHANGES if "copytree" not in change]  # which may never end, inside its own source
    assert_kept_and_undisturbed(shell, attempts((draw.choice(changes), *draw.sample(NAMES, 2)) for _ in range(40)))


@pytest.fixture
def project(shell):
    make_project(shell.folder)
    return shell


@pytest.mark.parametrize(
    "change", ["open('large', 'w')", "open('large', 'a')", "os.remove('large')", "os.rename('large', 'x')"]
)
def test_a_large_file_is_not_copied(project, change):
    number = (project.folder / "large").stat().st_ino
    drive(project, change, "killed")
    assert {path.stat().st_ino for path in project.folder.rglob("*.original")} <= {number}
    assert number in {path.stat().st_ino for path in project.folder.rglob("*")}


def test_a_moved_original_is_not_left_under_its_new_name(project):
    before = snapshot(project.folder)
    notes = drive(project, "os.rename('runs', 'old'); os.rename('large', 'x'); open('fresh', 'w')", "cut short").stderr
    assert snapshot(project.folder).keys() - before.keys() == {"fresh"}
    assert "changed or removed it: runs/small\n" in notes
    assert notes.endswith("new, and left as the script wrote it: fresh\n")


def test_after_a_kill_the_originals_are_in_sight_and_later_runs_say_so(project):
    assert drive(project, "open('large', 'w'); shutil.rmtree('runs')", "killed").returncode == -signal.SIGKILL
    (shelf,) = (project.folder / "rnnguard-originals").iterdir()
    assert (shelf / "large.original").read_bytes() == LARGE
    assert f"runs/small: the original is {shelf / 'runs/small.original'}\n" in (shelf / "README.txt").read_text()
    project.write("large", "newer work")
    project.write("train.py", "open('small', 'w')")
    for flags in ([], ["--max-steps", "1"]):
        stderr = project.rnnguard("run", *flags, "train.py").stderr
        assert f"rnnguard-originals/{shelf.name}/README.txt says which" in stderr
    assert stderr.endswith("the script ended by itself, so its changes to files stand\n")
    assert [(project.folder / name).read_text() for name in ("large", "small")] == ["newer work", ""]
    assert (shelf / "large.original").read_bytes() == LARGE


def test_a_busy_thread_and_a_forked_child(project):
    script = """
if not os.fork():
    os.remove('runs/small')
    os._exit(0)
os.wait()
log, has_written = open('large', 'ab', buffering=0), threading.Event()
def scribble():
    while True:
        log.write(b'x')
        has_written.set()
threading.Thread(target=scribble, daemon=True).start()
has_written.wait()
"""
    before = snapshot(project.folder)
    drive(project, script, "cut short")
    assert snapshot(project.folder) == before


def test_caches_are_left_alone(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    names = ["cache/index", "__pycache__/model.pyc"]
    for name in names:
        project.write(name, "old")
    drive(project, f"for name in {names}: Path(name).write_text('new')", "cut short")
    assert [(project.folder / name).read_text() for name in names] == ["new", "new"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("import types; shutil.disk_usage = lambda _: types.SimpleNamespace(free=0); open('large', 'r+')", "No space"),
        ("os.remove('large'); shutil.rmtree('rnnguard-originals')", "it holds the originals"),
    ],
)
def test_a_change_that_could_not_be_undone_is_never_made(project, script, reason):
    before = snapshot(project.folder)
    project.write("train.py", f"import os, shutil\n{script}\nprint('went on')")
    result = project.rnnguard("run", "--max-steps", "1", "train.py")
    assert (result.returncode, result.stdout) == (2, "")
    assert reason in result.stderr
    assert before.items() <= snapshot(project.folder).items()


def test_ctrl_c_puts_files_back(project):
    before = snapshot(project.folder)
    project.write("train.py", "log = open('small', 'w')\nlog.write('still in its buffer')\nraise KeyboardInterrupt")
    assert "changed or removed it: small\n" in project.rnnguard("run", "--max-steps", "1", "train.py").stderr
    assert before.items() <= snapshot(project.folder).items()


def test_torch_numpy_and_safetensors(shell):
    script = """
        import os, pickle, warnings
        import numpy as np, safetensors, torch
        from safetensors.torch import load_file, save_file
        warnings.simplefilter("ignore", DeprecationWarning)
        assert safetensors.serialize_file is safetensors.torch.serialize_file
        for function in safetensors.serialize_file, torch.save:
            assert pickle.loads(pickle.dumps(function)) is function
        gru, ones = torch.nn.GRU(3, 8), np.ones(4)
        try:
            save_file({"w": torch.ones(2)}, "refused", metadata={"epoch": 3})
        except TypeError as error:
            print(os.path.getsize("refused"), error.__traceback__.tb_next.tb_next)
        torch.save(gru.state_dict(), "a.pt"), torch.save(1, "模型.pt")
        torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(2)), "b.pt")
        save_file({"w": torch.ones(2)}, "c.safetensors")
        np.save("d", ones), np.savez("e", ones), np.savetxt("f.txt", ones), ones.tofile("g.bin")
        np.memmap("h.bin")[:9] = 7
        print(len(torch.load("a.pt")), len(load_file("c.safetensors")), np.load("d.npy").sum(), np.memmap("h.bin")[0])
        gru(torch.zeros(5, 2, 3))[0].sum().backward()
        torch.optim.SGD(gru.parameters(), 0.1).step()
    """
    shell.write("train.py", f"        {LOWER_THE_BAR}{script}")
    names = ["a.pt", "b.pt", "c.safetensors", "d.npy", "e.npz", "f.txt", "g.bin", "h.bin", "模型.pt"]
    for name in (*names, "refused"):
        (shell.folder / name).write_bytes(LARGE)
    before = snapshot(shell.folder, with_times=True)
    result = shell.rnnguard("run", "--max-steps", "1", "-o", "report.txt", "train.py")
    assert (result.returncode, result.stdout) == (0, f"{len(LARGE)} None\n4 1 4.0 7\n"), result.stderr
    assert [line.rpartition(": ")[2] for line in result.stderr.splitlines() if "kept unchanged" in line] == names
    assert "not checked: evaluation" in (shell.folder / "report.txt").read_text()
    (shell.folder / "report.txt").unlink()
    assert snapshot(shell.folder, with_times=True) == before
