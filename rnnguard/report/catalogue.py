"""What is known about each rule, and the selectors that pick rules out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rnnguard.report.errors import UsageError

Selectors = str | Iterable[str]


@dataclass(frozen=True)
class RuleInfo:
    code: str
    name: str
    summary: str
    doc: str  # Markdown
    is_advice: bool = False  # all that it says is advice


Catalogue = Sequence[RuleInfo]


def split_selectors(selectors: Selectors) -> list[str]:
    """Flatten `"RG1, RG201"` or `["RG1", "RG201,RG3"]` into single selectors."""
    groups = list(selectors) if isinstance(selectors, Iterable) and not isinstance(selectors, str) else [selectors]
    if not all(isinstance(group, str) for group in groups):
        raise UsageError(f"rules are named by strings such as 'RG101' or 'batch-time-swap', not by {selectors!r}")
    return [selector for group in groups for selector in group.replace(",", " ").split()]


def find_rule(catalogue: Catalogue, selector: str) -> RuleInfo:
    """The one rule with this code or name."""
    for rule in catalogue:
        if selector.upper() == rule.code or selector.lower() == rule.name:
            return rule
    from difflib import get_close_matches

    close = get_close_matches(selector.lower(), [rule.name for rule in catalogue], n=1)
    hint = f"the closest is `{close[0]}`" if close else "`rnnguard rule` lists them"
    raise UsageError(f"unknown rule {selector!r}; {hint}")


def code_prefix(catalogue: Catalogue, selector: str) -> str:
    """The start shared by the codes that a selector means: all of a code for a name, nothing for `ALL`."""
    prefix = selector.upper()
    if prefix == "ALL":
        return ""
    if any(rule.code.startswith(prefix) for rule in catalogue):
        return prefix
    return find_rule(catalogue, selector).code


def matching_codes(catalogue: Catalogue, selectors: Selectors) -> frozenset[str]:
    """The code of every rule that one of the selectors covers."""
    prefixes = tuple(code_prefix(catalogue, selector) for selector in split_selectors(selectors))
    return frozenset(rule.code for rule in catalogue if rule.code.startswith(prefixes))


@dataclass(frozen=True)
class Selection:
    enabled: frozenset[str]  # rule codes
    named: frozenset[str] = frozenset()  # those selected by whole code or name: their advice counts as a finding

    def changed(
        self,
        catalogue: Catalogue,
        select: Selectors | None = None,
        extend_select: Selectors | None = None,
        ignore: Selectors | None = None,
    ) -> "Selection":
        """`select` starts afresh; the more specific selector wins, and `ignore` wins a tie."""
        changes = [
            (code_prefix(catalogue, selector), switches_off)
            for selectors, switches_off in ((select, False), (extend_select, False), (ignore, True))
            if selectors is not None
            for selector in split_selectors(selectors)
        ]
        enabled, named = (set(self.enabled), set(self.named)) if select is None else (set(), set())
        for prefix, switches_off in sorted(changes, key=lambda change: (len(change[0]), change[1])):
            covered = {rule.code for rule in catalogue if rule.code.startswith(prefix)}
            enabled = enabled - covered if switches_off else enabled | covered
            named |= covered & {prefix}
        return Selection(frozenset(enabled), frozenset(named & enabled))
