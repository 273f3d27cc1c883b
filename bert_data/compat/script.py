"""`bert-data compat`: writes the same records as Google's script, in the same order and files.

There are three steps. The text is read as that script reads it, and tokenized. One thread then
makes all the script's random draws, in its order. Last, several threads build and write the
records.
"""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np

from bert_data.arrays import Array, map_array
from bert_data.compat import draw_kernels as kernels
from bert_data.compat.flags import Flags
from bert_data.compat.tokenization import MAX_INPUT_CHARS_PER_WORD, read_vocabulary
from bert_data.config.settings import GuardSettings, TokenizerSettings
from bert_data.engine.tasks import Progress, no_progress
from bert_data.engine.threads import map_in_threads
from bert_data.errors import BertDataError, UsageError, writing
from bert_data.inspection import checks, vocabulary_checks
from bert_data.io import files, remote
from bert_data.io.names import VOCAB_FILE
from bert_data.native import mersenne
from bert_data.readers.decoding import BLOCK_BYTES, whole_lines
from bert_data.readers.documents import ORIGIN
from bert_data.readers.finding.listing import expand
from bert_data.readers.finding.skipped import SkippedFile, SkipReason, report_skipped
from bert_data.readers.format_checks import other_format
from bert_data.readers.input_files import InputFile
from bert_data.sampling.batch import Frame, InstanceBuilder
from bert_data.sampling.masking.masker import new_choice
from bert_data.sampling.rows import ROW
from bert_data.shards.layout import Layout
from bert_data.shards.tfrecord.writer import TOKENS_AT_ONCE, serialize
from bert_data.store.blocks import tokenize_block
from bert_data.store.gathering import TokenArrays
from bert_data.store.statistics import CorpusStatistics, TextNotes, measure
from bert_data.store.token_store import TokenStore, id_type_for
from bert_data.store.view import StoreView
from bert_data.store.writing import StoreBlock, write_store
from bert_data.tokenizers.encoded import EncodedText
from bert_data.tokenizers.template import Template
from bert_data.tokenizers.tokenizer import Tokenizer, find_file
from bert_data.tokenizers.wordpiece.casing import with_defaults
from bert_data.tokenizers.words import WordFinder

_SAMPLE_ROWS = 10_000
_BUFFER_BYTES = 1 << 20

_log = logging.getLogger(__name__)


def create_pretraining_data(flags: Flags, progress: Progress | None = None) -> int:
    """Write the records, and return their number."""
    progress = progress or no_progress
    input_files = _find_inputs(flags.input_file.split(","))
    outputs = flags.output_file.split(",")
    vocab_file = find_file(flags.vocab_file, VOCAB_FILE)
    _check_outputs(outputs, [vocab_file, *(input_file.path for input_file in input_files)])
    # Google's script writes through a link, and so leaves it a link.
    outputs = [os.path.realpath(path) if os.path.islink(path) else path for path in outputs]
    for path in outputs:
        (remote.check_bucket if files.is_url(path) else files.refuse_special_file)(path)
    tokenizer = read_vocabulary(flags.vocab_file)
    for token in tokenizer.special[1:]:  # Google's script never looks up [PAD].
        tokenizer.require(token)
    settings = TokenizerSettings(
        flags.do_lower_case, max_input_chars_per_word=MAX_INPUT_CHARS_PER_WORD
    )
    tokenizer = tokenizer.with_settings(with_defaults(settings))

    # The scratch files are large, so they go on the disk that has room for the output.
    folders = [os.path.dirname(path) or "." for path in outputs if not files.is_url(path)]
    with writing(flags.output_file):
        for folder in folders:
            os.makedirs(folder, exist_ok=True)
        with _scratch_folder(outputs, next(iter(folders), None)) as name:
            scratch = Path(name)
            store, notes = _tokenize(tokenizer, input_files, scratch, progress)
            measures = map(partial(measure, WordFinder(tokenizer)), StoreView.of_store(store).parts)
            statistics = CorpusStatistics.of(measures, notes)
            instances = draw_instances(store.open(), tokenizer, flags, scratch, progress)
            _warn(flags, statistics, tokenizer, instances)
            _write(instances, outputs, scratch, progress)
            return len(instances.order)


@dataclass(frozen=True)
class DrawnInstances:
    """The sampled instances, on disk: their rows, their masks and their shuffled order."""

    ids: Array
    frame: Frame
    rows: Array
    masks: Array
    order: Array

    def builder(self, numbers: Array) -> InstanceBuilder:
        """A builder for the instances with these numbers."""
        rows = self.rows.take(numbers)
        rows["key"] = np.arange(len(rows))
        masks = kernels.DrawnMasks(self.masks.take(numbers, axis=0), new_choice(self.frame.length))
        source, cap = TokenArrays(self.ids, None), self.masks.shape[2]
        return InstanceBuilder(self.frame, source, rows, masks=masks, cap=cap)


def draw_instances(
    text: EncodedText, tokenizer: Tokenizer, flags: Flags, scratch: Path, progress: Progress
) -> DrawnInstances:
    """Make every random draw of Google's script, and save the outcomes in `scratch`."""
    special = tokenizer.special
    cap = flags.max_predictions_per_seq
    stream = mersenne.new_stream(flags.random_seed)
    documents = _shuffled(stream, len(text.document_offsets) - 1, scratch / "documents")
    corpus = kernels.ShuffledCorpus(
        text.ids, text.sentence_offsets, text.document_offsets, documents
    )
    rules = kernels.DrawingRules(
        max_tokens=flags.max_seq_length - 3,
        short_seq_prob=flags.short_seq_prob,
        masked_lm_prob=flags.masked_lm_prob,
        whole_words=flags.do_whole_word_mask,
        starts_word=tokenizer.starts_word,
        mask_id=tokenizer.require(special.mask),
        # Every distinct token, special ones too, in the order first seen.
        replacements=np.array(list(tokenizer.ids.values()), np.int32),
    )
    groups = np.empty(flags.max_seq_length, np.int64)
    rows = np.zeros(max(1, _BUFFER_BYTES // (ROW.itemsize + 8 * cap)), ROW)
    with (scratch / "rows").open("wb") as row_file, (scratch / "masks").open("wb") as mask_file:
        for number in range(flags.dupe_factor):
            progress("Sampling instances", number, flags.dupe_factor)
            place = done = target = 0
            while place < len(documents):
                masks = np.zeros((len(rows), 2, cap), np.int32)
                count, place, done, target = kernels.draw_pass(
                    stream, corpus, rules, groups, rows, masks, place, done, target
                )
                row_file.write(rows[:count].tobytes())
                mask_file.write(masks[:count].tobytes())

    rows = map_array(scratch / "rows", ROW)
    cls_id, sep_id = tokenizer.require(special.cls), tokenizer.require(special.sep)
    return DrawnInstances(
        text.ids,
        Frame(flags.max_seq_length, Template([cls_id], [sep_id], [sep_id], pad=0, has_types=True)),
        rows,
        map_array(scratch / "masks", "int32").reshape(len(rows), 2, cap),
        _shuffled(stream, len(rows), scratch / "order"),
    )


def _find_inputs(patterns: Sequence[str]) -> list[InputFile]:
    matches = [(pattern, expand(pattern, match_hidden=True)) for pattern in patterns]
    hidden = (path for _, found in matches for path in found.hidden)  # within a folder
    report_skipped((SkippedFile(path, SkipReason.HIDDEN) for path in hidden), has_summary=False)
    if not any(found.files for _, found in matches):
        raise BertDataError(f"--input_file={','.join(patterns)}: no file matches", "check the path")
    for pattern, found in matches:
        if not found.files:
            _log.warning(f"{pattern}: no file matches, so it adds no text; check the path")
    return [input_file for _, found in matches for input_file in found.files]


def _check_outputs(outputs: Sequence[str], inputs: Sequence[str]) -> None:
    taken = dict.fromkeys(map(files.canonical, inputs), "also an input")
    for path in outputs:
        problem = "not a file name" if not path or files.is_folder(path) else None
        if problem := problem or taken.get(files.canonical(path)):
            raise UsageError(f"--output_file: {path!r} is {problem}", "write somewhere else")
        taken[files.canonical(path)] = "named twice"


def _scratch_folder(outputs: Sequence[str], parent: str | None) -> TemporaryDirectory[str]:
    """Make a scratch folder, after removing what a killed command left for these outputs."""
    prefix = f".bert-data-{files.hash_of(os.fsencode(files.canonical(outputs[0])))}-scratch-"
    for stale in Path(parent or gettempdir()).glob(f"{prefix}*"):
        shutil.rmtree(stale, ignore_errors=True)
    for path in (Path(path) for path in outputs if not files.is_url(path)):
        files.remove_partial_files(path.parent, [path.name])
    return TemporaryDirectory(prefix=prefix, dir=parent)


def _tokenize(
    tokenizer: Tokenizer, input_files: Sequence[InputFile], scratch: Path, progress: Progress
) -> tuple[TokenStore, TextNotes]:
    notes = TextNotes()

    def read() -> Iterator[bytes]:
        for number, input_file in enumerate(input_files):
            progress("Tokenizing", number, len(input_files))
            yield from _read_lines(input_file)

    def blocks() -> Iterator[StoreBlock]:
        with closing(map_in_threads(partial(tokenize_block, tokenizer), read())) as tokenized:
            for block in tokenized:
                notes.add(block.notes)
                # Nothing here shows an origin, or compares documents.
                count = len(block.first_lines)
                origins, hashes = np.zeros(count, ORIGIN), np.zeros(count, np.uint64)
                is_word_start = np.unpackbits(
                    block.word_starts, count=len(block.tokens.ids), bitorder="little"
                )
                yield StoreBlock(block.tokens, is_word_start, origins, hashes)

    return write_store(scratch / "corpus", id_type_for(tokenizer), blocks()), notes


def _read_lines(input_file: InputFile) -> Iterator[bytes]:
    """Blocks of valid UTF-8 lines, read as TensorFlow's `GFile.readline` reads them.

    That drops every CR, ends a line only at LF, and keeps a byte order mark. No blank line is added
    at the end, so a document can continue in the next file.
    """
    blocks = (block.replace(b"\r", b"") for block in input_file.blocks(BLOCK_BYTES))
    is_valid = True
    for number, block in enumerate(whole_lines(input_file, blocks)):
        if number == 0 and (found := other_format(block)):
            _log.warning(
                f"{input_file}: looks like {found[0]}, yet is read as one sentence per line; "
                "convert it with `bert-data prepare`"
            )
        try:
            block.decode()
        except UnicodeDecodeError:
            if is_valid:
                _log.warning(
                    f"{input_file}: not valid UTF-8, so the bad bytes are dropped; "
                    "convert it with `bert-data prepare --encoding`"
                )
            is_valid = False
            block = block.decode(errors="ignore").encode()
        yield block


def _shuffled(stream: Array, count: int, path: Path) -> Array:
    """The numbers below `count`, shuffled, in a memory-mapped file."""
    if not count:
        return np.zeros(0, np.int64)
    # Write zeros first: on a full disk, touching a mapped sparse file kills the process silently.
    with path.open("wb") as file:
        for start in range(0, 8 * count, _BUFFER_BYTES):
            file.write(bytes(min(_BUFFER_BYTES, 8 * count - start)))
    numbers = np.asarray(np.memmap(path, np.int64, mode="r+"))
    kernels.shuffle_numbers(stream, numbers)
    return numbers


def _warn(
    flags: Flags, statistics: CorpusStatistics, tokenizer: Tokenizer, instances: DrawnInstances
) -> None:
    """Run the checks of `create-pretraining`, but only warn, since the output must be Google's."""
    lengths = instances.frame.lengths_of(instances.rows.take(instances.order[:_SAMPLE_ROWS]))
    findings = [
        *checks.check_documents(statistics, "nsp", GuardSettings()),
        *checks.check_lines(statistics),
        *vocabulary_checks.check_unknown_words(statistics, tokenizer, GuardSettings()),
        *checks.check_cap(lengths, flags.masked_lm_prob, flags.max_predictions_per_seq),
    ]
    for finding in findings:
        _log.warning(f"{flags.input_file}: {finding.cause}; with create-pretraining, {finding.fix}")
    if not statistics.tokens:
        _log.warning(f"{flags.input_file}: holds no text, so the output is empty; check the input")
    if tokenizer.ids.get("[PAD]") != 0:
        _log.warning(
            f"{flags.vocab_file}: padding is id 0, which here is {tokenizer.tokens[0]!r} "
            "and not [PAD]; a model that goes by input_mask is not affected"
        )


def _write(
    instances: DrawnInstances, outputs: Sequence[str], scratch: Path, progress: Progress
) -> None:
    # Google's script writes the `masked_lm_*` features even if they have no room for a value.
    names = {name: name for name in Layout(instances.frame.length, 1).widths()}

    def records_of(numbers: Array) -> tuple[int, Array]:
        [(records, _)] = serialize(instances.builder(numbers), names)
        return len(numbers), records

    written = 0
    progress("Writing", written, len(instances.order))
    for index, path in enumerate(outputs):
        batches = instances.frame.divide(instances.order[index :: len(outputs)], TOKENS_AT_ONCE)
        with (
            files.create(path, scratch) as file,
            closing(map_in_threads(records_of, batches)) as done,
        ):
            for count, records in done:
                file.write(records)
                written += count
                progress("Writing", written, len(instances.order))
