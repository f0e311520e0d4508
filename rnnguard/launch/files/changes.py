"""Hearing of each change to a file just before it happens."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from rnnguard.launch.files.caches import is_cache
from rnnguard.launch.files.keeper import Keeper, Stage, Write
from rnnguard.launch.files.original import inode_at, status_of
from rnnguard.launch.first_import import when_imported
from rnnguard.launch.wrapping import surround

_NO_FOLDER = -1  # what an audit event gives for a `dir_fd` of None
_thread = threading.local()


@contextmanager
def as_ours() -> Iterator[None]:
    """What this thread writes inside is rnnguard's own, and stays."""
    was_ours, _thread.is_ours = getattr(_thread, "is_ours", False), True
    try:
        yield
    finally:
        _thread.is_ours = was_ours


class Listener:
    """`give_up` is called, and the change never made, when its original cannot be kept."""

    def __init__(self, keeper: Keeper, give_up: Callable[[Path, Exception], NoReturn]) -> None:
        self._keeper, self._give_up = keeper, give_up
        self._outputs = {inode_at(1), inode_at(2)} - {None}  # which `/dev/stdout` leads to
        self._renew_gate()

    def _renew_gate(self) -> None:
        self._gate = threading.RLock()

    def start(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "_winapi.CopyFile2": lambda _, name, __: self._open(name, "w", os.O_RDWR),  # `shutil.copy2` on Windows
            "os.truncate": self._truncate,
            "os.remove": self._remove,
            "os.rmdir": self._remove,
            "os.rename": self._rename,
            "os.link": self._link,
            "os.symlink": lambda _, name, folder: self._create(name, folder),
            "os.mkdir": lambda name, _, folder: self._create(name, folder),
            "os.chmod": lambda name, _, folder: self._touch(name, folder),
            "os.utime": lambda name, _, __, folder: self._touch(name, folder),
        }

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers and not getattr(_thread, "is_ours", False):
                with suppress(OSError, ValueError, TypeError):  # a bad path, which the call itself is about to reject
                    handlers[event](*arguments)

        sys.addaudithook(hear)
        when_imported("torch", self._listen_to_torch)
        when_imported("safetensors._safetensors_rust", self._listen_to_safetensors)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._renew_gate)

    def hold_other_threads(self) -> None:
        """From now on they wait for ever at their next change."""
        self._gate.acquire()
        if threading.active_count() > 1:
            time.sleep(0.05)  # one that has just passed is still to make its change

    def _listen_to_torch(self, module: ModuleType) -> None:
        def writing(_: object, name: object = None, *__: object, **named: object) -> Any:
            return self._overwriting(named.get("file_name", named.get("filename", name)))

        with suppress(AttributeError):  # not a torch that we know: the watch will say so
            surround(module.PyTorchFileWriter, "__init__", writing)
            surround(module.ScriptModule, "save", writing)
            surround(module.ScriptFunction, "save", writing)

    def _listen_to_safetensors(self, module: ModuleType) -> None:
        def writing(*args: object, **named: object) -> Any:
            return self._overwriting(args[1] if len(args) > 1 else named.get("filename"))

        surround(module, "serialize_file", writing)

    @contextmanager
    def _overwriting(self, name: object) -> Iterator[None]:
        if not isinstance(name, str | os.PathLike) or "\0" in str(name):
            yield
            return
        path = _resolved(name)
        if os.path.islink(name):  # safetensors renames a draft over it
            self._tell(self._keeper.hold, _entry(name))
        self._tell(self._keeper.before_writing, path, Write.OVERWRITE)
        try:
            yield
        finally:
            self._tell(self._keeper.undo_needless_swap, path)

    def _open(self, name: Any, mode: str | None, flags: int) -> None:
        if isinstance(name, int) or not flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC | os.O_CREAT):
            return
        if flags & os.O_EXCL or not flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC):
            self._create(name, _NO_FOLDER)
            return
        how = _kind_of_write(flags)
        folders = _open_folders() if mode is None and not os.path.isabs(name) else []
        if folders and how is Write.OVERWRITE:
            how = Write.EDIT  # `os.open` does not tell its `dir_fd`, so we cannot be sure which file is emptied
        for folder in (_NO_FOLDER, *folders):
            self._tell(self._keeper.before_writing, _resolved(name, folder), how)

    def _truncate(self, name: Any, length: int) -> None:
        if not isinstance(name, int):
            self._tell(self._keeper.before_writing, _resolved(name), Write.EDIT)
        elif status := status_of(name):
            self._tell(lambda _: self._keeper.before_writing_to(status, Write.EDIT), self._keeper.project)

    def _remove(self, name: Any, folder: int) -> None:
        self._tell(self._keeper.before_removing, _entry(name, folder))

    def _rename(self, source: Any, destination: Any, source_folder: int, destination_folder: int) -> None:
        old, new = _entry(source, source_folder), _entry(destination, destination_folder)
        if is_cache(old, self._keeper.project):
            self._tell(self._keeper.before_removing, new)
        else:
            self._tell(self._keeper.before_moving, old, new)

    def _link(self, source: Any, destination: Any, source_folder: int, destination_folder: int) -> None:
        self._tell(self._keeper.hold, _resolved(source, source_folder))  # it can now be changed under another name
        self._create(destination, destination_folder)

    def _create(self, name: Any, folder: int) -> None:
        self._tell(self._keeper.before_creating, _entry(name, folder))

    def _touch(self, name: Any, folder: int) -> None:
        if not isinstance(name, int):
            self._tell(self._keeper.note, _resolved(name, folder))

    def _tell(self, action: Callable[..., object], path: Path, *details: object) -> None:
        if is_cache(path, self._keeper.project) or inode_at(path) in self._outputs:
            return
        try:
            with self._gate, as_ours(), self._keeper.locked():
                if self._keeper.stage is Stage.RESTORED:  # a child that the end of the run did not reach
                    os._exit(1)
                if self._keeper.stage is Stage.KEEPING:
                    action(path, *details)
        except Exception as error:
            self._give_up(path, error)


def _kind_of_write(flags: int) -> Write:
    if flags & os.O_TRUNC:
        return Write.OVERWRITE
    # `file.truncate()` raises no audit event, and is the reason for which people open with "a+".
    return Write.APPEND if flags & os.O_APPEND and not flags & os.O_RDWR else Write.EDIT


def _resolved(name: Any, folder: int = _NO_FOLDER) -> Path:
    """The file that opening this name reaches."""
    return Path(os.path.realpath(_joined(name, folder)))


def _entry(name: Any, folder: int = _NO_FOLDER) -> Path:
    """The name itself, though it be a symbolic link."""
    path = Path(_joined(name, folder))
    return _resolved(path) if path.name == ".." else _resolved(path.parent) / path.name


def _joined(name: Any, folder: int) -> str:
    return os.fsdecode(name) if folder < 0 else os.path.join(_path_of(folder), os.fsdecode(name))


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _open_folders() -> list[int]:
    descriptors = map(int, os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else ()
    return [descriptor for descriptor in descriptors if os.path.isdir(descriptor)]
