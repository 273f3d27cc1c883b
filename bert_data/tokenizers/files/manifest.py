"""What a manifest records about a tokenizer, and finding the tokenizer in a folder we wrote."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec

from bert_data.config.options import restore_options
from bert_data.config.settings import TokenizerSettings
from bert_data.engine.manifest import RunSpec
from bert_data.errors import reading
from bert_data.io import files
from bert_data.io.files import Count, FileRecord
from bert_data.io.names import CONFIG_FILE, MANIFEST_FILE, STORE_MANIFEST_FILE, VOCAB_MANIFEST_FILE

_MANIFESTS = (VOCAB_MANIFEST_FILE, STORE_MANIFEST_FILE, MANIFEST_FILE)


class HubSource(msgspec.Struct, frozen=True):
    """The model on the Hugging Face Hub, and its commit, that a tokenizer's files are from."""

    model: str
    commit: str


@dataclass(frozen=True)
class VocabularyRecord:
    """A vocabulary's size and hash. Two records are equal wherever the files came from."""

    size: Count
    xxh3: str
    hub: HubSource | msgspec.UnsetType = field(default=msgspec.UNSET, compare=False)


class TokenizingSpec(RunSpec, kw_only=True):
    """The spec of a command that tokenizes text or makes a vocabulary."""

    tokenizer: dict[str, Any]
    unicode_version: str = unicodedata.unidata_version
    vocabulary: VocabularyRecord | msgspec.UnsetType = msgspec.UNSET  # unless one is being made

    def options(self) -> dict[str, Any]:
        return super().options() | restore_options(self.tokenizer, (TokenizerSettings,))

    def changes_since(self, earlier: Self) -> Iterator[str]:
        if earlier.vocabulary != self.vocabulary:
            yield "the vocabulary changed"
        yield from super().changes_since(earlier)


class StoredTokenizer(NamedTuple):
    """What a folder's manifests say about its tokenizer."""

    names: set[str]  # of the files that were written
    hub_source: HubSource | None


def find_stored(folder: str) -> StoredTokenizer | None:
    """The tokenizer that we wrote in a folder.

    None if there is none, or if its config has been replaced since, as `save_pretrained` does.
    """
    names: set[str] = set()
    hub_source = None
    for name in _MANIFESTS:
        manifest = _read(os.path.join(folder, name))
        if manifest and _has_its_config(folder, manifest):
            names.update(file.name for file in manifest.files)
            # A vocabulary's own manifest has the record of the one that was extended.
            if name != VOCAB_MANIFEST_FILE and manifest.vocabulary:
                hub_source = manifest.vocabulary.hub or None
    return StoredTokenizer(names, hub_source) if names else None


class _Manifest(msgspec.Struct):
    """The keys that are needed here, which every kind of manifest has."""

    bert_data_version: str
    files: list[FileRecord]
    vocabulary: VocabularyRecord | None = None


def _read(path: str) -> _Manifest | None:
    if not (files.exists(path) if files.is_url(path) else os.path.isfile(path)):
        return None
    try:
        with reading(path):
            return msgspec.json.decode(files.read_bytes(path), type=_Manifest)
    except msgspec.DecodeError, UnicodeError, RecursionError:  # another program's
        return None


def _has_its_config(folder: str, manifest: _Manifest) -> bool:
    path = os.path.join(folder, CONFIG_FILE)
    return any(file.name == CONFIG_FILE and files.is_intact(path, file) for file in manifest.files)
