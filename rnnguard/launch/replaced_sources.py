"""Running a program as if some of its files held other text, without touching them."""

import linecache
import os
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType


def install(contents: Mapping[Path, bytes]) -> None:
    """From now on, imports read these contents, which are known by real path. No bytecode is cached for them."""
    from_disk = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        content = contents.get(Path(os.path.realpath(loader.path)))
        if content is None:
            return from_disk(loader, fullname)
        remember(loader.path, decode_source(content))
        return compile(content, loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def remember(filename: str, text: str) -> None:
    """For tracebacks, `inspect` and findings. An entry without a time is never compared with the disk."""
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
    linecache.cache[filename] = len(text), None, lines, filename
