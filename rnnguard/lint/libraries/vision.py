"""The image models of torchvision, whole or in parts: all take and give the batch first."""

from rnnguard.algebra.axes import assert_role, peers_of
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine, Method
from rnnguard.lint.core.objects import LibraryObject, Obj, first_axis, some
from rnnguard.lint.core.symbols import new_dim

KIND = "ImageModel"

_PARTS = ("features", "conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4", "forward_features")
_FAMILIES: tuple[str, ...] = (
    "resnet",
    "resnext",
    "wide_resnet",
    "vgg",
    "alexnet",
    "densenet",
    "mobilenet",
    "efficientnet",
    "convnext",
)
_FAMILIES += ("squeezenet", "shufflenet", "regnet", "mnasnet")


def builds(name: str) -> bool:
    """Those whose inner results have their channels second."""
    return name.startswith("torchvision.models.") and name.rpartition(".")[2].startswith(_FAMILIES)


def build(machine: Machine, call: Call) -> Obj:
    return LibraryObject(KIND, {}, machine.site(call.node))


def part(model: LibraryObject, name: str) -> Obj:
    if name == "children":
        return Method(lambda *_: some(model))
    return model if name in _PARTS else None


def run(machine: Machine, module: LibraryObject, call: Call) -> Obj:
    """Its use shows whether the result is a map or a vector."""
    images = call.get(0, "x")
    rows = first_axis(images) or new_dim()[0]
    result = machine.unknown(call.node, images, rows=rows)
    if isinstance(result, Value):
        first = images.dims[0] if isinstance(images, Value) and images.rank else (rows,)
        rest = [*result.dims[1:]]
        rest[:1] = [(rest[0][0]._replace(used_as=Role.FEATURE),)] if result.rank in (2, 4) else rest[:1]
        result.layout = (first, *rest)
    if not rows.role and not machine.is_conditional:
        peers = peers_of(result.dims if isinstance(result, Value) else ())
        assert_role(rows, Claim(Role.BATCH, Kind.CONVOLUTION, machine.site(call.node), peers))
    return result
