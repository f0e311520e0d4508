"""The server's end of the Language Server Protocol."""

import asyncio
import gc
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from rnnguard.server import messages
from rnnguard.server.checks import place_of
from rnnguard.server.documents import Documents, content_of, parses
from rnnguard.server.results import LatestResults
from rnnguard.server.worker import Answer, Request, Worker

_CELLS = types.NotebookDocumentFilterWithCells(
    [types.NotebookCellLanguage("python"), types.NotebookCellLanguage("markdown")]
)
_WATCHED = "**/{*.py,*.ipynb,pyproject.toml}"
_CHANGES = (
    *(types.TEXT_DOCUMENT_DID_OPEN, types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_DID_CLOSE),
    *(types.NOTEBOOK_DOCUMENT_DID_OPEN, types.NOTEBOOK_DOCUMENT_DID_CHANGE, types.NOTEBOOK_DOCUMENT_DID_CLOSE),
)
_ON_DISK = (
    types.TEXT_DOCUMENT_DID_SAVE,
    types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
    types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS,
)


class Server(LanguageServer):
    worker: Worker

    def __init__(self) -> None:
        notebooks = types.NotebookDocumentSyncOptions([_CELLS])
        super().__init__("rnnguard", version("rnnguard"), notebook_document_sync=notebooks)
        self.results = LatestResults()
        self._last_good: dict[str, str] = {}  # by URI, the latest text that parsed
        self._unsaved: dict[Path, bytes] = {}
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._complaint = ""

    def begin(self) -> None:
        loop = asyncio.get_running_loop()

        def answer(answer: Answer) -> None:
            loop.call_soon_threadsafe(self._publish, answer)

        def complain(message: str) -> None:
            loop.call_soon_threadsafe(self._complain, message)

        self.worker = Worker(answer, complain)
        workspace = self.client_capabilities.workspace
        if workspace and workspace.did_change_watched_files and workspace.did_change_watched_files.dynamic_registration:
            watchers = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(_WATCHED)])
            registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, watchers)
            self.client_register_capability(types.RegistrationParams([registration]))

    def check(self, everything: bool = False) -> None:
        """Half-typed text is checked as it last was when it parsed."""
        documents = Documents(self.workspace)
        self._last_good = {
            uri: text
            if text == self._last_good.get(uri) or parses(text, bool(cell))
            else self._last_good.get(uri, text)
            for (_, cell), (uri, text) in documents.open.items()
        }
        texts: dict[Path, dict[int | None, str]] = {}
        for (path, cell), each in documents.open.items():
            texts.setdefault(path, {})[cell] = self._last_good[each.uri]
        before, self._unsaved = self._unsaved, {path: content_of(each) for path, each in texts.items()}
        edited = {path for path in before | self._unsaved if everything or before.get(path) != self._unsaved.get(path)}
        for path in before.keys() - self._unsaved.keys():
            self.results.close(path)
        if edited:
            folders = [each.uri for each in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
            roots = [Path(path) for path in map(to_fs_path, filter(None, folders)) if path]
            self.worker.request(Request(roots, self._unsaved, frozenset(edited)))

    def _publish(self, answer: Answer) -> None:
        self.results.add(answer)
        documents = Documents(self.workspace)
        shown: dict[str, list[types.Diagnostic]] = {each.uri: [] for each in documents.open.values()}
        for finding, checked in self.results.findings():
            uri = documents.uri_of(place_of(finding.location))
            if uri and (diagnostic := messages.diagnostic(finding, checked, documents)):
                shown.setdefault(uri, []).append(diagnostic)
        for uri in shown | self._published:
            # An editor moves what it was given along with the text, so an open document gets them anew.
            if documents.place_of(uri) or shown.get(uri, []) != self._published.get(uri, []):
                self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, shown.get(uri, [])))
        self._published = {uri: each for uri, each in shown.items() if each}
        workspace = self.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    def _complain(self, message: str) -> None:
        """Once, and not at every key."""
        if message != self._complaint:
            self._complaint = message
            self.window_log_message(types.LogMessageParams(types.MessageType.Error, message))
            summary = f"rnnguard: {message.splitlines()[0]}"
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, summary))


def _hover(server: Server, params: types.HoverParams) -> types.Hover | None:
    documents = Documents(server.workspace)
    place = documents.place_of(params.text_document.uri)
    checked = place and server.results.of(place[0])
    return messages.hover(place, params.position, checked, documents) if place and checked else None


def _hints(server: Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    documents = Documents(server.workspace)
    place = documents.place_of(params.text_document.uri)
    checked = place and server.results.of(place[0])
    return messages.hints(place, params.range, checked, documents) if place and checked else []


def _actions(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    documents = Documents(server.workspace)
    place = documents.place_of(params.text_document.uri)
    here = ((each, checked) for each, checked in server.results.findings() if place_of(each.location) == place)
    return [action for each, checked in here for action in messages.actions(each, params.range, checked, documents)]


def serve() -> None:
    """On stdin and stdout, until the editor says to stop."""
    server = Server()
    server.feature(types.INITIALIZED)(lambda params: server.begin())
    for name in _CHANGES:
        server.feature(name)(lambda params: server.check())
    for name in _ON_DISK:
        server.feature(name)(lambda params: server.check(everything=True))
    server.feature(types.TEXT_DOCUMENT_HOVER)(lambda params: _hover(server, params))
    server.feature(types.TEXT_DOCUMENT_INLAY_HINT)(lambda params: _hints(server, params))
    quick_fixes = types.CodeActionOptions([types.CodeActionKind.QuickFix])
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, quick_fixes)(lambda params: _actions(server, params))
    import rnnguard.lint.entries  # noqa: F401  # now, and not at the first edit

    # The collector would walk every syntax tree again and again. The worker collects when it is idle.
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)
    server.start_io()
