"""The version of this package, and of whatever else decides the bytes that it writes."""

import os
import re
import unicodedata
import zlib
from collections.abc import Iterable
from functools import cache

VERSION = "0.4.0.dev0"

_UNICODE = "Unicode"
_PACKAGE = os.path.dirname(__file__)


@cache
def source_hash(pattern: str = "") -> str:
    """A hash of this package's code, which may change while its version does not.

    It covers the files whose path within the package has a match of the pattern.
    """
    digest = 0
    for path in filter(re.compile(pattern).search, _source_files()):
        with open(os.path.join(_PACKAGE, path), "rb", buffering=0) as file:
            digest = zlib.crc32(file.read(), digest)
    return f"{digest:08x}"


@cache
def _source_files() -> list[str]:
    paths: list[str] = []
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = set(subfolders) - {"__pycache__"}
        inner = folder.removeprefix(_PACKAGE)
        paths += (f"{inner}/{name}"[1:] for name in names if name.endswith(".py"))
    return sorted(paths)


def versions_of(libraries: Iterable[str]) -> dict[str, str]:
    """The installed versions of these libraries, and the version of Python's Unicode tables."""
    from importlib import metadata

    versions = {_UNICODE: unicodedata.unidata_version}
    for name in sorted(set(libraries) - {_UNICODE}):
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            versions[name] = "missing"
    return versions
