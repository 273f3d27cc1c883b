"""Recognizing files that bert-data wrote, by the manifest or the claim in their folder."""

import os
from contextlib import suppress
from functools import cache

from bert_data.engine.manifest import ManifestFile, RunSpec, is_manifest
from bert_data.engine.output_folder import claim_name, manifest_beside, written_names
from bert_data.errors import BertDataError, reading
from bert_data.io import files, remote
from bert_data.io.files import StrPath
from bert_data.io.names import (
    CLEAN_MANIFEST_FILE,
    MANIFEST_FILE,
    STORE_MANIFEST_FILE,
    TOKEN_FILES,
    TOKENIZER_FILES,
    VOCAB_MANIFEST_FILE,
)

_MANIFESTS = (MANIFEST_FILE, VOCAB_MANIFEST_FILE, STORE_MANIFEST_FILE, CLEAN_MANIFEST_FILE)
_MANIFESTS_AND_CLAIMS = {*_MANIFESTS, *map(claim_name, _MANIFESTS)}


class OurFiles:
    """Looks files up in the manifests around them. Each folder is listed once."""

    def __init__(self) -> None:
        self._names_in: dict[str, set[str]] = {}
        self._written_in: dict[str, set[str]] = {}
        self._has_cleaned_text = cache(has_cleaned_text)

    def output_folder_of(self, path: str) -> str | None:
        """The output folder of ours that a file is part of, if any."""
        folder, name = _folder_and_name(path)
        if name in self._written(folder):
            return folder
        parent, inner = _folder_and_name(folder)
        may_list_it = inner in files.SUBFOLDERS or self._has_cleaned_text(parent)
        return parent if may_list_it and f"{inner}/{name}" in self._written(parent) else None

    def prepared_by(self, path: str) -> RunSpec | None:
        """The spec of a file that `prepare` wrote. None for any other file."""
        folder, name = _folder_and_name(path)
        manifest = manifest_beside(name)
        found = self._manifests(folder, {manifest, claim_name(manifest)})
        return found[0].part(RunSpec) if found else None

    def _written(self, folder: str) -> set[str]:
        if folder not in self._written_in:
            self._written_in[folder] = {
                name
                for manifest in self._manifests(folder, _MANIFESTS_AND_CLAIMS)
                for name in (os.path.basename(manifest.path), *written_names(manifest))
            }
        return self._written_in[folder]

    def _manifests(self, folder: str, names: set[str]) -> list[ManifestFile]:
        if folder not in self._names_in:
            with reading(folder):
                self._names_in[folder] = set(files.names_in(folder) if folder else ())
        paths = (os.path.join(folder, name) for name in sorted(names & self._names_in[folder]))
        return [ManifestFile(path) for path in paths if is_manifest(path)]


def has_cleaned_text(folder: str) -> bool:
    """Whether `clean` wrote to a folder, or began to. One that may not be read is not ours."""
    names = CLEAN_MANIFEST_FILE, claim_name(CLEAN_MANIFEST_FILE)
    with suppress(BertDataError):
        paths = [files.join(folder, name) for name in names] if folder else []
        return any(files.exists(path) and is_manifest(path) for path in paths)
    return False


def _folder_and_name(path: str) -> tuple[str, str]:
    """The folder is empty where nothing is ever written: on the web, or in an archive."""
    folder, name = os.path.split(path)
    is_read_only = remote.is_web(path) or (files.is_url(path) and "::" in path)
    return "" if is_read_only else folder or ".", name


def vocabulary_paths(vocab: StrPath | None) -> list[str]:
    """Where `--vocab` reads a tokenizer's files, if they exist. None for a model's name."""
    path = os.fspath(vocab or "")
    if not path or not files.exists(path):
        return []
    if files.is_folder(path):
        return [files.join(path, name) for name in TOKENIZER_FILES]
    beside = TOKENIZER_FILES.difference(TOKEN_FILES)
    return [path, *(os.path.join(os.path.dirname(path), name) for name in beside)]
