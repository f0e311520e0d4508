"""Training in other processes: under torchrun, and killed."""

import os
import socket
import subprocess
import sys

import pytest
import torch
from rnnguard_models import TrainerError, generate, load


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_gloo_ranks_under_torchrun_learn_what_one_process_does(train, flags, tmp_path):
    same = {"dropout": 0, "input_dropout": 0, "weight_dropout": 1e-12}
    same |= {"batching": "sequential", "optimizer": "sgd", "learning_rate": 1, "hide_rare": 1}
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    options = [*flags, *(f"--{name.replace('_', '-')}={value}" for name, value in same.items())]
    result = subprocess.run(
        [*torchrun, "-m", "rnnguard", "train", f"--out={tmp_path / 'shared'}", *options],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert result.returncode == 0, result.stderr
    assert "on 2 x cpu" in result.stdout
    assert result.stdout.count("epoch 2/2") == 1

    shared, alone = load(tmp_path / "shared"), train(**same)
    torch.testing.assert_close(shared.model.state_dict(), alone.model.state_dict())
    assert shared.history[-1].loss == pytest.approx(alone.history[-1].loss, rel=1e-5)


def test_a_run_holds_its_folder_until_a_kill_which_leaves_a_usable_checkpoint(train, flags, tmp_path):
    command = [sys.executable, "-m", "rnnguard", "train", f"--out={tmp_path / 'run'}", *flags, "--epochs=100000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.split()[:2] == ["epoch", "2/100000"] for line in process.stdout)
            with pytest.raises(TrainerError, match="another run is training"):
                train(overwrite=True)
        finally:
            process.kill()
    run = load(tmp_path / "run")
    assert generate(run, "the", length=3)[0].startswith("the")
    assert len(train(resume=True, epochs=len(run.history) + 1).history) == len(run.history) + 1 >= 3
