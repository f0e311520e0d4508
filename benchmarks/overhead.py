"""What rnnguard costs a training loop, as paired ratios against the same loop without it.

python benchmarks/overhead.py [--device cuda]
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from beartype import beartype
from jaxtyping import Float, Int, jaxtyped
from torch import Tensor, nn

import rnnguard
from rnnguard.runtime.hooks import mode_stack, patches
from rnnguard.runtime.hooks.mode import MODE
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import take_out

VOCABULARY = 28


class Sequence(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, hidden // 4), nn.Linear(hidden, VOCABULARY)
        self.lstm = nn.LSTM(hidden // 4, hidden, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(tokens))[0])


class Stepwise(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(VOCABULARY, hidden // 4), nn.Linear(hidden, VOCABULARY)
        self.cell = nn.LSTMCell(hidden // 4, hidden)

    def forward(self, tokens: Tensor) -> Tensor:
        vectors, state, outputs = self.embed(tokens), None, []
        for t in range(tokens.size(1)):
            state = self.cell(vectors[:, t], state)
            outputs.append(state[0])
        return self.head(torch.stack(outputs, dim=1))


def training(model: nn.Module, batch_size: int, steps: int, device: str) -> Callable[[int], float]:
    """A function that trains for so many steps, and returns the seconds that took."""
    model.to(device)
    optimizer, criterion = torch.optim.Adam(model.parameters()), nn.CrossEntropyLoss()
    tokens = torch.randint(VOCABULARY, (batch_size, steps + 1), device=device)

    def train(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            logits = model(tokens[:, :-1])
            loss = criterion(logits.reshape(-1, VOCABULARY), tokens[:, 1:].reshape(-1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    train(5)
    return train


def ratio(model: nn.Module, train: Callable[[int], float], steps: int, block: int, traced: bool = False) -> float:
    """Blocks with and without one guard alternate, so that a drift in the machine's speed hits both alike.

    The guarded total includes `guard()` and the steps that are traced.
    """
    start = time.perf_counter()
    rnnguard.guard(model)
    guarded, plain = [time.perf_counter() - start], []
    for _ in range(steps // block):
        if traced:
            session.policy.start()
        guarded.append(train(block))
        # Take the patches and the mode out without ending the guard, which would make the tracer start again.
        take_out(MODE)
        patches.uninstall()
        plain.append(train(block))
        patches.install()
        mode_stack.update(None)
    rnnguard.unguard(model)
    if traced:
        return statistics.median(a / b for a, b in zip(guarded[1:], plain, strict=True))
    return sum(guarded) / sum(plain)


def median_ratio(model: nn.Module, train: Callable[[int], float], block: int = 20) -> float:
    return statistics.median(ratio(model, train, 1000, block) for _ in range(5))


def contract_ratio() -> float:
    def step(
        tokens: Int[Tensor, "batch time"],
        mask: Float[Tensor, "batch time"],
        h: Float[Tensor, "layers batch hidden"],
        c: Float[Tensor, "layers batch hidden"],
    ) -> tuple[Float[Tensor, "layers batch hidden"], Float[Tensor, "layers batch hidden"]]:
        return h, c

    arguments = torch.ones(4, 7).long(), torch.ones(4, 7), torch.ones(2, 4, 32), torch.ones(2, 4, 32)

    def seconds(function: Callable[..., object]) -> float:
        start = time.perf_counter()
        for _ in range(500):
            function(*arguments)
        return time.perf_counter() - start

    ours, theirs = rnnguard.contract(step), jaxtyped(typechecker=beartype)(step)
    return statistics.median(seconds(ours) / seconds(theirs) for _ in range(21))


def measure(device: str = "cpu") -> dict[str, float]:
    torch.manual_seed(0)
    large, small, cell = Sequence(256), Sequence(32), Stepwise(32)
    train_large = training(large, 32, 35, device)
    return {
        "LSTM 256, batch 32, 35 steps: over 1,000 steps": median_ratio(large, train_large, 5),
        "LSTM 256, batch 32, 35 steps: while tracing": ratio(large, train_large, 200, 2, traced=True),
        "LSTM 32, batch 4, 7 steps: over 1,000 steps": median_ratio(small, training(small, 4, 7, device)),
        "LSTMCell 32 loop, batch 4, 7 steps: over 1,000 steps": median_ratio(cell, training(cell, 4, 7, device)),
        "a repeated `@contract` call, against `@jaxtyped(typechecker=beartype)`": contract_ratio(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    for name, figure in measure(parser.parse_args().device).items():
        print(f"{figure:.3f}x  {name}")
