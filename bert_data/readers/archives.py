"""Zip and tar archives, whose files are read as a folder's would be."""

import shutil
import stat
import tarfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self

from bert_data.errors import BertDataError, changed_while_read
from bert_data.io import files
from bert_data.io.files import HashedFile
from bert_data.readers.compression import split_suffixes
from bert_data.readers.finding.listing import FoundFiles, is_hidden
from bert_data.readers.input_files import InputFile

ARCHIVE_SUFFIXES = (".zip", ".tar")

_ENCRYPTED = 1  # among the flags of a zip's member
_UTF8_NAME = 1 << 11  # likewise
_NESTED_KEY_SEPARATOR = "///"  # No normalized name has it.
_MAX_NESTING = 8  # An archive can contain itself.
_DEFLATE64 = 9  # Windows packs large files with it.


class _Member(NamedTuple):
    name: str
    raw_name: bytes | None  # None if the name's encoding is known
    size: int
    open: Callable[[], Any] | None  # works until the next member comes; None for a link or device


@dataclass(frozen=True)
class PackedFile(InputFile):
    """A member that is read straight from its archive, because only its start may be needed."""

    @classmethod
    def of(cls, member: InputFile) -> Self:
        return cls(**{it.name: getattr(member, it.name) for it in fields(member) if it.init})

    def check_version(self) -> None:
        assert self.archive
        self.archive.check_version()

    @property
    def _can_seek(self) -> bool:
        return False

    @contextmanager
    def _open_stored(self, seeks: bool) -> Iterator[IO[bytes]]:
        assert self.archive
        for key, member in _walk(self.archive, [self.member]):
            if key == self.member and member.open:
                with self.archive.reporting_damage():
                    yield member.open()
                return
        raise changed_while_read(self.archive)


@dataclass(frozen=True)
class _NestedArchive(InputFile):
    """An archive within the one that is being walked. It is valid until the next member."""

    open_member: Callable[[], Any] = field(kw_only=True)

    @property
    def _can_seek(self) -> bool:
        return False

    def _open_stored(self, seeks: bool) -> AbstractContextManager[Any]:
        return self.open_member()


def is_archive(input_file: InputFile) -> bool:
    is_pipe = input_file.size is None and not files.is_url(input_file.path)
    return input_file.suffix in ARCHIVE_SUFFIXES and not is_pipe


def list_members(archive: InputFile, encoding: str) -> FoundFiles:
    """List the files in `archive`, sorted, with paths as if each archive were a directory.

    `encoding` applies to the names whose encoding the archive does not declare.
    """
    found, hidden, links = [], [], []
    for key, member in _walk(archive, encoding=encoding):
        path, parts = f"{archive.path}/{member.name}", member.name.split("/")
        if any(map(is_hidden, parts)):
            hidden.append(path)
        elif not member.open:
            links.append(path)
        else:
            within = (*archive.within, *parts)
            found.append(InputFile(path, member.size, archive=archive, member=key, within=within))
    if not found:
        raise BertDataError(f"{archive}: the archive holds no input files", "check the path")
    return FoundFiles(sorted(found, key=lambda file: file.path), sorted(hidden), sorted(links))


def member_name(member: InputFile) -> str:
    """A member's key, which is unique in its archive."""
    assert member.archive
    return member.member


def unpack(wanted: tuple[InputFile, Sequence[str]], prefix: Path) -> list[HashedFile]:
    """The task that writes some members of an archive. Their names are never used as paths."""
    archive, keys = wanted
    numbers = {key: number for number, key in enumerate(keys)}
    written = {}
    for key, member in _walk(archive, keys):
        if key in numbers and member.open:
            with files.create(f"{prefix}.{numbers[key]}") as file, archive.reporting_damage():
                shutil.copyfileobj(member.open(), file)
            written[key] = file.hashed
    if len(written) < len(keys):
        raise changed_while_read(archive)
    return [written[key] for key in keys]


def unpacked(member: InputFile, file: HashedFile) -> InputFile:
    return replace(member, archive=None, size=file.path.stat().st_size, location=str(file.path))


def _walk(
    archive: InputFile, keys: Collection[str] | None = None, encoding: str = "utf-8", depth: int = 1
) -> Iterator[tuple[str, _Member]]:
    """Yield the key and the member for each file, including those of nested archives.

    A key is the stored name, with a number after `//` if that is a duplicate, and does not depend
    on `encoding`. If `keys` is given, nested archives that hold none of them are skipped.
    """
    if depth > _MAX_NESTING:
        raise BertDataError(
            f"{archive}: archives are nested more than {_MAX_NESTING} deep", "unpack them first"
        )
    nested_keys = defaultdict(list)
    for key in keys or ():
        outer_key, _, inner_key = key.partition(_NESTED_KEY_SEPARATOR)
        nested_keys[outer_key].append(inner_key)
    name_counts: Counter[str] = Counter()
    for member in (_walk_zip if archive.suffix == ".zip" else _walk_tar)(archive):
        key, name = _normalize_name(member.name), _normalize_name(_decode_name(member, encoding))
        name_counts[key] += 1
        key = key if name_counts[key] == 1 else f"{key}//{name_counts[key]}"
        has_archive_suffix = split_suffixes(name)[0] in ARCHIVE_SUFFIXES
        if not (has_archive_suffix and member.open) or any(map(is_hidden, name.split("/"))):
            yield key, member._replace(name=name)
        elif keys is None or key in nested_keys:
            path = f"{archive.path}/{name}"
            nested = _NestedArchive(path, member.size, member=key, open_member=member.open)
            for inner_key, inner in _walk(nested, nested_keys.get(key), encoding, depth + 1):
                inner_name = f"{name}/{inner.name}"
                yield key + _NESTED_KEY_SEPARATOR + inner_key, inner._replace(name=inner_name)


def _normalize_name(name: str) -> str:
    return "/".join(part for part in PurePosixPath(name).parts if part.strip("/"))


def _decode_name(member: _Member, encoding: str) -> str:
    """Decode a member's name by `encoding`, if it is valid in that, or return the stored one."""
    if member.raw_name and not member.raw_name.isascii():
        with suppress(UnicodeError):  # No archive has names in UTF-16 or UTF-32.
            return member.raw_name.decode("utf-8" if encoding.startswith("utf") else encoding)
    return member.name


def _walk_zip(archive: InputFile) -> Iterator[_Member]:
    with (
        archive.open(seeks=True) as file,
        archive.reporting_damage(),
        zipfile.ZipFile(file) as it,
    ):
        for member in it.infolist():
            # zipfile replaces `filename` by that of a Unicode Path field, and else assumes CP437.
            is_unicode = member.flag_bits & _UTF8_NAME or member.filename != member.orig_filename
            raw_name = None if is_unicode else member.filename.encode("cp437")
            if stat.S_ISLNK(member.external_attr >> 16):
                yield _Member(member.filename, raw_name, 0, None)
            elif not member.is_dir():
                open_member = partial(_open_zip_member, archive, it, member)
                yield _Member(member.filename, raw_name, member.file_size, open_member)


def _open_zip_member(
    archive: InputFile, opened: zipfile.ZipFile, member: zipfile.ZipInfo
) -> IO[bytes]:
    if member.flag_bits & _ENCRYPTED:
        cause = "is encrypted"
    else:
        try:
            return opened.open(member)
        except NotImplementedError:
            method = member.compress_type
            name = "Deflate64" if method == _DEFLATE64 else f"method {method}"
            cause = f"is compressed with {name}, which Python cannot unpack"
    raise BertDataError(
        f"{archive}: {member.filename} {cause}",
        "unpack the archive with unzip or 7-Zip, and name the folder",
    )


def _walk_tar(archive: InputFile) -> Iterator[_Member]:
    with archive.open() as file, archive.reporting_damage():
        with tarfile.open(fileobj=file, mode="r|", bufsize=tarfile.BLOCKSIZE) as it:
            for member in it:
                stored_name = member.name.encode(errors="surrogateescape")
                name = stored_name.decode(errors="backslashreplace")
                raw_name = None if name == member.name else stored_name  # Valid UTF-8 is trusted.
                if member.isfile():
                    yield _Member(name, raw_name, member.size, partial(it.extractfile, member))
                elif not member.isdir():
                    yield _Member(name, raw_name, 0, None)
        # tarfile takes a damaged header, or a cut, for the end. A whole archive ends in zeros.
        rest = iter(partial(file.read, 1 << 20), b"")
        if {block.strip(b"\0") for block in rest} != {b""}:
            raise tarfile.ReadError("it does not end as one tar file does")
