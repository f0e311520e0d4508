"""Seeded mutations of the sample programs. `RNNGUARD_FUZZ_ROUNDS` asks for a longer run."""

import ast
import copy
import json
import keyword
import os
import random
import re
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rnnguard.algebra.ops import OPERATIONS
from rnnguard.lint.core.library import HANDLERS
from rnnguard.lint.interpreter import dispatch  # noqa: F401

ROUNDS = int(os.environ.get("RNNGUARD_FUZZ_ROUNDS", "300"))
PROGRAMS = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parents[1].glob("cases/*/*/*.py"))]
ODD = [
    "None",
    "0",
    "-1",
    "1",
    "2",
    "True",
    "2.5",
    "1e999",
    "''",
    "'x'",
    "()",
    "[]",
    "{}",
    "...",
    "unknown",
    "10**18",
    "[[1], 2]",
    "(None, 3)",
    "(2, 3)",
    "range(0)",
    "range(9)",
    "lambda: 0",
    "nn.GRU",
    "nn.LSTM(3, 4)",
    "len(unknown)",
    "slice(1, None)",
    "unknown.shape",
    "np.zeros((2, 3))",
    "torch.tensor(1)",
    "torch.zeros(3)",
    "torch.zeros(2, 1, 3)",
    "torch.zeros(2, 3).size(0)",
    "[torch.zeros(2, 3)] * 2",
    "nn.LSTM(3, 4)(torch.zeros(5, 2, 3))",
    "nn.GRU(3, 4)(torch.zeros(5, 2, 3))[0]",
    "pack_padded_sequence(torch.zeros(5, 2, 3), unknown)",
    "'a b -> b a'",
    "{'a': 1}",
    "nn.Sequential()",
    "DataLoader([1, 2])",
    "Mine",
    "Mine()",
]
ODD_NODES = [ast.parse(text, mode="eval").body for text in ODD]
FUNCTIONS = sorted(name for name in HANDLERS if "<" not in name and not keyword.iskeyword(name.rpartition(".")[2]))
METHODS = sorted({*OPERATIONS, "size", "append", "insert", "pop", "get", "update", "tolist", "astype"} - {"and", "or"})
quick = settings(
    max_examples=ROUNDS // 3, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def mutated(program, chance):
    tree = ast.parse(program)
    nodes = list(ast.walk(tree))
    values = [node for node in nodes if isinstance(node, ast.Call | ast.Constant | ast.BinOp | ast.Tuple | ast.Name)]
    calls = [node for node in nodes if isinstance(node, ast.Call) and node.args]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    for _ in range(chance.randint(1, 6)):
        call, other = chance.choice(calls), copy.deepcopy(chance.choice(chance.choice([values, ODD_NODES])))
        at = chance.randrange(len(call.args) + 1)
        match chance.randrange(5):
            case 0:
                del call.args[at:]
            case 1:
                chance.choice(attributes).attr = chance.choice(attributes).attr
            case 2:
                call.args.insert(at, chance.choice([other, ast.Starred(other)]))
            case 3 if call.keywords:
                chance.choice(call.keywords).value = other
            case _:
                call.args[at - 1 : at] = [other]
    return ast.unparse(tree)


def assert_located(findings, text):
    for finding in findings:
        assert finding.location.source.split("\n")[0] == text.split("\n")[finding.line - 1]


def test_mutated_programs(linter):
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        program = mutated(chance.choice(PROGRAMS), chance)
        assert_located(linter.findings(program), program)


def odd_call(chance):
    """A call of anything that the linter models, with arguments that make no sense."""
    first, second, *rest = (f"({each})" for each in chance.choices(ODD, k=chance.randint(2, 5)))
    option = chance.choice(["", "", "dim", "size", "dtype", "batch_first", "batch_size", "axis", "input", "stride"])
    arguments = ", ".join([*rest, *([f"{option}={second}"] if option else [])])
    function = chance.choice(FUNCTIONS)
    made = chance.choice([f"{function}({arguments})", f"{first}.{chance.choice(METHODS)}({arguments})"])
    uses = [
        "x(@)",
        "x[@]",
        "x[@:@, @]",
        "x[@] = @",
        "x + @",
        "@ * x",
        "x // @",
        "x == @",
        "a, *b = x",
        "len(x)",
        "x.b = @",
    ]
    use = re.sub(
        "@", lambda _: f"({chance.choice(ODD)})", chance.choice([*uses, "nn.LSTM(3, 4)(@, x)", "nn.GRU(3, 4)(x)"])
    )
    return f"import {function.partition('.')[0]}\nx = {made}\n{use}\nfor y in (x if unknown else {second}): x = y\n"


def test_odd_calls(linter):
    for seed in range(ROUNDS):
        program = f"{linter.prelude}class Mine(nn.GRU): pass\n{odd_call(random.Random(seed))}"
        assert_located(linter.findings(program), program)
    assert not linter.errors


def test_damaged_bytes(linter):
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        program = chance.choice(PROGRAMS)
        cells = json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in program.split("\n\n\n")]})
        name, content = chance.choice([("a.py", bytearray(program.encode())), ("a.ipynb", bytearray(cells.encode()))])
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(content))
            content[at : at + chance.randrange(9)] = chance.choice(
                [chance.randbytes(2), b"\\n%", b"\\ud800", b"\r", b""]
            )
        linter.findings({name: bytes(content)})
    assert linter.errors and all("\n" not in reason for _, reason in linter.errors)


JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["code", "nn.GRU(1, 1)"]) | st.text("%!?\\\n'\"( =x", max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["cells", "source", "cell_type", "metadata", "kernelspec", "worksheets"]), inner
        )
    ),
    max_leaves=8,
)


@quick
@given(cells=st.lists(JSON | st.fixed_dictionaries({"cell_type": st.just("code"), "source": JSON}), max_size=3))
def test_any_json_is_a_notebook_or_gets_a_reason(linter, cells):
    assert linter.findings({"a.ipynb": json.dumps({"cells": cells})}) == []


@quick
@given(program=st.sampled_from(PROGRAMS), newline=st.sampled_from(["\n", "\r\n"]))
def test_a_program_has_the_same_findings_as_a_notebook(linter, program, newline):
    lines = program.split("\n")
    starts = [
        min([each.lineno for each in getattr(node, "decorator_list", [])] + [node.lineno])
        for node in ast.parse(program).body
    ]
    cells = [
        newline.join(["%env A=1", *lines[a - 1 : b - 1]])
        for a, b in zip(starts, [*starts[1:], len(lines) + 1], strict=True)
    ]
    content = json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})
    in_cells = [
        (each.code, starts[each.location.cell - 1] + each.line - 2) for each in linter.findings({"a.ipynb": content})
    ]
    assert in_cells == [(each.code, each.line) for each in linter.findings(program)]
