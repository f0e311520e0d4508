"""What any attention adds to a run, whether it is one of torch's or written out."""

from rnnguard.algebra.attention import SeesAhead, Weights
from rnnguard.algebra.axes import Dim, sole
from rnnguard.algebra.events import Misdescribed
from rnnguard.algebra.evidence.given import settle_comments
from rnnguard.algebra.history import History
from rnnguard.algebra.mark_base import Mark
from rnnguard.algebra.marks import Pass, Reported, Start, Tokens
from rnnguard.algebra.padding import Contact, MetPadding, padding_along
from rnnguard.algebra.specs.attention import FUNCTION
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.specs.uses import LayerUse, use_of
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, LayerSeen, Machine
from rnnguard.lint.core.objects import Instance
from rnnguard.lint.project.sites import NodeSite

_WRITTEN = "the attention that is written out"


def count(
    machine: Machine, use: LayerUse, built: tuple[NodeSite, ...], site: NodeSite, is_followed: bool = True
) -> None:
    if comment := settle_comments(use.source):
        machine.judge(Misdescribed(site, use.source, comment))
    machine.layer_uses.append(LayerSeen(use, site, built, not machine.is_conditional))
    if is_followed and not machine.is_conditional:
        machine.followed.update(frame.receiver for frame in machine.frames if isinstance(frame.receiver, Instance))


def sees_ahead(source: Pass, name: str, key: Value, steps: Dim, keys: Dim) -> list[Mark]:
    asking, seen = sole(steps), sole(keys)
    if not asking or not seen or asking.track is not seen.track or asking.window != seen.window or not key.has(Tokens):
        return []
    return [SeesAhead(source.site, asking, name, is_convolution=False)]


def after_weighing(machine: Machine, result: Value, call: Call) -> Value:
    """For a product of which one factor may be attention's weights."""
    weights = next((mark for each in call.tensors for mark in each.all(Weights)), None)
    if weights is None or result.layout is None:
        return result
    machine.layer_events += 1
    scores = weights.scores
    samples, *_, queries, keys = scores.layout
    layer = Layer(weights.site, FUNCTION, None, None, batch_first=True)
    this = Pass(weights.site, layer, Value(None), queries, samples, Start.BLANK, History())
    result = result.marked(this)
    count(machine, use_of(result, result.has(Reported))._replace(name=_WRITTEN), (), machine.site(call.node))
    if scores.may_be_masked:
        return result
    padded = padding_along(scores.keys, keys)
    met = [MetPadding(weights.site, padded, Contact.ATTENTION, "this attention")] if padded else []
    return result.marked(*met, *sees_ahead(this, "this attention", scores.keys, queries, keys))
