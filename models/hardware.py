"""Where training runs: the device, its precision, and the other processes under `torchrun`."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import nn

from .errors import TrainerError, TrainerWarning
from .settings import Settings

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Worker:
    """This process: number `rank` of `count`, which all train one model."""

    device: torch.device
    rank: int = 0
    count: int = 1

    def average(self, value: float) -> float:
        """The mean over all workers, so that they report, and stop, as one."""
        if self.count == 1:
            return value
        total = torch.tensor(value, device=self.device)
        dist.all_reduce(total)
        return total.item() / self.count

    def do_once(self, action: Callable[[], object]) -> None:
        """The first worker acts while the others wait. If it is refused, they all are."""
        refusal: list[str | None] = [None]
        if self.rank == 0:
            try:
                action()
            except TrainerError as error:
                refusal = [str(error)]
        if self.count > 1:
            dist.broadcast_object_list(refusal)
        if refusal[0] is not None:
            raise TrainerError(refusal[0])


@contextmanager
def join_workers(device_name: str) -> Iterator[Worker]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield Worker(choose_device(device_name))
        return
    device = torch.device("cpu")
    if _wants_gpu(device_name):
        index, gpus = int(os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
        if index >= gpus:
            raise TrainerError(f"there are more processes than GPUs ({gpus}); start fewer, or pass --device cpu")
        device = torch.device("cuda", index)
        if fault := _fault_of(device):  # one worker cannot move to the CPU while the others wait on their GPUs
            raise TrainerError(f"{fault}; leave it out of CUDA_VISIBLE_DEVICES, or pass --device cpu")
        torch.cuda.set_device(device)
    ours = not dist.is_initialized()
    if ours:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Worker(device, dist.get_rank(), dist.get_world_size())
    finally:
        if ours:
            dist.destroy_process_group()


def choose_device(name: str) -> torch.device:
    """The current GPU or else the first that works, and for `auto` the CPU if none does."""
    if not _wants_gpu(name):
        return torch.device("cpu")
    device, faults = torch.device("cpu"), []
    for index in dict.fromkeys([torch.cuda.current_device(), *range(torch.cuda.device_count())]):
        if fault := _fault_of(torch.device("cuda", index)):
            faults.append(fault)
        else:
            device = torch.device("cuda", index)
            break
    if name == "cuda" and device.type == "cpu":
        raise TrainerError(f"{faults[0]}; pass --device cpu")
    if faults:
        warnings.warn(f"{faults[0]}; using {device} instead", TrainerWarning, stacklevel=3)
    return device


def _wants_gpu(name: str) -> bool:
    if name not in ("auto", "cpu", "cuda"):
        raise TrainerError(f"--device must be auto, cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        reason = "no GPU is visible" if torch.backends.cuda.is_built() else "this PyTorch was built without it"
        raise TrainerError(f"CUDA is not available: {reason}; pass --device cpu")
    return name != "cpu" and torch.cuda.is_available()


def _fault_of(gpu: torch.device) -> str | None:
    """Tries the GPU, since `is_available` is also true of one that this build of PyTorch has no code for."""
    with torch.random.fork_rng(devices=[]):
        layer = nn.LSTM(1, 1)
    try:
        layer.to(gpu)  # starts cuDNN, which has demands of its own
        next(layer.parameters()).sum().item()  # runs a kernel, and waits for it
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        return f"this PyTorch cannot use GPU {gpu.index} ({cause})"
    return None


def choose_precision(settings: Settings, device: torch.device) -> str:
    """Half precision only where the hardware has instructions for it: emulated, it is slower than fp32."""
    if settings.precision != "auto":
        return settings.precision
    if device.type == "cuda":
        # fp16 with loss scaling, because cuDNN's recurrent layers have it on every GPU with tensor cores.
        return "fp16" if torch.cuda.get_device_capability(device) >= (7, 0) else "fp32"
    features: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()  # older PyTorch cannot tell
    return "bf16" if features.get("avx512_bf16") or features.get("amx_bf16") else "fp32"


def needs_loss_scaling(precision: str, device: torch.device) -> bool:
    """Whether any gradient is fp16, in which small ones underflow.

    Under autocast, cuDNN's recurrent layers run in fp16 even when bf16 is asked for: see PyTorch's AutocastRNN.cpp.
    """
    return precision == "fp16" or (precision == "bf16" and device.type == "cuda")


@contextmanager
def hardware_limits() -> Iterator[None]:
    """Rewords the failures that mean this machine cannot do what the settings ask."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise TrainerError("out of memory; lower --batch-size, --steps or --hidden") from error
        if "could not create a primitive descriptor" in str(error):  # oneDNN, which runs an LSTM on the CPU
            raise TrainerError("this processor cannot run an LSTM in half precision; pass --precision fp32") from error
        raise
