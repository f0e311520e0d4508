import ast
import gc

from rnnguard import rules
from rnnguard.report.settings import load_settings
from rnnguard.server.checks import check

SOURCE = """
import torch
x = torch.zeros(4, 7, 3)  # (B, T, 3)
torch.nn.GRU(3, 8)(x)
"""


def test_old_syntax_trees_are_not_kept(tmp_path):
    path, settings = tmp_path / "model.py", load_settings(rules.catalogue(), tmp_path)

    def nodes_after(edits):
        for edit in range(edits):
            check([path], {path: f"{SOURCE}edit = {edit}".encode()}, None, lambda _: settings, lambda: None)
        gc.collect()
        return sum(type(each) is ast.Call for each in gc.get_objects())

    assert nodes_after(20) >= nodes_after(40)
