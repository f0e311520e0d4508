"""How soon the language server answers an edit, and whether its memory grows.

python benchmarks/server.py FOLDER

FOLDER holds a folder for each of some repositories. In each, the longest file that builds a recurrent or attention
layer is opened and edited, over the real protocol. Nothing in it is run or changed.
"""

import argparse
import asyncio
import re
import statistics
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from rnnguard.server.worker import PAUSE

EXAMPLE = Path(__file__).parents[1] / "examples" / "quickstart.py"
LAYER = re.compile(rb"nn\.(?:LSTM|GRU|RNN|Transformer|MultiheadAttention)\w*\(")
EDITS = 3  # in each repository
IDLE = 0.05  # seconds in which the server does nothing


@asynccontextmanager
async def editing(root: Path, file: Path) -> AsyncIterator[tuple[Callable[[], Awaitable[float]], psutil.Process]]:
    """Gives a function that makes an edit and returns the seconds until its findings come, and the server's process."""
    client, answers = LanguageClient("benchmark", "1"), asyncio.Queue[str]()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: answers.put_nowait(params.uri))
    others = psutil.Process().children()
    await client.start_io(sys.executable, "-m", "rnnguard", "server")
    (process,) = set(psutil.Process().children()) - set(others)
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities(), root_uri=root.as_uri()))
    client.initialized(types.InitializedParams())
    uri, text, edits = file.as_uri(), file.read_text(encoding="utf-8-sig", errors="replace"), 0

    async def answered() -> None:
        while await answers.get() != uri:
            pass

    async def edit() -> float:
        nonlocal edits
        edits += 1
        while not answers.empty():
            answers.get_nowait()
        start, change = time.perf_counter(), types.TextDocumentContentChangeWholeDocument(f"{text}\nedit = {edits}\n")
        document = types.VersionedTextDocumentIdentifier(edits, uri)
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        await answered()
        return time.perf_counter() - start

    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 0, text)))
    await answered()
    await until_idle(process)
    yield edit, process
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


async def until_idle(process: psutil.Process) -> None:
    before = None
    while before != (before := process.cpu_times()[:2]):
        await asyncio.sleep(IDLE)


async def answer_seconds(root: Path) -> float | None:
    files = [path for path in root.rglob("*.py") if LAYER.search(path.read_bytes())]
    if not files:
        return None
    async with editing(root, max(files, key=lambda path: path.stat().st_size)) as (edit, _):
        seconds = []
        for _ in range(EDITS):
            seconds.append(await edit())
            await asyncio.sleep(PAUSE / 3)  # as between two keys
        return statistics.median(seconds)


async def megabytes(edits: int) -> tuple[float, float]:
    """After a tenth of the edits, and after all."""
    sizes = []
    async with editing(EXAMPLE.parent / "no project", EXAMPLE) as (edit, process):
        for _ in range(edits):
            await edit()
            sizes.append(process.memory_info().rss / 1e6)
    return sizes[edits // 10], sizes[-1]


def figures(repositories: Path, edits: int = 1000) -> dict[str, float]:
    folders = sorted(path for path in repositories.resolve().iterdir() if path.is_dir())
    seconds = sorted(filter(None, (asyncio.run(answer_seconds(each)) for each in folders)))
    early, late = asyncio.run(megabytes(edits))
    return {
        "repositories": len(seconds),
        "median_seconds": statistics.median(seconds),
        "ninth_decile_seconds": seconds[len(seconds) * 9 // 10],
        "worst_seconds": seconds[-1],
        "early_megabytes": early,
        "late_megabytes": late,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    for name, figure in figures(parser.parse_args().folder).items():
        print(f"{name:24}{figure:.4g}")
