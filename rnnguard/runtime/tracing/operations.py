"""Following one ordinary operation: run it, then ask the algebra what became of the axes."""

from functools import cache
from itertools import permutations, repeat
from types import FrameType
from typing import Any

from torch import Tensor
from torch.nn import Parameter

from rnnguard.algebra import ops
from rnnguard.algebra.attention import TableRejected
from rnnguard.algebra.events import Compared
from rnnguard.algebra.evidence.claims import Kind
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.marks import Pass, Sampled
from rnnguard.algebra.ops.positions import is_turned
from rnnguard.algebra.patterns.discarding import EFFECTS
from rnnguard.algebra.specs.attention import FUNCTION
from rnnguard.algebra.values import Value, derive
from rnnguard.experiments.recording.uses import READING
from rnnguard.runtime import judging
from rnnguard.runtime.contracts.forwards import declare_running_forwards
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.nested import items_of, tensors_in
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.state import provenance
from rnnguard.runtime.state.callers import Caller
from rnnguard.runtime.state.loops import DATA_TURNS
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.tracing import attention, discards, restarts, samples, widths
from rnnguard.runtime.tracing.long_lists import Excerpt, excerpt_of

_SIZE_READS = {"size", "shape", "len"}
_NUMBER_READS = {"item", "__int__", "__index__"}
_CHANGE_GEOMETRY = {"squeeze_", "unsqueeze_", "transpose_", "t_", "swapaxes_", "swapdims_"}
_ENTRANCES = {"embedding", "one_hot", "linear"}  # where data enters a model


@cache
def _canonical(name: str) -> tuple[str, bool]:
    """The table's name, and whether this form works in place."""
    canonical = ops.canonical(name)
    in_place = name == f"__i{canonical}__" or (name.endswith("_") and not name.endswith("__"))
    return canonical, in_place


def trace(caller: Caller, frame: FrameType, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = getattr(func, "__name__", "")
    if name in ("__get__", "__set__"):
        name = getattr(func.__self__, "__name__", "")
    if name == "grad" or is_recording_a_graph():
        return caller.call(func, args, kwargs)
    before = isolated(session.table.abstract, args) if name in _CHANGE_GEOMETRY else None
    try:
        result = caller.call(func, args, kwargs)
    except (RuntimeError, ValueError) as error:
        isolated(_explain_failure, frame, _canonical(name)[0], args, kwargs, error)
        raise
    loops = session.loops
    # This reads only the sizes of plain tensors, which nothing of the program's can see, and so needs no isolation.
    if caller.loops is loops and type(result) is Tensor:
        key = loops.key_of_call(session.sites.user_site(frame), _canonical(name)[0], args, kwargs)
        if loops.repeat(key, (result,)):
            return result
    isolated(_learn, caller, frame, name, args, kwargs, before, result)
    return result


def _explain_failure(
    frame: FrameType, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], error: Exception
) -> None:
    if name != "add":
        widths.examine_call(frame, name, args, kwargs, error)
    elif len(args) == 2 and all(map(is_ordinary, args)) and "must match the size" in str(error):
        for data, table in permutations(map(session.table.value_of, args)):
            if is_turned(data, table) and judging.judge(
                TableRejected(session.sites.user_site(frame), data, table), error
            ):
                return


def pass_over(caller: Caller, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For a later turn of a loop on plain data."""
    result = caller.call(func, args, kwargs)
    if Parameter in map(type, args) or (type(result) is Tensor and result.requires_grad):
        session.loops.end_data_loops()
    return result


def _learn(
    caller: Caller, frame: FrameType, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], before: Any, result: Any
) -> None:
    """`before` is what was known of the arguments, if the call has changed their geometry."""
    loops = session.loops
    if _is_in_model(args, result):
        loops.end_data_loops()
    canonical, in_place = _canonical(name)
    _note_read(name, canonical, args, result)
    if (data_turns := loops.count_data_turn(caller)) > DATA_TURNS:
        return
    if canonical in _SIZE_READS:
        _note_size_read(caller, frame, args[0])
        return
    outcome = args[0] if canonical == "setitem" else result
    if not _holds_tensors(outcome) or (args and result is args[0] and not in_place):
        if name == "data" and result is None:
            session.table.forget(*args[:1])  # as in `x.data = y`
        return
    results = items_of(outcome) or [outcome]
    site, key = session.sites.user_site(frame), None
    if data_turns == 1 and not before and loops.count_model_turn((site, canonical)):
        key = loops.key_of_call(site, canonical, args, kwargs)
    if not loops.repeat(key, results):
        _follow_in_full(caller, frame, canonical, args, kwargs, before, outcome)
        if key is not None and next(tensors_in(args), None) is not None:  # what is made from nothing is new data
            loops.remember(key, results)
            caller.loops = loops


def _note_read(name: str, canonical: str, args: tuple[Any, ...], result: Any) -> None:
    if canonical in READING:
        session.policy.note_read()
    if name in _NUMBER_READS and type(result) is int:
        restarts.note_number(args[0], result)


def _follow_in_full(
    caller: Caller, frame: FrameType, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], before: Any, result: Any
) -> None:
    if name == "setitem":
        _follow(caller, frame, name, session.table.abstract(args), {}, result)
        return
    declare_running_forwards(frame)
    excerpt = excerpt_of(args, kwargs)
    options = {key: _abstract(value, excerpt) for key, value in kwargs.items()}
    given = before or [_abstract(each, excerpt) for each in args]
    value = _follow(caller, frame, name, given, options, result, excerpt)
    session.log_axes(frame, items_of(result) or [result])
    _look_closer(frame, name, args, result, value)
    if name in EFFECTS:
        discards.examine(session.sites.user_site(frame), args, result)


def _is_in_model(args: tuple[Any, ...], result: object) -> bool:
    return (is_ordinary(result) and result.requires_grad) or Parameter in map(type, args)


def _abstract(argument: Any, excerpt: Excerpt | None) -> Any:
    return session.table.abstract(excerpt.instead(argument) if excerpt else argument)


def _holds_tensors(result: object) -> bool:
    return issubclass(type((items_of(result) or [result])[0]), Tensor)


def _note_size_read(caller: Caller, frame: FrameType, tensor: Any) -> None:
    if not issubclass(type(tensor), Tensor):
        return
    if session.sites.is_users(frame):
        declare_running_forwards(frame)
        session.provenance.note_size_read(session.sites.user_site(frame), session.table.value_of(tensor))
    elif caller.module.startswith("einops"):
        provenance.note_einops_input(session.sites.user_site(_einops_caller(frame)), session.table.value_of(tensor))


def _einops_caller(frame: FrameType) -> FrameType:
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("einops"):
        frame = frame.f_back
    return frame


def _follow(
    caller: Caller,
    frame: FrameType,
    name: str,
    args: Any,
    kwargs: dict[str, Any],
    result: Any,
    excerpt: Excerpt | None = None,
) -> Value | None:
    site = session.sites.user_site(frame)
    context = judging.context(name, site)
    if name in ops.TAKES_SIZES:
        if session.sites.is_users(frame):
            context.hints = session.provenance.size_hints(site)
        elif name == "reshape" and caller.module.startswith("einops"):
            context.hints = provenance.einops_hints(session.sites.user_site(_einops_caller(frame)), args[0])
    followed = ops.apply(context, args, kwargs)
    if name == "tensor" and caller.module.startswith("transformers.tokenization") and result.dim() == 2:
        followed = ops.sequences.padded(context, [], len(result), batch_first=True, kind=Kind.TOKENIZER)
    if isinstance(result, Tensor) and isinstance(followed, Value):
        return session.table.label(result, excerpt.extended(followed, result) if excerpt else followed)
    tensors = [result] if isinstance(result, Tensor) else result
    matched = followed if isinstance(followed, tuple | list) and len(followed) == len(tensors) else repeat(None)
    unknown = derive(None, args, list(kwargs.values()), change=Change.UNKNOWN)
    for tensor, value in zip(tensors, matched, strict=False):
        # A tensor that is already known was changed in place, or handed through, along the same axes.
        if isinstance(tensor, Tensor) and (value or (unknown.marks and not session.table.known(tensor))):
            session.table.label(tensor, value or unknown)
    return None


def _look_closer(frame: FrameType, name: str, args: tuple[Any, ...], result: Any, value: Value | None) -> None:
    if name in ("sort", "argsort"):
        samples.read_ranking((items_of(result) or [result])[-1])
    elif value and name == FUNCTION:
        attention.count(value)
    elif value and args and type(args[0]) is Tensor:
        _read_values(frame, name, args, result, value)
        if name in ("embedding", "one_hot") and session.loops.numbers_read:
            restarts.note_lookup(args[0], result, session.sites.user_site(frame))


def _read_values(frame: FrameType, name: str, args: tuple[Any, ...], result: Tensor, value: Value) -> None:
    if name in _ENTRANCES and not args[0].requires_grad and not value.has(Sampled) and not value.has(Pass):
        if marks := samples.of_input(args[0], session.table.value_of(args[0]), session.sites.user_site(frame)):
            session.table.label(result, value.marked(*marks))
    elif name in ("sub", "rsub", "gather", "getitem"):
        for loss in (mark.call for mark in value.all(Compared)[-1:] if mark.site is session.sites.user_site(frame)):
            target = next((each for each in tensors_in(args) if session.table.known(each) is loss.target), None)
            if target is not None:
                samples.read_target(loss, target)
