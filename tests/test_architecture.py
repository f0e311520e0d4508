"""Layers import one way, only some of them import torch, and torch's private names stay in one module."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from rnnguard.rules.registry import CHECKS, RULES

ROOT = Path(__file__).parents[1]
SOURCES = sorted([*ROOT.glob("rnnguard/**/*.py"), *ROOT.glob("models/*.py")])

MAY_IMPORT = {
    "report": set(),
    "algebra": {"report"},
    "rules": {"report", "algebra"},
    "lint": {"report", "algebra", "rules"},
    "server": {"report", "algebra", "rules", "lint"},
    "runtime": {"report", "algebra", "rules", "experiments", "torch"},
    "experiments": {"report", "algebra", "rules", "runtime", "torch"},
    "launch": {"report", "runtime"},
}
LAYERS = {*MAY_IMPORT, "cli", "pytest_plugin", "pytest_checker", "pytest_summary", "torch"}


def name(path):
    return path.relative_to(ROOT).as_posix()


def dotted_names(source):
    """What a module imports, and the attributes that it reads from `torch`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and re.fullmatch(r"(torch|nn)\.[\w.]+", ast.unparse(node)):
            yield "torch." + ast.unparse(node).removeprefix("torch.")


def layers_used(source):
    return {each.removeprefix("rnnguard.").partition(".")[0] for each in dotted_names(source)} & LAYERS


def private_torch_names(source):
    names = (each for each in dotted_names(source) if each.startswith("torch."))
    return {each for each in names if any(part[0] == "_" and part[-2:] != "__" for part in each.split("."))}


def test_the_probes_can_fail():
    source = "import torch._C\nfrom rnnguard import cli\ndef f():\n    from rnnguard.lint.x import y\n    torch._VF.gru"
    assert layers_used(source) == {"torch", "cli", "lint"}
    assert private_torch_names(source) == {"torch._C", "torch._VF", "torch._VF.gru"}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_go_one_way(layer):
    paths = list(ROOT.glob(f"rnnguard/{layer}/**/*.py"))
    assert paths
    for path in paths:
        assert layers_used(path.read_text(encoding="utf-8")) <= MAY_IMPORT[layer] | {layer}, name(path)


def test_the_runtime_only_records_steps_and_hands_them_over():
    """`experiments` is built on `runtime`. This is the one way back."""
    names = {name for path in ROOT.glob("rnnguard/runtime/**/*.py") for name in dotted_names(path.read_text("utf-8"))}
    parts = {name.split(".")[2] for name in names if name.startswith("rnnguard.experiments.")}
    assert parts == {"recording", "watching"}


def import_graph(sources):
    """For each module, those of ours that it imports: at the top, inside a function, or for type checking."""

    def module_of(dotted):
        return dotted if dotted in sources or not dotted else module_of(dotted.rpartition(".")[0])

    return {module: set(map(module_of, dotted_names(text))) - {module, ""} for module, text in sources.items()}


def test_no_modules_import_each_other_in_a_circle():
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph({"a": "def f():\n    from b import x", "b": "import a"})).prepare()
    modules = {name(path).removesuffix(".py").removesuffix("/__init__").replace("/", "."): path for path in SOURCES}
    graph = import_graph(
        {
            module.replace("models", "rnnguard_models"): path.read_text(encoding="utf-8")
            for module, path in modules.items()
        }
    )
    assert "rnnguard.algebra.axes" in graph["rnnguard.algebra.values"]
    TopologicalSorter(graph).prepare()


def test_the_models_use_only_public_names():
    for path in ROOT.glob("models/*.py"):
        assert layers_used(path.read_text(encoding="utf-8")) <= {"torch"}, name(path)


def test_private_torch_names_stay_in_one_module():
    users = [name(path) for path in SOURCES if private_torch_names(path.read_text(encoding="utf-8"))]
    assert users == ["rnnguard/runtime/torch_private.py"]


def test_each_check_is_defined_in_the_module_of_its_rule():
    checks = [check for each in CHECKS.values() for check in each]
    assert {check.rule.code for check in checks} == RULES.keys()
    for check in checks:
        module = f"{check.rule.code.lower()}_{check.rule.name.replace('-', '_')}"
        assert check.function.__module__ == f"rnnguard.rules.{module}", check.function


def rules_named_in(source):
    """By code or by name, in a string that is not a docstring."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    texts = {each for each in constants if isinstance(each, str)}
    codes = {code for text in texts for code in re.findall(r"RG\d+", text.partition("such as")[0])}
    return codes | texts.intersection(rule.name for rule in RULES.values())


def test_only_the_rules_name_a_rule():
    """The others ask the `Rule` a question. A message may give an example, after "such as"."""
    assert rules_named_in('"RG101"\nx = ("wrong-axis", "RG2", "a rule, such as RG102")') == {"wrong-axis", "RG2"}
    for path in SOURCES:
        if not path.is_relative_to(ROOT / "rnnguard" / "rules"):
            assert not rules_named_in(path.read_text(encoding="utf-8")), name(path)


def test_a_rule_has_one_kind_of_mistake_and_names_only_rules_that_exist():
    others = {rule.name for rule in RULES.values()}
    for rule in RULES.values():
        assert len(rule.mistake) == 1, rule.name
        assert {each for each in (*rule.symptom_of, rule.same_as) if isinstance(each, str)} <= others - {rule.name}
