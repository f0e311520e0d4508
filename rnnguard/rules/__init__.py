"""One module for each rule: events in, findings out. No torch."""

import os
from importlib import import_module

from rnnguard.report.catalogue import RuleInfo
from rnnguard.rules.registry import RULES, Verdict, verdicts

__all__ = ["Verdict", "catalogue", "verdicts"]

for _file in sorted(os.listdir(__path__[0])):
    if _file.startswith(("rg", "shifts")) and _file.endswith(".py"):
        import_module(f"{__name__}.{_file.removesuffix('.py')}")
for _name in ("attention", "experiments", "suspicions"):  # further checks for several of those
    import_module(f"{__name__}.{_name}")


def catalogue() -> tuple[RuleInfo, ...]:
    return tuple(RULES[code] for code in sorted(RULES))
