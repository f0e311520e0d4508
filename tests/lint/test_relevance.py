"""However a file is written, what leads to a layer is followed, and nothing else is said to."""

import ast
import json
import sys
from pathlib import Path

import pytest

import rnnguard
from rnnguard.lint.project import tokens

IMPORTS = "import torch\nfrom torch import nn\n"
FAULTY = "nn.GRU(3, 8)(torch.ones(7, 4, 5))\n"
CLASS = "class Net(nn.Module):\n    def __init__(self):\n        self.gru = nn.GRU(3, 8)\n"
CLASS += "    def forward(self, x):\n        return self.gru(x)\n"
ODD_CODE = [
    'USAGE = """\ntrain\n"""\n',
    'def f():\n    return """\nclass A:\n    """\n',
    "TEXT = '''\n\"\"\"\n'''\n",
    'TEXT = """\n# it\'s (not) a comment"""\n',
    '# an odd """ and (\n',
    "A = '\"\"\" (', \"\\\"[\", '#', r'\\\\'\n",
    'A = "one \\\ndef two("\n',
    "A = f\"{1:'^9} {{ {2!r:>{3}} {'(' if A else 1.5e3}\" ''\n",
    "def f():\n    return (\n1)\n",
    "if A:\n    pass\n# why\nelse:\n    pass\n\f\n",
]


def codes(linter, files):
    return [each.code for each in linter.findings(files)]


@pytest.mark.parametrize("odd", ODD_CODE)
def test_no_string_comment_or_bracket_hides_what_follows(linter, odd):
    assert codes(linter, f'{IMPORTS}{odd}{FAULTY}def last():\n    """Its manual."""\n') == ["RG104"]


def test_the_tokens_show_the_statements_and_imports_that_the_parser_does():
    own = [path.read_text(encoding="utf-8") for path in Path(rnnguard.__file__).parent.glob("lint/project/*.py")]
    newer = ['A = f"{d["("]} {"#".join(b)}"\nimport c\n'] if sys.version_info >= (3, 12) else []
    for code in (*own, *ODD_CODE, *newer):
        tree, bare = ast.parse(code), tokens.bare(code)
        found = [ast.parse(each).body for each in tokens.statements(bare) if each.strip()]
        assert [[type(node) for node in body] for body in found] == [[type(node)] for node in tree.body]
        names = [each.name for each in ast.walk(tree) if isinstance(each, ast.alias)]
        assert sorted(each.name for each in tokens.imports(bare)) == sorted(names)


@pytest.mark.parametrize(
    "program",
    [
        "from torch.nn import *\nMultiheadAttention(8, 2)(x, x, x)",
        "from torch.nn import MultiheadAttention as Heads\nHeads(8, 2)(x, x, x)",
        "from torch.nn import Transformer\nTransformer(8, 2)(x, x)",
        "import torch.nn as layers\nlayers.TransformerEncoderLayer(8, 2)(x)",
        "import torch.nn as layers\ngetattr(layers, 'GRU')(8, 2)(x)",
        "Block = torch.nn.TransformerEncoderLayer\nBlock(8, 2)(x)",
        "from torch.nn import (  # layers (ours)\n    GRU,\n)\nGRU(8, 2)(x)",
        "(torch.nn.\nGRU (8, 2))(x)",
        "def f():\n    pass\n(gru, _) = torch.nn.GRU(8, 2)(x)",
        "def f():\n    print(\n1)\n    torch.nn.GRU(8, 2)(x)",
    ],
)
def test_a_layer_is_found_by_any_name(linter, program):
    assert codes(linter, f"import torch\nx = torch.ones(7, 4, 5)\n{program}") == ["RG104"]


@pytest.mark.parametrize(
    ("model", "use"),
    [
        (CLASS, "import os.path, model\nmodel.Net()(x)"),
        (CLASS, "if x is not None: from model import Net\nNet()(x)"),
        (CLASS, "import os; from model import Net\nNet()(x)"),
        (CLASS, "from model \\\n    import Net\nNet()(x)"),
        (CLASS, "from model import (torch,  # (why)\n    Net)\nNet()(x)"),
        (CLASS, "from model import Net\nprint(f'{Net()(x)}')"),
        (f"@torch.compile\n{CLASS}", "from model import Net\nNet()(x)"),
        ("head, gru = nn.Linear(8, 1), nn.GRU(3, 8)", "from model import gru\ngru(x)"),
        ("if True:\n\tif True:\n\t\t\t\t\t\tgru = nn.GRU(3, 8)", "from model import gru\ngru(x)"),
        ("from torch.nn import GRU", "from model import GRU\nGRU(3, 8)(x)"),
    ],
)
def test_a_model_is_followed_through_any_import(linter, model, use):
    files = {"model.py": IMPORTS + model, "train.py": f"import torch\nx = torch.ones(7, 4, 5)\n{use}"}
    assert codes(linter, files) == ["RG104"]


def test_a_cell_that_leaves_a_string_open_hides_no_other(linter):
    cells = [{"cell_type": "code", "source": each} for each in (IMPORTS, 'A = ("""', FAULTY)]
    assert codes(linter, {"a.ipynb": json.dumps({"cells": cells})}) == ["RG104"]


@pytest.mark.parametrize(
    ("helper", "leads"),
    [
        ("def helper(example):\n    return example['text']", False),
        ("def helper(rows):\n    return [example for example in rows]", False),
        ("def helper(row):\n    example = row.example\n    return dict(example=example)", False),
        ("def helper():\n    return 'an example of a GRU'  # example", False),
        ("def inner(example):\n    return example\ndef helper():\n    return inner(1)", False),
        ("if x:\n    copy, rate = example, 1\n    size = 2\ndef helper():\n    return size", False),
        ("def helper(x):\n    return example(x)", True),
        ("def helper(x, net=example):\n    return net(x)", True),
        ("class helper:\n    def run(self, x):\n        return f'{example(x)}'", True),
    ],
)
@pytest.mark.parametrize("is_imported", [False, True])
def test_a_function_leads_to_a_layer_only_if_its_names_do(linter, helper, leads, is_imported):
    model = f"{IMPORTS}{CLASS}net = Net()\nnet(torch.ones(7, 4, 3))\nexample = net\n"
    files = {"model.py": model, "data.py": f"import torch\nfrom model import example\n{helper}"}
    skipped = linter.results(files if is_imported else model + helper).coverage.skipped
    assert ["`helper` leads to a layer" in each.reason for each in skipped] == [True] * leads
