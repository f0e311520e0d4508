"""Which source is not the user's own."""

import os
import sysconfig
from functools import cache
from pathlib import Path


@cache
def is_installed(path: str | Path) -> bool:
    real = Path(os.path.realpath(path))
    is_in_python = real.is_relative_to(os.path.realpath(sysconfig.get_path("stdlib")))
    return is_in_python or not {"site-packages", "dist-packages"}.isdisjoint(real.parts)
