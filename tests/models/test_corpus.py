import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from rnnguard_models import TrainerError, read_text
from rnnguard_models import corpus as corpora

BOOK = b"The clock ran backwards,\nand nobody in the room minded.\n" * 20


def test_an_oversized_corpus_is_refused(corpus, monkeypatch):
    monkeypatch.setattr(corpora, "MAX_BYTES", 100)
    with pytest.raises(TrainerError, match="larger than the limit"):
        read_text(corpus)


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.content)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.content = 0, 200, BOOK
        monkeypatch.setattr(corpora, "TIME_MACHINE_URL", f"http://127.0.0.1:{server.server_port}/book.txt")
        monkeypatch.setattr(corpora, "TIME_MACHINE_SHA256", hashlib.sha256(BOOK).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_timemachine_downloads_once(server, cli, tmp_path):
    for out in ("first", "second"):
        result = cli("train", "timemachine", "--out", tmp_path / out, "--epochs=1", "--hidden=8")
        assert result.exit_code == 0, result.output
    assert server.requests == 1
    assert (tmp_path / "cache/rnnguard/timemachine.txt").read_bytes() == BOOK


def test_a_damaged_cache_is_replaced(server):
    corpora.fetch_time_machine().write_bytes(BOOK[:50])
    assert corpora.fetch_time_machine().read_bytes() == BOOK


@pytest.mark.parametrize(("status", "content", "cause"), [(200, b"<html>Log in", "checksum"), (404, b"", "404")])
def test_a_wrong_download_is_refused_and_not_cached(server, tmp_path, status, content, cause):
    server.status, server.content = status, content
    with pytest.raises(TrainerError, match=f"{cause}.*--corpus"):
        corpora.fetch_time_machine()
    assert not (tmp_path / "cache").exists()


def test_offline_it_says_to_pass_a_corpus(cli, tmp_path):
    result = cli("train", "timemachine", "--out", tmp_path / "run")
    assert result.exit_code == 2
    assert "cannot download http://127.0.0.1" in result.stderr
    assert "pass --corpus" in result.stderr
