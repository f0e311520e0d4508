"""What we assume of torch's private parts. When a new release breaks one, it shows here first."""

import copy
import gc
import sys

import pytest
import torch
from programs import loader
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rnnguard.runtime import torch_private as private


class Logger(TorchFunctionMode):
    def __init__(self, log, name):
        self.log, self.name = log, name

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.log.append(self.name)
        return func(*args, **(kwargs or {}))


def test_a_mode_can_go_under_others_and_come_out_again():
    log = []
    ours = Logger(log, "ours")
    with Logger(log, "theirs"):
        private.insert_mode(ours)
        torch.ones(1)
        place = private.take_out(ours)
        torch.ones(1)
        private.put_back(ours, place)
        with private.UnseenByModes():
            torch.ones(1)
    torch.ones(1)
    assert (place, private.take_out(ours), private.take_out(ours)) == (2, 1, 0)
    assert log == ["theirs", "ours", "theirs", "ours"]


def test_inference_modes_exit_restores_gradients_and_autocast():
    with torch.autocast("cpu"):
        with private.InferenceMode(False):
            torch.set_grad_enabled(False)
            torch.set_autocast_enabled("cpu", False)
        assert torch.is_grad_enabled() and torch.is_autocast_enabled("cpu")


def test_dispatch_modes_can_be_kept_out():
    class Refusing(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            raise LookupError

    with Refusing():
        with private.UnseenByDispatch():
            torch.ones(1)
        with pytest.raises(LookupError):
            torch.ones(1)


@pytest.mark.parametrize("hooked", [False, True])
def test_a_module_call_is_read_from_its_frame(hooked):
    class Spy(nn.Module):
        def forward(self, x, scale):
            frame = sys._getframe(1)
            private.frame_notes(frame)[private.NOTE] = "kept"
            return private.is_module_call(frame), private.module_call(frame), private.frame_notes(frame)[private.NOTE]

    spy = Spy()
    if hooked:
        spy.register_forward_hook(lambda *_: None)
    assert spy(1, scale=2) == (True, (spy, (1,), {"scale": 2}), "kept")


def test_a_modules_key_is_shared_by_its_replicas_alone():
    layer, gone = nn.GRU(3, 4), []
    assert private.module_key(layer._replicate_for_data_parallel()) == private.module_key(layer)
    assert private.module_key(copy.deepcopy(layer)) != private.module_key(layer)
    private.when_module_is_gone(layer, gone.append, True)
    assert not gone
    del layer
    gc.collect()
    assert gone


def test_modules_and_parameters_are_read_from_their_tables():
    shared = nn.Linear(2, 2, bias=False)
    model = nn.Sequential(shared, nn.Sequential(nn.GRU(2, 2), shared))
    model.register_module("absent", None)
    assert sorted(map(id, private.modules_in(model))) == sorted(map(id, model.modules()))
    assert list(private.own_parameters(shared)) == ["weight"]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(("drop_last", "full"), [(False, [True, True, False]), (True, [True, True])])
def test_a_full_batch_is_told_from_a_short_one(workers, drop_last, full):
    iterator = iter(loader(size=5, num_workers=workers, drop_last=drop_last))
    assert [private.is_full_batch(iterator) for _ in iterator] == full


def test_a_loaders_settings_are_read_from_its_iterator():
    batches = loader()
    iterator = iter(batches)
    next(iterator)
    assert isinstance(iterator, private.LoaderIterator)
    expected = private.LoaderSettings(batches.dataset, batches.collate_fn, batches.batch_sampler)
    assert private.batches_yielded(iterator) == 1
    assert private.loader_settings(iterator) == expected
    assert private.loader_settings(iter(torch.utils.data.DataLoader([1], batch_size=None))).batch_sampler is None


def test_backward_and_transforms_are_recognised():
    seen, x = [], torch.ones(1, requires_grad=True)
    x.register_hook(lambda _: seen.append(private.is_in_backward()))
    x.sum().backward()
    y = torch.ones(1)
    torch.func.grad(lambda z: seen.extend([private.is_transformed(z), private.untransformed(z) is y]) or z.sum())(y)
    assert seen == [True] * 3
    assert not (private.is_in_backward() or private.is_transformed(x))


def test_a_call_that_is_handing_itself_to_a_mode_is_recognised():
    class Asking(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return private.is_stack_in_use(sys._getframe())

    x = torch.ones(1)
    with Asking():
        assert torch.nn.functional.softmax(x, 0) is True
    assert not private.is_stack_in_use(sys._getframe())


def test_a_function_can_be_hidden_from_the_compiler():
    def hidden(x):
        return x + 1

    before = private.compiled_graphs()
    private.hide_from_compiler(hidden.__code__)
    torch.compile(hidden, backend="eager")(torch.ones(1))
    assert private.compiled_graphs() == before
    torch.compile(lambda x: x + 2, backend="eager")(torch.ones(1))
    assert private.compiled_graphs() == before + 1


def test_a_view_knows_its_base_and_shares_its_count_of_writes():
    base = torch.zeros(2, 3)
    view, before = base[:, 1], private.version_of(base)
    view.add_(1)
    assert private.base_of(view) is base and private.base_of(base) is None
    assert private.version_of(base) > before


def test_which_parameters_are_plain_and_which_tensors_are_computed():
    class Tagged(torch.nn.Parameter):
        pass

    class Dispatching(torch.nn.Parameter):
        __torch_dispatch__ = classmethod(lambda *_: NotImplemented)

    class Rerouted(torch.nn.Parameter):
        __torch_function__ = classmethod(lambda *_: NotImplemented)

    weight, others = torch.nn.Parameter(torch.ones(2)), (Tagged, Dispatching, Rerouted)
    tensors = [weight, *(torch.Tensor._make_subclass(kind, torch.ones(2)) for kind in others), torch.ones(2)]
    assert list(map(private.is_plain_parameter, tensors)) == [True, True, False, False, False]
    tensors = [weight, weight[:1], (weight * 2)[:1], (weight * 2).detach()]
    assert list(map(private.is_computed, tensors)) == [False, False, True, False]
