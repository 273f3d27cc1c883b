"""What a cleaned folder's manifest says was kept and dropped, and checking the folder by it."""

import os
import re
from collections.abc import Iterator
from typing import Any, Self

import msgspec

from bert_data.engine.manifest import Manifest, ManifestFile
from bert_data.engine.threads import map_in_threads
from bert_data.io import files
from bert_data.io.files import Count
from bert_data.io.names import CLEAN_MANIFEST_FILE
from bert_data.readers.finding.cleaned_folder import CleanedFiles, CleanedFolder
from bert_data.readers.notes import ReadingStatistics, SelectionCounts
from bert_data.store.source_statistics import Dropped, DroppedExample

_DATA_FILE = re.compile(r"(train|eval)-\d+-of-.*")


class TextLoss(msgspec.Struct):
    """What one rule took from one source. With no tokenizer, there are no tokens to count."""

    documents: Count
    sentences: Count  # out of documents that stay
    bytes: Count


class DroppedText(msgspec.Struct):
    by_reason: dict[str, TextLoss]
    examples: list[DroppedExample]
    boilerplate: list[str]

    @classmethod
    def of(cls, dropped: Dropped) -> Self:
        return msgspec.convert(dropped, cls, from_attributes=True)


class CleanedSource(msgspec.Struct):
    name: str
    repeat: float
    documents: Count  # that stay, in both splits
    eval_documents: Count
    bytes: Count  # of their text, with one for each line end
    dropped: DroppedText
    selection: SelectionCounts


class CleanStatistics(ReadingStatistics):
    documents: Count  # before the filters
    duplicate_documents: Count


class CleanResults(CleanedFiles, kw_only=True):
    statistics: CleanStatistics
    sources: list[CleanedSource]


def manifest_of(folder: CleanedFolder) -> dict[str, Any]:
    manifest = ManifestFile(files.join(folder.root, CLEAN_MANIFEST_FILE))
    return Manifest(folder.spec, manifest.part(CleanResults)).to_dict()


def faults_in(folder: CleanedFolder) -> Iterator[str]:
    """Each file that does not match the manifest, and each that only looks like one of its own."""
    records = {files.join(folder.root, file.name): file for file in folder.results.files}
    are_intact = map_in_threads(lambda path: files.is_intact(path, records[path]), records)
    for (path, record), is_intact in zip(records.items(), are_intact, strict=True):
        if not is_intact and not (folder.results.may_be_edited(record) and files.exists(path)):
            yield folder.damaged(record.name).cause
    for parent in dict.fromkeys(map(os.path.dirname, records)):
        for name in filter(_DATA_FILE.fullmatch, files.names_in(parent)):
            if (path := files.join(parent, name)) not in records:
                yield f"{path}: is not in the manifest"
