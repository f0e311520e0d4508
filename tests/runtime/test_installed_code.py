"""Installed code is not the user's, unless it is what they run."""

import _thread
import importlib.util
import sys
import threading

import pytest
import torch

import rnnguard
from rnnguard.report import installed
from rnnguard.runtime.session import session
from rnnguard.runtime.state.sites import Sites

LAYERS = """\
def recur(layer, x):
    return layer(x)
"""
PROGRAM = """\
import torch, rnnguard
def swap(recur):
    batch_size, seq_len = 4, 7
    recur(torch.nn.GRU(3, 2), torch.ones(batch_size, seq_len, 3))
def watched(recur, reports):
    with rnnguard.watch() as report:
        reports.append(report)
        swap(recur)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "sites", Sites())

    def load(path, source=None):
        path = tmp_path / path
        if source:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source)
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    return load


def blamed(report):
    return [(finding.path.rpartition("/")[2], finding.line) for finding in report.findings]


def blamed_under_own_program(load, layers):
    with rnnguard.watch() as report:
        load("train.py", PROGRAM).swap(layers.recur)
    return blamed(report)


@pytest.mark.parametrize(
    ("path", "place"),
    [
        ("site-packages/anything/layers.py", ("train.py", 4)),
        ("dist-packages/layers.py", ("train.py", 4)),
        ("src/transformers/layers.py", ("layers.py", 2)),  # where an editable install leaves it
    ],
)
def test_the_line_that_called_installed_code_is_blamed(load, path, place):
    assert blamed_under_own_program(load, load(path, LAYERS)) == [place]


def test_an_installers_record_marks_a_folder_of_any_name(load, tmp_path, monkeypatch):
    (tmp_path / "lib-1.dist-info").mkdir()
    (tmp_path / "lib-1.dist-info/RECORD").write_text("lib/layers.py,sha256=x,40\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    assert blamed_under_own_program(load, load("lib/layers.py", LAYERS)) == [("train.py", 4)]


@pytest.mark.parametrize(("link", "place"), [("lib/layers.py", ("train.py", 4)), ("lib", ("layers.py", 2))])
def test_a_linked_file_is_installed_and_a_linked_folder_is_editable(load, tmp_path, link, place):
    load("elsewhere/lib/layers.py", LAYERS)
    (tmp_path / "site-packages" / link).parent.mkdir(parents=True)
    (tmp_path / "site-packages" / link).symlink_to(tmp_path / "elsewhere" / link)
    assert blamed_under_own_program(load, load("site-packages/lib/layers.py")) == [place]


def under_a_command(function, *args):
    """Runs it under nothing but a command that an installer wrote."""
    done = threading.Event()
    command = compile("try: function(*args)\nfinally: done.set()", str(installed._folder("scripts") / "app"), "exec")
    _thread.start_new_thread(exec, (command, {"function": function, "args": args, "done": done}))
    done.wait()


def test_the_installed_package_that_is_run_is_the_users(load, monkeypatch):
    layers, program = load("site-packages/lib/layers.py", LAYERS), load("site-packages/app/train.py", PROGRAM)
    monkeypatch.setitem(sys.modules, "__main__", load("site-packages/app/__main__.py", "pass"))
    with rnnguard.watch() as report:
        program.swap(layers.recur)
    assert blamed(report) == [("train.py", 4)]


def test_so_is_an_installed_program_that_asks_to_be_checked(load):
    layers, program = load("site-packages/lib/layers.py", LAYERS), load("site-packages/app/train.py", PROGRAM)
    under_a_command(program.watched, layers.recur, reports := [])
    assert blamed(*reports) == [("train.py", 4)]


def test_with_no_line_of_the_users_the_librarys_is_named(load):
    layers = load("site-packages/lib/layers.py", LAYERS)
    with rnnguard.watch() as report:
        x = rnnguard.axes(torch.ones(4, 7, 3), "batch time feature")
        under_a_command(layers.recur, torch.nn.GRU(3, 2), x)
    assert blamed(report) == [("layers.py", 2)]
