import gc
import textwrap
from pathlib import Path

import pytest
from click.testing import CliRunner

from rnnguard import rules
from rnnguard.cli import main
from rnnguard.lint.linter import lint
from rnnguard.lint.project.gaps import Gaps
from rnnguard.report.settings import load_settings

PRELUDE = (
    "import numpy as np, torch, torch.nn as nn, torch.nn.functional as F, rnnguard; from torch import Tensor; "
    "from torch.utils.data import DataLoader, Dataset, TensorDataset; "
    "from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence\n"
)


class Linter:
    """Lints sources that are held in memory."""

    prelude = PRELUDE

    def __init__(self, root):
        self.root, self.errors, self.partial = root, [], []
        self.settings = load_settings(rules.catalogue(), root)

    def findings(self, files):
        return list(self.results(files).findings)

    def results(self, files):
        files = files if isinstance(files, dict) else {"model.py": files}
        contents = {
            self.root / name: each if isinstance(each, bytes) else each.encode() for name, each in files.items()
        }
        results = lint(contents, lambda folder: self.settings, gaps := Gaps(), read=contents.__getitem__)
        self.errors += [(Path(each.path).name, each.reason) for each in gaps.unreadable + gaps.faults]
        self.partial += {Path(each.path) for each in gaps.unfinished}
        return results

    def check(self, files, with_advice=False):
        """The findings are exactly those that comments such as `# RG101` mark, and the advice `# advice: RG101`."""
        files = files if isinstance(files, dict) else {"model.py": files}
        files = {name: PRELUDE + textwrap.dedent(text) for name, text in files.items()}
        lines = [(Path(name).name, *each) for name, text in files.items() for each in enumerate(text.split("\n"), 1)]
        marked = {(name, number, line[-5:]) for name, number, line in lines if line[-7:-3] == "# RG"}
        results = self.results(files)
        assert _places(results.findings) == marked
        if with_advice:
            advised = {(name, number, line[-5:]) for name, number, line in lines if line[-15:-3] == "# advice: RG"}
            assert _places(results.advice) == advised
        assert not self.errors and not self.partial
        return results


def _places(findings):
    return {(Path(each.path).name, each.line, each.code) for each in findings}


@pytest.fixture
def linter(tmp_path):
    return Linter(tmp_path)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    thresholds = gc.get_threshold()
    yield lambda *arguments, **options: CliRunner().invoke(main, ["lint", *arguments], **options)
    gc.set_threshold(*thresholds)
