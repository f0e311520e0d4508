import os
import sys

import pytest

# A fault in rnnguard raises here, where users get a warning. Subprocesses inherit both settings.
os.environ["RNNGUARD_STRICT"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest.register_assert_rewrite("programs")


@pytest.fixture(autouse=True)
def no_guard_outlives_its_test():
    yield
    if patches := sys.modules.get("rnnguard.runtime.hooks.patches"):
        patches.session.guards.clear()
        patches.stop_if_unused()
