import os
import sys

import pytest

# A fault in rnnguard raises here, where users get a warning. Subprocesses inherit both settings.
os.environ["RNNGUARD_STRICT"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest.register_assert_rewrite("programs")


@pytest.fixture
def pytester(pytester, monkeypatch):
    """The language server's tests need these plugins, which warn in a project that does not configure them."""
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:asyncio -p no:pytest-lsp")
    return pytester


@pytest.fixture(autouse=True)
def no_guard_outlives_its_test():
    yield
    if patches := sys.modules.get("rnnguard.runtime.hooks.patches"):
        patches.session.guards.clear()
        patches.stop_if_unused()
