"""Most of the inner pytest runs share this process, so that torch is imported once."""

import pytest
import torch

import rnnguard
import rnnguard.pytest_checker

MODEL = """\
import torch
from torch import nn


def swapped():
    batch, seq_len = 3, 5
    return nn.GRU(4, 8)(torch.zeros(batch, seq_len, 4))[0]


def correct():
    batch, seq_len = 3, 5
    return nn.GRU(4, 8, batch_first=True)(torch.zeros(batch, seq_len, 4))[0]


def bad_state():
    return nn.GRU(4, 8)(torch.zeros(5, 3, 4), torch.zeros(3, 1, 8))


def half_a_summary():
    batch, seq_len = 3, 5
    out, _ = nn.GRU(4, 8, batch_first=True, bidirectional=True)(torch.zeros(batch, seq_len, 4))
    nn.functional.cross_entropy(nn.Linear(16, 2)(out[:, -1]), torch.zeros(batch, dtype=torch.long)).backward()
"""


@pytest.fixture(scope="session", autouse=True)
def loaded():
    """pytester forgets the modules that an inner run imports, and torch's cannot be imported twice."""
    with rnnguard.watch(), pytest.raises(RuntimeError):
        torch.nn.GRU(4, 8)(torch.zeros(5, 3, 4), torch.zeros(3, 1, 8))


@pytest.fixture
def project(pytester):
    """Write a test file that can use the functions above."""

    def write(tests):
        pytester.makepyfile(model=MODEL)
        pytester.syspathinsert()
        path = pytester.makepyfile(test_it=tests)
        path.write_text("import pytest\nfrom model import *\n" + path.read_text())
        return pytester

    return write
