"""Every option, once: its type, default, range and help.

The command line, config files, the Python API and the manifest are all derived from these classes.
"""

import codecs
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import Field, dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from bert_data.config.languages import language_code, normalize_kept_languages
from bert_data.config.options import Groups, Settings, flag, option, option_names
from bert_data.errors import UsageError
from bert_data.io import files

if TYPE_CHECKING:
    from bert_data.config.conditions import Condition


class InputEntry(NamedTuple):
    """What is known of an input format before its module is loaded."""

    suffixes: tuple[str, ...]
    options: tuple[str, ...]  # the reading options that only some formats take


_PLAIN_OPTIONS = ("document_end", "document_pattern")
_ROW_OPTIONS = ("text_key", "skip_bad_rows", "join_lines")

# Each format is the module of its name in `readers/formats/`.
INPUT_FORMATS = {
    "sentences": InputEntry((), _PLAIN_OPTIONS),
    "paragraphs": InputEntry((), (*_PLAIN_OPTIONS, "join_lines")),
    "wikiextractor": InputEntry((), ("skip_bad_rows",)),
    "html": InputEntry((), ()),  # Its suffixes count only with --strip-html.
    "jsonl": InputEntry((".jsonl", ".ndjson"), _ROW_OPTIONS),
    "json": InputEntry((".json",), (*_ROW_OPTIONS, "rows_key")),
    "csv": InputEntry((".csv",), _ROW_OPTIONS),
    "tsv": InputEntry((".tsv",), _ROW_OPTIONS),
    "parquet": InputEntry((".parquet",), _ROW_OPTIONS),
    "arrow": InputEntry((".arrow",), _ROW_OPTIONS),
    # Tables whose text has a sentence on each line, as `clean` makes of `sentences`.
    "jsonl_sentences": InputEntry((), _ROW_OPTIONS[:2]),
    "parquet_sentences": InputEntry((), _ROW_OPTIONS[:2]),
}
# Each is the module of its name in `shards/`, and beside it are the options that only it takes.
SHARD_FORMATS: dict[str, tuple[str, ...]] = {
    "tfrecord": ("schema",),
    "parquet": (),
    "mds": (),
}

DEFAULT_SOURCE = "corpus"  # the name of inputs that are given none

REDACTION_KINDS = ("email", "url", "ip", "phone", "card", "rrn")

_SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_MIN_FREQUENCY_HELP = "A piece of several characters must occur this often."


def is_taken_by(formats: Collection[str], name: str) -> bool:
    """Whether a reading option means anything for one of these input formats."""
    takers = {format for format, entry in INPUT_FORMATS.items() if name in entry.options}
    return not takers or not takers.isdisjoint(formats)


def is_table(format: str) -> bool:
    """Whether an input format has rows, whose text is under a key."""
    return "text_key" in INPUT_FORMATS[format].options


@dataclass(frozen=True)
class FormatSettings(Settings):
    input_format: str | None = option(
        None,
        "How the files hold their text. Default: by each one's suffix, else a sentence per line.",
        choices=INPUT_FORMATS,
    )
    language: str | None = option(
        None, "For splitting sentences: an ISO 639 code, such as ko. Default: each document's own."
    )
    text_key: tuple[str, ...] = option(
        ("text",), "The field or column with the text, or a dotted path to it. Repeatable."
    )
    rows_key: str | None = option(None, "For json: the dotted path to the rows.")
    skip_bad_rows: bool = option(False, "Pass over broken and textless rows, and count them.")
    verbatim: bool = option(False, "For mlm: tokenize each document exactly as it stands.")
    join_lines: bool = option(False, "Join hard-wrapped lines, up to each blank line.")
    document_end: Literal["blank-line", "line", "file"] = option(
        "blank-line", "What ends a document, in sentences and paragraphs."
    )
    document_pattern: str | None = option(
        None, "End documents at lines that match this regular expression, which are dropped."
    )
    encoding: str = option("utf-8", "Encoding of the input, such as cp949, latin-1 or utf-16.")
    encoding_errors: Literal["strict", "ignore", "replace"] = option(
        "strict", "What to do with bytes that are invalid in that encoding."
    )

    def check(self) -> None:
        self._check_encoding()
        if self.language is not None:
            object.__setattr__(self, "language", language_code(self.language))
        self._check_pattern()
        # With any other format some files may be tables, so it is checked once they are found.
        if self.input_format and is_table(self.input_format):
            self.check_fits([self.input_format])
        if not self.text_key or not all(self.text_key) or self.rows_key == "":
            raise UsageError("--text-key or --rows-key is empty", "name a field or a column")
        if self.verbatim and self.join_lines:
            raise UsageError("--join-lines undoes --verbatim", "leave one of them out")
        if self.document_end == "line" and self.join_lines:
            raise UsageError("--join-lines undoes --document-end line", "leave one of them out")

    def check_fits(self, formats: Collection[str]) -> None:
        """Refuse an option that none of these formats takes, but others do."""
        for name in self.changed():
            if not is_taken_by(formats, name):
                takers = (format for format in INPUT_FORMATS if is_taken_by([format], name))
                raise UsageError(
                    f"{self.spell(name)} means nothing for {' or '.join(sorted(formats))}",
                    f"it goes with {self.spell('input_format')} {' or '.join(takers)}",
                )

    def _check_pattern(self) -> None:
        try:
            re.compile(self.document_pattern or "")
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            raise UsageError(f"--document-pattern is not a regular expression: {error}") from None

    def _check_encoding(self) -> None:
        try:
            "a".encode(self.encoding).decode(self.encoding, "replace")
        except LookupError, ValueError:
            raise UsageError(
                f"--encoding {self.encoding!r} is not a text encoding",
                "try utf-8, utf-16, cp949, shift_jis, gb18030 or cp1252",
            ) from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)


@dataclass(frozen=True)
class CorpusSettings(FormatSettings):
    nfc: bool | None = option(None, "Compose to Unicode NFC. Default: on, unless --verbatim.")
    format_check: bool = option(True, "Refuse a file that looks like another format or encoding.")
    decimal_separator: Literal["point", "comma"] | None = option(
        None, "For --where: how numbers in text fields are written, 1,200.5 or 1.200,5."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = option(
        None, "For --where: the order of day, month and year in a date such as 01/02/2021."
    )

    # These five select and scrub documents, in this order.
    where: tuple[str, ...] = option(
        (), "Keep the rows that match, such as 'score > 3' or 'lang in ko,en'. Repeatable."
    )
    strip_html: bool = option(False, "Keep only the text of HTML markup.")
    keep_language: tuple[str, ...] = option(
        (), "Keep the documents in this language, by its ISO 639 code. Repeatable."
    )
    redact: tuple[str, ...] = option(
        (), "Replace each email, url, ip, phone, card or rrn by <email> and so on. Repeatable."
    )
    max_documents: int | None = option(
        None, "Read only this many documents of each source, for a trial.", 1, 2**60
    )

    def check(self) -> None:
        super().check()
        object.__setattr__(self, "keep_language", normalize_kept_languages(self.keep_language))
        self._check_where()
        self._check_redact()
        if self.input_format == "html" and not self.strip_html:
            raise UsageError("--input-format html keeps only a page's text", "add --strip-html")

    def _check_where(self) -> None:
        for text in self.where:
            try:
                _parse_condition(text)
            except UsageError as error:
                cause = f"{self.spell('where')} {text!r} {error.cause}"
                raise UsageError(cause, error.fix) from None

    def _check_redact(self) -> None:
        for kind in self.redact:
            if kind not in REDACTION_KINDS:
                raise UsageError(
                    f"{self.spell('redact')} takes {', '.join(REDACTION_KINDS)}, not {kind!r}",
                    "give one kind each time, as in --redact email --redact phone, or "
                    'redact = ["email", "phone"]',
                )
        object.__setattr__(self, "redact", tuple(it for it in REDACTION_KINDS if it in self.redact))

    @classmethod
    def implied(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return {"nfc": _composes(options["nfc"], options["verbatim"])}

    @property
    def composes(self) -> bool:
        """Whether the text is composed to NFC."""
        return _composes(self.nfc, self.verbatim)

    @property
    def goes_by_suffix(self) -> bool:
        """Whether a file's suffix can say what format it has."""
        return True

    @property
    def is_first_reading(self) -> bool:
        """Whether to check the files and warn of their faults, which is done only once."""
        return True

    @property
    def reads_source_code(self) -> bool:
        """Whether each file is one verbatim document, and so may be any kind of code."""
        return self.verbatim and self.document_end == "file"

    @property
    def conditions(self) -> list[Condition]:
        """The parsed `--where` conditions."""
        return list(map(_parse_condition, self.where))

    def wants_field(self, name: str) -> bool:
        """Whether `Document.fields` must have this column, beside those that hold the text."""
        return self.is_condition_field(name)

    @property
    def message_redactions(self) -> tuple[str, ...]:
        """The kinds of personal data that errors and warnings must not quote from the input."""
        return self.redact

    def is_condition_field(self, name: str) -> bool:
        """Return whether a `--where` condition reads the column `name`, in any case."""
        return any(condition.reads_column(name) for condition in self.conditions)


class WholeRowSettings(CorpusSettings):
    """For reading a source a second time, with every field of its rows."""

    @property
    def is_first_reading(self) -> bool:
        return False

    def wants_field(self, name: str) -> bool:
        return True


READING_OPTIONS = option_names((CorpusSettings,))


def _parse_condition(text: str) -> Condition:
    from bert_data.config.conditions import parse_condition  # Only --where pays for this import.

    return parse_condition(text)


def _composes(nfc: bool | None, verbatim: bool) -> bool:
    return not verbatim if nfc is None else nfc


@dataclass(frozen=True)
class TokenizerSettings(Settings):
    """How WordPiece splits text. None means: as the vocabulary says."""

    lower_case: bool | None = option(
        None, "Lower-case the text. Default: as the vocabulary says; off for a new one."
    )
    strip_accents: bool | None = option(
        None, "Remove accents. Default: as the vocabulary says, else follows lower-casing."
    )
    max_input_chars_per_word: int | None = option(
        None, "A longer word is one [UNK]. Default: as the vocabulary says, else 100.", 1, 10**6
    )
    split_cjk: bool | None = option(
        None, "Make each CJK ideograph a word. Default: as the vocabulary says, else on."
    )
    protect: tuple[str, ...] = option((), "Keep this token whole, such as '<url>'. Repeatable.")

    def check(self) -> None:
        for token in self.protect:
            if token.split() != [token] or not token.isprintable() or token.startswith("##"):
                raise UsageError(
                    f"--protect {token!r} cannot be a token",
                    "give printable text without spaces or a leading ##",
                )
            if token in _SPECIAL_TOKENS:
                raise UsageError(
                    f"--protect {token}: text must never become a special token", "leave it out"
                )


@dataclass(frozen=True)
class BatchSettings(Settings):
    padding: Literal["longest", "max_length"] = option("longest", "What a batch is padded to.")
    max_length: int | None = option(
        None, "The longest row of a batch. Default: the model's.", 1, 2**24
    )
    truncation: bool = option(False, "Cut a longer row, instead of failing.")
    add_special_tokens: bool = option(True, "Put the model's start and end tokens in a batch.")
    pad_id: int | None = option(None, "Pad a batch with this id. Default: the model's.", 0, 2**31)


@dataclass(frozen=True)
class VocabSettings(Settings):
    vocab_size: int = option(30000, "Number of tokens, special ones included.", 6, 2**21)
    algorithm: Literal["wordpiece", "bpe", "unigram", "byte-bpe"] = option(
        "wordpiece", "How to train. byte-bpe makes a tokenizer like RoBERTa's, the others BERT's."
    )
    min_frequency: int = option(1, _MIN_FREQUENCY_HELP, 1)
    character_coverage: float = option(
        1.0, "Keep the commonest characters up to this share of the text; the rest are [UNK].", 0, 1
    )
    unused: int = option(0, "Number of [unusedN] slots to reserve.", 0, 2**21)
    model_max_length: int = option(512, "Longest input, for tokenizer_config.json.", 1)
    special_tokens: Literal["bert", "roberta"] | None = option(
        None, "For byte-bpe: tokens like [CLS], or like <s>. Default: roberta."
    )

    def check(self) -> None:
        if self.algorithm == "byte-bpe":
            if self.is_set("character_coverage"):
                raise UsageError("--character-coverage drops characters, and byte-bpe keeps all")
            object.__setattr__(self, "special_tokens", self.special_tokens or "roberta")
        elif self.special_tokens == "roberta":
            raise UsageError("--special-tokens roberta needs --algorithm byte-bpe")
        else:
            object.__setattr__(self, "special_tokens", None)


@dataclass(frozen=True)
class ExtensionSettings(Settings):
    num_tokens: int | None = option(
        None, "How many to add. Default: one for each [unused] slot, or else 1000.", 1, 2**20
    )
    append: bool = option(False, "Add all at the end, and leave the [unused] slots.")
    min_frequency: int = option(2, _MIN_FREQUENCY_HELP, 1)


_UNMASKED = {"masking": "none", "dupe_factor": 1}
# What each trainer wants. All but the last are the options of a file in `configs/`.
RECIPES: dict[str, dict[str, Any]] = {
    "bert": {},
    "roberta": {"objective": "mlm", "cross_documents": True, "max_seq_length": 512, **_UNMASKED},
    "albert": {
        "objective": "sop",
        "max_seq_length": 512,
        "masking": "span",
        "max_span_words": 3,
        "span_end_prob": 0.45,
        "schema": "albert",
    },
    "electra": {"objective": "electra", "short_seq_prob": 0.05, **_UNMASKED},
    "modernbert": {"objective": "mlm", "max_seq_length": 1024, "format": "mds", **_UNMASKED},
    "packed": {"objective": "mlm", "pack": True, "max_seq_length": 512, **_UNMASKED},
}


@dataclass(frozen=True)
class RecipeSettings(Settings):
    recipe: str = option(
        "bert",
        "Other defaults for instances, masking and shards. packed is for Hugging Face's Trainer.",
        choices=RECIPES,
    )


@dataclass(frozen=True)
class InstanceSettings(Settings):
    max_seq_length: int = option(128, "Tokens per instance, with [CLS] and [SEP].", 5, 32768)
    objective: Literal["nsp", "sop", "mlm", "electra"] = option(
        "nsp",
        "Next-sentence pairs (BERT), sentence-order pairs (ALBERT), one segment (RoBERTa) or two "
        "segments with no label (ELECTRA).",
    )
    pack: bool = option(False, "For mlm: fill every instance with sequences that stay apart.")
    cross_documents: bool = option(False, "For mlm: fill every instance, across documents.")
    dupe_factor: int = option(
        10, "Passes over the corpus, each with new pairs and masks.", 1, 10**6
    )
    random_seed: int = option(12345, "The same seed gives the same bytes.")
    short_seq_prob: float = option(0.1, "Share of documents cut into shorter pairs.", 0, 1)
    random_next_from: Literal["source", "corpus"] = option(
        "source", "For nsp: whether a random B comes from A's own source, or from any."
    )

    def check(self) -> None:
        if self.objective != "nsp" and self.is_set("random_next_from"):
            raise UsageError("--random-next-from needs --objective nsp: no other has a random B")
        if self.cross_documents and self.objective != "mlm":
            raise UsageError(
                "--cross-documents needs --objective mlm: a pair's label is about one document"
            )
        if self.pack and self.objective != "mlm":
            raise UsageError("--pack needs --objective mlm: a row has room for only one label")
        if self.pack and self.cross_documents:
            raise UsageError(
                "--pack keeps documents apart, and --cross-documents joins them", "choose one"
            )
        if self.objective == "mlm" and self.short_seq_prob and self.is_set("short_seq_prob"):
            raise UsageError("--short-seq-prob is for pairs: --objective mlm never shortens")


@dataclass(frozen=True)
class MaskSettings(Settings):
    masking: Literal["token", "whole-word", "span", "none"] = option(
        "token",
        "Predict single pieces, whole words or spans of words; or leave the text unmasked, as "
        "shards for electra are by default.",
    )
    masked_lm_prob: float = option(0.15, "Share of tokens to predict.", 0, 1)
    max_predictions_per_seq: int | None = option(
        None,
        "Most predictions in an instance. Default: length x probability, rounded up.",
        1,
        32768,
    )
    mask_token_prob: float = option(0.8, "Share of the predictions shown as [MASK].", 0, 1)
    random_token_prob: float = option(0.1, "Share shown as a random token. The rest stay.", 0, 1)
    span_end_prob: float = option(0.2, "The p of the spans' geometric lengths.", 0, 1)
    max_span_words: int = option(10, "The longest span.", 1, 1000)
    mask_weights: str | None = option(None, "A file with a word and its weight on each line.")

    @property
    def goes_by_words(self) -> bool:
        """Whether masking needs to know where words start."""
        return self.masking in ("whole-word", "span") or self.mask_weights is not None

    def check(self) -> None:
        changed = [name for name in self.changed() if name != "masking"]
        if self.masking == "none" and changed:
            raise UsageError(
                f"{flag(changed[0])} has no effect with --masking none", "leave it out"
            )
        for name in {"span_end_prob", "max_span_words"}.intersection(changed):
            if self.masking != "span":
                raise UsageError(f"{flag(name)} shapes spans, so it needs --masking span")
        if self.mask_token_prob + self.random_token_prob > 1 + 1e-9:
            raise UsageError(
                f"--mask-token-prob ({self.mask_token_prob}) and --random-token-prob "
                f"({self.random_token_prob}) are shares of one whole",
                "lower one of them",
            )
        if self.mask_weights == "":
            raise UsageError("--mask-weights is empty", "name a file")

    def prediction_cap(self, max_seq_length: int) -> int:
        if self.masking == "none":
            return 0
        # Rounding first keeps 100 x 0.07 = 7.000000000000001 from becoming 8.
        wanted = math.ceil(round(max_seq_length * self.masked_lm_prob, 9))
        return self.max_predictions_per_seq or max(1, wanted)


@dataclass(frozen=True)
class SplitSettings(Settings):
    eval_fraction: float = option(0.0, "Share of the documents to hold out for eval.", 0, 0.99)


@dataclass(frozen=True)
class InheritanceSettings(Settings):
    inherit: bool = option(
        True, "Give new text the redaction, exclusions, --verbatim and --nfc of a store beside it."
    )


@dataclass(frozen=True)
class SourceSettings(Settings):
    """What only a `[[source]]` table sets."""

    repeat: float = option(1.0, "Passes over this source for each over the others.", 0, 10**4)
    share: float | None = option(None, "This source's share of the mix.", 0, 1)

    def check(self) -> None:
        for name in (name for name in ("repeat", "share") if getattr(self, name) == 0):
            raise UsageError(f"{name} must be more than 0", "to use none of a source, leave it out")
        if self.share and self.is_set("repeat"):
            raise UsageError("share and repeat both set its weight", "leave one of them out")

    @staticmethod
    def spell(name: str) -> str:
        return name


@dataclass(frozen=True)
class MixSettings(Settings):
    mix_exponent: float = option(
        1.0, "Give each source a share in proportion to its size to this power.", 0, 1
    )


@dataclass(frozen=True)
class PhaseSettings(Settings):
    """What only a stream, or one of its phases, sets."""

    tokens: float | None = option(
        None, "Positions to train on, such as 2e9. Default: about one pass.", 1, 1e18
    )
    batch_size: int | None = option(None, "Rows for each device. Default: Trainer's, 8.", 1, 2**24)


@dataclass(frozen=True)
class CleaningSettings(Settings):
    """The filters, in the order in which they run.

    Those that judge a document by itself come first, so that the copy that deduplication keeps is
    not dropped later. `filter` names a module in `filters/`.
    """

    clean: bool = option(False, "Drop duplicates, near-duplicates and junk.")
    exclude: tuple[str, ...] = option(
        (), "Drop documents that share a passage with this file. Repeatable.", filter="exclude"
    )
    exclude_key: tuple[str, ...] = option(
        (), "The field or column with the text to exclude. Default: as --text-key. Repeatable."
    )
    exclude_words: int = option(13, "The words in a row that make such a passage.", 3, 200)
    min_document_tokens: int = option(0, "Drop shorter documents.", 0, 2**40, filter="short")
    drop_junk: bool = option(False, "Drop spam, menus and encoded data.", filter="junk")
    drop_duplicates: bool = option(
        False, "Keep only the first of equal documents.", filter="duplicates"
    )
    drop_near_duplicates: bool = option(
        False,
        "Keep only the first of documents that share most of their 5-grams.",
        filter="near_duplicates",
    )
    near_duplicate_threshold: float = option(
        0.7, "The Jaccard similarity of 5-grams from which they count as that.", 0.1, 1
    )
    drop_boilerplate: int | None = option(
        None,
        "Remove the sentences that occur in this many documents or more.",
        2,
        2**40,
        filter="boilerplate",
    )

    def check(self) -> None:
        if self.exclude_key and not self.exclude:
            raise UsageError("--exclude-key says how to read --exclude's files", "name one")
        if self.is_set("exclude_words") and not self.exclude:
            raise UsageError("--exclude-words says how to match --exclude's files", "name one")
        if self.clean:  # Spelt out, so that both ways to ask give the same manifest.
            for name in "drop_duplicates", "drop_near_duplicates", "drop_junk":
                object.__setattr__(self, name, True)
            object.__setattr__(self, "clean", False)
        if self.is_set("near_duplicate_threshold") and not self.drop_near_duplicates:
            raise UsageError(
                "--near-duplicate-threshold has no effect by itself",
                "add --drop-near-duplicates or --clean",
            )

    @property
    def drops_any(self) -> bool:
        return bool(self.changed())


class TextCleaningSettings(CleaningSettings):
    """The filters that need no tokenizer."""

    @classmethod
    def offered(cls) -> list[Field[Any]]:
        return [each for each in super().offered() if each.name != "min_document_tokens"]


@dataclass(frozen=True)
class CleanOutputSettings(Settings):
    format: Literal["jsonl", "parquet"] = option("jsonl", "JSON Lines is not compressed.")


@dataclass(frozen=True)
class OutputSettings(Settings):
    format: str = option(
        "tfrecord",
        "parquet is for Hugging Face, and mds for MosaicML Streaming.",
        choices=SHARD_FORMATS,
    )
    num_shards: int | None = option(
        None, "Number of shards. Default: about 64 MB each, up to 1 GB for huge corpora.", 1, 99999
    )
    schema: Literal["bert", "albert", "model-garden"] = option("bert", "The TFRecords' features.")

    def check(self) -> None:
        if self.is_set("schema") and "schema" not in SHARD_FORMATS[self.format]:
            raise UsageError(f"--schema is for TFRecords: {self.format} has columns of its own")


@dataclass(frozen=True)
class TokenGuardSettings(Settings):
    """When bad data stops a run. None of these changes a byte of the output."""

    max_unk_rate: float = option(0.2, "Stop if a larger share of the tokens are [UNK].", 0, 1)


@dataclass(frozen=True)
class GuardSettings(TokenGuardSettings):
    max_single_sentence_rate: float = option(
        0.9, "For pairs, stop if a larger share of the documents are one sentence.", 0, 1
    )


@dataclass(frozen=True)
class ThreadSettings(Settings):
    workers: int | None = option(
        None, "How many cores to use. Default: every usable core.", 1, 1024
    )


@dataclass(frozen=True)
class RunSettings(ThreadSettings):
    """How the work is done. None of these changes a byte of the output."""

    overwrite: bool = option(False, "Replace the output of an earlier run.")
    scheduler: str | None = option(None, "Run the tasks on the Dask cluster at this address.")
    work_dir: str | None = option(
        None, "A local folder for scratch files. Default: the output's; for a URL, the current one."
    )

    def check(self) -> None:
        files.refuse_impossible_path(self.work_dir or "")
        if files.is_url(self.work_dir or ""):
            raise UsageError("--work-dir must be a local folder, since its files are memory-mapped")
        if self.scheduler == "":
            raise UsageError("--scheduler is empty", "give an address such as tcp://10.0.0.1:8786")


# The option groups that each command takes.
TOKENIZE: Groups = (BatchSettings, TokenizerSettings, FormatSettings)
PREPARE: Groups = (CorpusSettings, RunSettings)
CLEAN: Groups = (
    TextCleaningSettings,
    SplitSettings,
    CleanOutputSettings,
    CorpusSettings,
    InheritanceSettings,
    RunSettings,
)
BUILD_VOCAB: Groups = (
    VocabSettings,
    MixSettings,
    TokenizerSettings,
    CorpusSettings,
    InheritanceSettings,
    RunSettings,
)
EXTEND_VOCAB: Groups = (ExtensionSettings, TokenizerSettings, CorpusSettings, RunSettings)
REPORT_VOCAB: Groups = (TokenizerSettings, CorpusSettings, ThreadSettings)
ENCODE: Groups = (
    CleaningSettings,
    SplitSettings,
    TokenizerSettings,
    CorpusSettings,
    InheritanceSettings,
    TokenGuardSettings,
    RunSettings,
)
CREATE_PRETRAINING: Groups = (
    RecipeSettings,
    InstanceSettings,
    MaskSettings,
    OutputSettings,
    CorpusSettings,
    InheritanceSettings,
    CleaningSettings,
    SplitSettings,
    MixSettings,
    TokenizerSettings,
    GuardSettings,
    RunSettings,
)
