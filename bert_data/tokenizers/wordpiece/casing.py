"""Choosing WordPiece's settings: from the options, else the model's files, else its pieces."""

import logging
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from bert_data.config.settings import TokenizerSettings
from bert_data.errors import BertDataError, UsageError
from bert_data.io.names import CONFIG_FILE, TOKENIZER_FILE
from bert_data.tokenizers.files.config import Configs
from bert_data.tokenizers.tokenizer import Tokenizer, is_marker
from bert_data.tokenizers.wordpiece.plain import (
    MAX_INPUT_CHARS_PER_WORD,
    BasicTokenizer,
    remove_accents,
)

# Each setting's key in tokenizer_config.json.
CONFIG_KEYS = {
    "lower_case": "do_lower_case",
    "strip_accents": "strip_accents",
    "split_cjk": "tokenize_chinese_chars",
    "max_input_chars_per_word": "max_input_chars_per_word",
    "protect": "protected_tokens",
}

_log = logging.getLogger(__name__)


class Stated(NamedTuple):
    """The settings that a model's files state."""

    settings: TokenizerSettings
    source: str  # of the casing, for messages
    doubt: str | None = None  # why the casing may not be the model's


def by_file(configs: Configs, settings: TokenizerSettings) -> Stated:
    """The settings in a tokenizer.json, when no class of transformers overrides them."""
    if _configured_settings(configs).lower_case in (None, settings.lower_case):
        return Stated(settings, TOKENIZER_FILE)
    doubt = (
        f"its {TOKENIZER_FILE} and its {CONFIG_FILE} disagree on lower-casing, and the first is "
        "followed, as in transformers unless the config names a class such as BertTokenizer"
    )
    return Stated(settings, TOKENIZER_FILE, doubt)


def by_class(configs: Configs, class_name: str, file_keeps_case: bool) -> Stated:
    """The settings that BERT's classes use: the config's or their defaults, never the file's."""
    configured = _configured_settings(configs)
    if configured.lower_case is not None:
        return Stated(configured, CONFIG_FILE)
    settings = replace(configured, lower_case=True)
    if not file_keeps_case:
        return Stated(settings, TOKENIZER_FILE)
    doubt = (
        f"its {TOKENIZER_FILE} keeps case, but text is lower-cased, as {class_name} does where "
        f"no {CONFIG_FILE} has do_lower_case"
    )
    return Stated(settings, f"{class_name}'s default", doubt)


def with_defaults(asked: TokenizerSettings) -> TokenizerSettings:
    """The settings with each None replaced by its default, as for a new vocabulary."""
    lower_case = bool(asked.lower_case)
    return TokenizerSettings(
        lower_case=lower_case,
        strip_accents=_first(asked.strip_accents, lower_case),
        max_input_chars_per_word=asked.max_input_chars_per_word or MAX_INPUT_CHARS_PER_WORD,
        split_cjk=_first(asked.split_cjk, True),
        protect=asked.protect,
    )


def resolve_settings(
    asked: TokenizerSettings,
    tokenizer: Tokenizer,
    stated: Stated | None,
    protected: tuple[str, ...],
    added: Iterable[str],
) -> TokenizerSettings:
    """Fill in each None: from `stated`, else from the config, else by judging the pieces.

    `protected` are the added tokens to protect. They and `added` are ignored in judging the case.
    """
    stored, source, doubt = stated or Stated(_configured_settings(tokenizer.configs), CONFIG_FILE)
    if doubt and asked.lower_case is None:
        _log.warning(f"{tokenizer.name}: {doubt}; pass --lower-case or --no-lower-case")
    protect = stored.protect + protected + asked.protect
    lower_case = asked.lower_case
    strip_accents = asked.strip_accents
    reason = "as asked"
    if stored.lower_case is not None and lower_case in (None, stored.lower_case):
        reason = f"from {source}" if lower_case is None else reason
        lower_case = stored.lower_case
        strip_accents = _first(strip_accents, stored.strip_accents)
    elif lower_case is None:
        reason = "judging by the vocabulary's pieces"
        pieces = _text_pieces(tokenizer, [*protect, *added])
        lower_case = pieces == pieces.lower()
        strip_accents = _first(
            strip_accents, stored.strip_accents, lower_case and _has_no_accents(pieces)
        )
    resolved = with_defaults(
        TokenizerSettings(
            lower_case=lower_case,
            strip_accents=strip_accents,
            max_input_chars_per_word=asked.max_input_chars_per_word
            or stored.max_input_chars_per_word,
            split_cjk=_first(asked.split_cjk, stored.split_cjk),
            protect=protect,
        )
    )
    _log.info(f"{tokenizer.name}: {describe_casing(resolved)} ({reason}).")
    return resolved


def describe_casing(settings: TokenizerSettings) -> str:
    case = "lower-cased" if settings.lower_case else "case kept"
    return f"{case}, accents {'stripped' if settings.strip_accents else 'kept'}"


def basic_tokenizer(settings: TokenizerSettings) -> BasicTokenizer:
    return BasicTokenizer(
        bool(settings.lower_case),
        strip_accents=settings.strip_accents,
        split_cjk=bool(settings.split_cjk),
        protect=settings.protect,
    )


def _configured_settings(configs: Configs) -> TokenizerSettings:
    config = configs.tokenizer
    try:
        return TokenizerSettings(
            **{name: config[key] for name, key in CONFIG_KEYS.items() if key in config}
        )
    except UsageError as error:
        raise BertDataError(
            f"{configs.path}: the value for {error.cause}", "repair the file"
        ) from error


def _text_pieces(tokenizer: Tokenizer, added: Iterable[str]) -> str:
    exempt = {*added, *tokenizer.other_special}
    return " ".join(t for t in tokenizer.tokens if t not in exempt and not is_marker(t))


def _has_no_accents(text: str) -> bool:
    return unicodedata.is_normalized("NFD", text) and all(
        remove_accents(char) for char in set(text)
    )


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
