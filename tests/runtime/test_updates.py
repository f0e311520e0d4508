"""A step is one update of the weights, whoever makes it."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import rnnguard
from rnnguard.runtime.session import settings_here
from rnnguard.runtime.torch_private import is_in_backward
from rnnguard.runtime.watching import Watch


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
        for _ in range(60):  # until steps are no longer traced
            for _ in range(2):  # accumulating
                layer(torch.ones(3, 2))[0].sum().backward()
            update(list(layer.parameters()), optimizer)
        assert (report.steps, report.has_evaluated) == (60 * share, False)
        layer.eval()(torch.ones(3, 2))
    assert report.has_evaluated


def stepped_by_hooks(weights):
    for weight in weights:
        optimizer = torch.optim.SGD([weight])
        weight.register_post_accumulate_grad_hook(lambda _, optimizer=optimizer: optimizer.step())


def stepped_by_nodes(weights):
    """As `_apply_optimizer_in_backward` does, which takes seconds to import."""
    for weight in weights:
        optimizer, weight.node = torch.optim.SGD([weight]), torch.autograd.graph.get_gradient_edge(weight).node
        weight.node.register_hook(lambda *_, optimizer=optimizer: optimizer.step())


@pytest.mark.parametrize("arrange", [stepped_by_hooks, stepped_by_nodes])
@pytest.mark.parametrize("is_reentrant", [False, True])
def test_optimizers_in_backward_hooks_count_once_when_the_pass_is_complete(arrange, is_reentrant):
    layer, x, moments = nn.GRU(2, 2), torch.ones(3, 2, requires_grad=True), []
    arrange(list(layer.parameters()))
    with Watch(settings_here(), on_step=lambda _: moments.append(is_in_backward())) as report:
        for _ in range(12):
            out = checkpoint(layer, x, use_reentrant=True) if is_reentrant else layer(x)
            out[0].sum().backward()
    assert report.steps == 12 and moments == [False] * 12


def test_a_pass_whose_hooks_only_accumulate_is_no_step():
    layer, is_due = nn.GRU(2, 2), False
    optimizer = torch.optim.SGD(layer.parameters())
    layer.weight_ih_l0.register_post_accumulate_grad_hook(lambda _: optimizer.step() if is_due else None)
    with rnnguard.watch() as report:
        for is_due in (False, True) * 3:  # noqa: B007
            layer(torch.ones(3, 2))[0].sum().backward()
    assert report.steps == 3


def test_two_optimizers_in_ordinary_code_are_two_steps():
    layer = nn.GRU(2, 2)
    optimizers = [torch.optim.SGD([weight]) for weight in (layer.weight_ih_l0, layer.weight_hh_l0)]
    with rnnguard.watch() as report:
        layer(torch.ones(3, 2))[0].sum().backward()
        for optimizer in optimizers:
            optimizer.step()
    assert report.steps == 2
