"""einops patterns, as the reshapes and permutations that they stand for."""

import re

from rnnguard.algebra.evidence.names import Hint, roles_of_names
from rnnguard.algebra.sizes import Size, divide, product
from rnnguard.algebra.values import Value
from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Measured, Obj, Table, as_size
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.tensors import methods

MAX_PATTERN = 200

Groups = list[list[str]]


def _groups(side: str) -> Groups:
    found = re.findall(r"\(([^)]*)\)|(\w+)", side)
    return [[word for word in (group or single).split() if word != "1"] for group, single in found]


@models("einops", "rearrange reduce repeat")
def _function(machine: Machine, call: Call, name: str) -> Obj:
    tensor, pattern = call.get(0, "tensor"), call.get(1, "pattern")
    if not isinstance(pattern, str) or "..." in pattern or pattern.count("->") != 1 or len(pattern) > MAX_PATTERN:
        return machine.unknown(call.node, tensor)
    before, after = map(_groups, pattern.split("->"))
    machine.need_rank(tensor, len(before), certain=True)
    if not isinstance(tensor, Value) or tensor.rank != len(before) or call.more_kwargs:
        return machine.unknown(call.node, tensor)
    result: Obj = tensor

    def step(name: str, *args: Obj, hints: list[Hint] | None = None) -> None:
        nonlocal result
        result = methods.operate(machine, name, Call(call.node, (result, *args)), hints or [])

    old, new = ([word for group in side for word in group] for side in (before, after))
    sizes = _sizes(tensor, before, new, call.kwargs)
    step("reshape", tuple(sizes[word] for word in old), hints=_hints(machine, old, call.kwargs))
    for word in [word for word in old if word not in new]:
        step("mean", old.index(word))
        old.remove(word)
    for word in [word for word in new if word not in old]:
        step("unsqueeze", len(old))
        step("repeat", (*[1] * len(old), sizes[word]))
        old.append(word)
    if old != new:
        step("permute", tuple(old.index(word) for word in new))
    step("reshape", tuple(product(sizes[word] for word in group) for group in after))
    return result


def _sizes(tensor: Value, before: Groups, new: list[str], given: Table) -> dict[str, Size]:
    words = [*new, *(word for group in before for word in group)]
    sizes: dict[str, Size] = {word: int(word) for word in words if word.isdecimal()}
    sizes |= {str(word): as_size(size) for word, size in given.items()}
    for group, whole in zip(before, tensor.shape, strict=True):
        if len(missing := [word for word in group if word not in sizes]) == 1:
            sizes[missing[0]] = divide(whole, product(sizes[word] for word in group if word in sizes))
    return {word: sizes.get(word) or new_symbol(word) for word in words}


def _hints(machine: Machine, words: list[str], given: Table) -> list[Hint]:
    axes = [size.axis if isinstance(size := given.get(word), Measured) else None for word in words]
    named = zip(words, roles_of_names(words), axes, strict=True)
    return [Hint("" if machine.is_conditional else word, role, axis=axis) for word, role, axis in named]
