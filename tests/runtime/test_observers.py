"""The program's hooks, profilers and debuggers see the program, and none of our experiments."""

import cProfile
import pstats
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext

import pytest
import torch
from programs import line_of
from torch import nn
from torch.autograd import graph
from torch.nn import functional as F
from torch.nn.modules.module import register_module_forward_hook
from torch.nn.utils.rnn import pad_sequence
from torch.utils._python_dispatch import TorchDispatchMode

import rnnguard
from rnnguard.runtime.state.owners import TRAMPOLINE


def step(embed, gru):
    tokens = pad_sequence([torch.arange(1, length) for length in (9, 3, 5, 2)], batch_first=True)
    F.cross_entropy(gru(embed(tokens))[0][:, -1], torch.tensor([0, 1, 1, 0])).backward()


def train(steps):
    model = nn.ModuleList([nn.Embedding(9, 3), nn.GRU(3, 2, batch_first=True)])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(steps):
        step(*model)
        optimizer.step()
    return model[0].weight.tolist()


def saved_tensor_hooks(seen):
    return graph.saved_tensors_hooks(
        lambda x: seen.update(["pack"]) or x + 0.01 * torch.rand(()) if x.is_floating_point() else x,
        lambda x: seen.update(["unpack"]) or x,
    )


def forbidden_saved_tensor_hooks(seen):
    return graph.disable_saved_tensors_hooks("not here")


def module_hooks(seen):
    return register_module_forward_hook(lambda module, *_: seen.update([type(module)]))


def dispatch_mode(seen):
    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.update([func])
            return func(*args, **(kwargs or {}))

    return Counting()


@contextmanager
def anomaly_detection(seen):
    with torch.autograd.set_detect_anomaly(True), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.fx.traceback, "format_stack", lambda: seen.update(["node"]) or [])
        yield


@contextmanager
def torch_profiler(seen):
    with torch.autograd.profiler.profile() as profile:
        yield
    seen.update(event.name for event in profile.function_events)


@contextmanager
def python_profiler(seen):
    with cProfile.Profile() as profile:
        yield
    stats = pstats.Stats(profile).stats.items()
    seen.update({name: row[0] for (path, _, name), row in stats if path == __file__ and name in ("train", "step")})


@contextmanager
def debugger(seen):
    """Counts how often a breakpoint would be met."""

    def trace(frame, event, _):
        if event == "line" and frame.f_lineno == BREAKPOINT:
            seen.update([frame.f_code.co_name])
        return trace if frame.f_code.co_filename == __file__ else None

    previous = sys.gettrace()
    sys.settrace(trace)
    yield
    sys.settrace(previous)


BREAKPOINT = line_of(step, "cross_entropy")
HOOKS = saved_tensor_hooks, forbidden_saved_tensor_hooks, module_hooks, dispatch_mode, anomaly_detection


@pytest.mark.parametrize("observer", [*HOOKS, torch_profiler, python_profiler, debugger])
def test_an_observer_sees_the_same(observer):
    outcomes = []
    for context in (nullcontext, rnnguard.watch):
        torch.manual_seed(0)
        seen = Counter()
        with context() as report, observer(seen):
            weights = train(12 if observer in (python_profiler, debugger) else 1)  # these go on into untraced steps
        outcomes.append((seen, weights, torch.rand(1).item()))
    assert outcomes[1] == outcomes[0]
    assert (seen or observer is forbidden_saved_tensor_hooks) and TRAMPOLINE not in seen
    assert [finding.code for finding in report.findings] == ["RG601"]  # so there were replays
