"""One module for each rule: events in, findings out. No torch."""

import os
from importlib import import_module

from rnnguard.report.catalogue import RuleInfo
from rnnguard.rules.registry import RULES, Certainty, Mistake, RunMisses, Verdict, finding_for, rule_of

__all__ = ["Certainty", "Mistake", "RunMisses", "Verdict", "catalogue", "finding_for", "rule_of"]

for _file in sorted(os.listdir(__path__[0])):
    if _file.startswith("rg") and _file.endswith(".py"):
        import_module(f"{__name__}.{_file.removesuffix('.py')}")


def catalogue() -> tuple[RuleInfo, ...]:
    return tuple(RULES[code].info for code in sorted(RULES))
