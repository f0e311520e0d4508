import random
import re
from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

import rnnguard
from rnnguard import ShapeError, UsageError, verify

SIZES = [(3, 5), (4, 4), (2, 2), (12, 3)]  # batch, time


class Lambda(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *args, **kwargs):
        return self.function(*self.layers, *args, **kwargs)


def lstm(**settings):
    return nn.LSTM(6, 7, **{"batch_first": True} | settings)


def around(function, *layers):
    """A model whose part `body` computes the function."""
    model = nn.Sequential()
    model.add_module("before", nn.Linear(6, 6))
    model.add_module("body", Lambda(function, *layers))
    model.add_module("after", nn.Tanh())
    return model


def finding_of(model, *args, inputs="batch time", **kwargs):
    with pytest.raises(ShapeError) as raised:
        verify(model, *args, inputs=inputs, **kwargs)
    return raised.value.finding


def stepped(cell, x, axis):
    state, states = None, []
    for step in x.unbind(axis):
        states.append(state := cell(step, state))
    return torch.stack(states, axis)


def both_directions(rnn, x):
    return rnn(x)[1][0].transpose(0, 1)


# The rule, the module to blame, the mistake, and its corrected twin.
PAIRS = {
    "swap": (
        "RG101",
        "`body.layers.0` (LSTM)",
        lambda: around(lambda rnn, x: rnn(x)[0], lstm(batch_first=False)),
        lambda: around(lambda rnn, x: rnn(x)[0], lstm()),
    ),
    "swap, last step only": (
        "RG101",
        "`body.layers.0` (LSTM)",
        lambda: around(lambda rnn, x: rnn(x)[0][:, -1], lstm(batch_first=False)),
        lambda: around(lambda rnn, x: rnn(x)[0][:, -1], lstm()),
    ),
    "cell loop": (
        "RG101",
        "`body.layers.0` (GRUCell)",
        lambda: around(lambda cell, x: stepped(cell, x, 0), nn.GRUCell(6, 7)),
        lambda: around(lambda cell, x: stepped(cell, x, 1), nn.GRUCell(6, 7)),
    ),
    "softmax over the batch": (
        "RG103",
        "`body` (Lambda)",
        lambda: around(lambda rnn, x: (x.softmax(0) * rnn(x)[0][..., :6]).sum(1), lstm()),
        lambda: around(lambda rnn, x: (x.softmax(1) * rnn(x)[0][..., :6]).sum(1), lstm()),
    ),
    "viewed h_n": (
        "RG102",
        "`body` (Lambda)",
        lambda: around(lambda rnn, x: rnn(x)[1][0].view(len(x), -1), lstm(bidirectional=True)),
        lambda: around(lambda rnn, x: both_directions(rnn, x).reshape(len(x), -1), lstm(bidirectional=True)),
    ),
}


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("name", PAIRS)
def test_mistake_is_blamed_on_its_module_and_its_twin_passes(name, sizes):
    code, module, wrong, right = PAIRS[name]
    x = torch.randn(*sizes, 6)
    finding = finding_of(wrong(), x)
    assert (finding.code, finding.path) == (code, __file__)
    assert finding.message.startswith(module)
    assert len(verify(right(), x).samples) == min(sizes[0], 8)


@pytest.mark.parametrize("sizes", [(3, 5), (6, 2), (2, 6)], ids=str)
def test_scrambling_view_is_blamed_rather_than_the_layer_after_it(sizes):
    x = torch.randn(*sizes, 6)
    wrong = around(lambda rnn, x: rnn(x.view(x.size(1), len(x), 6))[0][-1], lstm(batch_first=False))
    finding = finding_of(wrong, x)
    assert finding.code == "RG102"
    assert finding.message.startswith("`body` (Lambda)")
    assert finding.location.source[finding.column - 1 :].startswith("x.view(")
    verify(around(lambda rnn, x: rnn(x.transpose(0, 1))[0][-1], lstm(batch_first=False)), x)


def tagger(batch_first=True, **settings):
    return Lambda(lambda table, rnn, x: rnn(table(x))[0], nn.Embedding(9, 6), lstm(batch_first=batch_first, **settings))


@pytest.mark.parametrize("fill", ["random", "zeros", "ones", "largest"])
def test_token_ids_stay_in_the_vocabulary(fill):
    value = {"zeros": 0, "ones": 1, "largest": 8}.get(fill)
    tokens = torch.randint(9, (4, 5)) if value is None else torch.full((4, 5), value)
    verify(tagger(), tokens, causal=True)
    assert finding_of(tagger(batch_first=False), tokens).code == "RG101"


class TimeFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(6, 7)

    def forward(self, x: Float[Tensor, "time batch feature"]):
        return self.rnn(x)


def test_time_first_layout_may_be_shown_in_any_way():
    x = torch.randn(5, 3, 6)
    assert verify(nn.GRU(6, 7), x, inputs="time batch", causal=True).samples == (0, 1, 2)
    assert verify(TimeFirst(), x).samples == (0, 1, 2)
    assert verify(nn.GRU(6, 7), rnnguard.axes(x.clone(), "time batch feature"), causal=True).steps == (1, 2, 3, 4)
    guarded = rnnguard.guard(nn.GRU(6, 7), inputs="time batch feature")
    try:
        assert verify(guarded, x).samples == (0, 1, 2)
        assert verify(nn.GRU(6, 7), pad_sequence([x[:, 0], x[:3, 1]])).samples == (0, 1)
    finally:
        rnnguard.unguard(guarded)
    assert finding_of(lstm(), x, inputs="time batch").code == "RG101"


@pytest.mark.parametrize("sizes", [(5, 3), (4, 4)], ids=str)
def test_an_undeclared_time_first_model_passes_and_is_told_the_condition(sizes):
    with pytest.warns(UserWarning, match="passes only if `input` has time first") as caught:
        result = verify(nn.GRU(6, 7), torch.randn(*sizes, 6), causal=True)
    assert [warning.filename for warning in caught] == [__file__]
    assert (result.batch_axis, result.layout_known, len(result.samples)) == (1, False, sizes[1])


def test_an_undeclared_time_first_translator_passes():
    def run(table, encoder, decoder, source, target):
        return decoder(table(target), encoder(table(source))[1])[0]

    model = Lambda(run, nn.Embedding(9, 6), nn.GRU(6, 7), nn.GRU(6, 7))
    with pytest.warns(UserWarning, match="time first"):
        assert verify(model, torch.randint(9, (5, 3)), torch.randint(9, (6, 3))).samples == (0, 1, 2)


def test_a_pass_says_what_it_assumed_and_left_out():
    x = torch.randn(3, 5, 6)
    assert str(verify(lstm(), x)) == "entries along axis 0 stay apart; nothing showed that this axis is the batch"
    assert str(verify(lstm(), x, inputs="batch time")) == "samples stay apart"
    noise = random.Random(0).random  # not among the streams that are put back
    model = Lambda(lambda x: {"scores": x, "loss": x.mean(), "drawn": x + noise(), "fixed": torch.ones(3, 2)})
    assert set(verify(model, x).unchecked) == {"output['loss']", "output['drawn']", "output['fixed']"}


def test_what_is_wrong_in_either_layout_is_rejected_undeclared():
    x = torch.randn(3, 5, 6)
    finding = finding_of(Lambda(lambda rnn, x: rnn(x)[0][:, -1], nn.GRU(6, 7)), x, inputs=None)
    assert finding.code == "RG101"
    assert 'pass `inputs="time batch"`' in finding.help
    assert finding_of(nn.GRU(6, 7, bidirectional=True), x, inputs=None, causal=True).code == "RG401"


def test_a_rule_that_is_off_gives_way_to_one_that_is_on_but_passes_nothing():
    def run(rnn, x):
        return rnn(x.softmax(0))[0]  # rnnguard: ignore[RG103]

    x, two_way = torch.randn(3, 5, 6), Lambda(run, lstm(bidirectional=True))
    assert finding_of(two_way, x, causal=True).code == "RG401"
    assert finding_of(two_way, x).code == "RG103"
    assert finding_of(Lambda(lambda inner, x: inner(x)[:, -1], two_way), x, causal=True).code == "RG103"


@dataclass
class Record:
    scores: Tensor


Pair = namedtuple("Pair", "loss scores")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda out: {"loss": out.mean(), "scores": out},
        lambda out: Pair(out.mean(), out),
        lambda out: [None, Record(out), "text"],
        lambda out: out.flatten(0, 1),
        lambda out: out.transpose(0, 1).flatten(0, 1),
        lambda out: out.transpose(1, 2),
    ],
)
def test_outputs_of_any_structure_and_layout(wrap):
    x = torch.randn(3, 5, 6)
    verify(Lambda(lambda rnn, x: wrap(rnn(x)[0]), lstm()), x, causal=True)
    assert finding_of(Lambda(lambda rnn, x: wrap(rnn(x)[0]), lstm(batch_first=False)), x).code == "RG101"


def packed_model(restore_order=True):
    def run(rnn, lengths, x):
        lengths, order = lengths.sort(descending=True)
        packed = pack_padded_sequence(x[order], lengths, batch_first=True)
        out = pad_packed_sequence(rnn(packed)[0], batch_first=True)[0]
        return out[order.argsort()] if restore_order else out

    return Lambda(run, lstm())


def test_lengths_are_left_alone():
    x, lengths = torch.randn(3, 5, 6), torch.tensor([2, 5, 3])
    verify(packed_model(), lengths, x, causal=True)
    verify(packed_model(), x=x, lengths=lengths)
    verify(lstm(), pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False), causal=True)
    assert "another order" in finding_of(packed_model(restore_order=False), lengths, x).message


def test_padding_from_which_lengths_are_worked_out_stays():
    def run(table, rnn, tokens):
        return rnn(pack_padded_sequence(table(tokens), (tokens != 0).sum(1), batch_first=True))[1][0][-1]

    tokens = torch.tensor([[1, 2, 3, 4], [5, 6, 7, 0], [8, 0, 0, 0]])
    verify(Lambda(run, nn.Embedding(9, 6, padding_idx=0), lstm()), tokens)


def test_a_given_state_is_not_taken_for_samples():
    state = torch.randn(3, 3, 7)  # as many layers as samples
    verify(nn.GRU(6, 7, 3, batch_first=True), torch.randn(3, 3, 6), state, causal=True)


def translator(decoder_batch_first=True):
    def run(table, encoder, decoder, source, target):
        return decoder(table(target), encoder(table(source))[1])[0]

    return Lambda(run, nn.Embedding(9, 6), lstm(), lstm(batch_first=decoder_batch_first))


def test_a_decoders_tokens_are_changed_too():
    source, target = torch.randint(9, (2, 4, 4))
    verify(translator(), source, target)
    verify(translator(), source, target, inputs=[None, "batch time"], causal=True)
    assert finding_of(translator(decoder_batch_first=False), source, target).message.startswith("`layers.2` (LSTM)")


@pytest.mark.parametrize("sizes", [(3, 5), (4, 4)], ids=str)
def test_future_leaks(sizes):
    x = torch.randn(*sizes, 6)
    two_way = around(lambda rnn, x: rnn(x)[0], lstm(bidirectional=True))
    centred = around(lambda conv, x: conv(x.mT).mT, nn.Conv1d(6, 6, 3, padding=1))
    for model, module in ((two_way, "LSTM"), (centred, "Conv1d")):
        verify(model, x)
        finding = finding_of(model, x, causal=True)
        assert finding.code == "RG401"
        assert finding.message.startswith(f"`body.layers.0` ({module})")
    verify(around(lambda conv, x: conv(x.mT).mT[:, :-2], nn.Conv1d(6, 6, 3, padding=2)), x, causal=True)


@pytest.mark.parametrize("tracks", [True, False])
def test_dropout_noise_and_batch_norm_are_no_fault(tracks):
    def run(rnn, norm, dropout, x):
        return dropout(norm(rnn(x + torch.randn_like(x))[0].mT).mT)

    model = Lambda(run, lstm(num_layers=2, dropout=0.5), nn.BatchNorm1d(7, track_running_stats=tracks), nn.Dropout())
    verify(model.train(), torch.randn(4, 5, 6), causal=True)


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_verified_from_outside():
    x = torch.randn(3, 5, 6)
    verify(torch.jit.trace(nn.GRU(6, 7, batch_first=True), x), x)
    assert "mixes samples" in finding_of(torch.jit.trace(nn.GRU(6, 7), x), x).message


def test_a_call_that_torch_rejects_is_diagnosed():
    with pytest.raises(ShapeError) as raised:
        verify(nn.GRU(6, 7, batch_first=True), torch.randn(3, 5, 6), torch.zeros(3, 1, 7))
    assert raised.value.finding.code == "RG201"
    assert "Expected hidden size" in str(raised.value.__cause__)


def test_the_models_other_errors_pass_through():
    with pytest.raises(ZeroDivisionError):
        verify(Lambda(lambda x: 1 / 0), torch.randn(3, 5))


def picky(x):
    assert torch.equal(x, X)
    return x


X = torch.arange(90.0).view(3, 5, 6)


@pytest.mark.parametrize(
    ("model", "args", "options", "message"),
    [
        (Lambda(lambda x: x * 0), [X], {}, "did not react to a change in any sample"),
        (Lambda(lambda x: x * torch.tensor([0, 1, 1]).view(3, 1, 1)), [X], {}, "a change in sample 0."),
        (Lambda(lambda x: x[:, :1].expand_as(x)), [X], {"causal": True}, "a change in later steps"),
        (Lambda(lambda x: x.mean()), [X], {}, "only single numbers"),
        (Lambda(lambda x: None), [X], {}, "returns no tensor"),
        (Lambda(lambda x: x[:, -1]), [X], {"causal": True}, "an output for each step"),
        (Lambda(picky), [X], {}, "rejects an input with changed values"),
        (lambda x: x, [X], {}, "takes a torch.nn.Module"),
        (nn.LazyLinear(3), [X], {}, "lazy layers"),
        (nn.Tanh(), [], {}, "needs the tensors"),
        (nn.Tanh(), [X.numpy()], {}, "needs the tensors"),
        (nn.Tanh(), [X[:1]], {}, "at least two samples"),
        (nn.GRU(6, 7), [X[:, :1]], {}, "but that may be time"),
        (Lambda(lambda x: x.sum((0, 2)) * (torch.arange(5) < 3)), [X], {}, "but that may be time"),
        (nn.Tanh(), [X[0, 0, 0]], {}, "a single number"),
        (nn.Tanh(), [X[:, :0]], {}, "it is empty"),
        (nn.Tanh(), [X.to("meta")], {}, "without data"),
        (nn.Tanh(), [[X[0], X[1, :2]]], {}, "may be a list of samples"),
        (nn.Tanh(), [X], {"inputs": "batch, time"}, "not an axis string"),
        (nn.Tanh(), [X], {"inputs": 3}, "not an axis string"),
        (nn.Tanh(), [X], {"inputs": "time feature"}, "exactly one batch axis"),
        (nn.Tanh(), [X], {"inputs": "batch time a b"}, "more axes than `input` has"),
        (nn.Tanh(), [X], {"inputs": ["batch", "batch"]}, "for each tensor"),
        (nn.Tanh(), [X], {"inputs": "batch", "causal": True}, "needs a time axis"),
        (Lambda(torch.add), [X, X], {"inputs": ["batch", "time batch"]}, "has 3 samples, but"),
    ],
)
def test_what_proves_nothing_is_refused(model, args, options, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        verify(model, *args, **options)


def test_a_model_without_forward_gets_a_way_out():
    with pytest.raises(UsageError, match="wrap it in a module"):
        verify(nn.ModuleList([lstm()]), torch.randn(3, 5, 6))


PADDED = torch.tensor([[1, 2, 3, 4, 5, 6], [5, 6, 0, 0, 0, 0], [8, 7, 3, 0, 0, 0]])


def orientation(pick):
    return Lambda(lambda table, rnn, x: pick(rnn(table(x))[0], x != 0), nn.Embedding(9, 6, padding_idx=0), lstm())


def test_a_result_that_is_read_in_the_padding_is_rejected():
    finding = finding_of(orientation(lambda out, real: out[:, -1]), PADDED)
    assert (finding.code, finding.notes[0]) == ("RG601", "changing the padding moved 2 of 3 predictions")
    assert finding.location.source[finding.column - 1 :].startswith("out[:, -1]")
    assert not verify(orientation(lambda out, real: out[:, -1]), PADDED.flip(1)).padding_is_inert


@pytest.mark.parametrize("pick", [lambda out, real: out[range(3), real.sum(1) - 1], lambda out, real: out])
def test_inert_padding_is_said_to_be(pick):
    assert str(verify(orientation(pick), PADDED, inputs="batch time")) == "samples stay apart; padding changes nothing"
    assert not verify(orientation(pick), PADDED.clamp(min=torch.arange(6) + 1)).padding_is_inert


def test_padding_that_is_pooled_passes_with_advice():
    result = verify(orientation(lambda out, real: out.mean(1)), PADDED)
    assert [each.code for each in result.advice] == ["RG602"] and not result.padding_is_inert
    assert "advice: `mean` takes in padding" in str(result)


def test_scores_that_a_mask_puts_right_are_not_blamed():
    def run(conv, x):
        weights = (x @ x.mT).masked_fill(torch.ones(5, 5).triu(1).bool(), -torch.inf).softmax(-1)
        return conv((weights @ x).mT).mT

    assert "(Conv1d)" in finding_of(Lambda(run, nn.Conv1d(6, 6, 3, padding=1)), X / 90, causal=True).message


def test_inference_mode_hides_neither_the_line_nor_the_padding():
    swapped, padded = (
        around(lambda rnn, x: rnn(x)[0], lstm(batch_first=False)),
        orientation(lambda out, real: out[:, -1]),
    )
    with torch.inference_mode():
        assert finding_of(swapped, torch.randn(3, 5, 6)).code == "RG101"
        assert finding_of(padded, PADDED.clone()).code == "RG601"
