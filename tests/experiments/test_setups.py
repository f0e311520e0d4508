"""Five mistakes under many harmless ways to write a loop. Each is named in all of them, and its twin in none."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import rnnguard

WORDS, WIDTH, HEADS, LONGEST, ROWS, STEPS = 30, 16, 2, 11, 6, 7
MISTAKES = {
    "no_causal_mask": {"RG401"},
    "heads_merged_by_view": {"RG102", "RG401"},
    "inverted_padding_mask": {"RG605"},
    "last_step_is_padding": {"RG601"},
    "layer_is_time_first": {"RG101"},
}
SETUPS: dict[str, type["Plain"]] = {}


class Plain:
    """Each other setup overrides one of these."""

    def __init_subclass__(cls):
        SETUPS[cls.__name__] = cls

    def lengths(self, count: int):
        return torch.tensor([LONGEST, 4, 7, LONGEST, 5, 9]).repeat(count // 6)

    def batches(self, rows: Tensor):
        return DataLoader(rows, ROWS, shuffle=True)

    def norm(self):
        return nn.LayerNorm(WIDTH)

    def ready(self, model: "Model"):
        pass

    def embedded(self, x: Tensor):
        return x

    def masked(self, scores: Tensor):
        return scores

    def call(self, model: "Model", tokens: Tensor):
        return model(tokens)

    def loss(self, logits: Tensor, targets: Tensor):
        return F.cross_entropy(logits, targets)

    def update(self, loss: Tensor, optimizer: torch.optim.Optimizer):
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def context(self):
        return contextlib.nullcontext()


SETUPS["Plain"] = Plain


class Model(nn.Module):
    def __init__(self, setup: Plain, mistake: str, is_wrong: bool):
        super().__init__()
        self.setup, self.mistake, self.wrong = setup, mistake, mistake if is_wrong else ""
        self.is_language_model = mistake in ("no_causal_mask", "heads_merged_by_view")
        self.embed = nn.Embedding(WORDS, WIDTH, padding_idx=0)
        if mistake in ("last_step_is_padding", "layer_is_time_first"):
            self.mixer: nn.Module = nn.GRU(WIDTH, WIDTH, batch_first=self.wrong != "layer_is_time_first")
        else:
            self.mixer = nn.Linear(WIDTH, 3 * WIDTH)
        self.norm, self.head = setup.norm(), nn.Linear(WIDTH, WORDS)

    def attend(self, x: Tensor, hidden: Tensor | None):
        n, t, _ = x.shape
        q, k, v = self.mixer(x).view(n, t, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-1, -2) / 3
        if hidden is not None:
            scores = scores.masked_fill(hidden, -1e4)
        mixed = self.setup.masked(scores).softmax(-1) @ v
        return x + (mixed if self.wrong == "heads_merged_by_view" else mixed.transpose(1, 2)).reshape(n, t, WIDTH)

    def forward(self, tokens: Tensor):
        x, is_word = self.setup.embedded(self.embed(tokens)), tokens != 0
        if self.is_language_model:
            later = torch.ones(tokens.size(1), tokens.size(1), dtype=torch.bool).triu(1)
            x = self.attend(x, None if self.wrong == "no_causal_mask" else later)
        elif self.mistake == "inverted_padding_mask":
            x = self.attend(x, (is_word if self.wrong else ~is_word)[:, None, None])[:, 0]
        elif self.wrong == "last_step_is_padding":
            x = self.mixer(x)[0][:, -1]
        else:
            x = self.mixer(x)[0][torch.arange(len(tokens)), is_word.sum(1) - 1]
        return self.head(self.norm(x)).flatten(0, -2)


def train(setup: Plain, mistake: str, is_wrong: bool):
    torch.manual_seed(0)
    model = Model(setup, mistake, is_wrong)
    setup.ready(model)
    rows = torch.randint(1, WORDS, (ROWS * STEPS, LONGEST))
    if not model.is_language_model:
        rows = rows * (torch.arange(LONGEST) < setup.lengths(len(rows))[:, None])
    optimizer, losses = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 0.01), []
    for batch in setup.batches(rows):
        with setup.context():
            if model.is_language_model:
                tokens, targets = batch[:, :-1], batch[:, 1:].flatten()
            else:
                tokens, targets = batch, batch.sum(1) % WORDS
            loss = setup.loss(setup.call(model, tokens), targets)
        setup.update(loss, optimizer)
        losses.append(loss.item())
    return [*losses, torch.rand(1).item()]


class GradScaler(Plain):
    def __init__(self):
        self.scaler = torch.amp.GradScaler("cpu")

    def update(self, loss: Tensor, optimizer: torch.optim.Optimizer):
        self.scaler.scale(loss).backward()
        self.scaler.step(optimizer)
        self.scaler.update()
        optimizer.zero_grad()


class MovedWithTo(Plain):
    """As `model.to("cuda")` does, it gives every parameter new data."""

    def ready(self, model: Model):
        model.to(torch.float64)


class Autocast(Plain):
    def context(self):
        return torch.autocast("cpu", torch.bfloat16)


class RootMeanSquare(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor):
        return self.weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


class WrittenNorm(Plain):
    def norm(self):
        return RootMeanSquare()


class HeadStartsAtZero(Plain):
    def ready(self, model: Model):
        nn.init.zeros_(model.head.weight)


class IndexedLoss(Plain):
    def loss(self, logits: Tensor, targets: Tensor):
        return -logits.log_softmax(-1)[torch.arange(len(targets)), targets].mean()


class DistributionLoss(Plain):
    def loss(self, logits: Tensor, targets: Tensor):
        return -torch.distributions.Categorical(logits=logits).log_prob(targets).mean()


class SmoothedLabels(Plain):
    def loss(self, logits, targets):
        smoothed = torch.full_like(logits, 0.1 / (WORDS - 1)).scatter_(1, targets[:, None], 0.9)
        return F.kl_div(logits.log_softmax(-1), smoothed, reduction="batchmean")


class TwoPasses(Plain):
    def call(self, model, tokens):
        return [model(tokens), model(tokens)]

    def loss(self, logits, targets):
        first, second = (each.log_softmax(-1) for each in logits)
        return F.kl_div(first, second.exp(), reduction="sum") + sum(
            F.nll_loss(each, targets) for each in (first, second)
        )


class WorkAfterMask(Plain):
    def masked(self, scores: Tensor):
        scores = scores.float() / 0.9
        return (scores - scores.amax(-1, keepdim=True)).clamp(min=-1e4).contiguous()


class SortedByLength(Plain):
    """The first five batches have no padding."""

    def lengths(self, count: int):
        return torch.where(torch.arange(count) < 5 * ROWS, LONGEST, super().lengths(count))

    def batches(self, rows: Tensor):
        return DataLoader(rows, ROWS)


class FixedWidth(Plain):
    """No row fills the padded width."""

    def lengths(self, count: int):
        return super().lengths(count).clamp(max=LONGEST - 3)


class Checkpointed(Plain):
    def call(self, model: Model, tokens: Tensor):
        return checkpoint(model, tokens, use_reentrant=False)


class FrozenEmbedding(Plain):
    def ready(self, model: Model):
        model.embed.requires_grad_(False)


class Halve(torch.autograd.Function):
    @staticmethod
    def forward(context: object, x: Tensor):
        return torch.div(x, 2, out=torch.empty_like(x))

    @staticmethod
    def backward(context: object, gradient: Tensor):
        return gradient / 2


class OwnAutogradFunction(Plain):
    def loss(self, logits: Tensor, targets: Tensor):
        return super().loss(Halve.apply(logits), targets)


class EvaluationOnly(Plain):
    def ready(self, model: Model):
        model.eval()

    def context(self):
        return torch.no_grad()

    def update(self, loss: Tensor, optimizer: torch.optim.Optimizer):
        pass


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("setup", SETUPS)
def test_the_mistake_is_named_and_its_twin_is_undisturbed(setup, mistake):
    with rnnguard.watch() as report:
        train(SETUPS[setup](), mistake, is_wrong=True)
    assert MISTAKES[mistake] & {finding.code for finding in report.findings}, report
    with rnnguard.watch() as report:
        losses = train(SETUPS[setup](), mistake, is_wrong=False)
    assert (report.findings, report.coverage.untried) == ([], 0), report
    assert losses == train(SETUPS[setup](), mistake, is_wrong=False)
