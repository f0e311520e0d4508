"""Runs first in each Python that a trial starts, so that its changes to files are intercepted too.

It may be any version of Python. Afterwards the path and the environment are as they would have been.
"""

import os
import sys


def _join():  # type: () -> None
    here = os.path.dirname(__file__)
    sys.path[:] = [each for each in sys.path if each != here]
    rest = [each for each in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if each and each != here]
    if rest:
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)
    trial = os.environ.pop("RNNGUARD_TRIAL", None)
    if trial and sys.version_info >= (3, 11):
        sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(here))))
        try:
            from rnnguard.launch.files.joining import join
        finally:
            sys.path.pop()
        join(trial)


def _run_the_usual_one():  # type: () -> None
    ours = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError:
        sys.modules["sitecustomize"] = ours


if __name__ == "sitecustomize":
    _join()
    _run_the_usual_one()
