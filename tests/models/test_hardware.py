"""Choosing among GPUs, which are imitated."""

import pytest
import torch
from rnnguard_models import TrainerError, TrainerWarning
from rnnguard_models.hardware import choose_device, join_workers, needs_loss_scaling


@pytest.fixture
def gpus(monkeypatch):
    """One entry for each GPU, true if it works."""
    working, move = [], torch.nn.Module.to

    def to(module, device):
        if device.type != "cuda":
            return move(module, device)
        if not working[device.index]:
            raise torch.AcceleratorError("CUDA error: no kernel image is available\nCompile with more")
        return module

    monkeypatch.setattr(torch.nn.Module, "to", to)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(working))
    return working


@pytest.mark.filterwarnings("error")
def test_a_working_gpu_is_taken_without_using_up_random_numbers(gpus):
    gpus += [True, False]
    before = torch.get_rng_state()
    assert choose_device("auto") == torch.device("cuda", 0)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_gpu_that_does_not_work_gives_way_to_one_that_does(gpus):
    gpus += [False, True]
    with pytest.warns(TrainerWarning, match="cannot use GPU 0"):
        assert choose_device("auto") == torch.device("cuda", 1)


def test_auto_falls_back_to_the_cpu_and_cuda_is_refused(gpus, cli, flags, tmp_path):
    gpus += [False]
    cause = "this PyTorch cannot use GPU 0 (CUDA error: no kernel image is available)"
    for command in (["train", "--out", tmp_path, *flags, "--overwrite"], ["generate", tmp_path]):
        result = cli(*command, "--device=auto")
        assert (result.exit_code, result.stderr) == (0, f"notice: {cause}; using cpu instead\n")
        result = cli(*command, "--device=cuda")
        assert (result.exit_code, result.stderr) == (2, f"Error: {cause}; pass --device cpu\n")


def test_a_worker_refuses_its_own_gpu_if_that_does_not_work(gpus, monkeypatch):
    gpus += [True, False]
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.raises(TrainerError, match="cannot use GPU 1"), join_workers("auto"):
        pass


def test_the_loss_is_scaled_wherever_a_layer_runs_in_fp16():
    pairs = [(precision, device) for precision in ("fp32", "bf16", "fp16") for device in ("cpu", "cuda")]
    scaled = {(precision, device) for precision, device in pairs if needs_loss_scaling(precision, torch.device(device))}
    assert scaled == {("fp16", "cpu"), ("fp16", "cuda"), ("bf16", "cuda")}
