"""How many bugs that people really shipped lint finds, and whether it is silent once they are fixed.

python benchmarks/real_bugs.py CLONES

CLONES holds a clone of each repository in real-bugs-lint.tsv, in a folder called `owner+name`. Nothing in it is run or
changed. A bug is found if a finding or advice lies on its lines. It is still there if the fixed commit gets the same
rule in the same file as often as before.
"""

import argparse
import csv
import io
import subprocess
import sys
from collections import Counter
from pathlib import Path

from rnnguard import rules
from rnnguard.lint.linter import lint
from rnnguard.lint.project.gaps import Gaps
from rnnguard.report.finding import Finding
from rnnguard.report.settings import load_settings

BUGS = Path(__file__).with_name("real-bugs-lint.tsv")
ROOT = Path("/repository")


def sources(clone: Path, commit: str) -> dict[Path, bytes]:
    folders = (
        head.parent for pattern in ("HEAD", ".git/HEAD", "*/HEAD", "*/.git/HEAD") for head in clone.glob(pattern)
    )
    git = ["git", f"--git-dir={next(folders, None) or sys.exit(f'{clone} is not a clone')}"]
    listed = subprocess.check_output([*git, "ls-tree", "-rz", commit]).decode(errors="replace").split("\0")
    entries = (each.split(None, 3) for each in listed if each.startswith("100") and each.endswith((".py", ".ipynb")))
    blobs = {ROOT / name: blob for _, _, blob, name in entries}
    stream = io.BytesIO(
        subprocess.check_output([*git, "cat-file", "--batch"], input="\n".join(blobs.values()).encode())
    )
    sizes = ((path, stream.readline().split()[-1]) for path in blobs)
    return {path: stream.read(int(size) + 1)[:-1] for path, size in sizes if size != b"missing"}


def remarks_on(bug: dict[str, str], clones: Path, commit: str) -> list[Finding]:
    """Those in the bug's file, or its cell."""
    files = sources(clones / bug["repo"].replace("/", "+"), commit)
    settings = load_settings(rules.catalogue(), BUGS.parent)
    results = lint(files, lambda _: settings, Gaps(), read=files.__getitem__)
    name, _, cell = bug["file"].partition(":cell ")
    place = ROOT / name, int(cell) if cell else None
    return [each for each in (*results.findings, *results.advice) if (Path(each.path), each.location.cell) == place]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--set", help="only the bugs of this set")
    options = parser.parse_args()
    tally = Counter[tuple[str, str]]()
    bugs = csv.DictReader(BUGS.read_text(encoding="utf-8").splitlines(), delimiter="\t")
    for bug in (each for each in bugs if options.set in (None, each["set"])):
        before = remarks_on(bug, options.clones, bug["buggy_commit"])
        first, last = int(bug["first_line"]), int(bug["last_line"])
        found = [each for each in before if each.line <= last and first <= each.location.end_line]
        result = "missed" if not found else "advice" if all(each.is_advice for each in found) else "found"
        if found and bug["fixed_commit"] != "-":
            after = Counter(each.code for each in remarks_on(bug, options.clones, bug["fixed_commit"]))
            is_gone = any(after[each.code] < sum(other.code == each.code for other in before) for each in found)
            result += "" if is_gone else ", and still there"
        tally[bug["set"], result] += 1
        print(bug["set"], result, bug["repo"], bug["kind"], *(each.code for each in found), sep="\t", flush=True)
    for (name, result), number in sorted(tally.items()):
        print(f"{name}: {number} {result}")


if __name__ == "__main__":
    main()
