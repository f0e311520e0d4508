"""A step is one update of the weights, whoever makes it."""

import pytest
import torch
from torch import nn

import rnnguard


def each_weight(update):
    def run(weights, optimizer):
        for weight in weights:
            update(weight)

    return run


def subtract_from_data(weight):
    weight.data -= 0.1 * weight.grad


def assign_data(weight):
    weight.data = weight.data - 0.1 * weight.grad


@torch.no_grad()
def subtract(weight):
    weight -= 0.1 * weight.grad


@torch.no_grad()
def subtract_from_slice(weight):
    weight[:] -= 0.1 * weight.grad


def decay_then_step(weights, optimizer):
    weights[0].data.add_(weights[0].data, alpha=-0.01)
    optimizer.step()


def step_then_average(weights, optimizer):
    optimizer.step()
    weights[0].data.copy_(weights[0].data * 0.9)


UPDATES = {
    "add_": (each_weight(lambda weight: weight.data.add_(weight.grad.data, alpha=-0.1)), 1),
    "data -=": (each_weight(subtract_from_data), 1),
    "data =": (each_weight(assign_data), 1),
    "-=": (each_weight(subtract), 1),
    "[:] -=": (each_weight(subtract_from_slice), 1),
    "detach": (each_weight(lambda weight: weight.detach().sub_(weight.grad)), 1),
    "decay by hand, then an optimizer": (decay_then_step, 1),
    "an optimizer, then an average": (step_then_average, 1),
    "clipping alone": (each_weight(lambda weight: weight.grad.data.copy_(weight.grad.clamp(-1, 1))), 0),
}


@pytest.mark.parametrize("name", UPDATES)
def test_each_update_counts_once(name):
    (update, share), layer = UPDATES[name], nn.GRU(2, 2)
    optimizer = torch.optim.SGD(layer.parameters())
    with rnnguard.watch() as report:
        for _ in range(60):  # the tracer falls asleep
            for _ in range(2):  # accumulating
                layer(torch.ones(3, 2))[0].sum().backward()
            update(list(layer.parameters()), optimizer)
        assert (report.steps, report.has_evaluated) == (60 * share, False)
        layer.eval()(torch.ones(3, 2))
    assert report.has_evaluated
