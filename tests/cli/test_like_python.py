"""`rnnguard run` against `python` itself. None of these scripts imports torch."""

import os
import py_compile
import re
import subprocess
import sys
import zipapp

import pytest

SUMMARY = re.compile(
    r"rnnguard: no findings, but no layer was checked.*\n(  not checked: .*\n)?"
    r"  the script never imported torch\n"
)
INTROSPECTION = """
    import pickle, sys
    class Thing: pass
    print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name, sorted(globals()))
    print(type(__loader__).__name__, type(pickle.loads(pickle.dumps(Thing()))), sys.stdin.read(), sys.exc_info())
"""
ENDINGS = {
    "empty": "",
    "status": "import sys; sys.exit(3)",
    "message": "raise SystemExit('gave up')",
    "syntax": "x = (",
    "chained": "try:\n    1 / 0\nexcept Exception:\n    raise KeyError('k')",
    "interrupt": "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nfinally:\n    print('finally')",
    "excepthook": "import sys\nsys.excepthook = lambda *error: print(error[1])\n1 / 0",
    "late": "import atexit, threading\natexit.register(print, 'exit')\nthreading.Timer(0.05, print, ['late']).start()",
    "thread": "import threading\nthreading.Thread(target=lambda: 1 / 0, name='t').start()",
    "own temp folder": "import os, tempfile\nos.environ['TMPDIR'] = os.getcwd()\nprint(tempfile.gettempdir())",
    "stderr replaced": "import io, sys\nsys.stderr = io.StringIO()",
    "spawn": "import multiprocessing as m\ndef f(): print('child')\n"
    "if __name__ == '__main__':\n    m.get_context('spawn').Process(target=f).start()",
}


def assert_alike(shell, *arguments, **options):
    plain, watched = shell.python(*arguments, **options), shell.rnnguard("run", *arguments, **options)
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout)
    assert SUMMARY.subn("", watched.stderr) == (plain.stderr, 1)
    return plain


@pytest.mark.parametrize("target", ["app/main.py", "-m app.main", "-m app", "app", "app.pyz", "main.pyc"])
def test_the_script_sees_what_it_would_under_python(shell, target):
    for name in ("app/main.py", "app/__main__.py"):
        shell.write(name, INTROSPECTION)
    zipapp.create_archive(shell.folder / "app", shell.folder / "app.pyz")
    py_compile.compile(shell.folder / "app/main.py", shell.folder / "main.pyc")
    assert "typed" in assert_alike(shell, *target.split(), "--help", "--", "-m", "参数", input="typed").stdout


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_script_ends_as_it_would_under_python(shell, ending):
    shell.write("script.py", ENDINGS[ending])
    assert_alike(shell, "script.py")


@pytest.mark.parametrize(("encoding", "cookie"), [("utf-8-sig", ""), ("gbk", "# coding: gbk\n")])
def test_encodings_and_line_ends(shell, encoding, cookie):
    shell.write("script.py", cookie + "print('中文')", encoding, newline="\r\n")
    assert assert_alike(shell, "script.py").stdout == "中文\n"


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("lines", [1, 100_000])
def test_closed_stdout(shell, closed_pipe, lines):
    shell.write("script.py", f"for line in range({lines}): print(line)")
    assert assert_alike(shell, "script.py", stdout=closed_pipe).returncode


def test_closed_stderr(shell, closed_pipe):
    shell.write("script.py", "print('done')")
    result = shell.rnnguard("run", "script.py", stderr=closed_pipe)
    assert (result.returncode, result.stdout) == (0, "done\n")


def test_rule_ends_quietly_at_a_closed_pipe(shell, closed_pipe):
    result = shell.rnnguard("rule", "--all", stdout=closed_pipe)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_full_disk_is_named(shell):
    with open("/dev/full", "w") as full:
        result = shell.rnnguard("rule", stdout=full)
    assert (result.returncode, result.stderr) == (2, "Error: cannot write to stdout: No space left on device\n")


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"], ["rule", "RG101"]])
def test_help_and_rules_import_no_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "rnnguard", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported
    assert "torch" not in imported
