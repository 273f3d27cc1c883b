"""hf:// URLs as inputs, against a Hub of our own on 127.0.0.1."""

import hashlib
import io
import json
import re
import zipfile
from http.server import ThreadingHTTPServer
from itertools import cycle, repeat
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants
from servers import RATE_LIMITED, Handler, serving

from bert_data import BertDataError, prepare
from bert_data.errors import RunFailure

TOKEN = "hf_made_up"
REPOSITORY = "hf://datasets/owner/news"
_ROUTE = re.compile(
    r"(?:/api)?/(\w+/[^/]+/[^/]+)(?:/(revision|tree|resolve)/(refs/convert/\w+|[^/]+)/?(.*))?"
)


class DatasetHubHandler(Handler):
    """Answers as the Hub does for one repository: its commit, its listings and its files."""

    def send_head(self):
        server, url = self.server, urlsplit(self.path)
        route = _ROUTE.fullmatch(url.path)
        if server.failure:
            return self._reply(server.failure)
        if not route or route[1] != "datasets/owner/news":
            return self._reply(404, headers={"X-Error-Code": "RepoNotFound"})
        action, revision, path = route[2], unquote(route[3] or "main"), unquote(route[4] or "")
        server.asked.append(action)
        commit = server.branches.get(revision, revision)
        if commit not in server.commits:
            return self._reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        files = server.commits[commit]
        if action == "resolve":
            return self._send_file(files[path])
        if action == "tree":
            return self._send_listing(files, path, "recursive=true" in url.query.lower())
        return self._reply(200, json.dumps({"id": "owner/news", "sha": commit}).encode())

    def _send_file(self, content):
        if self.server.is_gated and self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self._reply(401, headers={"X-Error-Code": "GatedRepo"})
        self.server.on_download()
        first, last = re.findall(r"\d+", self.headers.get("Range", f"0-{len(content)}"))
        return self._reply(206, content[int(first) : int(last) + 1])

    def _send_listing(self, files, folder, is_recursive):
        entries = {}
        for path, content in files.items():
            oid = hashlib.sha1(content).hexdigest()
            entries[path] = {"type": "file", "path": path, "oid": oid, "size": len(content)}
            while path := path.rpartition("/")[0]:
                entries[path] = {"type": "directory", "path": path, "oid": "0" * 40}
        start = f"{folder}/" if folder else ""
        within = [path for path in entries if path.startswith(start)]
        listed = [entries[it] for it in within if is_recursive or "/" not in it[len(start) :]]
        if not listed:
            return self._reply(404, headers={"X-Error-Code": "EntryNotFound"})
        return self._reply(200, json.dumps(listed).encode())

    def _reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        return io.BytesIO(body)


@pytest.fixture
def dataset_hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), DatasetHubHandler)
    server.folder, server.failure, server.is_gated, server.asked = tmp_path, None, False, []
    server.commits, server.branches, server.on_download = {}, {}, lambda: None

    def push(files, branch="main"):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        server.commits[commit], server.branches[branch] = files, commit
        return commit

    server.push = push
    with serving(server):
        # The library read its environment when it was imported.
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server


@pytest.fixture
def fetch(tmp_path):
    def run(url, **options):
        run.manifest = prepare(url, tmp_path / "out.txt", **{"overwrite": True} | options)
        return (tmp_path / "out.txt").read_text().split()

    return run


def parquet(text):
    file = io.BytesIO()
    pq.write_table(pa.table({"text": [text]}), file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("", "a b c"),
        ("/data/", "a b"),
        ("/data/train-*.parquet", "a b"),
        ("/data/train-[1]-o?-2.parquet", "b"),
        ("/**/*.jsonl", "c"),
        ("/data/test-0-of-1.parquet", "held"),
        ("@v1/old.txt", "old"),
        ("@refs/convert/parquet/*.parquet", "converted"),
        ("@refs%2Fconvert%2Fparquet", "converted"),
    ],
)
def test_a_url_names_a_repository_a_folder_a_file_or_a_glob(dataset_hub, fetch, rest, expected):
    dataset_hub.push(
        {
            ".gitattributes": b"*.parquet filter=lfs",
            "README.md": b"About",
            "data/train-0-of-2.parquet": parquet("a"),
            "data/train-1-of-2.parquet": parquet("b"),
            "data/test-0-of-1.parquet": parquet("held"),
            "more/rows.jsonl": b'{"text": "c"}',
        }
    )
    dataset_hub.push({"old.txt": b"old"}, "v1")
    dataset_hub.push({"0.parquet": parquet("converted")}, "refs/convert/parquet")

    assert fetch(REPOSITORY + rest) == expected.split()
    assert fetch.manifest["inputs"][0]["path"].startswith(REPOSITORY + re.split("[*[]", rest)[0])


def test_the_fingerprint_changes_with_a_file_and_not_with_its_neighbour(dataset_hub, fetch):
    url = f"{REPOSITORY}/a.txt"
    first = dataset_hub.push({"a.txt": b"one"})
    fetch(url)

    dataset_hub.push({"a.txt": b"one", "README.md": b"About"})
    assert fetch(url, overwrite=False) == ["one"]

    dataset_hub.push({"a.txt": b"two"})
    with pytest.raises(BertDataError, match=f"input {url} changed"):
        fetch(url, overwrite=False)
    assert fetch(url) == ["two"]
    assert fetch(f"{REPOSITORY}@{first}/a.txt") == ["one"]


def test_a_push_during_a_run_does_not_reach_it(dataset_hub, fetch):
    dataset_hub.push({"a.txt": b"one", "b.txt": b"two"})
    dataset_hub.on_download = lambda: dataset_hub.push({"a.txt": b"new", "b.txt": b"new"})

    assert fetch(REPOSITORY, workers=1) == ["one", "two"]


def test_the_hub_is_not_asked_about_each_file(dataset_hub, fetch):
    dataset_hub.push({f"data/{number}.txt": b"text" for number in range(40)})

    assert len(fetch(f"{REPOSITORY}/data/*.txt", workers=2)) == 40
    assert len(dataset_hub.asked) - dataset_hub.asked.count("resolve") < 20


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hf://datasets/owner/other/*.txt", "no such repository, or it is private.*HF_TOKEN"),
        ("hf://owner/news/a.txt", "no such repository.*hf://datasets/OWNER/NAME"),
        ("hf://news", "names no repository.*hf://datasets/OWNER/NAME"),
        ("hf://datasets/news", "names no repository"),
        (f"{REPOSITORY}@v9/a.txt", "no such revision"),
        (f"{REPOSITORY}/b.txt", "news/b.txt: no such file"),
        (f"{REPOSITORY}/data/*.txt", "no file matches"),
    ],
)
def test_what_is_missing_is_named(dataset_hub, fetch, url, message):
    dataset_hub.push({"a.txt": b"one"})

    with pytest.raises(BertDataError, match=message):
        fetch(url)


def test_a_gated_repository_needs_the_token(dataset_hub, fetch, monkeypatch):
    dataset_hub.push({"a.parquet": parquet("one")})
    dataset_hub.is_gated = True

    assert fetch(REPOSITORY) == ["one"]
    monkeypatch.setenv("HF_TOKEN", "hf_another")
    with pytest.raises(BertDataError, match=r"is gated; accept its terms.*HF_TOKEN"):
        fetch(REPOSITORY)


def test_a_failure_of_the_hub_is_not_taken_for_a_missing_file(dataset_hub, fetch):
    dataset_hub.failure = 400

    with pytest.raises(RunFailure, match="the storage failed"):
        fetch(REPOSITORY)


@pytest.mark.parametrize("url", [f"{REPOSITORY}/*.txt", f"zip://a.txt::{REPOSITORY}/a.zip"])
def test_hub_url_with_every_request_rate_limited_once_is_read(dataset_hub, fetch, monkeypatch, url):
    delays = []
    monkeypatch.setattr("time.sleep", delays.append)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("a.txt", url[:2])
    dataset_hub.push({"a.txt": url[:2].encode(), "a.zip": archive.getvalue()})
    dataset_hub.errors = cycle([(429, {"RateLimit": '"api";r=0;t=55'}), None])

    assert fetch(url, workers=1) == [url[:2]]
    assert set(delays) == {56}


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (RATE_LIMITED, "rate limit is exceeded.*again later"),
        ((429, {"Retry-After": "86400"}), "rate limit is exceeded"),
        ((403, {"X-Error-Code": "GatedRepo"}), "is gated"),
        ((403, {}), "denied access.*HF_TOKEN"),
        ((503, {}), r"Hub failed \(HTTP 503\)"),
    ],
)
def test_hub_url_when_the_hub_rejects_it_reports_the_true_cause(
    dataset_hub, fetch, response, expected
):
    dataset_hub.errors = repeat(response)

    with pytest.raises(BertDataError, match=expected):
        fetch(REPOSITORY)


def test_hub_url_with_huge_hub_timeouts_is_read(dataset_hub, fetch, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1_500_000_000)
    dataset_hub.push({"a.txt": b"under a huge timeout"})

    assert fetch(REPOSITORY) == ["under", "a", "huge", "timeout"]
