"""This process's place among the ranks that a launcher started."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Ranks:
    """The ranks that share one report."""

    first: int
    count: int = 1
    folder: Path | None = None  # where they meet

    @classmethod
    def from_environment(cls) -> "Ranks":
        rank = _number("RANK") if _number("WORLD_SIZE") > 1 else 0
        folder = _torchrun_folder()
        return cls(rank - _number("LOCAL_RANK"), _number("LOCAL_WORLD_SIZE"), folder) if folder else cls(rank)


def _number(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def _torchrun_folder() -> Path | None:
    """torchrun gives each rank `<new folder>/attempt_N/<rank>/error.json`."""
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")
    if not error_file or _number("LOCAL_WORLD_SIZE") < 2:
        return None
    attempt = Path(error_file).parent.parent
    return attempt if attempt.name.startswith("attempt_") and attempt.is_dir() else None
