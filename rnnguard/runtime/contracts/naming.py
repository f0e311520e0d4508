"""What the user says about a tensor's axes, as evidence and as events."""

from torch import Tensor, nn

from rnnguard.algebra.events import Declaration
from rnnguard.algebra.evidence.given import declare, declared_roles, spread
from rnnguard.algebra.marks import Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import show_shape
from rnnguard.runtime import judging
from rnnguard.runtime.session import session
from rnnguard.runtime.state.table import is_ordinary


def name_tensor(
    tensor: Tensor, words: list[str], subject: str, site: Site, declared_at: Site, about: nn.Module | None = None
) -> None:
    """Compare the names with what is known, and then take them as evidence."""
    value, each = session.table.value_of(tensor), spread(words, tensor.dim())
    if each is None or value.layout is None:
        return
    text, roles = " ".join(words), declared_roles(each)
    if judging.judge(Declaration(site, subject, text, value, roles), about=about):
        session.table.label(tensor, value.marked(Reported(site)))
    else:
        declare(value, roles, text, declared_at)


def check_axes(
    tensor: Tensor, words: list[str], subject: str, site: Site, declared_at: Site, about: nn.Module | None = None
) -> None:
    """For an axis string: the rank must fit, a number is a size, and a name used twice has one size."""
    if not is_ordinary(tensor):
        return
    each = spread(words, tensor.dim())
    sizes = {word: int(word) for word in words if word.isdecimal()}
    pairs = zip(each or (), tensor.shape, strict=False)
    if each is not None and all(word == "_" or sizes.setdefault(word, size) == size for word, size in pairs):
        name_tensor(tensor, words, subject, site, declared_at, about)
    else:
        violation = f"has shape {show_shape(tensor.shape)}"
        report_violation(tensor, Declaration(site, subject, " ".join(words), None, violation=violation), about)


def report_violation(culprit: object, event: Declaration, about: nn.Module | None = None) -> None:
    event.value = session.table.value_of(culprit) if isinstance(culprit, Tensor) else None
    judging.judge(event, about=about)
    if isinstance(culprit, Tensor) and event.value:
        session.table.label(culprit, event.value.marked(Reported(event.site)))
