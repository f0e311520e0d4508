"""torch's attention modules: their settings, their arguments, and the shapes of their masks."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rnnguard.algebra.sizes import Size

FUNCTION = "scaled_dot_product_attention"


class AttentionInputs(NamedTuple):
    """One attention inside a module, by the names of the arguments that feed it."""

    query: str
    key: str
    mask: str  # (query steps, key steps), or (batch * heads, query steps, key steps)
    padding_mask: str  # (batch, key steps)


class Attention(NamedTuple):
    parameters: str  # of `forward`, in order
    attentions: tuple[AttentionInputs, ...]  # the result has the axes of the last one's query
    settings: Mapping[str, Any]  # of the constructor, in order, with their defaults; `...` where there is none
    gives_weights: bool = False  # as the second of a pair
    has_fast_path: bool = False  # in inference, and only if no mode is watching

    @property
    def query(self) -> str:
        return self.attentions[-1].query

    def widths(self, own: Size, kdim: Size, vdim: Size) -> dict[str, Size]:
        """Of the inputs besides the query."""
        if self.gives_weights:
            return {"key": kdim, "value": vdim}
        return {each.key: own for each in self.attentions if each.key != self.query}

    @property
    def is_stack(self) -> bool:
        """It copies the layer that it is given, and has that one's settings."""
        return "num_layers" in self.settings


_HEADS = {"embed_dim": ..., "num_heads": ..., "dropout": 0.0, "bias": True, "add_bias_kv": False}
_HEADS |= {"add_zero_attn": False, "kdim": None, "vdim": None, "batch_first": False}
_FEEDING = {"dim_feedforward": 2048, "dropout": 0.1, "activation": ...}
_LAST = {"layer_norm_eps": 1e-5, "batch_first": False}
_BLOCK = {"d_model": ..., "nhead": ..., **_FEEDING, **_LAST}
_WHOLE = {"d_model": 512, "nhead": 8, "num_encoder_layers": 6, "num_decoder_layers": 6, **_FEEDING}
_WHOLE |= {"custom_encoder": None, "custom_decoder": None, **_LAST}

_ENCODING = AttentionInputs("src", "src", "src_mask", "src_key_padding_mask")
_OWN = AttentionInputs("tgt", "tgt", "tgt_mask", "tgt_key_padding_mask")
_CROSS = AttentionInputs("tgt", "memory", "memory_mask", "memory_key_padding_mask")
_DECODING = "tgt memory tgt_mask memory_mask tgt_key_padding_mask memory_key_padding_mask"
ATTENTION = {
    "MultiheadAttention": Attention(
        "query key value key_padding_mask need_weights attn_mask",
        (AttentionInputs("query", "key", "attn_mask", "key_padding_mask"),),
        _HEADS,
        gives_weights=True,
        has_fast_path=True,
    ),
    "TransformerEncoderLayer": Attention("src src_mask src_key_padding_mask", (_ENCODING,), _BLOCK, has_fast_path=True),
    "TransformerEncoder": Attention(
        "src mask src_key_padding_mask",
        (_ENCODING._replace(mask="mask"),),
        {"encoder_layer": ..., "num_layers": ...},
        has_fast_path=True,
    ),
    "TransformerDecoderLayer": Attention(_DECODING, (_OWN, _CROSS), _BLOCK),
    "TransformerDecoder": Attention(_DECODING, (_OWN, _CROSS), {"decoder_layer": ..., "num_layers": ...}),
    "Transformer": Attention(
        "src tgt src_mask tgt_mask memory_mask src_key_padding_mask tgt_key_padding_mask memory_key_padding_mask",
        (_ENCODING, _OWN, _CROSS._replace(key="src")),
        _WHOLE,
    ),
}
