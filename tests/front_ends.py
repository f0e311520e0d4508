"""The two ways to check a program, behind one signature: a path in, its findings out."""

import runpy
import sys
from contextlib import nullcontext
from unittest.mock import patch

import pytest
import torch

import rnnguard
from rnnguard import rules
from rnnguard.lint.linter import lint
from rnnguard.lint.project.gaps import Gaps
from rnnguard.report.settings import load_settings


def execute(script):
    with patch.object(sys, "argv", [str(script)]), torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        runpy.run_path(str(script), run_name="__main__")


def run_report(script, raises=False):
    with pytest.raises(Exception) if raises else nullcontext(), rnnguard.watch() as report:
        execute(script)
    return report


def lint_results(script):
    """The whole file has to be read and followed."""
    settings = load_settings(rules.catalogue(), script.parent)
    results = lint([script], lambda folder: settings, gaps := Gaps())
    assert not (gaps.faults or gaps.unreadable or gaps.unfinished)
    return results


def watched(script, raises=False):
    return run_report(script, raises).findings


def linted(script, raises=False):
    return list(lint_results(script).findings)


FRONT_ENDS = {"run": watched, "lint": linted}


def expect_gap(request, gaps, name, front_end):
    """`gaps` maps a test's name to the reason for each front end that fails it. One that passes after all fails."""
    if reason := gaps.get(name, {}).get(front_end):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError))


def both(reason):
    return dict.fromkeys(FRONT_ENDS, reason)
