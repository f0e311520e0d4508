"""torch's attention layers in inference, which run out of the mode's sight."""

from typing import Any

from torch import Tensor, nn

from rnnguard.algebra.marking import Change
from rnnguard.algebra.values import derive
from rnnguard.runtime.faults import Barrier
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.torch_private import hide_from_compiler

FORWARDS = [kind.forward for kind in (nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder)]


def label_result(arguments: list[Any], result: Any) -> None:
    output = result[0] if type(result) is tuple else result
    if session.vigil.patience > 0 and type(arguments[0]) is type(output) is Tensor:
        with Barrier():
            if not is_recording_a_graph():
                query = session.table.value_of(arguments[0])
                session.table.label(output, derive(query.layout, query, change=Change.SELECT))


hide_from_compiler(label_result.__code__)
