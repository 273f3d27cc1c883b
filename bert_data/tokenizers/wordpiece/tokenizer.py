"""BERT's WordPiece tokenizer, and reading and writing its `vocab.txt`."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from bert_data.arrays import Array
from bert_data.config.settings import TokenizerSettings
from bert_data.errors import BertDataError, UsageError
from bert_data.io import files
from bert_data.io.files import read_text
from bert_data.io.names import TOKENIZER_FILE, VOCAB_FILE
from bert_data.tokenizers.encoder import Encoder
from bert_data.tokenizers.files.added_tokens import config_entry
from bert_data.tokenizers.files.config import ADDED_TOKENS_KEY, Configs
from bert_data.tokenizers.files.model_types import CLASS_OF_MODEL_TYPE, GENERIC
from bert_data.tokenizers.files.tokenizer_file import AddedToken, TokenizerFile, new_tokenizer_file
from bert_data.tokenizers.json_tokenizer import assign_roles
from bert_data.tokenizers.pipelines import bert_settings
from bert_data.tokenizers.template import SpecialTokens, Template
from bert_data.tokenizers.tokenizer import Tokenizer, is_marker
from bert_data.tokenizers.wordpiece import casing
from bert_data.tokenizers.wordpiece.added import AddedTokenEncoder
from bert_data.tokenizers.wordpiece.encoder import WordpieceEncoder, plain_tokenizers
from bert_data.tokenizers.wordpiece.plain import CONTINUATION, MAX_INPUT_CHARS_PER_WORD

# A line of a SentencePiece .vocab file.
SCORED_PIECE = re.compile(r"\S+\t-?\d[\d.e+-]*")

_ASCII_WORD = re.compile("[0-9A-Za-z]+|[!-~]")

_BERT, _MPNET = "BertTokenizer", "MPNetTokenizer"

_log = logging.getLogger(__name__)


class BertTokenizer(Tokenizer):
    """A WordPiece vocabulary, with the Basic tokenizer's settings and any added tokens."""

    family = "WordPiece"
    splits_like_bert = True
    _how_to_add_a_token = (
        "add it on a line of its own at the end or in place of an [unused] token, or make one with "
        "`bert-data build-vocab`"
    )
    # The settings where there is a tokenizer.json. Without one, the config or the pieces decide.
    stated: casing.Stated | None = None
    protected: tuple[str, ...] = ()  # the added tokens that `--protect` could have made
    added: Sequence[AddedToken] = ()  # the other added tokens that can occur in text
    appended = 0  # how many tokens at the end are added tokens and not pieces

    def with_tokens(self, tokens: Sequence[str]) -> BertTokenizer:
        """A tokenizer with the same settings, configs and special tokens, but other pieces."""
        other = BertTokenizer(tokens, self.name, self.configs).with_settings(self.settings)
        other.special = self.special
        other.other_special = self.other_special
        other.stated_template = self.stated_template
        other.added = self.added
        if len(other) == len(self):
            other.appended = self.appended
        elif spaced := [token for token in self.tokens if token != token.strip() or "\n" in token]:
            raise BertDataError(
                f"{self.name}: no piece can follow its added token {spaced[0]!r}, which a "
                f"{VOCAB_FILE} cannot hold",
                "fill only its [unused] slots, or remove that token",
            )
        return other

    @property
    def pieces(self) -> Sequence[str]:
        """The tokens that a vocab.txt lists."""
        return self.tokens[: len(self) - self.appended]

    @property
    def matches_google(self) -> bool:
        """Whether Google's two steps give its ids: it has no added tokens but protected ones."""
        return not (self.added or self.appended or self._special_words())

    def _special_words(self) -> set[str]:
        """The special tokens that WordPiece could find in text, as they have no brackets."""
        special = {*self.special, *self.other_special} - {self.special.unk}
        return {token for token in special if not is_marker(token)}

    def resolve_settings(self, asked: TokenizerSettings) -> TokenizerSettings:
        added = [token.content for token in self.added]
        return casing.resolve_settings(asked, self, self.stated, self.protected, added)

    def _new_encoder(self) -> Encoder:
        if self.matches_google:
            return WordpieceEncoder(self)
        plain_tokenizers(self)  # Refuses a protected token that is not there.
        hidden = self._special_words()
        pieces = ["" if piece in hidden else piece for piece in self.pieces]
        rest = BertTokenizer(pieces, self.name)
        rest.special = self.special
        encoder = WordpieceEncoder(rest.with_settings(replace(self.settings, protect=())))
        in_text = [token for token in self._added_tokens() if not token.special]
        return AddedTokenEncoder(in_text, self.settings, encoder)

    def _added_tokens(self) -> list[AddedToken]:
        """The tokens that Hugging Face must cut out of the text whole."""
        special = (*self.special, *self.other_special)
        literal = {
            token: AddedToken(id=self.ids[token], content=token, special=token in special)
            for token in (*special, *self.settings.protect)
            if token in self.ids
        }
        return [*literal.values(), *(it for it in self.added if it.content not in literal)]

    def _as_tokenizer_file(self) -> bytes:
        return _to_tokenizer_file(self, self.pieces, self._added_tokens())

    def _usual_template(self) -> Template:
        return self._template_of(self.configs.tokenizer.get("tokenizer_class", ""))

    def _template_of(self, tokenizer_class: object) -> Template:
        cls, sep, pad = map(self.require, (self.special.cls, self.special.sep, self.special.pad))
        if str(tokenizer_class).startswith(_MPNET):
            return Template([cls], [sep, sep], [sep], pad)
        return Template([cls], [sep], [sep], pad, has_types=True)

    @property
    def _has_template_tokens(self) -> bool:
        return None not in (self.special_ids.cls, self.special_ids.sep, self.special_ids.pad)

    @property
    def _tokenizer_class(self) -> str | None:
        """The class of transformers that makes its rows from a vocab.txt, if there is one."""
        if not self._has_template_tokens:
            return None if self.stated_template else _BERT
        classes = (name for name in (_BERT, _MPNET) if self._template_of(name) == self.template())
        return next(classes, None)

    @cached_property
    def starts_word(self) -> Array:
        return np.array([not token.startswith(CONTINUATION) for token in self.tokens])

    @cached_property
    def token_bytes(self) -> list[bytes]:
        return [f" {token}".removeprefix(f" {CONTINUATION}").encode() for token in self.tokens]

    def word_bytes(self, words: Iterable[str]) -> list[bytes]:
        basic = casing.basic_tokenizer(self.settings)

        def parts_of(word: str) -> list[str]:
            # Most words are this plain, and the Basic tokenizer would take long over a long list.
            if word.isascii() and word.isprintable() and not basic.protect:
                return _ASCII_WORD.findall(word.lower() if basic.do_lower_case else word)
            return basic.tokenize(word)

        return [" ".join(["", *parts_of(word)]).encode() for word in words]

    @property
    def isolates_ideographs(self) -> bool:
        # Not from `settings`, which would also judge the casing, and say so.
        if self.stated:
            return self.stated.settings.split_cjk is not False
        return self.configs.tokenizer.get(casing.CONFIG_KEYS["split_cjk"]) is not False

    def token_files(self) -> dict[str, bytes]:
        if self._tokenizer_class:
            return {VOCAB_FILE: self._vocab_txt()}
        return {TOKENIZER_FILE: self._as_tokenizer_file()}

    def tokenizer_file(self) -> bytes | None:
        return (
            self._as_tokenizer_file()
            if self._tokenizer_class and self._has_template_tokens
            else None
        )

    @property
    def _has_other_limit(self) -> bool:
        """Whether it has an unusual word length limit, which only a tokenizer.json can keep."""
        is_usual = self.settings.max_input_chars_per_word == MAX_INPUT_CHARS_PER_WORD
        return not is_usual and self._tokenizer_class == _BERT and self._has_template_tokens

    def to_files(self, model_max_length: int) -> dict[str, bytes]:
        written = super().to_files(model_max_length)
        # For some types of model, transformers reads nothing but a tokenizer.json.
        is_generic = CLASS_OF_MODEL_TYPE.get(self.configs.model_type) == GENERIC
        if (is_generic or self._has_other_limit) and (content := self.tokenizer_file()):
            return written | {TOKENIZER_FILE: content}
        return written

    def tokenizer_config(self, model_max_length: int) -> dict[str, Any]:
        if not self._tokenizer_class:
            return self.generic_config(model_max_length)
        by_class = {"tokenizer_class": self._tokenizer_class, "model_max_length": model_max_length}
        return {
            **(self.generic_config(model_max_length) if self._has_other_limit else by_class),
            **{key: getattr(self.settings, name) for name, key in casing.CONFIG_KEYS.items()},
            **{f"{role}_token": token for role, token in self.special._asdict().items()},
            ADDED_TOKENS_KEY: {
                str(added.id): config_entry(added) for added in self._added_tokens()
            },
        }

    def _content(self) -> bytes:
        """Its tokens, whichever file they came from, and any differences from standard BERT."""
        content = self._vocab_txt()
        if self.special != SpecialTokens() or self._tokenizer_class != _BERT:
            content += files.to_json([self.special, self._tokenizer_class or self.template()])
        special_words = sorted(self._special_words() - {*self.special})
        if self.added or self.appended or special_words:
            appended = self.tokens[len(self.pieces) :]
            content += msgspec.json.encode([self.added, appended, special_words])
        return content

    def _vocab_txt(self) -> bytes:
        return "\n".join([*self.pieces, ""]).encode()


def with_added_tokens(
    pieces: Sequence[str], name: str, configs: Configs, added: Sequence[AddedToken]
) -> BertTokenizer:
    """The tokenizer for some pieces and added tokens. `added` is in the order of its ids."""
    appended = [token for token in added if token.id >= len(pieces)]
    tokens = [*pieces, *(token.content for token in appended)]
    tokenizer = BertTokenizer(tokens, name, configs)
    # No text can give a special token in brackets, so those may as well be pieces.
    if not all(token.special and is_marker(token.content) for token in appended):
        tokenizer.appended = len(appended)
    special = {token.content for token in added if token.special}
    tokenizer.other_special = sorted(special - {*tokenizer.special})
    plain = [it for it in added if not it.special and it.content not in tokenizer.special]
    protected = {it.id: it.content for it in plain if it.id < len(pieces) and _is_protected(it)}
    tokenizer.protected = tuple(protected.values())
    tokenizer.added = [token for token in plain if token.id not in protected]
    return tokenizer


def from_tokenizer_file(file: TokenizerFile, configs: Configs) -> BertTokenizer | None:
    """The tokenizer of a tokenizer.json, or None if its steps are not BERT's."""
    # As from a vocab.txt. No word has whitespace, so this changes no id.
    tokenizer = BertTokenizer([token.strip() for token in file.tokens], file.name, configs)
    assign_roles(tokenizer, file)
    if not (settings := bert_settings(file)):
        return None
    tokenizer.stated = casing.by_file(configs, settings)
    return tokenizer


def load_vocabulary(path: str, configs: Configs) -> BertTokenizer:
    """The tokenizer of a vocab.txt."""
    if path.endswith(".model"):
        raise _sentencepiece_error(path)
    return parse_vocabulary(read_text(path), path, configs)


def parse_vocabulary(text: str, path: str, configs: Configs | None = None) -> BertTokenizer:
    """The tokenizer of a vocab.txt's content. `path` is for messages."""
    # Only LF ends a line: some published vocabularies have U+2028 as a token.
    tokens = [line.strip() for line in text.removesuffix("\n").split("\n")]
    if not any(tokens):
        raise BertDataError(f"{path}: the vocabulary is empty", "check the path")
    if all(map(SCORED_PIECE.fullmatch, filter(None, tokens[:5]))):
        raise _sentencepiece_error(path)
    if "\r" in tokens[0]:
        raise BertDataError(
            f"{path}: its lines end in CR alone", "save it with LF or CRLF line ends"
        )
    tokenizer = BertTokenizer(tokens, path, configs)
    if len(tokenizer.ids) < len(tokens):
        _warn_of_repeats(tokenizer)
    return tokenizer


def _sentencepiece_error(path: str) -> BertDataError:
    return BertDataError(
        f"{path}: this is a SentencePiece file",
        "to go on training its model, give the model's name or its tokenizer.json. For a new "
        "model, `bert-data vocab convert` makes a vocabulary of it, with other ids",
    )


def _warn_of_repeats(tokenizer: Tokenizer) -> None:
    tokens, ids = tokenizer.tokens, tokenizer.ids
    if hidden := [id_ for id_, token in enumerate(tokens) if token and ids[token] != id_]:
        token = tokens[hidden[0]]
        _log.warning(
            f"{tokenizer.name}, line {hidden[0] + 1}: {token!r} stands again on line "
            f"{ids[token] + 1}, which wins ({len(hidden):,} such lines in all); "
            "rename the earlier ones to [unusedN] to keep every id"
        )


def _to_tokenizer_file(
    tokenizer: Tokenizer, pieces: Sequence[str], added_tokens: Iterable[AddedToken]
) -> bytes:
    settings = tokenizer.settings
    return new_tokenizer_file(
        added_tokens,
        normalizer={
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.split_cjk,
            "strip_accents": settings.strip_accents,
            "lowercase": settings.lower_case,
        },
        pre_tokenizer={"type": "BertPreTokenizer"},
        post_processor=tokenizer.template().post_processor(tokenizer.tokens),
        decoder={"type": "WordPiece", "prefix": CONTINUATION, "cleanup": True},
        model={
            "type": "WordPiece",
            "unk_token": tokenizer.special.unk,
            "continuing_subword_prefix": CONTINUATION,
            "max_input_chars_per_word": settings.max_input_chars_per_word,
            "vocab": {piece: id_ for id_, piece in enumerate(pieces)},
        },
    )


def _is_protected(token: AddedToken) -> bool:
    """Whether an added token is one that `--protect` could have made."""
    try:
        TokenizerSettings(protect=(token.content,))
    except UsageError:
        return False
    return token.matches_anywhere and not token.normalized
