"""What the user says about a tensor's axes, as evidence and as events."""

from functools import partial

from torch import Tensor, nn

from rnnguard.algebra.events import Declaration
from rnnguard.algebra.marks import Reported
from rnnguard.algebra.site import Site
from rnnguard.algebra.specs.declarations import declaration, settle
from rnnguard.algebra.values import Value
from rnnguard.runtime import judging
from rnnguard.runtime.session import session
from rnnguard.runtime.state.table import is_ordinary


def name_tensor(
    tensor: Tensor, words: list[str], subject: str, site: Site, declared_at: Site, about: nn.Module | None = None
) -> None:
    """For an annotation, whose sizes are jaxtyping's to check. One whose rank does not fit says nothing."""
    value = session.table.value_of(tensor)
    if value.layout is not None and not (event := declaration(site, subject, words, value, None)).violation:
        _settle(tensor, value, event, declared_at, about)


def check_axes(
    tensor: Tensor, words: list[str], subject: str, site: Site, declared_at: Site, about: nn.Module | None = None
) -> None:
    """For an axis string of our own."""
    if is_ordinary(tensor):
        value = session.table.value_of(tensor)
        _settle(tensor, value, declaration(site, subject, words, value, {}), declared_at, about)


def _settle(tensor: Tensor, value: Value, event: Declaration, declared_at: Site, about: nn.Module | None) -> None:
    if (result := settle(event, value, partial(judging.judge, about=about), declared_at)) is not value:
        session.table.label(tensor, result)


def report_violation(culprit: object, event: Declaration, about: nn.Module | None = None) -> None:
    event.value = session.table.value_of(culprit) if isinstance(culprit, Tensor) else None
    judging.judge(event, about=about)
    if isinstance(culprit, Tensor) and event.value:
        session.table.label(culprit, event.value.marked(Reported(event.site)))
