"""How fast `rnnguard lint` is, as paired ratios.

python benchmarks/lint.py [FOLDER] [--repositories FOLDER]

The first FOLDER is a large tree of source; by default, the installed torch. The second holds a folder for each of some
repositories, which are linted one by one. Every time includes Python's start-up.
"""

import argparse
import compileall
import importlib.util
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rnnguard

CASES = Path(__file__).parents[1] / "tests" / "cases" / "held-out"
PARSE_ONLY = """
import ast, contextlib, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.py"):
    with contextlib.suppress(SyntaxError):
        ast.parse(path.read_bytes())
"""


def seconds(*arguments: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def lint_seconds(path: Path) -> float:
    return seconds("-m", "rnnguard", "lint", "--exit-zero", path)


def against_parsing(tree: Path, pairs: int) -> dict[str, float]:
    times = [(lint_seconds(tree), seconds("-c", PARSE_ONLY, tree)) for _ in range(pairs)]
    return {
        "tree_files": sum(1 for _ in tree.rglob("*.py")),
        "tree_seconds": statistics.median(ours for ours, _ in times),
        "tree_over_ast_parse": statistics.median(ours / theirs for ours, theirs in times),
    }


def one_file(pairs: int) -> dict[str, float]:
    times = [(lint_seconds(CASES / "date-normaliser-cat" / "bug.py"), seconds("-c", "")) for _ in range(5 * pairs)]
    return {
        "one_file_seconds": statistics.median(ours for ours, _ in times),
        "one_file_over_bare_python": statistics.median(ours / theirs for ours, theirs in times),
    }


def scaling(pairs: int) -> dict[str, float]:
    """Every one of these files has a model, and is followed in full."""
    with tempfile.TemporaryDirectory() as folder:
        for copy in range(10):
            shutil.copytree(CASES, Path(folder, str(copy)))
        ratios = [lint_seconds(Path(folder)) / lint_seconds(Path(folder, "0")) for _ in range(pairs)]
    return {"ten_times_the_input": statistics.median(ratios)}


def each_repository(folder: Path, runs: int) -> dict[str, float]:
    repositories = [path for path in folder.iterdir() if path.is_dir()]
    times = [statistics.median(lint_seconds(path) for _ in range(runs)) for path in repositories]
    return {
        "repositories": len(times),
        "repository_median_seconds": statistics.median(times),
        "repository_worst_seconds": max(times),
    }


def figures(tree: Path | None = None, pairs: int = 3, repositories: Path | None = None) -> dict[str, float]:
    compileall.compile_dir(Path(rnnguard.__file__).parent, quiet=1)  # as installing does
    tree = tree or Path(importlib.util.find_spec("torch").origin).parent
    of_repositories = each_repository(repositories, pairs) if repositories else {}
    return against_parsing(tree, pairs) | one_file(pairs) | scaling(pairs) | of_repositories


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--repositories", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    if options.repositories and not any(options.repositories.glob("*/")):
        parser.error(f"{options.repositories} holds no folder")
    for name, figure in figures(options.folder, options.pairs, options.repositories).items():
        print(f"{name:28}{figure:.4g}")
