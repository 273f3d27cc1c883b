"""Building the tokenizer that `transformers.AutoTokenizer` would build from a model's files.

A file is changed only where that changes ids, since manifests identify a vocabulary by its hash.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bert_data.errors import BertDataError
from bert_data.io.names import CONFIG_FILE
from bert_data.tokenizers import library
from bert_data.tokenizers.bpe.byte_level import BYTE_CHARACTERS, BYTES_OF_UTF8
from bert_data.tokenizers.bpe.vocab_json import ClipTokenizer, VocabJsonTokenizer
from bert_data.tokenizers.files.added_tokens import all_added_tokens, listed_tokens
from bert_data.tokenizers.files.classes import CLASSES, PLAIN_BPE, Rows, TokenizerClass
from bert_data.tokenizers.files.config import Configs
from bert_data.tokenizers.files.model_types import GENERIC, chosen_class, own_code
from bert_data.tokenizers.files.tokenizer_file import (
    AddedToken,
    Component,
    TokenizerFile,
    byte_level,
    sequence_of,
)
from bert_data.tokenizers.json_tokenizer import JsonTokenizer
from bert_data.tokenizers.template import Template
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.tokenizers.wordpiece import casing
from bert_data.tokenizers.wordpiece.tokenizer import (
    BertTokenizer,
    from_tokenizer_file,
    with_added_tokens,
)

_CLIP = "CLIPTokenizer"
# These split words by MeCab, jieba or rules of their own, even if the model has a tokenizer.json.
_IN_PYTHON = ("BertJapaneseTokenizer", "RoFormerTokenizer", "PhobertTokenizer", "BertweetTokenizer")
_USE_ANOTHER = "use another model, or make a vocabulary for a new one with `bert-data build-vocab`"
_SAVE_OR_USE_ANOTHER = (
    "load it with transformers' AutoTokenizer, run `.backend_tokenizer.save('tokenizer.json')` on "
    f"that in an empty folder, and give that folder. If it has no backend_tokenizer, {_USE_ANOTHER}"
)
_PLAIN_STEPS = {"normalizer": [], "pre_tokenizer": [byte_level()]}
_BYTE_TOKENS = [BYTE_CHARACTERS[byte] for byte in BYTES_OF_UTF8]
# Options of BPE that do nothing where every byte has a token.
_FOR_UNKNOWN_TEXT = ("unk_token", "fuse_unk", "byte_fallback")

_log = logging.getLogger(__name__)


class _Pipeline(NamedTuple):
    """The parts of a tokenizer other than its model's tokens. None means: as in the file."""

    added: list[AddedToken]
    configs: Configs  # with the class's defaults
    template: Template | None = None  # with 0 for its padding
    steps: dict[str, list[Component]] | None = None  # by their key in a tokenizer.json
    model_options: Mapping[str, Any] | None = None


class Rebuilder:
    """Applies a model's tokenizer class and configs to its files. Refuses an unknown class."""

    def __init__(self, name: str, configs: Configs) -> None:
        check_class(name, configs)
        self._name = name
        self._class_name, self._chosen_by = chosen_class(configs) or (GENERIC, "")
        self._class = CLASSES.get(self._class_name)
        fixed = self._class.fixed_config if self._class else {}
        self._configs = replace(configs, tokenizer={**configs.tokenizer, **fixed})

    def is_clip(self, listed: VocabJsonTokenizer) -> bool:
        """Whether it is CLIP's, for which we follow OpenAI and not transformers."""
        return self._class_name == _CLIP or (isinstance(listed, ClipTokenizer) and not self._class)

    @property
    def wants_bpe(self) -> bool:
        return self._class is not None and self._class.kind == "BPE"

    def from_tokenizer_file(self, file: TokenizerFile) -> Tokenizer:
        if self._class_name == _CLIP:
            return tokenizer_from_file(file, self._configs)
        if self._class_name == "LlamaTokenizer" and _is_byte_level(file):
            self._class = None  # transformers knows that these name the wrong class.
        self._check_kind(file.kind)
        if self._class and file.kind == "WordPiece" and not self._class.keeps_tokenizer_file:
            return self._bert_from_file(file)
        return self._apply(self._pipeline(file.tokens[: file.model_size], file), file)

    def from_vocab_txt(self, listed: BertTokenizer) -> BertTokenizer:
        self._check_kind("WordPiece")
        tokenizer = self._bert_from_pieces(listed.tokens, self._pipeline(listed.tokens))
        if len(tokenizer) > len(listed) > len(listed.ids):
            raise BertDataError(
                f"{self._name}: repeats lines, so transformers gives its added token "
                f"{tokenizer.tokens[len(listed)]!r} the id of another",
                "rename the earlier of the repeated lines to [unusedN]",
            )
        return tokenizer

    def from_vocab_json(self, listed: VocabJsonTokenizer, file: TokenizerFile | None) -> Tokenizer:
        """The tokenizer of a vocab.json. `file` is a tokenizer.json with the same merges."""
        if file and self._class_name == "LlamaTokenizer":
            return self.from_tokenizer_file(file)
        self._check_kind("BPE")
        pipeline = self._pipeline(listed.tokens, file)
        plain = VocabJsonTokenizer(listed.file, pipeline.configs)
        if _is_plain(pipeline, plain, file):
            return plain
        if file is None:
            # A class builds its own template.
            file = (
                plain.file if self._class else TokenizerFile(plain.json_with_template(), plain.name)
            )
        return self._apply(pipeline, file)

    def _check_kind(self, kind: str) -> None:
        if self._class and self._class.kind != kind:
            fitting = {"WordPiece": "BertTokenizer"}.get(kind, "PreTrainedTokenizerFast")
            raise BertDataError(
                f"{self._name}: is {kind}, but its {self._class_name} (by {self._chosen_by}) is "
                f"for {self._class.kind}",
                f"name the right class in a {CONFIG_FILE} beside it, as in "
                f'{{"tokenizer_class": "{fitting}"}}',
            )

    def _pipeline(self, pieces: Sequence[str], file: TokenizerFile | None = None) -> _Pipeline:
        configs, known_class = self._configs, self._class
        in_file = file.added_tokens if file else []
        listed = listed_tokens(configs, in_file)
        if known_class is None:
            return _Pipeline(all_added_tokens(configs, pieces, in_file + listed, {}, ()), configs)
        keeps_file = file is not None and known_class.keeps_tokenizer_file
        if keeps_file:
            listed = in_file + listed
        added = all_added_tokens(
            configs, pieces, listed, known_class.tokens, known_class.extra_tokens
        )
        ids = {token.content: token.id for token in added}
        defaults = {f"{role}_token": it for role, it in known_class.tokens.items() if it in ids}
        tokenizer = defaults | configs.tokenizer | {"tokenizer_class": self._class_name}
        configs = replace(configs, tokenizer=tokenizer)
        template = self._template(self._rows(known_class, file), configs, ids)
        if keeps_file or not known_class.steps:
            return _Pipeline(added, configs, template)

        precompiled = (
            [it for it in file.steps("normalizer") if it["type"] == "Precompiled"] if file else []
        )
        normalizers, pre_tokenizers = known_class.steps(configs, precompiled[:1])
        options = dict(known_class.model_options)
        unknown = configs.special_token("unk") or ""
        if known_class.looks_up_unknown and ids.get(unknown, len(pieces)) < len(pieces):
            options |= {"unk_id": ids[unknown]} if "unk_id" in options else {"unk_token": unknown}
        steps = {"normalizer": normalizers, "pre_tokenizer": pre_tokenizers}
        return _Pipeline(added, configs, template, steps, options)

    def _rows(self, known_class: TokenizerClass, file: TokenizerFile | None) -> Rows | None:
        if file or (known_class.rows and any(known_class.rows)):
            return known_class.rows
        start, end = (
            role if self._configs.flag(f"add_{role}_token", False) else ""
            for role in ("bos", "eos")
        )
        return Rows(start, f"{end} {start}", end)

    def _template(
        self, rows: Rows | None, configs: Configs, ids: dict[str, int]
    ) -> Template | None:
        def id_of(role: str) -> int:
            if (token := configs.special_token(role)) not in ids:
                assert self._class
                raise BertDataError(
                    f"{self._name}: the vocabulary has no {self._class.tokens.get(role, role)}, "
                    f"which its {self._class_name} (by {self._chosen_by}) puts in every row",
                    f"name the model's own {role}_token in its {CONFIG_FILE}",
                )
            return ids[token]

        if rows is None:
            return None
        start, between, end = ([*map(id_of, roles.split())] for roles in rows[:3])
        return Template(start, between, end, pad=0, has_types=rows.has_types)

    def _bert_from_pieces(self, pieces: Sequence[str], pipeline: _Pipeline) -> BertTokenizer:
        return with_added_tokens(pieces, self._name, pipeline.configs, pipeline.added)

    def _bert_from_file(self, file: TokenizerFile) -> BertTokenizer:
        """BERT's classes take only the pieces of a file, and their settings from the config."""
        # As from a vocab.txt. No word has whitespace, so this changes no id.
        pieces = [it.strip().replace("\n", " ") for it in file.tokens[: file.model_size]]
        tokenizer = self._bert_from_pieces(pieces, self._pipeline(pieces, file))
        if self._class and tokenizer.special_ids.pad is not None:
            tokenizer.stated_template = tokenizer.template()
        keeps_case = any(step.get("lowercase") is False for step in file.steps("normalizer"))
        tokenizer.stated = casing.by_class(tokenizer.configs, self._class_name, keeps_case)
        return tokenizer

    def _apply(self, pipeline: _Pipeline, file: TokenizerFile) -> Tokenizer:
        parts: dict[str, Any] = {
            key: sequence_of(key, steps)
            for key, steps in (pipeline.steps or {}).items()
            if not _same_steps(file.steps(key), steps)
        }
        if pipeline.template and pipeline.template != _template_in(file):
            tokens = file.tokens[: file.model_size]
            tokens += [token.content for token in pipeline.added if token.id >= file.model_size]
            parts["post_processor"] = pipeline.template.post_processor(tokens)
        options = {}
        if pipeline.steps and pipeline.model_options:
            options = _differing_options(
                file, pipeline.model_options, pipeline.steps["pre_tokenizer"]
            )
        if parts or options:
            _log.info(
                f"{self._name}: its {', '.join(parts) or 'model'} is set up by its "
                f"{self._class_name} and config, as in transformers."
            )
        if not _same_added_tokens(file, pipeline):
            parts["added_tokens"] = pipeline.added
        if parts or options:
            file = file.changed(options, **parts)
        return tokenizer_from_file(file, pipeline.configs)


def check_class(name: str, configs: Configs) -> None:
    """Refuse a model whose class of tokenizer we cannot match."""
    if code := own_code(configs):
        raise BertDataError(
            f"{name}: its tokenizer is the model's own Python code, {code!r} (by the auto_map of "
            f"its {CONFIG_FILE}), which we do not run",
            _SAVE_OR_USE_ANOTHER,
        )
    class_name, chosen_by = chosen_class(configs) or (GENERIC, "the lack of a class")
    cause = f"{name}: its {class_name} (by {chosen_by}) splits text in a way of its own"
    if class_name in _IN_PYTHON:
        raise BertDataError(f"{cause}, by Python code, so we cannot give its ids", _USE_ANOTHER)
    config = configs.tokenizer
    has_other_steps = "fast_tokenizer_files" in config or (
        class_name == "FunnelTokenizer"
        and (config.get("clean_text") is False or config.get("wordpieces_prefix", "##") != "##")
    )
    if has_other_steps or class_name not in (*CLASSES, GENERIC, _CLIP):
        raise BertDataError(f"{cause}, which we do not know", _SAVE_OR_USE_ANOTHER)


def tokenizer_from_file(file: TokenizerFile, configs: Configs) -> Tokenizer:
    """The tokenizer of a tokenizer.json, unchanged. The configs only name its special tokens."""
    wordpiece = file.kind == "WordPiece" and from_tokenizer_file(file, configs)
    return wordpiece or JsonTokenizer(file, configs)


def _is_plain(pipeline: _Pipeline, plain: VocabJsonTokenizer, file: TokenizerFile | None) -> bool:
    """Whether a vocab.json and its merges describe the whole pipeline."""
    steps, options, template = pipeline.steps, pipeline.model_options, pipeline.template
    if file and not steps:
        steps = {key: file.steps(key) for key in _PLAIN_STEPS}
        if _differing_options(file, PLAIN_BPE, steps["pre_tokenizer"]):
            return False
    if file and not template:
        template = _template_in(file)
    return (
        options in (None, PLAIN_BPE)
        and all(_same_steps(its, _PLAIN_STEPS[key]) for key, its in (steps or {}).items())
        and template in (None, plain.template()._replace(pad=0))
        and all(token.special and token.id < len(plain) for token in pipeline.added)
    )


def _is_byte_level(file: TokenizerFile) -> bool:
    steps = file.steps("pre_tokenizer") + file.steps("decoder")
    return any(step["type"] == "ByteLevel" for step in steps)


def _template_in(file: TokenizerFile) -> Template:
    return library.template_of(file, pad=0)


def _same_steps(in_file: Sequence[Component], built: Sequence[Component]) -> bool:
    """Whether steps give the same ids. Older files leave keys out, or have others."""

    def is_same(old: Component, new: Component) -> bool:
        scheme = "always" if old.get("add_prefix_space", True) else "never"
        old = {"use_regex": True, "split": True, "prepend_scheme": scheme} | old
        return all(old.get(key) == value for key, value in new.items() if key != "trim_offsets")

    return len(in_file) == len(built) and all(map(is_same, in_file, built))


def _differing_options(
    file: TokenizerFile, options: Mapping[str, Any], pre_tokenizers: Sequence[Component]
) -> dict[str, Any]:
    """The model options that differ from the file's in a way that changes ids."""

    def is_unset(value: object) -> bool:
        return value is None or value is False or value == ""

    other = {
        key: value
        for key, value in options.items()
        if file.option(key) != value and not (is_unset(file.option(key)) and is_unset(value))
    }
    is_byte_level = any(step["type"] == "ByteLevel" for step in pre_tokenizers)
    if other and is_byte_level and set(file.tokens).issuperset(_BYTE_TOKENS):
        return {key: value for key, value in other.items() if key not in _FOR_UNKNOWN_TEXT}
    return other


def _same_added_tokens(file: TokenizerFile, pipeline: _Pipeline) -> bool:
    # A token with a role is special to us, whether or not a file marks it so.
    roles = set(pipeline.configs.named_special_tokens().values())

    def what_matters(tokens: Sequence[AddedToken]) -> dict[int, object]:
        return {it.id: it.content if it.special else it for it in tokens if it.content not in roles}

    size = max([file.model_size, *(token.id + 1 for token in pipeline.added)])
    return size == len(file.tokens) and what_matters(file.added_tokens) == what_matters(
        pipeline.added
    )
