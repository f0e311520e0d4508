"""Wherever a Ctrl-C lands, it reaches the program, changes nothing else, and what comes after it is checked."""

import signal
import sys
import threading
import warnings
from itertools import product

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.overrides import TorchFunctionMode

import rnnguard
from rnnguard.experiments.runners import replay
from rnnguard.report.collector import Collector
from rnnguard.report.installed import PACKAGE
from rnnguard.runtime import torch_private
from rnnguard.runtime.hooks import patches
from rnnguard.runtime.hooks.mode import MODE
from rnnguard.runtime.session import session
from rnnguard.runtime.state.owners import TRAMPOLINE

GRU, EMBED = nn.GRU(3, 2, batch_first=True), nn.Embedding(9, 3)
ATTENTION = nn.MultiheadAttention(2, 1, batch_first=True).eval()
OPTIMIZER = torch.optim.SGD(GRU.parameters(), lr=0.0)
LOADER = torch.utils.data.DataLoader([torch.ones(5, 3)], 1)

# Code that changes what the program can see. The rest only fills tables, which start afresh after an interrupt.
HOOKS = f"{PACKAGE}runtime/hooks", f"{PACKAGE}runtime/watching", f"{PACKAGE}runtime/silence"
FUNCTIONS = {"isolated", "undoing", "take_out", "put_back", "insert_mode", "recorded", "_call_under", TRAMPOLINE}
FUNCTIONS |= {"quietly", "without_saved_tensor_hooks", "_pop_mode_temporarily", "_pop_mode", "_push_mode"}


class Interrupter:
    """Interrupts at a place that it has not tried yet, of those where Python runs a signal's handler."""

    def __init__(self, files=HOOKS, functions=FUNCTIONS):
        self._files, self._functions = files, functions
        self.tried, self.last = set(), None

    def _profile(self, frame, event, argument):
        code, caller = frame.f_code, frame.f_back
        if event not in ("call", "c_return") or code.co_name in ("__del__", "<genexpr>"):  # these may swallow it
            return
        is_ours = code.co_filename.startswith(self._files) or code.co_qualname.partition(".")[0] in self._functions
        if is_ours or (code.co_name in ("__enter__", "__exit__") and caller.f_code.co_filename.startswith(PACKAGE)):
            place = code.co_filename, frame.f_lineno, event, caller.f_code.co_name, caller.f_lineno
            is_unguardable = event == "call" and code.co_qualname == "Watch.__exit__"  # before its first instruction
            if place not in self.tried and not is_unguardable:
                self.tried.add(place)
                self.last = place
                raise KeyboardInterrupt

    def interrupts(self, work):
        """False once no place is left."""
        self.last = None
        try:
            sys.setprofile(self._profile)
            work()
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        assert self.last is None, "the interrupt was swallowed"
        return False


class Theirs(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


def settings():
    """All that we change for a while."""
    theirs = [mode for mode in torch_private.mode_stack() if mode is not MODE]
    switches = torch._C._is_torch_function_enabled(), torch.is_anomaly_enabled(), torch.is_autocast_enabled("cpu")
    pauses_hooks = torch._C._autograd._saved_tensors_hooks_set_tracing(False)
    switches += torch._dynamo.eval_frame._stance, [[*table.values()] for table in torch_private._GLOBAL_HOOKS]
    return theirs, switches, torch._C._dispatch_tls_local_exclude_set().raw_repr(), pauses_hooks, [*warnings.filters]


def step():
    OPTIMIZER.zero_grad()
    for x in LOADER:
        out = GRU(x)[0].relu()
        F.mse_loss(F.dropout(out, 0.0), torch.ones(1, 5, 2)).backward()
    OPTIMIZER.step()


def attend_and_pack():
    x = torch.ones(1, 2, 2)
    ATTENTION(x, x, x)
    pack_padded_sequence(x, [1, 1])


def swap():
    batch_size, seq_len = 4, 7
    GRU(torch.ones(seq_len, batch_size, 3))


def is_still_checked():
    """Without a new watch, which would set much right by itself."""
    received = session.watches[-1]
    received.collector = Collector()
    received._report.findings.clear()
    session.start_afresh(is_active=True)
    GRU(torch.ones(1, 5, 3))
    swap()
    return [finding.code for finding in received._report.findings] == ["RG101"]


def test_checking_goes_on():
    interrupter = Interrupter()
    with rnnguard.watch():
        before = settings()
        for work, is_untraced in product((attend_and_pack, step), (True, False)):
            while True:
                if is_untraced:
                    work()
                    session.policy._give_up_step()
                    GRU(torch.ones(1, 5, 3))
                if not interrupter.interrupts(work):
                    break
                torch.set_grad_enabled(True)  # torch's own context managers are not safe either
                assert settings() == before and is_still_checked(), interrupter.last
                assert torch_private.mode_stack() == [MODE] and not session.thread.is_attending, interrupter.last
    assert len(interrupter.tried) > 200 and not torch_private.mode_stack()


def test_the_programs_own_mode_stays():
    interrupter = Interrupter()
    with rnnguard.watch(), Theirs() as theirs:
        while interrupter.interrupts(lambda: GRU(torch.ones(1, 5, 3))):
            assert torch_private.mode_stack() == [MODE, theirs], interrupter.last
    assert len(interrupter.tried) > 20


def test_a_mode_that_torch_puts_back_late_is_not_there_twice():
    with rnnguard.watch():
        pending = torch.overrides._pop_mode_temporarily()
        pending.__enter__()
        assert is_still_checked()
        del pending
        torch.ones(1)
        assert torch_private.mode_stack() == [MODE]


def test_an_interrupted_optimizer_hides_nothing():
    def interrupt(*_):
        raise KeyboardInterrupt

    with rnnguard.watch() as report:
        with OPTIMIZER.register_step_pre_hook(interrupt), pytest.raises(KeyboardInterrupt):
            OPTIMIZER.step()
        swap()
    assert [finding.code for finding in report.findings] == ["RG101"]


def last_step_of_padding():
    tokens = pad_sequence([torch.arange(1, length) for length in (9, 3, 5, 2)], batch_first=True)
    F.cross_entropy(GRU(EMBED(tokens))[0][:, -1], torch.tensor([0, 1, 1, 0])).backward()


def test_a_replay_leaves_the_settings_as_they_were():
    interrupter = Interrupter()
    with torch.autocast("cpu"), torch.autograd.set_detect_anomaly(True):
        before = settings()
        while interrupter.interrupts(lambda: replay.quietly(list)):
            assert settings() == before and torch.is_grad_enabled(), interrupter.last
    assert len(interrupter.tried) > 10


@pytest.mark.parametrize("kind", [KeyboardInterrupt, TimeoutError])
def test_an_experiment_that_a_signal_ends_is_made_again(kind, monkeypatch):
    def handler(*_):
        raise kind

    monkeypatch.delenv("RNNGUARD_STRICT")
    previous = signal.signal(signal.SIGTERM, handler)
    try:
        with rnnguard.watch() as report:
            with monkeypatch.context() as patch, pytest.raises(kind):
                patch.setattr(replay, "call_calmly", lambda *_: signal.raise_signal(signal.SIGTERM))
                last_step_of_padding()
            last_step_of_padding()
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert [finding.code for finding in report.findings] == ["RG601"] and not report.coverage.skipped


def test_no_python_runs_when_a_traced_tensor_dies():
    """Python would print an interrupt that lands there, and go on."""
    calls = []
    with rnnguard.watch():
        x = torch.ones(2, 3).t()
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
        del x
        session.table._by_memory.clear()
        sys.setprofile(None)
    assert calls == []


def test_an_interrupt_on_an_instruction_with_no_line_stays_an_interrupt():
    code = compile("raise KeyboardInterrupt", "<cell>", "exec")
    code = code.replace(co_linetable=bytes([0x80 | 15 << 3]) * (len(code.co_code) // 2))
    with rnnguard.watch(), pytest.raises(KeyboardInterrupt):
        list(torch.utils.data.DataLoader([0], collate_fn=lambda _: exec(code)))


def watched_block(watch):
    with watch:
        pass


def test_torch_is_restored_however_far_a_watch_has_got():
    def changes():
        codes = [function.__code__ for function in patches.HANDLERS | patches.HOOKS]
        return settings(), sys.gettrace(), codes, threading.getprofile(), torch_private.mode_stack(), [*session.watches]

    interrupter, before, watch = Interrupter(), changes(), rnnguard.watch()
    while interrupter.interrupts(lambda: watched_block(watch)):
        assert changes() == before, interrupter.last
    with rnnguard.watch():
        assert is_still_checked()
    assert len(interrupter.tried) > 40


@pytest.mark.parametrize("probe", [rnnguard.verify, rnnguard.explain])
def test_a_probe_leaves_the_model_as_it_was(probe):
    model = nn.Sequential(nn.Embedding(4, 2, max_norm=0.1))
    interrupter = Interrupter((), {"Sandbox", "untraced", "_restore_attributes", "_pop_mode", "_push_mode"})
    attributes, weight, tokens = dict(vars(model[0])), model[0].weight.clone(), torch.tensor([[0, 1], [2, 3]])
    with rnnguard.watch():
        before = settings()[:4]
        while interrupter.interrupts(lambda: probe(model, tokens, inputs="batch time")):
            assert vars(model[0]).keys() == attributes.keys(), interrupter.last
            assert all(value is attributes[name] for name, value in vars(model[0]).items()), interrupter.last
            assert torch.equal(model[0].weight, weight) and torch.is_grad_enabled(), interrupter.last
            assert settings()[:4] == before and is_still_checked(), interrupter.last
    assert len(interrupter.tried) > 20
