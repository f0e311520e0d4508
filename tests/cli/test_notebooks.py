"""Notebooks: run from the command line, and watched in a real kernel."""

import json
import re
import sys

import pytest

pytest.importorskip("IPython")

MODEL = """

import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = torch.nn.GRU(3, 5)
    def forward(self, x):
        return self.gru(x)[0]
"""
TRAIN = "batch_size, seq_len = 4, 7\nout = Net()(torch.randn(batch_size, seq_len, 3))\n"


def write_notebook(shell, *sources, name="book.ipynb"):
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    shell.write(f"work/{name}", json.dumps({"cells": [{"cell_type": "markdown", "source": "# Title"}, *cells]}))
    return shell.folder / "work" / name


@pytest.fixture(autouse=True)
def own_ipython_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))


def test_run_gives_places_by_cell_and_repairs_them(shell):
    shell.write("work/helper.py", "import os\nHERE = os.path.basename(os.getcwd())")
    first = "%load_ext rnnguard\n%env SEED=1\nimport helper\nprint(helper.HERE)"
    book = write_notebook(shell, first, MODEL, "%%time\n" + TRAIN, name="book.IPYNB")
    before = book.read_text()
    done = shell.rnnguard("run", "--fix", "work/book.IPYNB")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "work")
    assert done.stderr.count("[RG101]") == 1
    for place in ("--> work/book.IPYNB:cell 3:9:25", "at book.IPYNB:cell 4:3", "(GRU) at work/book.IPYNB:cell 3:9"):
        assert place in done.stderr
    assert book.read_text() == before.replace("GRU(3, 5)", "GRU(3, 5, batch_first=True)")


@pytest.mark.parametrize(("source", "error"), [("x = 1\nx / 0", "ZeroDivisionError"), ("x = 1\nx +", "SyntaxError")])
def test_an_error_ends_the_run_at_its_cell(shell, source, error):
    book = write_notebook(shell, source, "print('later')")
    before = book.read_bytes()
    done = shell.rnnguard("run", "work/book.ipynb")
    assert (done.returncode, done.stdout, book.read_bytes()) == (1, "", before)
    assert re.findall(r'File ".*/(.*)", line (\d+)', done.stderr) == [("book.ipynb:cell 2", "2")]
    assert f"ended with {error}" in done.stderr and source.splitlines()[1] in done.stderr


@pytest.fixture
def run_cell(tmp_path):
    """Gives what appears under a cell."""
    manager = pytest.importorskip("jupyter_client").KernelManager(transport="ipc", ip=str(tmp_path / "socket"))
    pytest.importorskip("ipykernel")
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=120)

    def run(source):
        messages = []
        client.execute_interactive(source, output_hook=messages.append, timeout=120)
        contents = [message["content"] for message in messages]
        return "".join(each.get("text") or "\n".join(each.get("traceback", ())) for each in contents)

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_kernel_shows_each_finding_under_its_cell(run_cell):
    assert run_cell("%load_ext rnnguard\nimport sys\nprint('torch' in sys.modules)") == "False\n"
    assert run_cell(MODEL.lstrip()) == ""
    for _ in range(2):
        shown = run_cell(TRAIN)
        assert "--> Cell In[2]:7:25" in shown and "change Cell In[2]:5 to" in shown
    assert run_cell("1 + 1") == ""

    run_cell(MODEL.lstrip().replace("gru(x)[0]", "gru(\n x\n)[0]  # rnnguard: ignore[RG101]"))
    assert "RG101" not in run_cell(TRAIN)
    run_cell(MODEL.lstrip().replace("GRU(3, 5)", "GRU(3, 5, batch_first=True)"))
    assert run_cell(TRAIN).startswith("rnnguard: no findings\n")

    padded = "torch.nn.utils.rnn.pad_sequence([torch.ones(n, 3) for n in (4, 2, 3)])"
    run_cell(f"steps = {padded}")
    assert "RG101" in run_cell("Net()(steps);")  # what an earlier cell showed still counts

    run_cell("%unload_ext rnnguard")
    assert run_cell("Net()(steps);") == ""
    shown = run_cell(
        f"import rnnguard\nnet = rnnguard.guard(Net(), 'time batch feature')\nsteps = {padded}\nnet(steps)"
    )
    assert shown.startswith("Cell In[14], line 4: net(steps)\nCell In[8], line 7: return self.gru")
    assert "ShapeError: error[RG101]" in shown and ".py" not in shown
