"""Against a server of our own on loopback."""

import gzip
import hashlib
import io
import random
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import lifelong_fair as lf
from lifelong_fair.benchmarks import fairface
from lifelong_fair.data import download

CONTENT = random.Random(0).randbytes(150_000).hex("\n", 20).encode()
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, start = self.server, int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts.append(start)
        if server.body is None or server.errors:
            self.send_error(server.errors.pop() if server.errors else 404)
            return
        if server.page:
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(server.page)
            return
        rest = server.body[start if server.ranges else 0 :]
        self.send_response(206 if start and server.ranges else 200)
        self.send_header("Content-Length", str(len(rest)))
        self.end_headers()
        self.wfile.write(rest[: len(rest) // 2] if len(server.starts) <= server.cuts else rest)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("LIFELONG_FAIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LIFELONG_FAIR_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("LIFELONG_FAIR_OFFLINE")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.starts, server.cuts, server.ranges = CONTENT, [], 0, True
        server.errors, server.pauses, server.page = [], [], b""
        monkeypatch.setattr(download._append_rest.retry, "sleep", server.pauses.append)
        server.file = lf.DataFile(
            "set/rows.csv", SHA256, f"http://127.0.0.1:{server.server_port}/x"
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(name, content):
    buffer, info = io.BytesIO(), tarfile.TarInfo(name)
    info.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda content: content,
        lambda content: zipped({"old/rows.csv": b"other", "new/rows.csv": content}),
        lambda content: zipped(
            {"a.zip": zipped({"b": b""}), "c.zip": zipped({"c/rows.csv": content})}
        ),
        lambda content: zipped({"census.tar.gz": tarred("rows.csv", content)}),
        gzip.compress,
        lambda content: tarred("c.zip", zipped({"rows.csv.gz": gzip.compress(content)})),
    ],
    ids=["plain", "zip", "zip in zip", "tar in zip", "gzip", "gzip in zip in tar"],
)
def test_a_file_is_downloaded_once_with_progress(server, capsys, wrap):
    server.body = wrap(CONTENT)
    assert server.file.read() == server.file.read() == CONTENT
    assert server.starts == [0]
    assert "Downloading rows.csv" in capsys.readouterr().err


def test_two_files_of_one_archive_cost_one_download(server):
    server.body = zipped({"rows.csv": CONTENT, "more.csv": b"more"})
    more = lf.DataFile("set/more.csv", hashlib.sha256(b"more").hexdigest(), server.file.url)
    assert (server.file.read(), more.read(), server.starts) == (CONTENT, b"more", [0])


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_goes_on_in_the_next_run(server, ranges):
    server.cuts, server.ranges = download.ATTEMPTS, ranges
    with pytest.raises(lf.DataError, match="cut"):
        server.file.read()
    assert server.file.locate() is None
    assert server.file.read() == CONTENT
    assert server.starts[-1] > len(CONTENT) / 3


@pytest.mark.parametrize(("errors", "cuts"), [([429, 502], 0), ([], 2)])
def test_a_busy_server_or_a_cut_is_tried_again_after_a_pause(server, errors, cuts):
    server.errors, server.cuts = list(errors), cuts
    assert (server.file.read(), server.pauses) == (CONTENT, [1, 2])


@pytest.mark.parametrize(("status", "tries"), [(403, 1), (503, download.ATTEMPTS)])
def test_a_lasting_error_is_named(server, status, tries):
    server.errors = [status] * 9
    with pytest.raises(lf.DataError, match=rf"\({status} "):
        server.file.read()
    assert len(server.starts) == tries


def test_a_page_in_place_of_the_file_is_named_and_costs_no_progress(server):
    server.cuts = download.ATTEMPTS
    with pytest.raises(lf.DataError, match="cut"):
        server.file.read()
    server.page = b"<!DOCTYPE html><title>Quota exceeded</title>"
    with pytest.raises(lf.DataError, match=r"sent a web page.*quota"):
        server.file.read()
    server.page = b""
    assert server.file.read() == CONTENT
    assert server.starts[-1] == server.starts[-2] > 0


def test_a_failed_handshake_is_not_called_a_cut(server):
    with pytest.raises(lf.DataError, match="secure connection"):
        replace(server.file, url=server.file.url.replace("http:", "https:")).read()


def test_parallel_runs_share_one_download(server):
    with ThreadPoolExecutor(4) as workers:
        assert set(workers.map(lambda _: server.file.read(), range(4))) == {CONTENT}
    assert server.starts == [0]


@pytest.mark.parametrize(
    ("body", "cause"), [(None, "404"), (b"<html>", "checksum"), (b"PK\x03\x04", "checksum")]
)
def test_a_failure_gives_the_url_and_the_place(server, tmp_path, body, cause):
    server.body = body
    with pytest.raises(lf.DataError, match=cause) as failure:
        server.file.read()
    assert server.file.url in str(failure.value)
    assert str(tmp_path / "cache/set/rows.csv") in str(failure.value)
    server.body = CONTENT
    assert server.file.read() == CONTENT


def test_the_data_folder_comes_first_and_may_be_gzipped_or_crlf(server, tmp_path):
    (tmp_path / "data/set").mkdir(parents=True)
    (tmp_path / "data/set/rows.csv.gz").write_bytes(gzip.compress(CONTENT.replace(b"\n", b"\r\n")))
    assert (server.file.read(), server.starts) == (CONTENT, [])


@pytest.mark.parametrize("name", ["law_dataset.arff", "law_dataset.arff.gz"])
def test_a_corrupt_file_gets_one_message(refusal, tmp_path, monkeypatch, name):
    monkeypatch.setenv("LIFELONG_FAIR_DATA", str(tmp_path))
    (tmp_path / "law_school").mkdir()
    (tmp_path / "law_school" / name).write_text("@relation cut short")
    message = refusal("run", "--benchmark", "law_school", "--strategy", "constant")
    assert f"{tmp_path / 'law_school' / name} is corrupt" in message


def test_a_file_is_parsed_once_and_a_damaged_cache_is_rebuilt(server, tmp_path):
    parses = []

    class Mine(lf.TableBenchmark):
        files, label, sensitive = (server.file,), "y", "s"

        def read(self, content):
            parses.append(content)
            return pd.DataFrame({"text": content.decode().split()})

    first = Mine().frame()
    assert Mine(sensitive="other").frame().equals(first)
    assert len(parses) == 1
    next((tmp_path / "cache/parsed").iterdir()).write_bytes(b"damaged")
    assert Mine().frame().equals(first)
    assert len(parses) == 2


def test_fairface_takes_its_images_from_the_publishers_archive_or_a_smaller_one(
    server, monkeypatch, tmp_path
):
    labels = b"file,age,gender,race,service_test\ntrain/1.jpg,3-9,Male,White,True\n"
    labels += b"train/2.jpg,more than 70,Female,White,False\n"
    (folder := tmp_path / "data/fairface").mkdir(parents=True)
    (folder / "fairface_label_train.csv").write_bytes(labels)
    server.body = zipped({"train/1.jpg": b"child", "train/2.jpg": b"adult"})
    archive = replace(fairface.ALL_IMAGES, url=server.file.url)
    listed = replace(
        fairface.LABELS, sha256=hashlib.sha256(labels).hexdigest(), url=server.file.url
    )
    monkeypatch.setattr(fairface.FairFace, "files", (listed,))
    monkeypatch.setattr(fairface, "ALL_IMAGES", archive)
    with pytest.raises(lf.DataError, match="does not match its checksum"):
        fairface.FairFace().frame()
    monkeypatch.setattr(
        fairface, "ALL_IMAGES", replace(archive, sha256=hashlib.md5(server.body).hexdigest())
    )
    assert fairface.FairFace().frame().to_numpy().tolist() == [["Female", "White", True, b"adult"]]
    (folder / "fairface_adults.zip").write_bytes(zipped({"train/2.jpg": b"packed"}))
    assert fairface.FairFace().frame()["photograph"].tolist() == [b"packed"]
    (folder / "fairface_adults.zip").write_bytes(zipped({}))
    with pytest.raises(lf.DataError, match="lacks an image"):
        fairface.FairFace().frame()
