"""The layers without recurrence or attention whose weights fix the size of one axis of their input."""

from typing import NamedTuple


class Width(NamedTuple):
    function: str  # of `torch.nn.functional`
    noun: str
    setting: str  # the constructor's parameter, and the module's attribute
    spatial: int | None = 0  # how many axes follow the one that is fixed; None if that is always axis 1

    def position(self, rank: int) -> int | None:
        at = 1 if self.spatial is None else rank - 1 - self.spatial
        is_rank_valid = 0 <= at < rank and (not self.spatial or at < 2)
        return at if is_rank_valid else None


# By the name of the class in `torch.nn`.
WIDTHS = {
    "Linear": Width("linear", "the linear layer", "in_features"),
    "LayerNorm": Width("layer_norm", "the layer norm", "normalized_shape"),
    "RMSNorm": Width("rms_norm", "the RMS norm", "normalized_shape"),
    "GroupNorm": Width("group_norm", "the group norm", "num_channels", None),
}
for _n in (1, 2, 3):
    WIDTHS[f"Conv{_n}d"] = Width(f"conv{_n}d", "the convolution", "in_channels", _n)
    WIDTHS[f"ConvTranspose{_n}d"] = Width(f"conv_transpose{_n}d", "the convolution", "in_channels", _n)
    WIDTHS[f"BatchNorm{_n}d"] = Width("batch_norm", "the batch norm", "num_features", None)
    WIDTHS[f"InstanceNorm{_n}d"] = Width("instance_norm", "the instance norm", "num_features", _n)
