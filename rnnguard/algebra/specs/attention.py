"""torch's attention modules: their arguments, and the axes of their result."""

from collections.abc import Mapping
from typing import NamedTuple

from rnnguard.algebra.marking import Change
from rnnguard.algebra.values import Value, derive


class Attention(NamedTuple):
    parameters: str  # of `forward`, in order
    query: str  # the one whose axes the result has
    gives_weights: bool = False  # as the second of a pair
    has_fast_path: bool = False  # in inference, and only if no mode is watching


_DECODING = "tgt memory tgt_mask memory_mask tgt_key_padding_mask memory_key_padding_mask"
ATTENTION = {
    "MultiheadAttention": Attention(
        "query key value key_padding_mask need_weights attn_mask", "query", gives_weights=True, has_fast_path=True
    ),
    "TransformerEncoderLayer": Attention("src src_mask src_key_padding_mask", "src", has_fast_path=True),
    "TransformerEncoder": Attention("src mask src_key_padding_mask", "src", has_fast_path=True),
    "TransformerDecoderLayer": Attention(_DECODING, "tgt"),
    "TransformerDecoder": Attention(_DECODING, "tgt"),
    "Transformer": Attention("src tgt src_mask tgt_mask memory_mask src_key_padding_mask", "tgt"),
}


def attended(attention: Attention, given: Mapping[str, object]) -> Value | None:
    """The output for these arguments, by name. Each step has looked at the others, so none is its own any more."""
    query = given.get(attention.query)
    return derive(query.layout, list(given.values()), change=Change.SELECT) if isinstance(query, Value) else None
