"""This process's place among the ranks that a launcher started."""

import os
from dataclasses import dataclass
from pathlib import Path

_LAUNCH = ("WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID")


@dataclass(frozen=True)
class Ranks:
    """The ranks that share one report."""

    first: int
    count: int = 1
    folder: Path | None = None  # where they meet
    own: int = 0
    job: str | None = None  # the same for all the ranks of one launch, on every machine

    @classmethod
    def from_environment(cls) -> "Ranks":
        rank = _number("RANK") if _number("WORLD_SIZE") > 1 else 0
        folder = _torchrun_folder()
        job = " ".join(os.environ.get(name, "") for name in _LAUNCH) if _number("WORLD_SIZE") > 1 else None
        if folder is None:
            return cls(rank, own=rank, job=job)
        return cls(rank - _number("LOCAL_RANK"), _number("LOCAL_WORLD_SIZE"), folder, rank, job)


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
