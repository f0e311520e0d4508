"""The libraries that open files in C or Rust, which raises no audit event."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from rnnguard.launch.files.backups import Write

# SQLite keeps these beside a database. One of another moment than its database's can ruin it.
SQLITE_SUFFIXES = ("-wal", "-shm", "-journal")


@dataclass(frozen=True)
class Writer:
    module: str
    name: str
    position: int  # of the path among the arguments, counting `self`
    keyword: str
    has_mode: bool = False  # as the next argument, and "r" by default

    def target(self, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[str, Write] | None:
        name = _argument(args, named, self.position, self.keyword)
        mode = (_argument(args, named, self.position + 1, "mode") or "r") if self.has_mode else "w"
        if mode == "r" or not isinstance(name, str | os.PathLike) or "\0" in str(name):
            return None
        return os.fsdecode(name), Write.OVERWRITE if mode == "w" else Write.MAYBE


WRITERS = (
    Writer("torch", "PyTorchFileWriter.__init__", 1, "file_name"),
    Writer("torch", "ScriptModule.save", 1, "filename"),
    Writer("torch", "ScriptFunction.save", 1, "filename"),
    Writer("safetensors._safetensors_rust", "serialize_file", 1, "filename"),
    Writer("h5py", "File.__init__", 1, "name", has_mode=True),
    Writer("tables", "File.__init__", 1, "filename", has_mode=True),
    Writer("pyarrow.parquet", "ParquetWriter.__init__", 1, "where"),
    Writer("pyarrow.ipc", "RecordBatchFileWriter.__init__", 1, "sink"),
    Writer("pyarrow.ipc", "RecordBatchStreamWriter.__init__", 1, "sink"),
    Writer("pyarrow.dataset", "write_dataset", 1, "base_dir"),
    Writer("pandas.io.parquet", "to_parquet", 1, "path"),
    Writer("pandas.io.feather_format", "to_feather", 1, "path"),
    Writer("pandas.io.orc", "to_orc", 1, "path"),
    Writer("pyarrow.feather", "write_feather", 1, "dest"),
    Writer("pyarrow._csv", "write_csv", 1, "output_file"),
    Writer("polars", "DataFrame.write_parquet", 1, "file"),
    Writer("cv2", "imwrite", 0, "filename"),
    *(Writer("polars", f"LazyFrame.sink_{kind}", 1, "path") for kind in ("parquet", "csv", "ipc", "ndjson")),
)


def sqlite_files(database: Any) -> Iterator[str]:
    """Those that a connection may write. Its audit event does not say whether the name is a URI."""
    name = os.fsdecode(database)
    if name.startswith("file:"):
        address = urlsplit(name)
        name = "" if parse_qs(address.query).get("mode") in (["memory"], ["ro"]) else unquote(address.path)
    if name not in ("", ":memory:"):
        real = os.path.realpath(name)
        yield from (real + suffix for suffix in ("", *SQLITE_SUFFIXES))


def _argument(args: tuple[Any, ...], named: dict[str, Any], position: int, keyword: str) -> Any:
    return args[position] if len(args) > position else named.get(keyword)
