"""Against a server of our own, on loopback."""

import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from seealike import SeealikeError, download
from seealike.cli import main
from seealike.stimuli import download as module
from seealike.stimuli.folders import SAMPLE

PICTURE = (SAMPLE / "images" / "koala.png").read_bytes()
TRIALS = "subj,object_response,category,imagename\nsubject-{:02},bear,bear,bear1.png\n"


def archive(name="edge/bear/bear1.png", content=PICTURE, **fields):
    file, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = len(content)
    with tarfile.open(fileobj=file, mode="w:gz") as tar:
        tar.addfile(member.replace(**fields) if fields else member, io.BytesIO(content))
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if (body := server.files.get(self.path)) is None:
            return self.send_error(404)
        tag = f'"{hash(body)}"'
        resuming = server.ranges and self.headers["If-Range"] == tag
        start = int(self.headers["Range"][6:-1]) if resuming else 0
        server.requests.append((self.path, start))
        self.send_response(206 if resuming else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", len(body) - start)
        self.end_headers()
        self.wfile.write(body[start : server.cut])
        server.cut = None
        return None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.cut, server.ranges = f"http://127.0.0.1:{server.server_port}", None, True
        server.requests, server.files = [], {"/edge.tar.gz": archive()}
        for n in range(1, 11):
            server.files[f"/raw-data/edge/edge_subject-{n:02}_session_1.csv"] = TRIALS.format(
                n
            ).encode()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_set_arrives_with_its_terms_and_only_once(server, tmp_path, capsys):
    command = ["data", "download", "Edge", "--mirror", server.url, "--out", str(tmp_path)]
    assert main(command) == 0
    printed = capsys.readouterr()
    assert "CC BY 4.0" in printed.err
    assert "1 readable images" in printed.out
    assert (tmp_path / "edge/bear/bear1.png").read_bytes() == PICTURE
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edge", "raw-data"]
    assert main(command) == 0
    assert len(server.requests) == 11


@pytest.mark.parametrize("change", ["nothing", "the file", "no ranges"])
def test_a_broken_transfer_carries_on_or_starts_again(server, tmp_path, change):
    server.cut = 5000
    with pytest.raises(SeealikeError, match="carries on from here"):
        download("edge", tmp_path, server.url)
    assert not (tmp_path / "edge").exists()

    content = PICTURE[::-1] if change == "the file" else PICTURE
    server.ranges = change != "no ranges"
    if change == "the file":
        server.files["/edge.tar.gz"] = archive(content=content)
    download("edge", tmp_path, server.url)
    assert server.requests[1] == ("/edge.tar.gz", 5000 if change == "nothing" else 0)
    assert (tmp_path / "edge/bear/bear1.png").read_bytes() == content


def link():
    file, member = io.BytesIO(), tarfile.TarInfo("edge/out")
    member.type, member.linkname = tarfile.SYMTYPE, "../.."
    with tarfile.open(fileobj=file, mode="w:gz") as tar:
        tar.addfile(member)
    return file.getvalue()


@pytest.mark.parametrize(
    "body",
    [
        archive("../../escaped.png"),
        link(),
        archive()[:-8] + bytes(8),
        b"<html>log in</html>",
        archive(content=bytes(2 << 20)),
    ],
    ids=["leads out", "link", "wrong checksum", "not an archive", "too large"],
)
def test_an_unsafe_or_damaged_archive_leaves_nothing(server, tmp_path, monkeypatch, body):
    monkeypatch.setattr(module, "MOST_BYTES", 1 << 20)
    server.files["/edge.tar.gz"] = body
    with pytest.raises(SeealikeError, match="was not unpacked"):
        download("edge", tmp_path / "data", server.url)
    assert [path.name for path in tmp_path.rglob("*")] == ["data", "edge.tar.gz"]


def test_an_absent_file_and_an_unknown_set_are_named(server, tmp_path):
    with pytest.raises(SeealikeError, match=r"sketch.tar.gz \(HTTP Error 404.*put it at"):
        download("sketch", tmp_path, server.url)
    with pytest.raises(SeealikeError, match="Did you mean 'silhouette'"):
        download("silhoutte", tmp_path, server.url)
