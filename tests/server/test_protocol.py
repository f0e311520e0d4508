"""The language server, as an editor meets it: another process, on stdin and stdout."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
import pytest_asyncio
from lsprotocol import types
from pygls.uris import to_fs_path
from pytest_lsp import ClientServerConfig, client_capabilities

pytestmark = pytest.mark.asyncio

MODEL = """\
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(3, 8)

    def forward(self, x):
        out, _ = self.gru(x)
        return out
"""
RIGHT = MODEL.replace("3, 8", "3, 8, batch_first=True")
TRAIN = """\
import torch
from torch.utils.data import DataLoader
from model import Net

for batch in DataLoader(torch.randn(64, 50, 3), batch_size=32, shuffle=True):
    Net()(batch).sum().backward()
"""
WAIT = 60  # seconds, before a test gives up
WHOLE = types.Range(types.Position(0, 0), types.Position(999, 0))
START = """
import sys
sys.modules["torch"] = None  # importing it raises
{}
from rnnguard.cli import main
main(["server"])
"""


class Editor:
    def __init__(self, client, root):
        self.client, self.root, self.texts, self.version = client, root, {}, 0

    def uri(self, name):
        return name if ":" in name else (self.root / name).as_uri()

    def named(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def open(self, name, text=None):
        self.texts[name] = (self.root / name).read_text() if text is None else text
        item = types.TextDocumentItem(self.uri(name), "python", 0, self.texts[name])
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, name, text):
        self.texts[name], self.version = text, self.version + 1
        document = types.VersionedTextDocumentIdentifier(self.version, self.uri(name))
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def until(self, condition):
        async with asyncio.timeout(WAIT):
            while not condition():
                await asyncio.sleep(0.005)

    async def shows(self, name, *wanted):
        """Wait for just these codes, each on its line."""

        def found():
            shown = self.client.diagnostics.get(self.uri(name))
            return shown is not None and [(each.code, each.range.start.line + 1) for each in shown] == list(wanted)

        await self.until(found)
        return self.client.diagnostics[self.uri(name)]

    async def hover(self, name, line, column):
        found = await self.client.text_document_hover_async(
            types.HoverParams(self.named(name), types.Position(line - 1, column))
        )
        return found and found.contents.value

    async def actions(self, name):
        asked = types.CodeActionParams(self.named(name), WHOLE, types.CodeActionContext([]))
        return await self.client.text_document_code_action_async(asked)

    def applied(self, action, name):
        lines = self.texts[name].split("\n")
        for edit in action.edit.changes[self.uri(name)]:
            start, end, units = edit.range.start, edit.range.end, lines[edit.range.start.line].encode("utf-16-le")
            before, after = units[: 2 * start.character], units[2 * end.character :]
            lines[start.line] = before.decode("utf-16-le") + edit.new_text + after.decode("utf-16-le")
        return "\n".join(lines)


@pytest_asyncio.fixture
async def editor(tmp_path, request):
    (tmp_path / "model.py").write_text(RIGHT)
    (tmp_path / "train.py").write_text(TRAIN)
    client = await ClientServerConfig([sys.executable, "-c", START.format(getattr(request, "param", ""))]).start()
    for name in (types.CLIENT_REGISTER_CAPABILITY, types.WORKSPACE_INLAY_HINT_REFRESH):
        client.feature(name)(lambda params: None)
    folders = [types.WorkspaceFolder(tmp_path.as_uri(), "project")]
    capabilities = client_capabilities("visual-studio-code")
    await client.initialize_session(types.InitializeParams(capabilities, workspace_folders=folders))
    yield Editor(client, tmp_path)
    await client.shutdown_session()
    await client.stop()


ALWAYS_SLOW = "import rnnguard.server.worker as worker; worker.QUICK = 0"
either_way = pytest.mark.parametrize("editor", ["", ALWAYS_SLOW], indirect=True, ids=["small", "large"])


@either_way
async def test_a_finding_comes_and_goes_with_unsaved_text(editor):
    editor.open("model.py")
    await editor.shows("model.py")
    editor.type("model.py", MODEL)
    (found,) = await editor.shows("model.py", ("RG101", 9))
    assert "reads the batch axis as time" in found.message and found.severity == types.DiagnosticSeverity.Error
    causes = {
        (Path(to_fs_path(each.location.uri)).name, each.location.range.start.line + 1)
        for each in found.related_information
    }
    assert causes == {("model.py", 6), ("train.py", 5)}
    assert "## Why it hurts" in Path(to_fs_path(found.code_description.href)).read_text()
    assert (editor.root / "model.py").read_text() == RIGHT
    editor.type("model.py", RIGHT)
    await editor.shows("model.py")


@either_way
async def test_an_edit_shows_its_effect_in_a_file_that_is_not_open(editor):
    editor.open("train.py", TRAIN.replace("(batch)", "(batch.transpose(0, 1))"))
    await editor.shows("model.py", ("RG101", 9))
    editor.client.text_document_did_close(types.DidCloseTextDocumentParams(editor.named("train.py")))
    await editor.shows("model.py")


async def test_axes_on_hover_and_as_hints(editor):
    editor.open("model.py")
    await editor.until(lambda: editor.client.diagnostics)
    async with asyncio.timeout(WAIT):
        while not (text := await editor.hover("model.py", 9, 26)):
            await asyncio.sleep(0.01)
    assert text.startswith("(batch=32, 50, 3)") and "the shuffled `DataLoader` read at train.py:5" in text
    assert await editor.hover("model.py", 9, 20) is None
    hints = await editor.client.text_document_inlay_hint_async(types.InlayHintParams(editor.named("model.py"), WHOLE))
    assert sorted((each.position.line + 1, each.position.character, each.label) for each in hints) == [
        (8, 23, ": (batch=32, 50, 3)"),
        (9, 11, ": (batch=32, time=50, feature=8)"),
    ]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_the_repair_and_the_ignore_comment(editor, ending):
    text = MODEL.replace("self.gru = ", 'self.name = "🙂"; self.gru = ')
    editor.open("model.py", text.replace("\n", ending))
    editor.texts["model.py"] = text
    await editor.shows("model.py", ("RG101", 9))
    repair, ignore = await editor.actions("model.py")
    assert repair.is_preferred and repair.title.startswith("Repair RG101: add `batch_first=True`")
    assert editor.applied(repair, "model.py") == text.replace("3, 8", "3, 8, batch_first=True")
    editor.type("model.py", editor.applied(ignore, "model.py"))
    await editor.shows("model.py")


async def test_half_typed_code_keeps_the_last_result_and_offers_no_stale_edit(editor):
    editor.open("model.py", MODEL)
    await editor.shows("model.py", ("RG101", 9))
    editor.type("model.py", "def half(\n" + MODEL)
    editor.open("train.py")
    await editor.shows("model.py", ("RG101", 10))
    assert (await editor.hover("model.py", 10, 26)).startswith("(batch=32")
    editor.type("model.py", MODEL.replace("3, 8)", "3, 8, "))
    assert [each.title for each in await editor.actions("model.py")] == ["Ignore RG101 on this line"]


@either_way
async def test_the_newest_of_many_edits_has_the_last_word(editor):
    editor.open("model.py")
    for number in range(100):
        editor.type("model.py", "\n" * number + (MODEL if number % 2 else RIGHT))
    await editor.shows("model.py", ("RG101", 108))


async def test_it_follows_the_settings_and_says_what_is_wrong_with_them(editor):
    def configure(text):
        (editor.root / "pyproject.toml").write_text(f"[tool.rnnguard]\n{text}")
        change = types.FileEvent(editor.uri("pyproject.toml"), types.FileChangeType.Changed)
        editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([change]))

    editor.open("model.py", MODEL)
    for setting in ('ignore = ["RG101"]', 'exclude = ["model.py"]'):
        configure("")
        await editor.shows("model.py", ("RG101", 9))
        configure(setting)
        await editor.shows("model.py")
    configure("nonsense = 1")
    await editor.until(lambda: editor.client.messages)
    assert "unknown key 'nonsense'" in editor.client.messages[0].message


FAULTY = """
from rnnguard.lint import linter
real = linter.lint
def lint(files, *args, read, **options):
    return 1 / 0 if any(b"boom" in read(each) for each in files) else real(files, *args, read=read, **options)
linter.lint = lint
"""


@pytest.mark.parametrize("editor", [FAULTY], indirect=True, ids=["faulty"])
async def test_a_fault_of_ours_does_not_end_the_server(editor):
    editor.open("model.py", MODEL + "# boom")
    await editor.until(lambda: editor.client.messages)
    assert "a fault in rnnguard" in editor.client.messages[0].message
    editor.type("model.py", MODEL)
    await editor.shows("model.py", ("RG101", 9))


async def test_text_that_was_never_saved_is_checked_and_not_run(editor):
    sign = editor.root / "ran"
    editor.open(
        "untitled:Untitled-1", f"open({str(sign)!r}, 'w')\n" + MODEL + TRAIN.replace("from model import Net", "")
    )
    await editor.shows("untitled:Untitled-1", ("RG101", 10))
    assert not sign.exists()


async def test_a_notebook(editor):
    texts = {
        "cell:1": "# A title",
        "cell:2": "%matplotlib inline\n" + MODEL,
        "cell:3": TRAIN.replace("from model import Net", ""),
    }
    languages = {name: "markdown" if name == "cell:1" else "python" for name in texts}
    kinds = {"markdown": types.NotebookCellKind.Markup, "python": types.NotebookCellKind.Code}
    cells = [types.NotebookCell(kinds[languages[name]], name) for name in texts]
    notebook = types.NotebookDocument(editor.uri("work.ipynb"), "jupyter-notebook", 0, cells)
    items = [types.TextDocumentItem(name, languages[name], 0, text) for name, text in texts.items()]
    editor.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))
    (found,) = await editor.shows("cell:2", ("RG101", 10))
    assert "cell:3" in {each.location.uri for each in found.related_information}
    assert (await editor.hover("cell:2", 10, 26)).startswith("(batch=32")

    (edit,) = (await editor.actions("cell:2"))[0].edit.changes["cell:2"]
    typed = types.TextDocumentContentChangePartial(edit.range, edit.new_text)
    content = types.NotebookDocumentCellContentChanges(types.VersionedTextDocumentIdentifier(1, "cell:2"), [typed])
    change = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(text_content=[content]))
    named = types.VersionedNotebookDocumentIdentifier(1, notebook.uri)
    editor.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(named, change))
    await editor.shows("cell:2")


async def test_without_the_extra_it_says_what_to_install():
    ended = subprocess.run(
        [sys.executable, "-c", START.format("sys.modules['pygls'] = None")], capture_output=True, text=True
    )
    assert ended.returncode == 2 and "pip install '.[server]'" in ended.stderr and "Traceback" not in ended.stderr
