"""Two ranks of DistributedDataParallel on gloo, over the loopback interface."""

import json
import os
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="names the loopback interface")

SCRIPT = """
    import sys, time
    import torch
    import torch.distributed as dist
    from torch import nn
    from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(4, 8, batch_first=sys.argv[1] == "correct")
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            return self.head(self.gru(x)[0][:, -1])

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    with open("log.csv", "a" if rank else "w") as log:
        log.write("started")
    if sys.argv[1] == "swapped":  # and on each rank a mistake of its own
        try:
            nn.GRU(4, 8)(torch.zeros(5, 3, 4), torch.zeros(3, 1, 8) if rank else torch.zeros(2, 3, 8))
        except RuntimeError:
            pass
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(24, 5, 4), torch.randint(2, (24,)))
    model = nn.parallel.DistributedDataParallel(Net())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    try:
        for x, y in DataLoader(data, batch_size=3, sampler=DistributedSampler(data)):
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    finally:
        sys.stdout.write(f"rank {rank} saves at loss {loss.item()}\\n")
    dist.barrier()
    dist.destroy_process_group()
    time.sleep(0.5)  # even without rnnguard, a thread of gloo's aborts if it is still tidying up when Python ends
"""
TORCHRUN = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"


@pytest.fixture
def torchrun(shell, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    shell.write("train.py", SCRIPT)
    return lambda arguments: shell.python(*f"{TORCHRUN} --local-addr 127.0.0.1 {arguments}".split())


def test_each_finding_is_shown_once_and_the_report_holds_every_ranks(shell, torchrun):
    result = torchrun("-m rnnguard run --output-format json -o report.json train.py swapped")
    assert result.returncode == 1
    assert result.stdout.count("saves") == 2
    for once in ("[RG101]", "--> train.py:14:35", "[RG201]", "[RG202]", "rnnguard: 3 findings"):
        assert result.stderr.count(once) == 1, result.stderr
    (report,) = shell.folder.glob("*.json")
    assert sorted(each["code"] for each in json.loads(report.read_text())["findings"]) == ["RG101", "RG201", "RG202"]
    assert json.loads(report.read_text())["coverage"]["skipped"] == []


def test_the_correct_twin_is_undisturbed(torchrun):
    plain, watched = torchrun("train.py correct"), torchrun("-m rnnguard run train.py correct")
    assert watched.returncode == plain.returncode == 0
    assert sorted(watched.stdout.splitlines()) == sorted(plain.stdout.splitlines())
    assert watched.stderr.count("rnnguard: no findings\n  sizes and layout checked: `self.gru`") == 1


def test_max_steps_stops_every_rank_before_it_saves(shell, torchrun):
    shell.write("log.csv", "kept")
    result = torchrun("-m rnnguard run --max-steps 2 train.py correct")
    assert (result.returncode, "saves" in result.stdout) == (0, False)
    assert result.stderr.count("stopped after 2 steps") == 1
    assert (shell.folder / "log.csv").read_text() == "kept"
    assert not list(shell.folder.glob(".rnnguard-trials/unfinished*"))


def test_files_are_put_back_when_one_rank_crashes_and_torchrun_ends_the_other(shell, torchrun):
    script = """
        import os, time
        open("log.csv", "w").close()
        if os.environ["RANK"] == "1":
            open("waiting", "w").close()
            time.sleep(100)
        while not os.path.exists("waiting"):
            time.sleep(0.01)
        1 / 0
    """
    shell.write("crash.py", script)
    shell.write("log.csv", "kept")
    result = torchrun("-m rnnguard run --max-steps 2 crash.py")
    assert result.stderr.count("changed or removed it: log.csv") == 1
    assert ((shell.folder / "log.csv").read_text(), (shell.folder / "waiting").exists()) == ("kept", False)


def test_ranks_that_share_no_launcher_write_reports_of_their_own(shell):
    shell.write("train.py", "")
    for rank in "01":
        shell.rnnguard("run", "-o", "report.txt", "train.py", env=os.environ | {"RANK": rank, "WORLD_SIZE": "2"})
    assert sorted(path.name for path in shell.folder.glob("report*")) == ["report.rank1.txt", "report.txt"]
