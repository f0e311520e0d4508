"""Correct programs do the same under `rnnguard run` as under `python`. One interpreter runs them all, each way."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from trials import FOLDER, kept

SCRIPT = Path(__file__).with_name("correct_programs.py")
PROGRAMS = re.findall(r"@program\ndef (\w+)", SCRIPT.read_text(encoding="utf-8"))
RUN = ["-m", "rnnguard", "run", "--output-format", "json", "-o", "../report.json"]
EARLIER = ("best.pt", "best.safetensors", "log.csv")
WAYS = {"run": RUN, "as a trial": [*RUN, "--max-steps", "1000"]}


def by_program(output):
    return {name: lines for name, *lines in map(str.splitlines, re.split(r"^== ", output, flags=re.MULTILINE)[1:])}


def observe(root, arguments):
    folder = root / "work"
    folder.mkdir()
    for name in EARLIER:
        (folder / name).write_text("earlier work\n")
    done = subprocess.run([sys.executable, *arguments, SCRIPT], cwd=folder, capture_output=True, text=True, timeout=300)
    stderr = re.split(r"^rnnguard: ", done.stderr, flags=re.MULTILINE)[0]
    files = {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}
    return SimpleNamespace(
        status=done.returncode, stdout=by_program(done.stdout), stderr=by_program(stderr), files=files, root=root
    )


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    result = observe(tmp_path_factory.mktemp("plain"), [])
    assert (result.status, list(result.stdout)) == (3, PROGRAMS), result.stderr
    return result


@pytest.fixture(scope="module", params=WAYS)
def watched(tmp_path_factory, request):
    return observe(tmp_path_factory.mktemp("watched"), WAYS[request.param])


def test_output_warnings_calls_and_random_state(plain, watched):
    for name in PROGRAMS:
        assert watched.stderr[name] == plain.stderr[name], name
        assert watched.stdout[name] == plain.stdout[name], name


def test_status_and_files(plain, watched):
    """A trial writes the same files, and then moves them away."""
    files = watched.files
    if files.pop(FOLDER, None) is not None:
        assert files == dict.fromkeys(EARLIER, b"earlier work\n")
        files |= kept(watched.root / "work", "written")
    assert (watched.status, files.keys()) == (plain.status, plain.files.keys())
    assert [name for name, content in plain.files.items() if files[name] != content] == []


def test_they_were_watched_and_found_correct(watched):
    report = json.loads((watched.root / "report.json").read_text())
    assert report["findings"] == []
    assert any(layer["layout_known"] for layer in report["coverage"]["layers"])
