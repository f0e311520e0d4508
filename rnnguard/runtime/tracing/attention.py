"""torch's attention layers in inference, which run out of the mode's sight."""

from typing import Any

from torch import Tensor, nn

from rnnguard.algebra.specs.attention import ATTENTION, attended
from rnnguard.algebra.values import Value
from rnnguard.runtime.faults import Barrier
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.torch_private import hide_from_compiler

FORWARDS = [getattr(nn, name).forward for name, each in ATTENTION.items() if each.has_fast_path]


def label_result(forward: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    attention = ATTENTION[forward.__qualname__.removesuffix(".forward")]
    output = result[0] if type(result) is tuple else result
    if session.vigil.patience > 0 and type(output) is Tensor:
        with Barrier():
            given = dict(zip(attention.parameters.split(), args, strict=False)) | kwargs
            if not is_recording_a_graph():
                value = attended(attention, {name: session.table.abstract(each) for name, each in given.items()})
                session.table.label(output, value or Value(None))


hide_from_compiler(label_result.__code__)
