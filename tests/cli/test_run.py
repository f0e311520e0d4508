"""`rnnguard run` on scripts that use torch. Each starts an interpreter, so each checks several things."""

import json
import os
import signal
import subprocess
import sys

import pytest

from rnnguard.report.formats import FORMATS

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")

SWAP = """
import torch
from torch import nn
batch, seq_len = 3, 5
gru = nn.GRU(4, 8)
def swap():
    return gru(torch.zeros(batch, seq_len, 4))[0]
"""


def found(report):
    return [(finding["code"], finding["line"]) for finding in json.loads(report)["findings"]]


def test_a_script_with_several_mistakes(shell):
    script = """
        # coding: gbk
        import os
        os.environ["OMP_NUM_THREADS"] = "1"
        import torch
        from torch import nn
        print(torch.get_num_threads())
        os.chdir("..")
        batch, seq_len = 3, 5
        x, gru = torch.zeros(batch, seq_len, 4), nn.GRU(4, 8)
        for _ in range(2):
            输出, _ = gru(x)
        gru(x)  # 有意如此 # rnnguard: ignore[batch-time-swap]
        for state in torch.zeros(3, 1, 8), torch.zeros(2, 3, 8):
            try:
                gru(x.transpose(0, 1), state)
            except RuntimeError as error:
                print(type(error).__name__)
        nn.LSTM(2, 2)(torch.zeros(7, 6, 2))
    """
    shell.write("job/train.py", script, "gbk", newline="\r\n")
    shell.write("job/pyproject.toml", "[tool.rnnguard]\nignore = ['RG202']", "utf-8-sig", newline="\r\n")
    options = ["--explain", "--max-steps", "5", "--output-format", "json", "-o", "out/report.json"]
    result = shell.rnnguard("run", *options, "job/train.py", env=os.environ | {"OMP_NUM_THREADS": "2"})
    assert (result.returncode, result.stdout) == (1, "1\nRuntimeError\nRuntimeError\n")
    assert found((shell.folder / "out/report.json").read_text()) == [("RG101", 11), ("RG201", 15)]
    assert result.stderr.count("[RG101]") == 1
    assert "train.py:11:17\n   |\n11 |     输出, _ = gru(x)\n   |                   ^ has axes" in result.stderr
    assert "update gate 112" in result.stderr
    assert "rnnguard: 2 findings; also, the layout is unknown at " in result.stderr
    assert "nothing showed the layout: LSTM at job/train.py:18" in result.stderr
    assert "--max-steps was not reached: the script made 0 steps" in result.stderr
    assert "\x1b" not in result.stderr


def test_torchs_own_error_keeps_its_traceback_and_status(shell):
    shell.write(
        "train.py",
        """
        import torch
        try:
            torch.nn.GRU(4, 8)(torch.zeros(5, 3, 4), torch.zeros(3, 1, 8))
        finally:
            torch.nn.CrossEntropyLoss()(torch.zeros(3, 5, 9), torch.zeros(3, 5, dtype=torch.long))
        """,
    )
    plain = shell.python("train.py")
    result = shell.rnnguard("run", "--exit-zero", "--output-format", "concise", "train.py")
    state, loss, rest = result.stderr.split("\n", 2)
    assert state.startswith("train.py:3:46: error[RG201]")
    assert "error[RG301]" in loss
    assert rest.startswith(plain.stderr + "rnnguard: 2 findings")
    assert result.returncode == plain.returncode == 1


def test_threads_and_exit_handlers_count_and_a_document_stands_alone_on_stderr(shell):
    late = """
import atexit, threading
threading.Timer(0.1, swap).start()
atexit.register(lambda: gru(torch.zeros(batch, seq_len, 4)))
"""
    shell.write("train.py", "from rnnguard import verify" + SWAP + late)  # so it is we who import torch first
    result = shell.rnnguard("run", "--explain", "--exit-zero", "--output-format", "json", "train.py")
    assert found(result.stderr) == [("RG101", 7), ("RG101", 11)]
    assert result.returncode == 0


@pytest.mark.parametrize("format", FORMATS)
def test_a_failure_to_start_does_not_stop_the_script_and_is_no_pass(shell, format):
    shell.write("torch.py", "__version__ = '2.4.0'")
    shell.write("train.py", "import torch\nprint('done')")
    result = shell.rnnguard("run", "--exit-zero", "--output-format", format, "-o", "report", "train.py")
    assert (result.returncode, result.stdout) == (2, "done\n")
    assert result.stderr.startswith("rnnguard: nothing was checked, because rnnguard could not start\n")
    report = (shell.folder / "report").read_text()
    assert "nothing was checked" in report and "with torch 2.4.0" in report and "no findings" not in report


def test_a_failure_to_start_does_not_lift_max_steps(shell):
    shell.write("torch.py", "")
    shell.write("log.csv", "kept")
    shell.write("train.py", "log = open('log.csv', 'w')\nimport torch\nprint('trained for days')")
    result = shell.rnnguard("run", "--max-steps", "2", "train.py")
    assert (result.returncode, result.stdout, (shell.folder / "log.csv").read_text()) == (2, "", "kept")


@pytest.mark.parametrize(("flags", "status"), [("", 0), ("--strict", 1), ("--strict --exit-zero", 0)])
def test_strict_fails_a_run_that_checked_nothing(shell, flags, status):
    shell.write("train.py", "")
    result = shell.rnnguard("run", *flags.split(), "--output-format", "json", "train.py")
    document = json.loads(result.stderr)
    assert (result.returncode, document["headline"]) == (
        status,
        "no findings, but no layer was checked",
    )
    assert document["notes"] == ["the script never imported torch"]


@needs_posix
def test_the_report_of_a_killed_run_is_not_clean(shell):
    shell.write("train.py", "import os\nos.kill(os.getpid(), 9)")
    shell.rnnguard("run", "-o", "report.txt", "train.py")
    assert "not checked: the rest of the run, which had not ended" in (shell.folder / "report.txt").read_text()


def test_a_spawned_process_goes_unchecked(shell):
    shell.write(
        "train.py", "import multiprocessing as m\nif __name__ == '__main__': m.get_context('spawn').Process().start()"
    )
    assert "not checked: processes started by spawn" in shell.rnnguard("run", "train.py").stderr


@needs_posix
def test_a_forked_childs_advice_and_coverage_count_and_advice_fails_nothing(shell):
    script = """
        import multiprocessing, torch
        from torch import nn
        batch, seq_len = 3, 5
        def classify():
            out, _ = nn.GRU(4, 8, batch_first=True, bidirectional=True)(torch.zeros(batch, seq_len, 4))
            nn.functional.cross_entropy(nn.Linear(16, 2)(out[:, -1]), torch.zeros(batch, dtype=torch.long)).backward()
        child = multiprocessing.get_context("fork").Process(target=classify)
        child.start()
        child.join()
        nn.GRU(4, 8, batch_first=True)(torch.zeros(batch, seq_len, 4))
    """
    shell.write("train.py", script)
    result = shell.rnnguard("run", "--strict", "--output-format", "json", "-o", "report.json", "train.py")
    document = json.loads((shell.folder / "report.json").read_text())
    assert (result.returncode, document["headline"]) == (0, "no findings and 1 piece of advice")
    assert [each["code"] for each in document["advice"]] == ["RG402"]
    assert [layer["line"] for layer in document["coverage"]["layers"]] == [5, 10]
    assert result.stderr.count("advice[RG402]") == 1


def test_max_steps_after_evaluation_with_spawned_loader_workers_is_clean(shell):
    script = """
        import torch
        from torch.utils.data import DataLoader
        if __name__ == "__main__":
            gru = torch.nn.GRU(3, 8, batch_first=True)
            for x in DataLoader(torch.zeros(64, 7, 3), 8, True, num_workers=1, multiprocessing_context="spawn"):
                with torch.no_grad():
                    gru.eval()(x)
                gru.train()(x)[0].sum().backward()
                with torch.no_grad():
                    for weight in gru.parameters():
                        weight -= 0.1 * weight.grad
    """
    shell.write("train.py", script)
    result = shell.rnnguard("run", "--strict", "--max-steps", "2", "train.py")
    assert result.stderr.startswith("rnnguard: no findings\n")
    assert result.stderr.endswith("stopped after 2 steps, as --max-steps asks\n")  # and no warning of a leak
    assert result.returncode == 0


@needs_posix
def test_the_report_is_complete_while_running_and_after_ctrl_c(shell):
    shell.write("train.py", SWAP + "swap()\nimport time\nprint(flush=True)\nwhile True: time.sleep(0.01)")
    command = [sys.executable, "-m", "rnnguard", "run", "--output-format", "json", "-o", "report.json", "train.py"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run in the background ignores SIGINT, and so would its children.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=shell.folder, **options) as process:
        try:
            process.stdout.readline()
            assert found((shell.folder / "report.json").read_text()) == [("RG101", 6)]
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
    assert "KeyboardInterrupt\nrnnguard: 1 finding" in stderr
    assert found((shell.folder / "report.json").read_text()) == [("RG101", 6)]


EAGER_TO_SAVE = """
import atexit, multiprocessing, signal
def save(*_):
    open("model.pt", "w").write("barely trained")
class SavesWhenCollected:
    __del__ = save
keeper = SavesWhenCollected()
atexit.register(save)
for each in signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2:
    signal.signal(each, save)
def train(workers):
    optimizer = torch.optim.SGD(gru.parameters(), lr=0.1)
    context = "fork" if workers else None
    for step in torch.utils.data.DataLoader(range(100), num_workers=workers, multiprocessing_context=context):
        print(int(step))
        swap().sum().backward()
        optimizer.step()
try:
    START
except BaseException:
    save()
finally:
    save()
"""
IN_A_CHILD = "child = multiprocessing.get_context('fork').Process(target=train, args=[0]); child.start(); child.join()"


@needs_posix
@pytest.mark.parametrize("start", ["train(workers=1)", IN_A_CHILD], ids=["with a loader worker", "in a forked child"])
def test_max_steps_never_reaches_code_that_saves(shell, start):
    shell.write("train.py", SWAP + EAGER_TO_SAVE.replace("START", start))
    shell.write("model.pt", "three days' work")
    result = shell.rnnguard("run", "--max-steps", "3", "train.py")
    assert (result.returncode, result.stdout) == (1, "0\n1\n2\n")
    assert result.stderr.endswith("stopped after 3 steps, as --max-steps asks\n")
    assert "not checked: evaluation, which the script had not reached" in result.stderr
    assert result.stderr.count("rnnguard: 1 finding") == 1
    assert (shell.folder / "model.pt").read_text() == "three days' work"


BUILT_IN_NUMPY = """
import numpy as np, torch
batch_size, seq_len = 4, 7
x = torch.from_numpy(np.zeros((batch_size, seq_len, 3), "float32"))
torch.nn.GRU(3, 5, batch_first={})(x)
"""


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_run_knows_what_lint_reads_in_the_numpy_code(tmp_path, batch_first):
    (tmp_path / "model.py").write_text(BUILT_IN_NUMPY.format(batch_first))
    (tmp_path / "train.py").write_text("import model")
    command = [sys.executable, "-m", "rnnguard", "run", "--strict", "--output-format", "json", "train.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    found = [(each["code"], each["line"]) for each in json.loads(done.stderr)["findings"]]
    assert (done.returncode, found) == ((0, []) if batch_first else (1, [("RG101", 5)]))


HEAD_AT_ZERO = """
import torch
from torch import nn
model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9))
nn.init.zeros_(model[1].weight)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for epoch in range(3):
    for text in torch.utils.data.DataLoader(torch.randint(9, (3, 6)), 3, num_workers=1, multiprocessing_context="fork"):
        nn.functional.cross_entropy(model(text[:, :-1]).mT, text[:, 1:]).backward()
        optimizer.step()
"""


@needs_posix
def test_a_retry_answers_a_check_that_was_already_shared_and_inherited(shell):
    shell.write("train.py", HEAD_AT_ZERO)
    result = shell.rnnguard("run", "--strict", "--output-format", "json", "train.py")
    checks = json.loads(result.stderr)["coverage"]["checks"]
    assert (result.returncode, {each["result"] for each in checks}) == (0, {"held"})
    assert set(checks[0]) == {"name", "result", "reason", "path", "cell", "line"}


def test_strict_in_the_configuration_can_be_adopted(shell):
    shell.write("pyproject.toml", "[tool.rnnguard]\nstrict = true")
    shell.write("a.py", "import torch\ntorch.nn.GRU(3, 8)(torch.ones(4, 7, 3))\n")
    runs = [shell.rnnguard("run", *flags, "a.py") for flags in ([], ["--no-strict"], ["--add-ignore"], [])]
    assert [each.returncode for each in runs] == [1, 0, 0, 0]
    assert "nothing showed the layout" in runs[-1].stderr
