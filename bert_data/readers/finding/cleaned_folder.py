"""A folder that `clean` wrote, as another command's input. Its manifest says how to read it."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec

from bert_data.config.options import Groups, flag, restore_options
from bert_data.config.settings import (
    CleanOutputSettings,
    CorpusSettings,
    RunSettings,
    SplitSettings,
    TextCleaningSettings,
)
from bert_data.engine.manifest import Results, RunSpec, SourceRecord, show
from bert_data.engine.output_folder import find_manifest
from bert_data.errors import BertDataError, UsageError
from bert_data.io import files, remote
from bert_data.io.dataset_inputs import DatasetInput
from bert_data.io.files import STANDARD_INPUT, Count, FileName, FileRecord
from bert_data.io.names import (
    CLEAN_MANIFEST_FILE,
    DATASET_CARD_FILE,
    SENTENCE_ENDS_FILE,
)
from bert_data.readers.finding.listing import expand
from bert_data.readers.finding.our_files import OurFiles, has_cleaned_text
from bert_data.readers.input_files import InputFile, is_stamp
from bert_data.readers.known_sentences import KnownSentences
from bert_data.readers.provenance import Provenance
from bert_data.readers.text_files import TextFiles

Split = Literal["train", "eval"]

HOW_TO_REPAIR = "run the `bert-data clean` command that made it again, with --overwrite if it asks"

# These hold for the cleaned text as they did for the raw text, unless others are given.
_INHERITED = ("language", "verbatim", "nfc")
# These are done again only if they differ from what was done.
_APPLIED = ("join_lines", "where", "strip_html", "keep_language", "redact", "max_documents")
# These say how raw files hold their text.
_FOR_RAW_TEXT = (
    "input_format",
    "text_key",
    "rows_key",
    "document_end",
    "document_pattern",
    "encoding",
    "encoding_errors",
)

_log = logging.getLogger(__name__)


class CleanSpec(RunSpec, kw_only=True):
    option_groups: ClassVar[Groups] = (
        TextCleaningSettings,
        SplitSettings,
        CleanOutputSettings,
        CorpusSettings,
    )

    provenance: Provenance | None = None


class DataFile(msgspec.Struct, frozen=True):
    """A file of documents, and how to read it."""

    name: FileName
    source: str
    split: Split
    documents: Count
    text_key: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    lines_are_sentences: bool


class CleanedFiles(Results):
    """The part of the results that says what there is to read."""

    data_files: list[DataFile]
    eval_overlap: float | msgspec.UnsetType = msgspec.UNSET  # the share of its 13-grams in train

    def __post_init__(self) -> None:
        if not {it.name for it in self.data_files} <= {it.name for it in self.files}:
            raise ValueError("it does not list the files of its data")

    def may_be_edited(self, file: FileRecord) -> bool:
        is_data = any(file.name == each.name for each in self.data_files)
        return not (is_data or file.name == SENTENCE_ENDS_FILE)


@dataclass(frozen=True)
class CleanedFolder:
    """A cleaned folder, or the folder of one of its sources."""

    path: str
    root: str = field(compare=False)  # which has the manifest
    spec: CleanSpec = field(compare=False)
    results: CleanedFiles = field(compare=False)
    sources: Sequence[SourceRecord] = field(compare=False)  # those to read

    @property
    def eval_fraction(self) -> float:
        return self.spec.options()["eval_fraction"]

    def record_of(self, name: str) -> FileRecord:
        return next(file for file in self.results.files if file.name == name)

    def damaged(self, name: str) -> BertDataError:
        path = files.join(self.root, name)
        cause = "is not the file that its manifest lists" if files.exists(path) else "is missing"
        return BertDataError(f"{path}: {cause}", f"{HOW_TO_REPAIR}, or name the files to read")

    def for_table(self, name: str | None) -> Self:
        """What a `[[source]]` table takes: the source of its own name, or else all."""
        same_name = [source for source in self.sources if source.name == name]
        if name and not same_name and len(self.sources) > 1:
            names = ", ".join(source.name for source in self.sources)
            _log.warning(f"{self.path}: has no source {name}, so that takes all it has ({names})")
        return replace(self, sources=same_name or self.sources)

    def texts(self, asked: Mapping[str, Any], with_eval: bool) -> Iterator[CleanedText]:
        """The text of each source that has any: its train files, and then its eval files."""
        by_name = {"/".join(self._prefix + it.within): it for it in expand(self.path).files}
        has_text = False
        for source in self.sources:
            listed = [it for it in self.results.data_files if it.source == source.name]
            if listed := [it for it in listed if with_eval or it.split == "train"]:
                has_text = True
                found = [self._input_file(it, by_name.get(it.name)) for it in listed]
                settings = self._settings(source, asked, with_eval)
                self._check_limit(settings, listed)
                yield CleanedText(found, settings, folder=self, source=source, listed=listed)
        if not has_text:
            raise BertDataError(f"{self.path}: has no text in its train split", "check the path")

    @property
    def _prefix(self) -> tuple[str, ...]:
        return () if self.path == self.root else (self.sources[0].name,)

    def _input_file(self, listed: DataFile, found: InputFile | None) -> InputFile:
        if not found or found.size != self.record_of(listed.name).bytes:
            raise self.damaged(listed.name)
        format = self.spec.options()["format"]
        format += "_sentences" if listed.lines_are_sentences else ""
        return replace(
            found, format=format, text_key=listed.text_key, known_sentences=self._known_sentences
        )

    @cached_property
    def _known_sentences(self) -> KnownSentences | None:
        if all(file.name != SENTENCE_ENDS_FILE for file in self.results.files):
            return None
        path, record = files.join(self.root, SENTENCE_ENDS_FILE), self.record_of(SENTENCE_ENDS_FILE)
        if not files.is_intact(path, record):
            raise self.damaged(SENTENCE_ENDS_FILE)
        return KnownSentences(files.absolute(path), record.xxh3)

    def _check_limit(self, settings: CorpusSettings, listed: Sequence[DataFile]) -> None:
        in_train = sum(file.documents for file in listed if file.split == "train")
        if listed[-1].split == "eval" and (settings.max_documents or math.inf) <= in_train:
            raise UsageError(
                f"{self.path}: has train before eval, so --max-documents would leave none of eval",
                "give that option to `clean`, or name the train files",
            )

    def _settings(
        self, source: SourceRecord, asked: Mapping[str, Any], with_eval: bool
    ) -> CorpusSettings:
        try:
            made_with = CorpusSettings.pick(source.settings)
        except UsageError as error:
            raise BertDataError(
                f"{self.path}: its manifest is corrupt ({error.cause})", HOW_TO_REPAIR
            ) from error
        given = CorpusSettings.pick(asked)
        options = {name: getattr(made_with, name) for name in _INHERITED}
        options |= {name: value for name, value in asked.items() if name not in _FOR_RAW_TEXT}
        for name in _APPLIED:
            if getattr(given, name) == getattr(made_with, name):
                options.pop(name, None)
        if set(given.redact) <= set(made_with.redact):
            options.pop("redact", None)
        settings = CorpusSettings.pick(options)
        for name in filter(settings.is_set, ("strip_html", "redact")):
            if with_eval and self.eval_fraction:
                raise UsageError(
                    f"{self.path}: holds documents out by their text, which {flag(name)} would "
                    "change, so that some would move between train and eval",
                    "give that option to the `clean` that makes the folder",
                )
        return settings


@dataclass(frozen=True, kw_only=True)
class CleanedText(TextFiles):
    """The files of one source of a cleaned folder."""

    folder: CleanedFolder = field(compare=False)
    source: SourceRecord = field(compare=False)
    listed: Sequence[DataFile] = field(compare=False)  # for each of its files

    def __str__(self) -> str:
        return self.folder.path

    @property
    def eval_fraction(self) -> float:
        return self.folder.eval_fraction

    def fingerprinted(self, run: RunSettings) -> Self:
        """A copy whose files have their fingerprints. Raises if one has changed."""
        text = super().fingerprinted(run)
        for file, listed in zip(text.files, self.listed, strict=True):
            is_hashed = file.is_local_file and not is_stamp(file.fingerprint)
            if is_hashed and file.fingerprint != self.folder.record_of(listed.name).xxh3:
                raise self.folder.damaged(listed.name)
        return text

    def options(self) -> dict[str, Any]:
        """How it is read, and what it was redacted of before."""
        kinds = [*self.settings.redact, *self.source.settings.get("redact", ())]
        return super().options() | {"redact": CorpusSettings(redact=tuple(kinds)).redact}


def find_cleaned(path: str, own: str | None = None) -> CleanedFolder | None:
    """The cleaned folder at a path, unless that is the command's `own` output."""
    is_a_name = isinstance(path, DatasetInput) or path == STANDARD_INPUT
    if is_a_name or remote.is_web(path) or not files.is_folder(path):
        return None
    root, name = path, None
    if not has_cleaned_text(path):
        root, name = os.path.split(path.rstrip("/"))
        if name in (".", ".."):
            root, name = os.path.split(os.path.abspath(path))
        root = root or "."
    if not has_cleaned_text(root) or (own and files.canonical(root) == files.canonical(own)):
        return None
    if name and not OurFiles().output_folder_of(files.join(root, f"{name}/{DATASET_CARD_FILE}")):
        return None  # It is someone else's folder within ours.
    manifest = find_manifest(root, CLEAN_MANIFEST_FILE)
    assert manifest
    spec = manifest.part(CleanSpec)
    sources = [source for source in spec.sources if name in (None, source.name)]
    return CleanedFolder(path, root, spec, manifest.part(CleanedFiles), sources)


def refuse_options_for_raw_text(texts: Sequence[TextFiles], asked: Mapping[str, Any]) -> None:
    """If all text is cleaned, refuse an option for raw files, unless they were read with it."""
    cleaned = [text for text in texts if isinstance(text, CleanedText)]
    given = CorpusSettings.pick(asked)
    if not cleaned or len(cleaned) < len(texts):
        return
    made_with = [restore_options(text.source.settings, (CorpusSettings,)) for text in cleaned]
    for name in filter(given.is_set, _FOR_RAW_TEXT):
        if all(options[name] != getattr(given, name) for options in made_with):
            raise UsageError(
                f"{cleaned[0]}: is cleaned text, whose manifest says how to read it, so "
                f"{flag(name)} cannot apply (it was {show(made_with[0][name])})",
                "leave it out, give it to `clean`, or name the folder's files",
            )
