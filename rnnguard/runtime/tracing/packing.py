"""Calls of `pack_padded_sequence`, as events."""

from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from rnnguard.algebra.axes import order_of
from rnnguard.algebra.events import PackCall
from rnnguard.algebra.ops.sequences import pack
from rnnguard.runtime import judging
from rnnguard.runtime.contracts.forwards import declare_running_forwards
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.torch_private import is_transformed


def examine(args: tuple[Any, ...], kwargs: dict[str, Any], result: PackedSequence | Exception) -> None:
    """`result` is the exception, if PyTorch raised one."""
    if isinstance(result, Exception):
        if call := _event(*args, **kwargs):
            judging.judge(call, result)
        return
    session.policy.meet(session.sites.user_site())
    if (session.policy.is_tracing or not _is_whole(result, *args, **kwargs)) and (call := _event(*args, **kwargs)):
        session.table.label(result.data, pack(judging.context("pack", call.site), call))


def _is_whole(packed: PackedSequence, input: Any, lengths: Any, batch_first: Any = False, *_: Any, **__: Any) -> bool:
    """Whether there was a length for each sequence, and none too long. PyTorch itself has checked the rest."""
    if not is_ordinary(input) or is_recording_a_graph():
        return False
    steps, batch = input.shape[1::-1] if batch_first else input.shape[:2]
    return len(packed.batch_sizes) <= steps and int(packed.batch_sizes[0]) == batch


def _event(
    input: Any = None, lengths: Any = None, batch_first: Any = False, enforce_sorted: Any = True, *_: Any, **__: Any
) -> PackCall | None:
    if is_recording_a_graph() or not is_ordinary(input) or input.dim() < 2:
        return None
    numbers = list(map(_numbers, lengths)) if type(lengths) in (list, tuple, range) else _numbers(lengths)
    if type(numbers) is not list or not all(type(each) in (int, float) for each in numbers):
        return None  # where this is wrong, PyTorch's own message is clear
    site = session.sites.user_site()
    if session.policy.is_tracing:
        declare_running_forwards()
    value = session.table.value_of(input)
    call = PackCall(site, value, bool(batch_first), len(numbers), list(map(int, numbers)), bool(enforce_sorted))
    call.history = session.layers.packings[site]
    if type(lengths) is Tensor and (known := session.table.known(lengths)):
        call.order_of_lengths = order_of(known.dims[0])
    return call


def _numbers(item: Any) -> Any:
    """As plain Python values, wherever reading them runs no code of the user's and makes no GPU wait."""
    is_readable = type(item) is Tensor and item.is_cpu and not is_transformed(item)
    return item.tolist() if is_readable or type(item) is np.ndarray or issubclass(type(item), np.number) else item
