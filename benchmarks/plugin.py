"""What the idle pytest plugin adds to pytest's start, and what it costs short tests when it is on.

python benchmarks/plugin.py
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree


def _cpu_seconds(folder: str, *options: str) -> float:
    """Processor time, which other work on the machine disturbs less than it does the clock."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def idle_cost(pairs: int = 40) -> tuple[float, float]:
    """The milliseconds added to a run of one empty test, and the ratio of the times. Medians over paired runs."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_nothing.py").write_text("def test_nothing():\n    pass\n")
        _cpu_seconds(folder)  # writes the bytecode caches
        times = [(_cpu_seconds(folder), _cpu_seconds(folder, "-p", "no:rnnguard")) for _ in range(pairs)]
    added = statistics.median(loaded - blocked for loaded, blocked in times)
    return 1000 * added, statistics.median(loaded / blocked for loaded, blocked in times)


def short_tests(pairs: int = 3) -> dict[str, float]:
    """For each kind of test in `short_tests.py`, the median time with the plugin over that without."""
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("short_tests.py"), Path(folder, "test_short.py"))
        for option in ("--rnnguard", "-q") * pairs:
            _cpu_seconds(folder, option, "--junitxml=times.xml", "-o", "junit_family=legacy")
            for case in ElementTree.parse(Path(folder, "times.xml")).iter("testcase"):
                name = ", ".join(case.attrib["name"].partition("[")[2].split("-")[:2])
                seconds[name][option] += [float(each.attrib["value"]) for each in case.iter("property")]
    return {
        name: statistics.median(each["--rnnguard"]) / statistics.median(each["-q"]) for name, each in seconds.items()
    }


if __name__ == "__main__":
    milliseconds, ratio = idle_cost()
    print(f"idle plugin: {milliseconds:+.1f} ms, {ratio:.3f}x the time of pytest without it")
    for name, ratio in short_tests().items():
        print(f"{ratio:.1f}x  {name}")
