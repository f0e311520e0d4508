"""Each check that applies ends as held, broken or not tried, and what was not tried stays due."""

import random
import warnings
from textwrap import dedent

import pytest
import torch
from programs import NAMES
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import rnnguard
from rnnguard.experiments import fitting, watching
from rnnguard.experiments.runners import replay

pytestmark = pytest.mark.filterwarnings("ignore")


def results(report):
    return {check.name: check.result for check in report.coverage.checks}


def codes(report):
    return [each.code for each in report.findings]


def padded(lengths=(9, 3, 5, 2)):
    return pad_sequence([torch.randint(1, 20, (n,)) for n in lengths], batch_first=True)


def language_model(*middle):
    return nn.Sequential(nn.Embedding(20, 8), *middle, nn.Linear(8, 20))


def fit_text(model, steps=1):
    for text in DataLoader(torch.randint(20, (6 * steps, 15)), 6, shuffle=True):
        F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten()).backward()


class Doing(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def attention(is_causal):
    def attend(x):
        later = torch.ones(x.shape[1], x.shape[1]).triu(1).bool() & is_causal
        return (x @ x.mT).masked_fill(later, -1e9).softmax(-1) @ x

    return Doing(attend)


def test_a_model_with_no_layer_of_torchs_counts_as_checked():
    with rnnguard.watch() as report:
        fit_text(language_model(attention(True)))
    headline, line = report.summary().splitlines()
    assert (headline, results(report)) == ("no findings", dict.fromkeys(("samples", "future", "reach"), "held"))
    assert line.endswith("samples stay apart, the future stays hidden, the input reaches the predictions")


def test_guard_takes_such_a_model():
    model = rnnguard.guard(language_model(attention(False)))
    with pytest.raises(rnnguard.ShapeError, match="RG401"):
        fit_text(model)


@torch.library.custom_op("rnnguard_tests::fused", mutates_args=())
def fused(x: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(x, x, x).contiguous()


fused.register_autograd(lambda _, gradient: gradient)


def unseen(x):
    with torch._C.DisableTorchFunction():
        return x.flip(1)


@pytest.mark.parametrize("function", [lambda x: x + fused(x), fused, lambda x: x + unseen(x)])
def test_what_cannot_be_replayed_is_said_not_to_be_tried(function):
    with rnnguard.watch() as report:
        fit_text(language_model(Doing(function)), steps=3)
    assert set(results(report).values()) == {"not tried"}
    assert "not tried" in report.summary().splitlines()[0]
    assert "code that cannot be replayed" in report.summary()


def test_a_replay_that_does_not_give_the_real_loss_proves_nothing():
    def changed_behind_our_back(x):
        x = x * 1
        x.detach().numpy()[:] *= 9
        return x

    with rnnguard.watch() as report:
        fit_text(language_model(Doing(changed_behind_our_back)))
    assert set(results(report).values()) == {"not tried"}
    assert "does not give the loss that the program got" in report.summary()


def test_a_head_at_zero_is_tried_again_once_it_has_moved():
    model = language_model(attention(False))
    nn.init.zeros_(model[-1].weight)
    with rnnguard.watch() as report:
        fit_text(model)
        assert set(results(report).values()) == {"not tried"}
        torch.optim.SGD(model.parameters(), 0.1).step()
        fit_text(model)
    assert codes(report) == ["RG401"]


def at_zero():
    model = language_model(attention(True))
    nn.init.zeros_(model[-1].weight)
    return model


def test_a_retry_answers_what_was_not_tried():
    scales = []

    def scaled(x):
        if not scales:  # so the first step runs other lines than the rest
            scales.append(torch.ones(8) * 2)
        return x * scales[0]

    with rnnguard.watch() as report:
        model = at_zero().insert(1, Doing(scaled))
        fit_text(model)
        assert report.coverage.untried == 3
        torch.optim.SGD(model.parameters(), 0.1).step()
        fit_text(model)
    assert (report.coverage.untried, set(results(report).values())) == (0, {"held"})


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("untried", [at_zero, lambda: language_model(Doing(lambda x: x + fused(x)))])
def test_another_model_on_the_same_lines_does_not(untried, order):
    with rnnguard.watch() as report:
        for build in [untried, lambda: language_model(attention(True))][::order]:
            fit_text(build(), steps=12)
    assert {each.result for each in report.coverage.checks} == {"held", "not tried"}
    assert "not tried" in report.summary().splitlines()[0]


class OwnEncoderLayer(nn.TransformerEncoderLayer):
    """Its code may not run a second time, to be recorded in place of the fused kernel."""


def test_training_does_not_answer_for_an_evaluation_that_ends_on_the_same_line():
    model = language_model(OwnEncoderLayer(8, 2, 16, batch_first=True))
    with rnnguard.watch() as report:
        for is_training in (False, True):
            with torch.set_grad_enabled(is_training):
                out = model.train(is_training)(padded([9] * 4))
                out.sum().backward() if is_training else out.argmax(-1)
    assert {each.result for each in report.coverage.checks} == {"held", "not tried"}
    assert len({each.line for each in report.coverage.checks}) == 1


@pytest.mark.parametrize("long_steps", [1, 2])
def test_a_step_that_could_not_be_recorded_is_answered_only_by_the_next(long_steps):
    def many_batches(x):
        for _ in DataLoader(torch.ones(12 * (step < long_steps))):
            x = x + 0
        return x

    model = language_model(attention(True), Doing(many_batches))
    with rnnguard.watch() as report:
        for step in range(3):
            fit_text(model) if step < 2 else fit_text(language_model(attention(True)), steps=12)
    assert report.coverage.untried == long_steps - 1
    assert report.coverage.has_checked


def last_step(embed, gru, lengths):
    F.cross_entropy(gru(embed(padded(lengths)))[0][:, -1], torch.zeros(4).long()).backward()


def test_padding_that_first_comes_late_is_tried_at_the_next_traced_step():
    embed, gru = nn.Embedding(20, 3), nn.GRU(3, 8, batch_first=True)
    with rnnguard.watch() as report:
        for step in range(330):
            assert step > 200 or "padding" not in results(report)
            last_step(embed, gru, (9, 9, 9, 9) if step < 200 else (9, 3, 5, 2))
    assert codes(report) == ["RG601"]


def test_a_second_model_on_the_same_lines():
    with rnnguard.watch() as report:
        for mask in (nn.Transformer.generate_square_subsequent_mask(14), torch.zeros(14, 14)):
            assert not codes(report)
            layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
            model = language_model(Doing(lambda x, layer=layer, mask=mask: layer(x, mask)))
            fit_text(model, steps=12)
    assert codes(report) == ["RG401"]


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("part", ["attention", "layer", "encoder"])
def test_a_fused_kernel_keeps_its_numbers_and_is_tried(part, norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True, norm_first=norm_first)
    embed, encoder = nn.Embedding(20, 8, padding_idx=0), nn.TransformerEncoder(layer, 2, nn.LayerNorm(8)).eval()
    ids, layer = padded([9, 4, 6, 7]), encoder.layers[0]
    attend = {
        "attention": lambda x: layer.self_attn(x, x, x, ids == 0)[0],
        "layer": lambda x: layer(x, src_key_padding_mask=ids == 0),
        "encoder": lambda x: encoder(x, src_key_padding_mask=ids == 0),
    }[part]
    with torch.no_grad():
        plain = attend(embed(ids))
        with rnnguard.watch() as report:
            watched = attend(embed(ids))
            watched[:, 0].argmax(-1)
    assert torch.equal(plain, watched)
    assert ("padding", "held") in [(each.name, each.result) for each in report.coverage.checks]


def test_a_subclass_with_the_fused_kernel_is_a_gap_unless_training_was_tried():
    model = language_model(OwnEncoderLayer(8, 2, 16, batch_first=True))
    for is_trained in (False, True):
        with rnnguard.watch() as report:
            if is_trained:
                model.train()(padded([9] * 4)).sum().backward()
            with torch.no_grad():
                model.eval()(padded([9] * 4)).argmax(-1)
        assert report.coverage.untried == (not is_trained)


@pytest.mark.parametrize(
    "move", [lambda model: model.to(torch.float64), lambda model: model.to("meta").to_empty(device="cpu")]
)
def test_a_model_that_is_moved_while_it_is_watched(move):
    with rnnguard.watch() as report:
        model = move(language_model(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)))
        for weight in model.parameters():
            nn.init.normal_(weight, std=0.3)
        fit_text(model)
    assert codes(report) == ["RG401"]


EXCUSED = {
    "a summary": "fit(gru(e + layer(e).mean(1, keepdim=True))[0])",
    "a latent": """
        mean, spread = both(e)[0].chunk(2, -1)
        fit(gru(e + (mean + torch.randn_like(mean) * spread.exp()).repeat(1, 1, 2))[0])""",
    "statistics": """
        codebook, z = torch.randn(4, 8), gru(e)[0].reshape(-1, 8)
        with torch.no_grad():
            chosen = F.one_hot(torch.cdist(z, codebook).argmin(1), 4).float()
            codebook.mul_(0.99).add_(chosen.T @ z, alpha=0.01)
        fit((z + (chosen @ codebook - z).detach()).view(5, 12, 8))""",
}


@pytest.mark.parametrize("excuse", EXCUSED)
def test_a_leak_that_may_be_meant_is_advice_with_its_reason(excuse):
    prelude = """
        text = torch.randint(20, (5, 13))
        head, gru = nn.Linear(8, 20), nn.GRU(8, 8, batch_first=True)
        both = nn.GRU(8, 4, batch_first=True, bidirectional=True)
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        e = nn.Embedding(20, 8)(text[:, :-1].clone())
        fit = lambda h: F.cross_entropy(head(h).flatten(0, 1), text[:, 1:].flatten()).backward()
    """
    with rnnguard.watch() as report:
        exec(dedent(prelude) + dedent(EXCUSED[excuse]), dict(NAMES))
    assert (codes(report), results(report)["future"]) == ([], "broken")
    assert [excuse in each.message for each in report.advice] == [True]


class Heads(nn.Module):
    """Folds the batch with its heads and with its steps, and has as many steps as rows."""

    def __init__(self, is_masked):
        super().__init__()
        self.is_masked, self.embed, self.head = is_masked, nn.Embedding(20, 12, padding_idx=0), nn.Linear(12, 2)
        self.places, self.gru = nn.Parameter(torch.randn(1, 12, 12)), nn.GRU(12, 12)

    def forward(self, tokens):
        rows, steps = tokens.shape
        x = self.embed(tokens) + self.places.expand(rows, -1, -1)
        x = self.gru(x.transpose(0, 1), torch.zeros(1, rows, 12))[0].reshape(steps, rows * 3, 4).transpose(0, 1)
        hidden = (tokens == 0 if self.is_masked else tokens != 0).repeat_interleave(3, 0)[:, None]
        x = ((x @ x.mT).masked_fill(hidden, -1e9).softmax(-1) @ x).view(rows, 3, steps, 4).transpose(1, 2).flatten(2)
        return self.head(x[torch.arange(rows), (tokens != 0).sum(1) - 1])


@pytest.mark.parametrize(("is_masked", "found"), [(True, []), (False, ["RG605"])])
def test_a_step_that_is_too_large_is_cut_down_to_a_few_rows(monkeypatch, is_masked, found):
    steps = []

    def fitted(step):
        monkeypatch.setattr(replay, "MOST_NUMBERS", step.most_numbers // 2)
        steps.append(fitting.fitted(step))
        return steps[-1]

    monkeypatch.setattr(watching, "fitted", fitted)
    model, tokens = Heads(is_masked), padded([12, 4, 7, 5, 9, 3] * 2)
    with rnnguard.watch() as report:
        logits = model(tokens)
        F.cross_entropy(logits, torch.arange(12) % 2).backward()
    assert (codes(report), results(report)["padding"]) == (found, "broken" if found else "held")
    again = replay.Replay(steps[0], {})
    for call in steps[0].calls:
        again.run(call)
    assert torch.allclose(again.value(steps[0].calls[-1].first), logits[:6], atol=1e-5)


@pytest.fixture
def like_a_gpu():
    """Operands of products are rounded as by TF32, and `index_add` adds in another order each time."""

    def rounded(x):
        return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(x.dtype) if x.dtype is torch.float32 else x

    def index_add(x, dim, index, source):
        order = torch.tensor(draw.sample(range(len(index)), len(index)))
        return torch.index_add(x, dim, index[order], source.index_select(dim, order), out=x.new_empty(0))

    def addmm(c, a, b):
        return torch.addmm(c, rounded(a), rounded(b), out=a.new_empty(0))

    library, draw = torch.library.Library("aten", "IMPL"), random.Random(0)
    with warnings.catch_warnings(action="ignore"):
        library.impl("addmm", addmm, "CPU")
        library.impl("index_add", index_add, "CPU")
        library.impl("unique_dim", lambda *_: pytest.fail("not every device has it"), "CPU")
    yield
    library._destroy()


def earlier_steps(x):
    to = torch.arange(x.shape[1]).repeat_interleave(4)
    return torch.zeros_like(x).index_add(1, to, x[:, (to - torch.arange(4).repeat(x.shape[1])).clamp(min=0)])


def by_fft(x):
    kernel = torch.fft.rfft(torch.linspace(1, 0, x.shape[1]), n=2 * x.shape[1])[:, None]
    return torch.fft.irfft(torch.fft.rfft(x, n=2 * x.shape[1], dim=1) * kernel, dim=1)[:, : x.shape[1]]


@pytest.mark.parametrize("mixing", [earlier_steps, by_fft])
@pytest.mark.parametrize("leaks", [False, True])
def test_rounding_like_a_gpus_is_no_leak_and_hides_none(like_a_gpu, mixing, leaks):
    blocks = [each for _ in range(3) for each in (Doing(mixing), nn.Linear(128, 128), nn.Tanh())]
    model = nn.Sequential(
        nn.Embedding(20, 128, padding_idx=0), *blocks, *[attention(False)] * leaks, nn.Linear(128, 20)
    )
    with rnnguard.watch() as report:
        text = padded([33, 30, 12, 20, 25, 33])
        F.cross_entropy(model(text[:, :-1]).mT, text[:, 1:], ignore_index=0).backward()
    assert (codes(report), results(report)["future"]) == ((["RG401"], "broken") if leaks else ([], "held"))


class Numbered(nn.Module):
    def __init__(self, from_first_word):
        super().__init__()
        self.from_first_word, self.embed, self.place = from_first_word, nn.Embedding(20, 8, 0), nn.Embedding(12, 8)

    def forward(self, tokens):
        places = (tokens != 0).cumsum(1) if self.from_first_word else torch.arange(tokens.shape[1])
        return (self.embed(tokens) + self.place(places))[:, -1]


@pytest.mark.parametrize("from_first_word", [True, False])
def test_verify_changes_the_amount_of_padding(from_first_word):
    shown = rnnguard.verify(Numbered(from_first_word), padded().flip(1), inputs="batch time")
    assert (shown.padding_is_inert, [each.code for each in shown.advice]) == (
        from_first_word,
        ["RG602"][from_first_word:],
    )


def test_verify_invents_no_id_that_the_input_does_not_bear_out():
    model = Doing(lambda ids: F.one_hot(ids, 4) + model.place(torch.arange(ids.shape[1])))
    model.place = nn.Embedding(64, 4)
    assert rnnguard.verify(model, torch.full((4, 10), 3), inputs="batch time").samples == (0, 1, 2, 3)


def test_verify_under_a_default_device():
    model, tokens = nn.Sequential(nn.Embedding(20, 8, 0), Doing(lambda x: x[:, 0])), padded()
    with torch.device("meta"):
        assert rnnguard.verify(model, tokens, inputs="batch time").padding_is_inert


@pytest.mark.parametrize("mistake", ["state that is not detached", "softmax over the batch"])
def test_a_scaled_loss_hides_no_other_rule(mistake):
    gru, scaler, state = nn.GRU(4, 8, batch_first=True), torch.amp.GradScaler("cpu"), None
    with pytest.raises(RuntimeError, match="second time"), rnnguard.watch() as report:
        for x in DataLoader(torch.randn(8, 5, 4), 4, shuffle=True):
            out, state = gru(x, state)
            out = out.softmax(0) * out if "softmax" in mistake else out
            scaler.scale((out.sum(1) - torch.ones(4, 8)).pow(2).mean()).backward()
    assert ("RG103" if "softmax" in mistake else "RG207") in codes(report)


ONE_SEQUENCE = {
    "batch first": lambda layer, ids: layer(ids[None])[0],
    "no batch axis": lambda layer, ids: layer(ids),
}


@pytest.mark.parametrize("call", ONE_SEQUENCE.values(), ids=ONE_SEQUENCE)
@pytest.mark.parametrize("is_causal", [True, False])
def test_the_future_is_tried_in_a_batch_of_one(call, is_causal):
    def attend(x):
        later = torch.ones(x.shape[-2], x.shape[-2]).triu(1).bool() & is_causal
        return (x @ x.mT / 8).masked_fill(later, -1e9).softmax(-1) @ x

    model = language_model(Doing(attend))
    with rnnguard.watch() as report:
        for length in (4, 24, 24):  # the first is too short to show that the targets are shifted
            text = torch.randint(20, (length,))
            F.cross_entropy(call(model, text[:-1]), text[1:]).backward()
    assert (results(report)["future"], codes(report)) == (("held", []) if is_causal else ("broken", ["RG401"]))


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize(("step", "found"), [(-1, ["RG601"]), (3, [])])
def test_padding_is_tried_in_a_batch_of_one(batch_first, step, found):
    embed, gru = nn.Embedding(20, 8, padding_idx=0), nn.GRU(8, 2, batch_first=batch_first)
    with rnnguard.watch() as report:
        out, _ = gru(embed(torch.tensor([5, 3, 9, 2, 0, 0, 0, 0]).unsqueeze(int(not batch_first))))
        F.cross_entropy(out[:, step] if batch_first else out[step], torch.tensor([1])).backward()
    assert (results(report)["padding"], codes(report)) == ("broken" if found else "held", found)


def test_one_step_of_a_batch_is_not_taken_for_a_sequence():
    model = language_model()
    with rnnguard.watch() as report:
        F.cross_entropy(model(torch.randint(20, (30, 1)))[:, 0], torch.randint(20, (30,))).backward()
    assert not results(report)


@pytest.mark.parametrize("shape", [(8,), (8, 1)])
def test_samples_that_end_in_the_paddings_id_are_not_taken_for_a_sequence(shape):
    model = nn.Sequential(nn.Embedding(20, 8, padding_idx=0), nn.Flatten(), nn.Linear(8, 2))
    with rnnguard.watch() as report:
        for ids in DataLoader(torch.tensor([5, 3, 9, 2, 7, 0, 0, 0]).view(shape), 8):
            F.cross_entropy(model(ids), torch.ones(8).long()).backward()
    assert (results(report), report.advice) == ({}, [])


def test_a_loaders_padded_batch_of_one_is_tried():
    embed, gru = nn.Embedding(20, 8, padding_idx=0), nn.GRU(8, 2, batch_first=True)
    with rnnguard.watch() as report:
        for ids in DataLoader(torch.tensor([[5, 3, 9, 2, 0, 0, 0, 0]]), 1, shuffle=True):
            F.cross_entropy(gru(embed(ids))[0][:, -1], torch.tensor([1])).backward()
    assert codes(report) == ["RG601"]


@pytest.mark.parametrize(("is_masked", "result"), [(True, "held"), (False, "broken")])
def test_padding_does_not_hold_under_a_loss_without_targets_that_counts_it(is_masked, result):
    embed, gru = nn.Embedding(20, 8), nn.GRU(8, 5, batch_first=True)
    with rnnguard.watch() as report:
        tokens = padded()
        gains = gru(embed(tokens))[0].log_softmax(-1).amax(-1) * torch.randn(4, 1)
        (gains * (tokens != 0) if is_masked else gains).mean().backward()
    assert (results(report)["padding"], codes(report)) == (result, [])
