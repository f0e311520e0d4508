"""How much later a script starts in a trial than under plain `rnnguard run`, beside much data.

    python benchmarks/trials.py

It needs 21 GB of free space in the temporary folder.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PAIRS = 5
FOLDERS = {
    "an empty folder": ([], 0),
    "100,000 files in the working folder": ([f"{n}.npy" for n in range(100_000)], 1000),
    "100,000 files in 100 folders": ([f"data/{n % 100}/{n}.txt" for n in range(100_000)], 1000),
    "100,000 files in 50,000 folders": ([f"data/{n // 2}/{n}.wav" for n in range(100_000)], 1000),
    "20 GB in 400 files": ([f"data/{n}.bin" for n in range(400)], 50_000_000),
}


def seconds_to_start(folder: Path, *flags: str) -> float:
    command = [sys.executable, "-m", "rnnguard", "run", *flags, "train.py"]
    start = time.time()
    return float(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout) - start


def main() -> None:
    for title, (names, size) in FOLDERS.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder, content = Path(temporary), os.urandom(size)
            (folder / "train.py").write_text("import time; print(time.time())")
            for name in names:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            if hasattr(os, "sync"):
                os.sync()
            delays = [seconds_to_start(folder, "--max-steps", "1") - seconds_to_start(folder) for _ in range(PAIRS)]
            print(f"{title}: {statistics.median(delays):.2f} s later (at most {max(delays):.2f} s)", flush=True)


if __name__ == "__main__":
    main()
