import copy
import gc
import inspect
import io
import pickle
import random
import sys
import threading
import warnings

import pytest
import torch
from programs import SWAP_LINE, Tagger, line_of, loader, places, train
from torch import nn
from torch.nn import functional as F
from torch.overrides import has_torch_function

import rnnguard
from rnnguard import ShapeError, ShapeWarning
from rnnguard.report.errors import InternalWarning, UsageError
from rnnguard.runtime.hooks.patches import HANDLERS, HOOKS


def torch_state():
    classes = (nn.Module, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention, torch.optim.Optimizer)
    hooks = sys.modules["torch.optim.optimizer"]
    return (
        [dict(vars(each)) for each in (*classes, type(iter(loader())).__mro__[1], torch.jit.ScriptModule)],
        [(each.__code__, each.__kwdefaults__, dict(vars(each))) for each in map(inspect.unwrap, HANDLERS | HOOKS)],
        has_torch_function((torch.ones(1),)),
        threading.getprofile(),
        len(hooks._global_optimizer_pre_hooks) + len(hooks._global_optimizer_post_hooks),
        len(nn.modules.module._global_parameter_registration_hooks),
    )


def code_of(action):
    with pytest.raises(ShapeError) as caught:
        action()
    return caught.value.finding.code


@pytest.mark.parametrize("size", [4, 7], ids=["unequal", "batch equals time"])
def test_swap_is_caught_on_its_line(size):
    model = rnnguard.guard(Tagger(batch_first=False))
    with pytest.raises(ShapeError) as caught:
        train(model, loader(size))
    assert isinstance(caught.value, RuntimeError)
    assert (caught.value.finding.code, caught.value.finding.line) == ("RG101", SWAP_LINE)


def test_the_other_classic_mistakes_are_caught():
    model = rnnguard.guard(Tagger(layers=2))
    tokens, tags = next(iter(loader()))
    assert code_of(lambda: model(tokens, torch.zeros(4, 2, 12))) == "RG201"
    assert code_of(lambda: model(tokens, torch.zeros(1, 4, 12))) == "RG202"
    assert code_of(lambda: nn.CrossEntropyLoss()(model(tokens), tags)) == "RG301"


def test_a_mistake_raises_every_time():
    model = rnnguard.guard(Tagger(batch_first=False))
    assert {code_of(lambda: train(model, loader())) for _ in range(150)} == {"RG101"}


def test_only_the_guarded_model_is_reported():
    guarded, other = rnnguard.guard(Tagger()), Tagger(batch_first=False)
    train(other, loader())
    tokens, tags = next(iter(loader()))
    with pytest.raises(RuntimeError) as caught:
        F.cross_entropy(other(tokens), tags)
    assert not isinstance(caught.value, ShapeError)
    assert train(guarded, loader())


def test_one_layer_or_a_loss_can_be_guarded():
    model = Tagger(batch_first=False)
    rnnguard.guard(model.gru)
    assert code_of(lambda: train(model, loader())) == "RG101"
    criterion = rnnguard.guard(nn.BCEWithLogitsLoss())
    assert code_of(lambda: criterion(torch.zeros(4, 1), torch.zeros(4))) == "RG303"


def test_warn_never_raises_and_warns_once():
    model = rnnguard.guard(Tagger(batch_first=False), on_finding="warn")
    with pytest.warns(ShapeWarning) as caught:
        train(model, loader())
    assert [(each.filename, each.lineno) for each in caught] == [(caught[0].message.finding.path, SWAP_LINE)]


def test_an_inferred_mistake_only_warns():
    layer, batch, seq_len = rnnguard.guard(nn.GRU(3, 5)), 4, 7
    with pytest.warns(ShapeWarning, match="RG101"):
        layer(torch.randn(batch, seq_len, 3))


@pytest.mark.parametrize("part", [lambda model: model, lambda model: model.gru], ids=["model", "layer"])
def test_inputs_declares_the_layout(part):
    model = Tagger(batch_first=False)
    rnnguard.guard(part(model), inputs="batch time ...")
    assert code_of(lambda: model(torch.zeros(5, 5, dtype=torch.long))) == "RG101"


def test_inputs_must_fit_the_rank():
    model = rnnguard.guard(Tagger(), inputs="batch time")
    assert code_of(lambda: model(torch.zeros(5, dtype=torch.long))) == "RG501"


def test_rules_can_be_ignored():
    assert train(rnnguard.guard(Tagger(batch_first=False), ignore="batch-time-swap"), loader())


def test_guarding_again_replaces_the_guard():
    model = rnnguard.guard(rnnguard.guard(Tagger(batch_first=False)), on_finding="warn")
    with pytest.warns(ShapeWarning):
        train(model, loader())
    rnnguard.unguard(model)
    with warnings.catch_warnings(action="error"):
        train(model, loader())


def test_training_is_bit_for_bit_the_same():
    def run(prepare):
        torch.manual_seed(0)
        random.seed(0)
        model = prepare(Tagger(layers=2))
        model.gru.dropout = 0.5
        losses = train(model, loader(rows=80))
        tensors = [*model.state_dict().values(), *(each.grad for each in model.parameters()), torch.get_rng_state()]
        return type(model), list(vars(model)), list(model.state_dict()), losses, random.random(), tensors

    plain, guarded = run(lambda model: model), run(rnnguard.guard)
    assert plain[:-1] == guarded[:-1]
    assert all(map(torch.equal, plain[-1], guarded[-1]))


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    assert b"rnnguard" not in file.getvalue()
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), saved_and_loaded]
)
def test_a_copy_runs_on_its_own_weights(duplicate):
    model, tokens = rnnguard.guard(Tagger()), next(iter(loader()))[0]
    expected, twin = model(tokens), duplicate(model)
    nn.init.zeros_(model.head.weight)
    assert torch.equal(twin(tokens), expected)


def test_torch_is_restored():
    before = torch_state()
    model = rnnguard.guard(Tagger())
    with rnnguard.watch():
        train(model, loader())
    assert torch_state() != before
    rnnguard.unguard(model)
    assert torch_state() == before


def test_a_collected_model_takes_its_guard_with_it():
    before = torch_state()
    train(rnnguard.guard(Tagger()), loader())
    gc.collect()
    train(Tagger(batch_first=False), loader())
    assert torch_state() == before


def test_torchs_warnings_keep_their_place():
    def warned():
        with pytest.warns(UserWarning) as caught:
            F.softmax(torch.ones(2, 3))  # from Python
            torch.tensor(torch.ones(2))  # from C++
        return [(each.filename, each.lineno, str(each.message)) for each in caught]

    plain = warned()
    with rnnguard.watch():
        assert warned() == plain


def test_tracing_resumes_after_an_optimizer_step_that_raised():
    class Failing(torch.optim.SGD):
        def step(self):
            raise ArithmeticError

    model = Tagger(batch_first=False)
    with rnnguard.watch() as report:
        with pytest.raises(ArithmeticError):
            Failing(model.parameters()).step()
        train(model, loader())
    assert places(report) == [("RG101", SWAP_LINE)]


def test_a_fault_of_ours_is_reported_once_and_breaks_nothing(monkeypatch):
    monkeypatch.setattr("rnnguard.algebra.ops.apply", lambda *_: 1 / 0)
    model = rnnguard.guard(Tagger())
    with pytest.raises(ZeroDivisionError):
        train(model, loader())
    monkeypatch.delenv("RNNGUARD_STRICT")
    monkeypatch.setattr("rnnguard.runtime.session.session.fault", None)
    with pytest.warns(InternalWarning, match="a fault in rnnguard") as caught:
        assert len(train(model, loader())) == 3
    assert len(caught) == 1


def test_a_watch_never_raises_and_nests():
    with rnnguard.watch() as outer:
        with rnnguard.watch(ignore="RG1") as inner:
            train(Tagger(batch_first=False), loader())
        rnnguard.axes(torch.ones(3), "batch time")
    assert places(inner) == []
    assert places(outer) == [("RG101", SWAP_LINE), ("RG501", line_of(test_a_watch_never_raises_and_nests, "axes("))]
    assert (outer.steps, inner.steps) == (3, 3)


def test_the_summary_says_where_nothing_showed_the_layout():
    layer = nn.LSTM(3, 5)
    with rnnguard.watch() as report:
        train(Tagger(), loader())
        layer(torch.ones(2, 4, 3))
    headline, checked, unshown, *_ = report.summary().splitlines()
    assert headline == "no findings, but the layout is unknown at 1 of 2 layer calls"
    assert checked.startswith("sizes and layout checked: `self.gru` (GRU)") and checked.endswith(f".py:{SWAP_LINE}")
    assert unshown.startswith("sizes checked, but nothing showed the layout: `layer` (LSTM)")


def test_a_rule_that_is_off_for_one_watch_hides_nothing_from_it_or_another():
    layer, batch, seq_len = nn.GRU(2, 1), 4, 7
    with (
        rnnguard.watch() as everything,
        rnnguard.watch(ignore="RG101") as rest,
        warnings.catch_warnings(action="ignore"),
    ):
        F.mse_loss(layer(torch.ones(batch, seq_len, 2))[0][-1], torch.ones(7)).backward()
    assert [[each.code for each in report.findings] for report in (everything, rest)] == [["RG101"], ["RG303"]]


@pytest.mark.parametrize("steps", [1, 40], ids=["when it ends", "when tracing first pauses"])
def test_a_guard_says_once_what_it_could_not_check(steps, capsys):
    layer = rnnguard.guard(nn.GRU(3, 5))
    with warnings.catch_warnings(action="error"):
        for _ in range(steps):
            layer(torch.ones(2, 4, 3))[0].sum().backward()
        early = capsys.readouterr().err
        rnnguard.unguard(layer)
    assert bool(early) == (steps > 1)
    assert (early + capsys.readouterr().err).count("no findings, but the layout is unknown at 1 of 1 layer call") == 1


def test_a_guard_is_silent_only_if_it_checked_everything(capsys):
    model = rnnguard.guard(Tagger())
    train(model, loader(rows=80))
    rnnguard.unguard(model)
    assert capsys.readouterr().err == ""
    train(copy.deepcopy(rnnguard.guard(model)), loader())
    rnnguard.unguard(model)
    assert "no layer was checked" in capsys.readouterr().err


def test_advice_neither_raises_nor_warns(capsys):
    layer = rnnguard.guard(nn.GRU(3, 4, batch_first=True, bidirectional=True), inputs="batch time feature")
    with warnings.catch_warnings(action="error"):
        F.mse_loss(layer(torch.ones(6, 5, 3))[0][:, -1], torch.ones(6, 8))
    rnnguard.unguard(layer)
    assert capsys.readouterr().err.count("advice[RG402]") == 1


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: rnnguard.guard(nn.ReLU()), "nothing to guard"),
        (lambda: rnnguard.guard(Tagger), "not its class"),
        (lambda: rnnguard.guard("model"), "not a `str`"),
        (lambda: rnnguard.unguard(None), "not a `NoneType`"),
        (lambda: rnnguard.guard(Tagger(), inputs="batch, time"), "not an axis string"),
        (lambda: rnnguard.guard(Tagger(), on_finding="log"), "not 'log'"),
        (lambda: rnnguard.watch(select="RG999"), "RG999"),
        (lambda: rnnguard.axes([1], "batch"), "not a `list`"),
        (lambda: rnnguard.contract(Tagger), "a function or a method"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(action, message):
    before = torch_state()
    with pytest.raises(UsageError, match=message):
        action()
    assert torch_state() == before
