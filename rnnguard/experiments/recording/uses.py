"""What a program does with a model's result, which shows where a step ends that has no `backward()`."""

from types import FrameType
from typing import Any

from rnnguard.experiments.recording.calls import COMPARING
from rnnguard.experiments.recording.slots import UsedResult
from rnnguard.experiments.recording.tape import Tape
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import is_inside_a_module

_CHOOSING = {"argmax", "multinomial"}
READING = {*_CHOOSING, "argmin", "topk", "tolist", "numpy", "array", "item", "float", "format"}
_MAYBE_POOLING = {"max", "min"}
NAMES = READING | COMPARING | _MAYBE_POOLING


def note_use(tape: Tape, frame: FrameType, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """True if this call takes a recorded result out of the model's hands."""
    if not args or (slot := tape.slot_of(args[0])) is None or not slot.shape.numel():
        return False
    is_number = slot.shape.numel() == 1 and not slot.dtype.is_complex
    if name in _MAYBE_POOLING:
        is_use = "dim" in kwargs or (len(args) > 1 and type(args[1]) is int)
    else:  # libraries compare in order to validate
        is_use = (is_number or name != "float") if name in READING else session.sites.is_users(frame)
    if not is_use or is_inside_a_module(frame):
        tape.has_chosen |= name in _CHOOSING
        return False
    tape.count_turn()
    session.schedule.has_used_result = True
    if not tape.awaits_use:
        return False
    site = session.sites.user_site(frame)
    is_final = name not in _MAYBE_POOLING or (tape.use is not None and tape.use.site is site)
    if tape.use is None or not tape.use.is_final:
        tape.note_use(
            UsedResult(slot, site, session.table.known(args[0]), args[0].item() if is_number else None, is_final)
        )
    return is_final


def note_loss(tape: Tape, frame: FrameType, result: Any) -> None:
    """The program may only add its losses up, and read the total much later."""
    is_awaited = tape.awaits_use and not (tape.use and tape.use.is_final)
    if is_awaited and (slot := tape.slot_of(result)) and slot.shape.numel() == 1:
        tape.note_use(
            UsedResult(slot, session.sites.user_site(frame), session.table.known(result), None, is_final=True)
        )
