"""What the tests of trials share: a small project, and ways to change it and to end."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from rnnguard.launch.files.fanotify import Fanotify

FOLDER = ".rnnguard-trials"
LARGE = bytes(range(256)) * 8
COMMAND = """
import sys
from rnnguard.launch.files import copies, fanotify, backups, listing
backups.LARGE_BYTES = 1000
{}
from rnnguard.cli import main
main()
"""
NO_FANOTIFY = "fanotify.Fanotify.follow = lambda *_: None"
NO_COPIES = "copies.MOST_FILES = 0"
# All that anyone but root is told.
UNPRIVILEGED = """
import dataclasses, os
events = fanotify.Fanotify.events
fanotify.Fanotify.events = lambda self: (
    each if each.process == os.getpid() else dataclasses.replace(each, process=0) for each in events(self)
)
"""
PROLOGUE = """
import ctypes, os, shutil, signal, sqlite3, subprocess, sys, threading
from pathlib import Path
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
def c_write(name, mode, text):
    if file := libc.fopen(name.encode(), mode.encode()):
        libc.fputs(text.encode(), ctypes.c_void_p(file))
        libc.fclose(ctypes.c_void_p(file))
def pause():
    print("paused", flush=True)
    input()
"""
STEP = """
import torch
weight = torch.ones(1, requires_grad=True)
weight.sum().backward()
with torch.no_grad():
    weight -= weight.grad
raise SystemExit("it went on")
"""
# Each with the exit status. The first is the stop at step N without the seconds that torch takes to import.
ENDINGS = {
    "stopped": ("os.kill(os.getpid(), signal.SIGVTALRM)\nsignal.pause()", 0),
    "at step N": (STEP, 0),
    "exception": ("1 / 0", 1),
    "sys.exit": ("sys.exit(3)", 3),
    "Ctrl-C": ("raise KeyboardInterrupt", -signal.SIGINT),
    "terminated": ("os.kill(os.getpid(), signal.SIGTERM)\nsignal.pause()", -signal.SIGTERM),
    "finished": ("", 0),
    "killed": ("os.kill(os.getpid(), 9)", -9),
}


def require_fanotify(folder):
    notices = Fanotify(folder)
    notices.follow(folder)
    (folder / "probe").touch()
    (folder / "probe").unlink()
    if not list(notices.events()):
        pytest.skip("this system does not say who changed a file")


def make_project(folder):
    (folder / "runs/empty").mkdir(parents=True)
    for parent in (folder, folder / "runs"):
        (parent / "small").write_text(f"work in {parent == folder}")
        (parent / "large").write_bytes(LARGE)
    os.link(folder / "small", folder / "twin")
    (folder / "latest").symlink_to("runs/large")


def snapshot(folder):
    def describe(path):
        if path.is_symlink() or path.is_dir():
            return os.readlink(path) if path.is_symlink() else path.stat().st_mode
        return hash(path.read_bytes()), path.stat().st_mode, path.stat().st_mtime_ns

    paths = (path for path in folder.rglob("*") if FOLDER not in path.parts)
    return {path.relative_to(folder).as_posix(): describe(path) for path in paths}


def kept(folder, kind):
    """The content of each file that trials have left under `written` or `originals`."""
    tops = list(folder.glob(f"{FOLDER}/*/{kind}"))
    files = ((top, path) for top in tops for path in top.rglob("*") if path.is_file())
    return {path.relative_to(top).with_suffix("").as_posix(): path.read_bytes() for top, path in files}


class Project:
    """The script lives beside the working folder, so that the folder holds only what a test puts there."""

    def __init__(self, root):
        self.folder, self.script = root / "project", root / "train.py"
        self.outside = root / "outside"
        make_project(self.folder)
        self.outside.mkdir()

    def command(self, *arguments, setting=""):
        return [sys.executable, "-B", "-c", COMMAND.format(setting), *map(str, arguments)]

    def rnnguard(self, *arguments, setting=""):
        command = self.command(*arguments, setting=setting)
        return subprocess.run(command, cwd=self.folder, input="\n", capture_output=True, text=True, timeout=180)

    def _arguments(self, script, ending):
        self.script.write_text(f"{PROLOGUE}\n{script}\n{ENDINGS[ending][0]}\n")
        return "run", "--max-steps", 1, self.script

    def trial(self, script, ending="stopped", setting=""):
        return self.rnnguard(*self._arguments(script, ending), setting=setting)

    def plainly(self, script):
        command = [sys.executable, "-B", self._arguments(script, "finished")[-1]]
        return subprocess.run(command, cwd=self.folder, input="\n", capture_output=True, text=True, check=True)

    @contextmanager
    def paused_trial(self, script, ending="stopped", setting=""):
        """The body runs while the script is in `pause()`. Afterwards the process has its `stderr` as text."""
        command = self.command(*self._arguments(script, ending), setting=setting)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(command, cwd=self.folder, text=True, **pipes)
        try:
            assert "paused\n" in iter(process.stdout.readline, ""), process.stderr.read()
            yield process
            process.stderr = process.communicate("\n", timeout=180)[1]
        finally:
            process.kill()

    def write(self, name, text):
        path = Path(self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def read(self, name):
        return Path(self.folder, name).read_text()
