"""Files at URLs, through fsspec.

Each storage library has its own error classes, and fsspec's `exists` treats any error as a missing
file. Here a missing file is FileNotFoundError, and every other failure is a RunFailure.
"""

import gzip
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from bert_data.errors import BertDataError, RunFailure
from bert_data.io import hub_urls
from bert_data.io.rate_limits import plan_retry

# Under these names, the storage systems tell one version of a file from the next.
_CONTENT_TAGS = ("ETag", "etag", "md5Hash", "Content-MD5", "Digest", "generation", "blob_id", "CRC")
_TIMES = ("LastModified", "Last-Modified", "last_modified", "updated", "mtime", "created")
_BUFFER_BYTES = 1 << 20
_NOT_FOUND = 404
_STALL_SECONDS = 120.0
_GZIP_MAGIC = b"\x1f\x8b"


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


@contextmanager
def storage(url: str, **options: Any) -> Iterator[tuple[Any, str]]:
    """The filesystem that holds `url`, and the path within it. It remembers no listing."""
    for web_url in filter(is_web, url.split("::")):  # also where a zip:// URL says the archive is
        options.setdefault(urlsplit(web_url).scheme, {"get_client": _web_client})
    if hub_url := hub_urls.find_hub_url(url):
        options.setdefault("hf", hub_urls.storage_options(hub_url))
    open_url = partial(_open_filesystem, url, options)
    with _storage_errors(url):
        yield hub_urls.connect(open_url, url) if hub_url else open_url()


def _open_filesystem(url: str, options: dict[str, Any]) -> tuple[Any, str]:
    import fsspec

    try:
        return fsspec.url_to_fs(url, **{"use_listings_cache": False} | options)
    except (ImportError, ValueError) as error:
        raise BertDataError(
            f"{url}: {error}",
            "gs:// needs bert-data's [gcs] extra, s3:// its [s3] extra, and http:// and "
            "https:// its [http] extra",
        ) from error


def details(url: str) -> dict[str, Any] | None:
    """What the storage says of a file or folder right now. None if there is none."""
    try:
        with storage(url) as (system, path):
            return system.info(path)
    except FileNotFoundError, NotADirectoryError:
        return None


def version_of(file: Mapping[str, Any]) -> str | None:
    """A text that changes whenever a file with these details does. None if there is no telling."""
    if file.get("size") is None:
        return None
    for kind, names in ("tag", _CONTENT_TAGS), ("time", _TIMES):
        if value := next(filter(None, map(file.get, names)), None):
            return f"{kind} {value}, {file['size']} bytes"
    return None


def canonical(url: str) -> str:
    if "::" in url:  # The path within an archive says nothing without the rest.
        return url
    if hub_urls.is_hub(url):  # `storage` would send a request.
        return url.rstrip("/")
    with storage(url) as (system, path):
        is_local = getattr(system, "local_file", False)
        return os.path.realpath(path) if is_local else system.unstrip_protocol(path)


def is_folder_marker(key: str) -> bool:
    """Whether an object only stands for a folder, as S3's console and Hadoop write them."""
    return key.endswith(("/", "_$folder$"))


def names_in(url: str) -> list[str]:
    with storage(url) as (system, path):
        return [name for name in map(os.path.basename, system.ls(path, detail=False)) if name]


def remove(url: str) -> None:
    with storage(url) as (system, path):
        system.rm_file(path)


def check_bucket(url: str) -> None:
    """Refuse to write to a bucket that does not exist."""
    with storage(url) as (system, path):
        if not _is_in_a_bucket(path):
            return
        bucket = path.partition("/")[0]
        try:
            system.info(bucket)
        except FileNotFoundError:
            raise BertDataError(
                f"{url}: there is no bucket {bucket!r}", "check its name, or create it first"
            ) from None
        except PermissionError:
            pass  # The credentials may be good for one folder of it only.


def upload(local: Path, url: str) -> None:
    with storage(url) as (system, path):
        if not _is_in_a_bucket(path):  # There, making a folder would make the bucket.
            system.makedirs(os.path.dirname(path), exist_ok=True)
        system.put_file(str(local), path)


def open_file(url: str, seeks: bool) -> BinaryIO:
    """Open a file to read. If the reader `seeks`, nothing is fetched beyond what it asks for."""
    if is_web(url) and not seeks:
        return _download(url)
    with storage(url) as (system, path):
        opened = system.open(path, "rb", **({"cache_type": "none"} if seeks else {}))
        # GCS sends such an object unpacked, while fsspec stops reading at its packed size.
        if getattr(opened, "details", {}).get("contentEncoding") == "gzip":
            raise BertDataError(
                f"{url}: is stored with Content-Encoding: gzip, which hides its true size",
                "copy it to a local folder with `gcloud storage cp`, and name the copy",
            )
    file: Any = _RemoteFile(system, opened, url)
    return io.BufferedReader(file, 1 if seeks else _BUFFER_BYTES)


def _download(url: str) -> BinaryIO:
    """Open a file on the web, with the bytes that its name promises, whatever its encoding."""
    body, encoding = _request(url)
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip"):
        body.close()
        raise BertDataError(
            f"{url}: is served with Content-Encoding: {encoding}, and only gzip is read",
            "download it with `curl --compressed`, and name the copy",
        )
    decoded: Any = _RemoteFile(body, gzip.open(body), url)  # noqa: SIM115
    file = io.BufferedReader(decoded, _BUFFER_BYTES)
    is_named_gzip = urlsplit(url).path.lower().endswith((".gz", ".tgz"))
    if is_named_gzip and not file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
        # The server meant the file's own compression, and added none.
        file.close()
        return _request(url)[0]
    return file


def _request(url: str) -> tuple[BinaryIO, str]:
    """The body of a response, and its Content-Encoding."""
    with storage(url, **{urlsplit(url).scheme: {"get_client": _download_client}}) as (system, path):
        stream = system.open(path, "rb", block_size=0)  # Not every server serves ranges.
    file: Any = _RemoteFile(system, stream, url)
    encoding = stream.r.headers.get("Content-Encoding", "")
    return io.BufferedReader(file, _BUFFER_BYTES), encoding.lower()


async def _web_client(**options: Any) -> Any:
    """A session that times out only on a stall. aiohttp's own gives a download five minutes."""
    import aiohttp

    timeout = aiohttp.ClientTimeout(sock_connect=_STALL_SECONDS, sock_read=_STALL_SECONDS)
    options.setdefault("timeout", timeout)
    return aiohttp.ClientSession(**options)


async def _retry_if_rate_limited(request: Any, send: Any) -> Any:
    """An aiohttp middleware. fsspec retries look-ups and ranges, but not a streamed download."""
    import asyncio

    url = str(request.url.with_query(None))  # A query may hold a signature.
    retry_count = 0
    while True:
        response = await send(request)
        delay = plan_retry(url, response.status, response.headers, retry_count)
        if delay is None:
            return response
        response.release()
        await asyncio.sleep(delay)
        retry_count += 1


async def _download_client(**options: Any) -> Any:
    """A session that leaves the body as it was sent. aiohttp takes a cut-off gzip for whole."""
    headers = {"Accept-Encoding": "gzip", **options.get("headers", {})}
    options.setdefault("middlewares", [_retry_if_rate_limited])
    return await _web_client(**options | {"headers": headers, "auto_decompress": False})


@contextmanager
def _storage_errors(url: str) -> Iterator[None]:
    try:
        yield
    except BertDataError, NotADirectoryError:
        raise
    except Exception as error:
        if hub_urls.is_hub(url) and (refusal := hub_urls.refusal(url, error)):
            raise refusal from error
        cause = error
        # Over HTTP, fsspec calls a file missing whatever went wrong.
        if isinstance(error, FileNotFoundError):
            if not is_web(url) or getattr(error.__cause__, "status", 0) == _NOT_FOUND:
                raise
            if not isinstance(error.__cause__, Exception):
                raise
            cause = error.__cause__
        detail = f"{type(cause).__name__}: {cause}"
        if isinstance(cause, TimeoutError):
            detail = "the server stopped sending, and the connection timed out"
        raise RunFailure(
            f"{url}: the storage failed ({detail})",
            "check the URL, the network and your credentials, then run the same command again",
        ) from error


class _RemoteFile(io.RawIOBase):
    """A file whose failures are raised as RunFailure."""

    def __init__(self, source: Any, file: Any, url: str) -> None:
        # A zip's filesystem, or a response, closes once nothing refers to it.
        self._source = source
        self._file = file
        self._url = url

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _storage_errors(self._url):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _storage_errors(self._url):
            self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        super().close()
        self._file.close()


def _is_in_a_bucket(path: str) -> bool:
    """Whether a path is an object store's, which starts with the bucket and not with a slash."""
    return not path.startswith("/") and not is_web(path)
