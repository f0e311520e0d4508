"""Settings other than the defaults, with which a program comes to models that it otherwise passes by."""

import ast
from typing import NamedTuple

from rnnguard.algebra.evidence.names import name_of
from rnnguard.lint.core.objects import Constant, Obj, Table, Unknown
from rnnguard.lint.project.syntax import remembered

ANY_OTHER = "(another)"  # leads into an `else`, where a later `elif` may yet name the value
_SETTABLE = Constant | Unknown


class Choice(NamedTuple):
    subject: str | ast.expr  # the name of a setting, or a condition that the source does not settle
    value: Constant
    replaces: str | None = None  # the setting's default, which may go by other names too

    def __str__(self) -> str:
        if isinstance(self.subject, ast.expr):
            return f"`{ast.unparse(self.subject)[:60]}` is {'true' if self.value else 'false'}"
        return f"`{self.subject}` {'has another value' if self.value == ANY_OTHER else f'is `{self.value!r}`'}"


Variant = frozenset[Choice]


class Choices:
    def __init__(self, made: Variant) -> None:
        self.made = made
        self._values = {each.subject: each.value for each in made}
        self._replacements = {each.replaces: each.value for each in made if each.replaces}
        self.offered: dict[Variant, set[ast.AST]] = {}  # with the classes, functions and layers that each leads to
        self.unknown: dict[str, str] = {}  # a layer's flags that the source leaves open, by the names of their settings

    def note_unknown(self, building: ast.AST, given: Table) -> None:
        for each in getattr(building, "keywords", ()):
            if each.arg in ("batch_first", "bidirectional") and isinstance(given.get(each.arg), Unknown):
                self.unknown |= {name: each.arg for name in [setting_name(each.value)] if name}

    def ways(self) -> list[Variant]:
        """Two directions do all that one does. Of the two layouts, either may be the one that is meant."""
        ways = (
            frozenset(Choice(name, layout or flag == "bidirectional") for name, flag in self.unknown.items())
            for layout in (True, False)
        )
        return list(dict.fromkeys(ways)) if self.unknown else []

    def applied(self, node: ast.expr, value: Obj) -> Obj:
        """What an expression gives under the choices that were made."""
        if node in self._values:
            return self._values[node]
        if not (isinstance(value, _SETTABLE) and (name := setting_name(node))):
            return value
        return self._values.get(name, self._replacements.get(value, value) if isinstance(value, str) else value)

    def offer(self, choices: list[Choice], goals: set[ast.AST]) -> None:
        variant = {each.subject: each for each in self.made}
        for choice in choices:
            earlier = variant.get(choice.subject)
            if earlier and earlier.value != ANY_OTHER:
                return
            variant[choice.subject] = earlier._replace(value=choice.value) if earlier else choice
        self.offered.setdefault(frozenset(variant.values()), set()).update(goals)


@remembered
def setting_name(node: ast.expr) -> str:
    """`kind`, whether written as `args.kind`, `config["kind"]` or `config.get("kind")`."""
    match node:
        case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value=str(name)), *_]):
            return name
    return name_of(node) if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) else ""
