"""Attention that is written out: scores, whatever is done to them, a softmax, and a weighted sum."""

from collections.abc import Callable, Iterable
from typing import Generic, Protocol, TypeVar

from rnnguard.algebra.experiments import Action


class HasAction(Protocol):
    @property
    def action(self) -> Action: ...


C = TypeVar("C", bound=HasAction)

# These hand scores or weights on: scaled, masked, shifted by their largest, cut or reshaped.
_HANDING_ON = (Action.OTHER, Action.POOLING, Action.INDEX)
WEIGHING = (Action.PRODUCT, Action.SUM)


class WrittenAttention(Generic[C]):
    """`makers` gives the calls that made a call's inputs."""

    def __init__(self, makers: Callable[[C], Iterable[C]]) -> None:
        self._makers = makers

    def before(self, call: C) -> list[C]:
        """The calls that hand something on to this one, nearest first, and those that they got it from."""
        found, front = dict[C, None](), [call]
        while front:
            makers = dict.fromkeys(maker for each in front for maker in self._makers(each) if maker not in found)
            found.update(makers)
            front = [maker for maker in makers if maker.action in _HANDING_ON]
        return list(found)

    def scores_for(self, call: C, softmax: C) -> bool:
        return call.action in WEIGHING and call in self.before(softmax)

    def softmaxes_weighed_by(self, call: C) -> list[C]:
        return [each for each in self.before(call) if each.action is Action.SOFTMAX] if call.action in WEIGHING else []
