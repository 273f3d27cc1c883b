"""A saved store: the folder that `encode` writes, and that later runs take as an input."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from bert_data.arrays import Array, windows
from bert_data.config.options import Groups
from bert_data.config.settings import (
    CleaningSettings,
    CorpusSettings,
    SplitSettings,
    TokenizerSettings,
)
from bert_data.engine.manifest import InputRecord, Results
from bert_data.engine.output_folder import find_manifest
from bert_data.errors import BertDataError, reading
from bert_data.io import files
from bert_data.io.files import FileRecord, HashedFile, NewFile
from bert_data.io.names import ARRAY_FILES, MEGATRON_INDEX_FILE, STORE_FILES, STORE_MANIFEST_FILE
from bert_data.readers.notes import ReadingNotes
from bert_data.readers.provenance import Provenance
from bert_data.store.source_statistics import SourceStatistics
from bert_data.store.statistics import CorpusStatistics, TextNotes
from bert_data.store.token_store import TokenStore, array_types
from bert_data.tokenizers.encoded import EncodedText
from bert_data.tokenizers.files.loading import open_tokenizer, vocabulary_in
from bert_data.tokenizers.files.manifest import TokenizingSpec
from bert_data.tokenizers.tokenizer import Tokenizer

HOW_TO_REPAIR = "run the `bert-data encode` command that made it again, with --overwrite if it asks"

_FORMAT_2_FILES = [name for name in STORE_FILES if name != ARRAY_FILES["text_hashes"]]
_MEGATRON_MAGIC = b"MMIDIDX\0\0"
_MEGATRON_VERSION = 1
_MEGATRON_TYPES = {"uint16": 8, "int32": 4}


class StoreSpec(TokenizingSpec, kw_only=True):
    option_groups: ClassVar[Groups] = (CleaningSettings, SplitSettings, CorpusSettings)

    provenance: Provenance | None = None


class StoreResults(Results):
    id_type: Annotated[str, msgspec.Meta(pattern=r"\A(uint16|int32)\Z")]
    statistics: CorpusStatistics
    # What an origin's `source` is an index into.
    sources: Annotated[list[SourceStatistics], msgspec.Meta(min_length=1)]
    # What an origin's `file` is an index into. If this is empty, that is the inputs.
    text_files: list[str] = msgspec.field(default_factory=list)
    eval_overlap: float | msgspec.UnsetType = msgspec.UNSET  # the share of eval's 13-grams in train

    def __post_init__(self) -> None:
        names = [file.name for file in self.files]
        if not any(names[: len(each)] == each for each in (STORE_FILES, _FORMAT_2_FILES)):
            raise ValueError("it does not list the files of a store")

    @property
    def eval_documents(self) -> int:
        return sum(source.eval_documents for source in self.sources)

    def may_be_edited(self, file: FileRecord) -> bool:
        return file.name.endswith(("config.json", ".jsonl"))


@dataclass(frozen=True)
class SavedStore:
    """A store's folder, as its manifest describes it. Its other files are not checked yet."""

    folder: str
    spec: StoreSpec
    results: StoreResults

    def __str__(self) -> str:
        return self.folder

    @property
    def paths(self) -> list[str]:
        return [files.join(self.folder, file.name) for file in self.results.files]

    @property
    def array_records(self) -> dict[str, FileRecord]:
        """The file of each array that it has."""
        listed = {file.name: file for file in self.results.files}
        return {array: listed[name] for array, name in ARRAY_FILES.items() if name in listed}

    @property
    def eval_fraction(self) -> float:
        return self.spec.options()["eval_fraction"]

    @property
    def notes(self) -> TextNotes:
        statistics = self.results.statistics
        reading = ReadingNotes(
            statistics.skipped_rows,
            passed_over=statistics.passed_over,
            selection=statistics.selection,
        )
        return TextNotes(statistics.unknown_words, statistics.unsegmented_tokens, reading)

    @property
    def is_verbatim(self) -> bool:
        return self.spec.options()["verbatim"]

    @property
    def file_names(self) -> list[str]:
        """The names of the files that its text came from."""
        return self.results.text_files or self.spec.input_paths

    def records(self) -> list[InputRecord]:
        """The store as an input of another run. Like a text, it is known by its content."""
        arrays = list(self.array_records.values())
        fingerprint = files.hash_of(msgspec.json.encode(arrays))
        size = sum(file.bytes for file in arrays)
        return [InputRecord(self.folder, size, fingerprint)]

    def tokenizer(self) -> Tokenizer:
        """The tokenizer that made the ids, with the settings that it had then."""
        try:
            listed = [file.name for file in self.results.files]
            tokenizer = open_tokenizer(vocabulary_in(self.folder, listed) or self.folder)
        except BertDataError as error:
            raise self.damaged(f"its vocabulary does not open ({error})") from error
        if tokenizer.record != self.spec.vocabulary:
            raise self.damaged(f"{tokenizer.name} is not the vocabulary that it was made with")
        try:
            settings = TokenizerSettings.pick(self.spec.options())
        except BertDataError as error:
            raise self.damaged(f"its tokenizer's settings are invalid ({error.cause})") from error
        return tokenizer.with_settings(settings)

    def fault_in(self, file: FileRecord) -> str | None:
        path = files.join(self.folder, file.name)
        with reading(path):
            if not files.exists(path):
                return f"{file.name} is missing"
            return None if files.is_intact(path, file) else f"{file.name} does not match its hash"

    def local_store(self) -> TokenStore:
        """The arrays of a store in a local folder. Opening one fails if it has changed."""
        found = {}
        for name, record in self.array_records.items():
            path = Path(self.folder, record.name).absolute()
            changed_at = path.stat().st_mtime_ns if path.exists() else 0
            found[name] = HashedFile(path, record.xxh3, changed_at)
        return TokenStore(found, self.results.id_type)

    def fault_in_arrays(self, store: TokenStore, vocab_size: int) -> str | None:
        """The first rule that its arrays break, by themselves or against the manifest."""
        documents = [source.documents for source in self.results.sources]
        return _find_fault(store, vocab_size) or _find_stray_origin(
            store.array("origins"), documents, len(self.file_names)
        )

    def damaged(self, cause: str) -> BertDataError:
        return BertDataError(f"{self.folder}: the token store is damaged: {cause}", HOW_TO_REPAIR)


def find_store(path: str) -> SavedStore | None:
    """The store in this folder, or None if the path is anything else."""
    with reading(path):
        if not files.is_folder(path):
            return None
        manifest = find_manifest(path, STORE_MANIFEST_FILE)
        if manifest is None and files.exists(files.join(path, ARRAY_FILES["sentence_offsets"])):
            raise BertDataError(
                f"{path}: this token store has no {STORE_MANIFEST_FILE}", HOW_TO_REPAIR
            )
    if manifest is None:
        return None
    return SavedStore(path, manifest.part(StoreSpec), manifest.part(StoreResults))


def write_data_file(store: TokenStore, name: str, file: NewFile) -> None:
    """Write one of `STORE_FILES`."""
    if name == MEGATRON_INDEX_FILE:
        for piece in megatron_index(store.open()):
            file.write(piece)
        return
    array = store.array(next(key for key in ARRAY_FILES if ARRAY_FILES[key] == name))
    if name.endswith(".npy"):
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    for block in windows(array):
        file.write(block.view(np.uint8))


def megatron_index(text: EncodedText) -> Iterator[bytes]:
    """Megatron's `.idx` file, a piece at a time. Each of our sentences is one of its sequences."""
    offsets, documents = text.sentence_offsets, text.document_offsets
    sentences = len(offsets) - 1
    code = _MEGATRON_TYPES[text.ids.dtype.name]
    yield _MEGATRON_MAGIC + struct.pack("<QBQQ", _MEGATRON_VERSION, code, sentences, len(documents))
    for window in windows(offsets, overlap=1):
        yield np.diff(window).astype("<i4").tobytes()
    for window in windows(offsets[:-1]):
        yield (window * text.ids.itemsize).astype("<i8").tobytes()
    for window in windows(documents):
        yield window.astype("<i8").tobytes()


def _find_fault(store: TokenStore, vocab_size: int) -> str | None:
    """The first rule that the arrays break, in words. The kernels rely on all of these."""
    try:
        text = store.open()
    except (ValueError, EOFError) as error:
        return f"an array does not open ({error})"
    for name, kind in array_types(store.id_type).items():
        if (getattr(text, name).dtype, getattr(text, name).ndim) != (kind, 1):
            return f"its {name} are not a list of {kind}"
    if not _rises_to(text.sentence_offsets, len(text.ids)):
        return "its sentence offsets do not rise from 0 to the number of tokens"
    if not _rises_to(text.document_offsets, len(text.sentence_offsets) - 1):
        return "its document offsets do not rise from 0 to the number of sentences"
    if len(text.word_starts) != -(-len(text.ids) // 8):
        return "its word starts are not one for each token"
    for name in sorted({"origins", "text_hashes"}.intersection(store.files)):
        if len(getattr(text, name)) != text.num_documents:
            return f"its {name} are not one for each document"
    for ids in windows(text.ids):
        if ids.min() < 0 or ids.max() >= vocab_size:
            return f"it has an id outside the vocabulary of {vocab_size:,}"
    return None


def _find_stray_origin(origins: Array, documents: Sequence[int], file_count: int) -> str | None:
    """Check that each source has that many documents, in order, and that their files are known."""
    if sum(documents) != len(origins):
        return "its manifest does not count its documents right"
    for source, of_source in enumerate(np.split(origins, np.cumsum(documents)[:-1])):
        for some in windows(of_source):
            if np.any(some["source"] != source) or some["file"].max() >= file_count:
                return "its origins do not fit the sources and files in its manifest"
    return None


def _rises_to(offsets: Array, end: int) -> bool:
    has_ends = len(offsets) > 1 and (offsets[0], offsets[-1]) == (0, end)
    return has_ends and all(
        np.all(window[1:] > window[:-1]) for window in windows(offsets, overlap=1)
    )
