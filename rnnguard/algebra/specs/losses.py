"""torch's losses: their names, their arguments, and the event that a call makes."""

from collections.abc import Mapping
from typing import NamedTuple

from rnnguard.algebra.axes import fresh
from rnnguard.algebra.events import LossCall, LossInput, LossKind
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size
from rnnguard.algebra.values import Value, derive


class Loss(NamedTuple):
    name: str  # in `torch.nn.functional`
    module: str  # in `torch.nn`
    kind: LossKind
    options: str  # in order: the function takes them after its operands, and the module when it is built
    operands: str = "input target"

    @property
    def parameters(self) -> list[str]:
        return [*self.operands.split(), *self.options.split()]

    @property
    def sides(self) -> tuple[str, str]:
        """The parameters that take the prediction and the target."""
        return ("log_probs", "targets") if self.kind == "ctc" else ("input", "target")


_REDUCING = "size_average reduce reduction"
_OF_CLASSES = "weight size_average ignore_index reduce reduction"
_ROWS = (
    Loss("cross_entropy", "CrossEntropyLoss", "classes", _OF_CLASSES),
    Loss("nll_loss", "NLLLoss", "classes", _OF_CLASSES),
    Loss("linear_cross_entropy", "LinearCrossEntropyLoss", "classes", "", "input linear_weight target"),
    Loss("ctc_loss", "CTCLoss", "ctc", "blank reduction", "log_probs targets input_lengths target_lengths"),
    Loss("mse_loss", "MSELoss", "pointwise", _REDUCING),
    Loss("l1_loss", "L1Loss", "pointwise", _REDUCING),
    Loss("smooth_l1_loss", "SmoothL1Loss", "pointwise", _REDUCING),
    Loss("huber_loss", "HuberLoss", "pointwise", "reduction"),
    Loss("binary_cross_entropy", "BCELoss", "pointwise", f"weight {_REDUCING}"),
    Loss("binary_cross_entropy_with_logits", "BCEWithLogitsLoss", "pointwise", f"weight {_REDUCING}"),
    Loss("poisson_nll_loss", "PoissonNLLLoss", "pointwise", "log_input full size_average eps reduce reduction"),
    Loss("kl_div", "KLDivLoss", "pointwise", _REDUCING),
)
LOSSES = {loss.name: loss for loss in _ROWS}

Arguments = Mapping[str, object]  # by name, with a `Value` for each tensor


def is_reduced(given: Arguments) -> bool | None:
    """Whether the result is one number; `None` if a setting is unknown."""
    reduce, reduction = given.get("reduce"), given.get("reduction", "mean")
    if reduce is not None or given.get("size_average") is not None:  # the older spelling wins
        return reduce is None or (bool(reduce) if isinstance(reduce, int) else None)
    return reduction != "none" if isinstance(reduction, str) else None


def prediction_of(loss: Loss, given: Arguments) -> Value | None:
    """What is scored. A fused loss first applies its own linear layer, and takes no more than rows of features."""
    input, weight = given.get(loss.sides[0]), given.get("linear_weight")
    if not isinstance(input, Value):
        return None
    if "linear_weight" not in loss.operands:
        return input
    if input.rank not in (1, 2):
        return None
    sizes = weight.shape[:-1] if isinstance(weight, Value) and weight.rank > 1 else (None,)
    return derive((*input.dims[:-1], fresh(sizes[0], Role.FEATURE), *map(fresh, sizes[1:])), input)


def input_of(loss: Loss, given: Arguments, site: Site, is_trained: bool) -> LossInput | None:
    input = given.get(loss.sides[0])
    if not isinstance(input, Value) or not input.origin:
        return None
    return LossInput(site, loss.name, loss.kind, input, is_reduced(given) is True, is_trained)


def call_of(loss: Loss, given: Arguments, site: Site, count: Size = None) -> LossCall | None:
    """The event, if both sides are known. `count` is the number of `input_lengths`."""
    prediction, target = prediction_of(loss, given), given.get(loss.sides[1])
    if not prediction or not isinstance(target, Value):
        return None
    if loss.kind == "pointwise" and target.has(Pass) and not prediction.has(Pass):
        prediction, target = target, prediction
    reduced = is_reduced(given) is not False
    return LossCall(site, loss.name, loss.kind, prediction, target, is_reduced=reduced, count=count)
