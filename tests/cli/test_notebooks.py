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

    def run(source, cell_id=None):
        messages = []
        client.session.metadata = {"cellId": cell_id} if cell_id else {}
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


SETUP = "import torch\ngru = torch.nn.GRU(3, 5)\nbatch_size, seq_len = 4, 7"
SWAP = "gru(torch.randn(batch_size,  seq_len, 3))"  # only the names show it; and IPython closes the gap after `%time`
IGNORE = "  # rnnguard: ignore[RG101]"
MAGICS = [
    f"%%time\n\nx = 1\n{SWAP}",
    f"%%time\n  x = 1\n  y = {SWAP}",
    f"x = 1\n%time {SWAP}",
    f"for _ in range(2):\n    y = %time {SWAP}",
    f"def timed(batch_size):\n    %time y = {SWAP}\ntimed(5)",
    f"%%timeit -n 1 -r 1 x = 1\nx + 1\n{SWAP}",
    f"%%timeit -n 1 -r 1 y = {SWAP}\ny[0] + 1",
    f"x = 1\n%timeit -n 1 -r 1 {SWAP}",
    f"%%capture kept\nprint('hidden')\n{SWAP}",
    f"%%capture kept\n%%time\nx = 1\n%time {SWAP}",
    f"%%prun -q\nx = 1\n{SWAP}",
    f"x = 1\n%prun -q {SWAP}",
]


def excerpt(source):
    """How a finding at the argument of `SWAP` starts, after the cell's name."""
    number, line = next(each for each in enumerate(source.split("\n"), 1) if SWAP in each[1])
    return f":{number}:{line.index('torch.randn') + 1}\n  |\n{number} | {line}\n"


def test_a_kernel_places_what_a_magic_runs_in_its_cell(run_cell):
    run_cell("%load_ext rnnguard")
    run_cell(SETUP)
    for at, source in enumerate(MAGICS):
        shown = run_cell(source)
        assert f"--> Cell In[{3 + 2 * at}]{excerpt(source)}" in shown, source
        assert "rnnguard: 1 finding" in shown and "hidden" not in shown, source
        shown = run_cell(source.replace(SWAP, SWAP + IGNORE))
        assert "[RG101]" not in shown and "Error" not in shown, source
    assert run_cell("kept.stdout.count('Wall time') == 2 and print('kept')") == "kept\n"
    assert "2\n" in run_cell("%time z = 1 + 1\nprint(z)") and "ZeroDivisionError" in run_cell("%%time\n1 / 0")
    run_cell("%unload_ext rnnguard")
    assert "<timed exec>" in run_cell("%%time\nimport sys\nprint(sys._getframe().f_code.co_filename)")


def test_run_places_what_a_magic_runs_in_its_cell(shell):
    ignoring = [source.replace(SWAP, SWAP + IGNORE) for source in MAGICS]
    fresh = "gru = torch.nn.GRU(3, 5)"
    write_notebook(shell, SETUP, *(cell for source in MAGICS + ignoring for cell in (source, fresh)), "%rnnguard axes")
    done = shell.rnnguard("run", "--show-axes", "work/book.ipynb")
    for at, source in enumerate(MAGICS):
        assert f"--> work/book.ipynb:cell {3 + 2 * at}{excerpt(source)}" in done.stderr, source
    assert done.stderr.count("[RG101]: ") == len(MAGICS)
    assert f"2 | %time {SWAP}  # (time=4, batch=7, feature=5)" in done.stderr
    assert "here, `--show-axes` shows" in done.stderr and "ended with" not in done.stderr


def test_run_repairs_a_line_after_a_magic(shell):
    built = "import torch\n%time gru = torch.nn.GRU(3,  5)\nbatch_size, seq_len = 4, 7"
    book = write_notebook(shell, built, f"%%prun -q\n{SWAP}")
    before = book.read_text()
    assert shell.rnnguard("run", "--fix", "work/book.ipynb").returncode == 0
    assert book.read_text() == before.replace("GRU(3,  5)", "GRU(3,  5, batch_first=True)")


def test_the_axes_of_the_cells_that_have_run(run_cell):
    run_cell("%load_ext rnnguard")
    assert "no cell has made a tensor" in run_cell("%rnnguard axes")
    assert "write `%rnnguard axes`" in run_cell("%rnnguard axis")
    run_cell(MODEL.lstrip().replace("GRU(3, 5)", "GRU(3, 5, batch_first=True)"))
    run_cell("batch_size = 2\nx = torch.ones(batch_size, 9, 3)", cell_id="data")
    run_cell("batch_size = 4\nx = torch.ones(batch_size, 7, 3)", cell_id="data")
    for _ in range(4):
        run_cell("%%time\nlast = Net()(x)[:, -1]")
    assert run_cell("%rnnguard axes  # all of them").splitlines() == [
        "Cell In[4]",
        "2 | class Net(torch.nn.Module):",
        "6 |     def forward(self, x):",
        "7 |         return self.gru(x)[0]  # (batch=4, time=7, feature=5), (layers=1, batch=4, feature=5)",
        "",
        "Cell In[6]",
        "2 | x = torch.ones(batch_size, 7, 3)  # (batch=4, 7, 3)",
        "",
        "Cell In[10]",
        "2 | last = Net()(x)[:, -1]  # (batch=4, feature=5)",
    ]
    run_cell("%unload_ext rnnguard")
    assert "not found" in run_cell("%rnnguard axes")


def test_cells_have_numbers_where_ipython_keeps_none(run_cell):
    run_cell("get_ipython().compile.format_code_name = None  # as before IPython 8\n%load_ext rnnguard")
    run_cell(SETUP)
    assert f"--> Cell In[3]{excerpt(SWAP)}" in run_cell(SWAP)
