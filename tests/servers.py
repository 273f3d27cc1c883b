"""A web server, a model hub, and servers for S3 and GCS, all of our own, on 127.0.0.1."""

import hashlib
import io
import json
import os
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

RATE_LIMITED = 429, {"Retry-After": "0"}


class Handler(SimpleHTTPRequestHandler):
    def __init__(self, request, address, server):
        super().__init__(request, address, server, directory=server.folder)

    def do_GET(self):
        if not self._send_scripted_error():
            super().do_GET()

    def do_HEAD(self):
        if not self._send_scripted_error():
            super().do_HEAD()

    def _send_scripted_error(self):
        """Answer with the next of `server.errors`: a status and headers, or None for no error."""
        if error := next(self.server.errors, None):
            self.send_response(error[0])
            for name, value in {"Content-Length": "0", **error[1]}.items():
                self.send_header(name, value)
            self.end_headers()
        return bool(error)

    def send_head(self):
        return self.send_error(self.server.failure) if self.server.failure else super().send_head()

    def end_headers(self):
        if self.server.content_encoding:
            self.send_header("Content-Encoding", self.server.content_encoding)
        super().end_headers()

    def copyfile(self, source, target):
        """Send the body in as many parts as there are pauses, each part after its pause."""
        body, pauses = source.read(), self.server.pauses
        size = -(-len(body) // len(pauses))
        with suppress(ConnectionError):
            for number, seconds in enumerate(pauses):
                self.server.is_closing.wait(seconds)
                target.write(body[number * size : (number + 1) * size])

    def send_header(self, keyword, value):
        if keyword != "Last-Modified" or self.server.sends_time:
            super().send_header(keyword, value)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.content_encoding, server.pauses, server.is_closing = None, [0], threading.Event()
    server.errors = iter(())
    try:
        yield server
    finally:
        server.is_closing.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def web(tmp_path):
    """Serves `web.folder`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder, server.sends_time, server.failure = tmp_path / "served", True, None
    server.folder.mkdir()
    with serving(server):
        yield server


class HubHandler(Handler):
    """Answers as the Hugging Face Hub does for `/OWNER/MODEL/resolve/main/FILE`."""

    def send_head(self):
        self.server.asked.append((self.path, self.headers.get("Authorization")))
        model, _, name = self.path.strip("/").partition("/resolve/")
        name = name.partition("/")[2]
        file = self.server.folder / model / name
        content = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if file.is_file() else 404 if file.parent.is_dir() else 401)
        if file.parent.is_dir() and (file.is_file() or self.server.says_what_is_missing):
            self.send_header("X-Repo-Commit", "c" * 40)
        if not file.is_file() and self.server.says_what_is_missing:
            self.send_header(
                "X-Error-Code", "EntryNotFound" if file.parent.is_dir() else "RepoNotFound"
            )
        self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return io.BytesIO(content)


@pytest.fixture
def hub(tmp_path):
    """Serves the models in `hub.folder` to a process that is started with `hub.environment`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), HubHandler)
    server.folder, server.asked, server.says_what_is_missing = tmp_path / "hub", [], True
    with serving(server):
        others = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        server.environment = others | {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }
        yield server


class GcsHandler(Handler):
    """Answers as Google Cloud Storage does for the objects in `server.objects`."""

    def send_head(self):
        path = urlsplit(self.path).path
        name = unquote(path.partition("/o/")[2])
        body, encoding = self.server.objects.get(name, (b"", None))
        is_media = path.startswith("/download/")
        if not is_media:
            details = {"name": name, "size": str(len(body)), "generation": "1"}
            details |= {"contentEncoding": encoding} if encoding else {}
            body = json.dumps(details if name else {"kind": "storage#objects"}).encode()
        self.send_response(200 if not name or name in self.server.objects else 404)
        if is_media and encoding:
            self.send_header("Content-Encoding", encoding)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return io.BytesIO(body)


@pytest.fixture
def gcs(tmp_path, monkeypatch):
    """Serves `gcs.objects`, each a body and its Content-Encoding, in any bucket."""
    import fsspec.config

    # Or gcsfs asks a metadata server where it runs, and Google what kind of bucket this is.
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    pytest.importorskip("gcsfs")
    server = ThreadingHTTPServer(("127.0.0.1", 0), GcsHandler)
    server.folder, server.objects = tmp_path, {}
    with serving(server):
        options = {"token": "anon", "project": "made-up", "endpoint_url": server.url}
        monkeypatch.setitem(fsspec.config.conf, "gs", options)
        yield server


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import WSGIRequestHandler, make_server

    moto = DomainDispatcherApplication(create_backend_app)

    def counting(environment, start_response):
        if server.denies:
            start_response("403 Forbidden", [("Content-Length", "0")])
            return []
        body = b"".join(moto(environment, start_response))
        server.bytes_sent += len(body)
        return [body]

    quiet = type("Quiet", (WSGIRequestHandler,), {"log": lambda *arguments: None})
    server = make_server("127.0.0.1", 0, counting, threaded=True, request_handler=quiet)
    server.bytes_sent, server.denies = 0, False
    with serving(server):
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch, tmp_path):
    """The server, with a new `bucket` at `s3.root`, and a `client` that is not the product's."""
    import boto3
    import fsspec.config

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE":
        monkeypatch.setenv(name, str(tmp_path / "none"))
    options = {"key": "made-up", "secret": "made-up", "endpoint_url": s3_server.url}
    options["client_kwargs"] = {"region_name": "us-east-1"}
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    s3_server.client = boto3.client(
        "s3",
        "us-east-1",
        endpoint_url=s3_server.url,
        aws_access_key_id="made-up",
        aws_secret_access_key="made-up",
    )
    s3_server.denies = False
    s3_server.bucket = uuid.uuid4().hex
    s3_server.root = f"s3://{s3_server.bucket}"
    s3_server.client.create_bucket(Bucket=s3_server.bucket)
    s3_server.put = lambda key, body: s3_server.client.put_object(
        Bucket=s3_server.bucket, Key=key, Body=body
    )
    return s3_server
