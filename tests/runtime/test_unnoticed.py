"""The program must not be able to tell that it is watched: by names, numbers, calls of its own code, or errors."""

import inspect
import pickle
import pickletools
import subprocess
import sys
import traceback
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from programs import SWAP_LINE, Tagger, loader, places, train
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.overrides import TorchFunctionMode
from torch.utils.data import DataLoader

import rnnguard
from rnnguard.runtime import torch_private
from rnnguard.runtime.hooks.patches import HANDLERS, HOOKS

pytestmark = pytest.mark.filterwarnings("ignore")


def plain_and_watched(program):
    outcomes = []
    for context in (nullcontext, rnnguard.watch):
        torch.manual_seed(0)
        with context():
            outcomes.append((program(), torch.rand(1).item()))
    return outcomes


@pytest.mark.parametrize("function", HANDLERS | HOOKS, ids=lambda function: function.__qualname__)
def test_an_intercepted_function_is_still_itself(function):
    def traits():
        return pickle.dumps(function), inspect.signature(function), inspect.getsource(function), function.__doc__

    before = traits()
    with rnnguard.watch():
        assert pickle.loads(before[0]) is function
        assert traits() == before


def test_the_one_added_method_pickles_without_us():
    with rnnguard.watch():
        stored = pickle.dumps(torch.jit.ScriptModule.__call__)
        assert pickle.loads(stored) is torch.jit.ScriptModule.__call__
    assert "rnnguard" not in str([argument for _, argument, _ in pickletools.genops(stored)])
    assert pickle.loads(stored) is nn.Module.__call__


class Encoder(nn.TransformerEncoder):
    def forward(self, x, src_key_padding_mask):
        return super().forward(x, src_key_padding_mask=src_key_padding_mask)


@pytest.mark.parametrize("kind", [nn.TransformerEncoder, Encoder])
@pytest.mark.parametrize("method", ["__call__", "forward"])
def test_attention_keeps_its_fused_path(kind, method):
    @torch.no_grad()
    def program():
        encoder = kind(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).eval()
        padding = torch.arange(5) >= torch.tensor([[5], [3]])
        return getattr(encoder, method)(torch.randn(2, 5, 8), src_key_padding_mask=padding).tolist()

    plain, watched = plain_and_watched(program)
    assert watched == plain and plain[0][1][-1] == [0] * 8


def test_a_recurrent_layer_inside_attention_is_still_checked():
    layer = nn.TransformerEncoderLayer(4, 2, 4, activation=lambda x: gru(x, torch.zeros(2, 3, 4))[0]).eval()
    gru = nn.GRU(4, 4)
    with rnnguard.watch() as report, pytest.raises(RuntimeError):
        layer(torch.ones(5, 3, 4))
    assert [finding.code for finding in report.findings] == ["RG202"]


def test_no_argument_is_lost_on_the_way_through_the_mode():
    def program():
        x, y, weight = torch.rand(3, 4)
        losses = F.l1_loss, F.mse_loss, F.huber_loss
        weighted = [each for each in losses if "weight" in inspect.signature(each).parameters]
        out = torch.zeros(2, 2)
        torch.chain_matmul(torch.ones(2, 2), torch.ones(2, 2), out=out)
        return [loss(x, y, weight=weight).item() for loss in weighted], out.tolist()

    plain, watched = plain_and_watched(program)
    assert watched == plain


def test_a_losss_warning_names_the_line_that_called_it():
    def program():
        with pytest.warns(UserWarning, match="target size") as caught:
            F.mse_loss(torch.ones(3, 1), torch.ones(3))
            with torch.device("cpu"):
                F.mse_loss(torch.ones(3, 1), torch.ones(3))
        return caught[0].filename, caught[0].lineno, len(caught)

    plain, watched = plain_and_watched(program)
    assert watched == plain and plain[0][0] == __file__


def test_a_distributions_warning_names_the_line_that_made_it():
    class Bare(torch.distributions.Distribution):
        pass

    def program():
        with pytest.warns(UserWarning, match="arg_constraints") as caught:
            Bare(validate_args=True)
        return caught[0].filename, caught[0].lineno

    plain, watched = plain_and_watched(program)
    assert watched == plain


class Scored(nn.Module):
    def forward(self, logits, targets):
        return F.cross_entropy(logits, targets) + F.mse_loss(logits, logits * 2)


@pytest.mark.parametrize(
    "convert",
    [torch.jit.script, torch.fx.symbolic_trace, lambda model: torch.compile(model, backend="eager", fullgraph=True)],
    ids=["script", "fx", "compile"],
)
def test_a_loss_can_still_be_compiled(convert):
    plain, watched = plain_and_watched(lambda: convert(Scored())(torch.rand(4, 3), torch.zeros(4).long()).item())
    assert watched == plain


def spy(base, calls, *names, **methods):
    """A subclass whose methods note each call."""

    def noting(name):
        method = methods.get(name) or getattr(base, name)
        return lambda *args, **kwargs: calls.append(name) or method(*args, **kwargs)

    return type("Spy", (base,), {name: noting(name) for name in (*names, *methods)})


def with_a_sampler(calls):
    sampler = spy(list, calls, "__len__", "__iter__")(range(10))
    rows = spy(list, calls, "__len__", "__getitem__")(torch.ones(10, 5, 3))
    for x in DataLoader(rows, 4, sampler=sampler, collate_fn=pad_sequence):
        nn.GRU(3, 4)(x)


def with_odd_batches(calls):
    mapping = spy(Mapping, calls, __len__=lambda _: 0, __iter__=lambda _: iter(()), __getitem__=lambda *_: 0)
    slotted = type("Slotted", (), {"__slots__": (), "__getattr__": lambda _, name: calls.append(name) or 1 / 0})
    for kind in (mapping, slotted, spy(dict, calls, "values", "items"), spy(list, calls, "__iter__", "__getitem__")):
        list(DataLoader(range(4), 2, collate_fn=lambda _, kind=kind: kind()))


def with_odd_arguments(calls):
    index = spy(object, calls, "__eq__", "__ne__", __index__=lambda _: 1, __int__=lambda _: 1)()
    x = torch.ones(3, 2, 4)
    x[index], x[index:]
    torch.stack(spy(list, calls, "__iter__", "__len__", "__getitem__")([x, x]))
    nn.GRU(4, 4)(pack_padded_sequence(x, spy(list, calls, "__iter__", "__len__")([3, 2])))


def with_a_tensor_subclass(calls):
    x = torch.ones(3, 2, 4).as_subclass(spy(torch.Tensor, calls, "dim", "stride"))
    F.mse_loss(nn.GRU(4, 4)(x.relu())[0], x)


def with_a_layer_subclass(calls):
    layer = spy(nn.GRU, calls, "parameters", "modules", "named_modules", "__getattr__")(4, 4)
    layer(torch.ones(3, 2, 4))
    with pytest.raises(RuntimeError):
        layer(torch.ones(3, 2, 5))


def with_an_annotation_that_is_a_call(calls):
    class Model(nn.Module):
        def forward(self, x: "globals()['CALLS'].append(1)"):
            return x + 1

    globals()["CALLS"] = calls
    Model()(torch.ones(2))


def with_a_mode(calls):
    class Noting(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            calls.append(getattr(func, "__name__", ""))
            return func(*args, **(kwargs or {}))

    with Noting():
        train(Tagger(), loader(rows=80))


@pytest.mark.parametrize("program", [each for name, each in list(globals().items()) if name.startswith("with_")])
def test_we_call_none_of_the_programs_code(program):
    plain, watched = plain_and_watched(lambda: program(calls := []) or calls)
    assert watched == plain


class Subclass(nn.LSTM):
    def forward(self, *args):
        return super().forward(*args)


REJECTED = {
    "dtype": lambda layer: layer(torch.ones(5, 2, 3, dtype=torch.float64)),
    "rank": lambda layer: layer(torch.ones(5, 2, 3, 1)),
    "features": lambda layer: layer.forward(torch.ones(5, 2, 4)),
    "state": lambda layer: layer(torch.ones(5, 2, 3), torch.ones(1, 2, 8)),
    "input": lambda layer: layer((torch.ones(5, 2, 3), None)),
    "loss": lambda layer: F.cross_entropy(layer(torch.ones(5, 2, 3))[0][-1], torch.zeros(3).long()),
}


@pytest.mark.parametrize("kind", [nn.LSTM, Subclass])
@pytest.mark.parametrize("name", REJECTED)
def test_a_handler_for_torchs_error_still_catches_ours(name, kind):
    layer = kind(3, 8)
    with pytest.raises(Exception) as plain:
        REJECTED[name](layer)
    with pytest.raises(plain.type) as guarded:
        REJECTED[name](rnnguard.guard(layer))
    assert isinstance(guarded.value, rnnguard.ShapeError) and str(plain.value) in str(guarded.value)
    arrived = pickle.loads(pickle.dumps(guarded.value))
    assert (type(arrived), arrived.finding) == (guarded.type, guarded.value.finding)


def test_an_error_that_is_not_about_shapes_is_left_alone(monkeypatch):
    def out_of_memory(*_):
        raise torch.OutOfMemoryError

    layer, batch, seq_len = rnnguard.guard(nn.GRU(3, 5)), 4, 7
    monkeypatch.setattr(layer, "check_forward_args", out_of_memory)
    with pytest.raises(torch.OutOfMemoryError) as caught:
        layer(torch.ones(batch, seq_len, 3))
    assert caught.type is torch.OutOfMemoryError


FAILURES = {
    "an operation": lambda: torch.zeros(3).index_select(0, torch.tensor([0.5])),
    "one written in Python": lambda: F.embedding(torch.tensor([9]), torch.ones(2, 2)),
    "a layer": lambda: nn.GRU(3, 4)(torch.ones(2, 5)),
    "a missing argument": lambda: nn.GRU(3, 4)(),
    "a loader": lambda: list(DataLoader([torch.ones(1), torch.ones(2)], 2)),
    "backward": lambda: torch.ones(()).backward(),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_traceback_holds_none_of_our_frames(name):
    def last_place():
        with pytest.raises(Exception) as caught:
            FAILURES[name]()
        entries = traceback.extract_tb(caught.tb)
        assert not any(Path(each.filename).is_relative_to(rnnguard.__path__[0]) for each in entries)
        return caught.type, entries[-1].filename, entries[-1].lineno

    plain, watched = plain_and_watched(last_place)
    assert watched == plain


def test_a_device_error_is_left_for_the_program_to_meet(monkeypatch):
    def tolist(_):
        raise torch_private.AcceleratorError("CUDA error: device-side assert triggered")

    batches = list(loader())
    monkeypatch.setattr(torch.Tensor, "tolist", tolist)
    with rnnguard.watch() as report:
        Tagger()(batches[0][0])
    assert not report.coverage.skipped


def test_offsets_on_a_gpu_are_evidence_too(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", property(lambda _: False), raising=False)
    with rnnguard.watch() as report:
        text = torch.arange(500) % 20
        Tagger(batch_first=False)(torch.stack([text[i : i + 10] for i in torch.tensor([7, 300, 41, 199, 2, 88])]))
    assert places(report) == [("RG101", SWAP_LINE)]


def test_a_guard_that_lasts_until_exit_ends_quietly():
    source = "import torch, rnnguard\nmodel = rnnguard.guard(torch.nn.GRU(3, 4))\ntorch.optim.Adam(model.parameters())"
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr
