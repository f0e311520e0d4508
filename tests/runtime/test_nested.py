"""One pair of functions finds and replaces the tensors in nested values, and runs no method of the user's."""

from collections import OrderedDict, UserDict, defaultdict, namedtuple
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import pytest
import torch

from rnnguard.runtime.nested import MAX_INDEX_ITEMS, named_leaves, replace_leaves, tensors_in

Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True, slots=True)
class Record:
    first: object
    second: object = None


CONTAINERS = {
    "x[1][0]": lambda x: (1, [x]),
    "x[0]": lambda x: Pair(x, "text"),
    "x['plain']": lambda x: {"plain": x},
    "x['ordered']": lambda x: OrderedDict(ordered=x),
    "x['default']": lambda x: defaultdict(list, default=x),
    "x['user']": lambda x: UserDict(user=x),
    "x['proxy']": lambda x: MappingProxyType({"proxy": x}),
    "x.second[0]": lambda x: Record(1, [x]),
}


@pytest.mark.parametrize("path", CONTAINERS)
def test_a_tensor_is_found_named_and_replaced_in_a_copy(path):
    old, new = torch.ones(2), torch.zeros(2)
    value = CONTAINERS[path](old)
    copy = replace_leaves(value, lambda _: new)
    assert list(named_leaves(value, "x")) == [path] and next(tensors_in(value)) is old
    assert type(copy) is type(value) and eval(path, {"x": copy}) is new and eval(path, {"x": value}) is old


def test_torchs_own_results_keep_their_class():
    assert replace_leaves(torch.ones(2, 2).max(0), torch.neg).values.tolist() == [-1, -1]


def test_an_attribute_that_repeats_an_item_is_replaced_with_it():
    class Output(OrderedDict):
        pass

    value = Output(logits=torch.ones(1))
    value.logits = value["logits"]
    copy = replace_leaves(value, torch.neg)
    assert copy.logits is copy["logits"] and copy.logits.item() == -1


@pytest.mark.parametrize("base", [list, tuple, dict, OrderedDict, UserDict])
def test_no_method_of_a_subclass_runs(base):
    def refuse(*_):
        raise AssertionError("it ran")

    kind = type("Theirs", (base,), {})
    value = kind([torch.ones(1)] if base in (list, tuple) else {"x": torch.ones(1)})
    methods = "__init__ __iter__ __len__ __getitem__ __setitem__ __getattribute__ __setattr__ __copy__ items values"
    for name in methods.split():
        setattr(kind, name, refuse)
    assert [each.item() for each in tensors_in(replace_leaves(value, torch.neg))] == [-1]


def test_any_other_class_is_opened_only_on_request():
    value = SimpleNamespace(x=torch.ones(1))
    assert (len(list(tensors_in(value))), len(list(tensors_in(value, of_any_class=True)))) == (0, 1)


def test_a_long_list_is_data_unless_it_starts_with_a_tensor():
    x, count = torch.ones(1), MAX_INDEX_ITEMS + 1
    assert not list(tensors_in([0] * count + [x]))
    assert len(list(tensors_in([(0, x)] * count))) == count


def test_a_container_that_holds_itself_ends():
    value = [torch.ones(1)]
    value.append(value)
    assert next(tensors_in(value)) is value[0] and replace_leaves(value, torch.neg)[0].item() == -1
