"""The tokenizer of a `tokenizer.json`, for every family but BERT's WordPiece."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise, repeat
from typing import Any, NamedTuple, Self

import numpy as np

from bert_data.arrays import Array
from bert_data.config.options import flag
from bert_data.config.settings import TokenizerSettings
from bert_data.display import spell_out_stray_bytes
from bert_data.errors import UsageError
from bert_data.io.names import TOKENIZER_FILE
from bert_data.tokenizers import library
from bert_data.tokenizers.bpe.byte_level import bytes_of
from bert_data.tokenizers.encoder import Encoder
from bert_data.tokenizers.files.config import Configs, roberta_base_config
from bert_data.tokenizers.files.tokenizer_file import TokenizerFile
from bert_data.tokenizers.pipelines import encoder_for
from bert_data.tokenizers.template import END_OF_TEXT, ROBERTA_TOKENS, SpecialTokens, Template
from bert_data.tokenizers.tokenizer import Tokenizer, is_marker
from bert_data.tokenizers.wordpiece.plain import CONTINUATION

_BYTE_OF_PIECE = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
_FILLER = re.compile(r"madeupword\d+")  # RoBERTa's unused tokens
_VISIBLE_SPACES = str.maketrans(" \n\r\t", "␣↵␍⇥")


class JsonTokenizer(Tokenizer):
    """The tokenizer that a `TokenizerFile` describes.

    Its pieces usually hold the space before a word, as `Ġcat` and `▁cat` do.
    """

    libraries = ("regex", "tokenizers")
    _how_to_add_a_token = "for masked-LM data, use the tokenizer of a model like BERT"

    def __init__(self, file: TokenizerFile, configs: Configs) -> None:
        super().__init__(file.tokens, file.name, configs)
        self.file = file
        self._assign_roles()
        self.family = (
            "WordPiece with other steps than BERT's" if file.kind == "WordPiece" else file.kind
        )
        self._template_in_file = self.stated_template
        self._notation = _Notation.of(file)
        self.marks_words = self._notation.marks_words

    def with_model(self, changes: Mapping[str, Any]) -> Self:
        """A tokenizer with the same steps and configs, whose model has other keys."""
        return type(self)(self.file.changed({"type": self.file.kind, **changes}), self.configs)

    # How text becomes ids

    def resolve_settings(self, asked: TokenizerSettings) -> TokenizerSettings:
        if changed := asked.changed():
            raise UsageError(
                f"{flag(changed[0])} is for WordPiece, and {self.name} is {self.family}",
                "leave it out",
            )
        return asked

    def _new_encoder(self) -> Encoder:
        return encoder_for(self.file, self.special_ids.unk)

    # Special tokens

    def _assign_roles(self) -> None:
        assign_roles(self, self.file)

    def _usual_template(self) -> Template:
        cls, sep, pad = map(self.require, (self.special.cls, self.special.sep, self.special.pad))
        return Template([cls], [sep], [sep], pad, has_types=True)

    def ordinary_ids(self) -> Array:
        ids = super().ordinary_ids()
        fillers = [self.ids[token] for token in filter(_FILLER.fullmatch, self.tokens)]
        return np.setdiff1d(ids, fillers, assume_unique=True)

    # How ids become text

    @cached_property
    def token_bytes(self) -> list[bytes]:
        token_bytes = self._notation.to_bytes(self.tokens)
        space = "" if self._notation.is_byte_level else " "
        for added in self.file.plain_added_tokens:
            token_bytes[added.id] = (space + added.content).encode()
        return token_bytes

    @cached_property
    def starts_word(self) -> Array:
        """True for the tokens that start with whitespace, and for the special ones."""
        starts = np.fromiter(map(bytes.startswith, self.token_bytes, repeat((b" ", b"\n"))), bool)
        own_words = set(filter(self._is_own_word, self.markers))
        return starts | np.fromiter(map(own_words.__contains__, self.tokens), bool)

    def _is_own_word(self, token: str) -> bool:
        # These two look like special tokens, but can occur inside a word.
        is_text = token == self.special.unk or token in _BYTE_OF_PIECE
        return is_marker(token) and not is_text

    def word_bytes(self, words: Iterable[str]) -> list[bytes]:
        lines = "".join(f"{word}\n" for word in words).encode()
        token_bytes = self.token_bytes
        return [
            # Otherwise a word with an unknown token would match every other such word.
            b"\xff" if self.special_ids.unk in ids else b"".join(token_bytes[id_] for id_ in ids)
            for ids in self.encoder.encode_sentences(lines).per_line()
        ]

    def decode(self, ids: Iterable[int]) -> str:
        return self.join_tokens(ids) if self._notation.is_byte_level else super().decode(ids)

    def shown_bytes(self, id_: int) -> bytes:
        # `token_bytes` puts a space before an added token, one too many where spaces are kept.
        if self._notation.has_metaspace and "WhitespaceSplit" not in self._splitters:
            return self._notation.to_bytes([self.tokens[id_]])[0]
        return self.token_bytes[id_]

    @cached_property
    def _splitters(self) -> set[str]:
        return {step["type"] for step in self.file.steps("pre_tokenizer")}

    @property
    def isolates_punctuation(self) -> bool:
        return bool(self._splitters & {"BertPreTokenizer", "Whitespace"})

    @property
    def isolates_ideographs(self) -> bool:
        return any(step.get("handle_chinese_chars") for step in self.file.steps("normalizer"))

    def readable(self, ids: Sequence[int]) -> list[str]:
        """Show ids in WordPiece's notation. A character is in the token that has its first byte.

        So a token that only ends a character is a bare `##`. A stray byte shows as `<0xEC>`.
        """
        tokens = super().readable(ids)
        is_text = [0 <= id_ < len(self) and self.tokens[id_] not in self.special for id_ in ids]
        parts = [self.token_bytes[id_] if is_text[at] else b" " for at, id_ in enumerate(ids)]
        text = b"".join(parts)
        cuts = _character_starts(text, [0, *accumulate(map(len, parts))])
        return [
            _as_piece(text[start:stop].decode(errors="surrogateescape"))
            if is_text[at]
            else tokens[at]
            for at, (start, stop) in enumerate(pairwise(cuts))
        ]

    # Files

    def token_files(self) -> dict[str, bytes]:
        if self.template() == self._template_in_file:
            return {TOKENIZER_FILE: self.file.to_json()}
        return {TOKENIZER_FILE: self.json_with_template()}

    def json_with_template(self) -> bytes:
        """Its `tokenizer.json`, with a post-processor that applies `template()`."""
        return self.file.to_json(post_processor=self.template().post_processor(self.tokens))

    def tokenizer_config(self, model_max_length: int) -> dict[str, Any]:
        return self.generic_config(model_max_length)

    def _base_model_config(self, positions: int) -> dict[str, Any]:
        if self.special.cls == ROBERTA_TOKENS.cls:
            return roberta_base_config(len(self), self.special_ids, positions)
        return super()._base_model_config(positions)


def assign_roles(tokenizer: Tokenizer, file: TokenizerFile) -> None:
    """Set the special tokens and the template.

    What the file's own model and template use comes first, then what the config names, and last
    the usual names.
    """
    ids = tokenizer.ids
    found = {}
    for role, *names in zip(SpecialTokens._fields, SpecialTokens(), ROBERTA_TOKENS, strict=True):
        # A vocabulary may have both, as MPNet's does. Then the one in use is marked as special.
        if present := [name for name in names if name in ids]:
            found[role] = max(present, key=file.special_tokens.__contains__)
    found |= {
        role: token
        for role, token in tokenizer.configs.named_special_tokens().items()
        if token in ids
    }
    if file.unknown_token is not None:
        found["unk"] = file.unknown_token

    template = library.template_of(file, ids.get(found.get("pad", END_OF_TEXT), 0))
    framing = [id_ for part in template.parts for id_ in part]
    if max(framing, default=0) >= len(tokenizer):
        raise file.fault("its post_processor has an id past the last token")
    if template.frames_like_bert:
        found |= {"cls": file.tokens[template.start[0]], "sep": file.tokens[template.end[0]]}

    tokenizer.special = SpecialTokens(**found)
    tokenizer.other_special = sorted(file.special_tokens - set(found.values()))
    tokenizer.stated_template = template
    file.special_tokens.update(found.values())


class _Notation(NamedTuple):
    """How a file's tokens mark spaces and word boundaries."""

    is_byte_level: bool  # as in Ġcat
    has_metaspace: bool  # as in ▁cat
    prefix: str  # as in ##cat
    suffix: str  # as in cat</w>
    has_whole_words: bool

    @classmethod
    def of(cls, file: TokenizerFile) -> Self:
        steps = [*file.steps("normalizer"), *file.steps("pre_tokenizer"), *file.steps("decoder")]
        return cls(
            is_byte_level=any(step["type"] == "ByteLevel" for step in steps),
            has_metaspace=any("▁" in step.values() for step in steps),
            prefix=file.option("continuing_subword_prefix", str | None) or "",
            suffix=file.option("end_of_word_suffix", str | None) or "",
            has_whole_words=file.kind == "WordLevel",
        )

    @property
    def marks_words(self) -> bool:
        has_spaces = self.is_byte_level or self.has_metaspace
        return not self.suffix and (has_spaces or bool(self.prefix) or self.has_whole_words)

    def to_bytes(self, tokens: Sequence[str]) -> list[bytes]:
        """Each token as in running text."""
        if not (self.prefix or self.suffix or self.has_whole_words):
            return self._unmarked(tokens)
        lead = " " if self.marks_words and not (self.is_byte_level or self.has_metaspace) else ""
        texts = []
        for token in tokens:
            stem = token.removesuffix(self.suffix)
            text = stem.removeprefix(self.prefix)
            texts.append(lead * (text == stem) + text + " " * (stem != token))
        return self._unmarked(texts)

    def _unmarked(self, tokens: Sequence[str]) -> list[bytes]:
        if self.is_byte_level:
            return list(map(bytes_of, tokens))
        space = " " if self.has_metaspace else "▁"
        return [_BYTE_OF_PIECE.get(token) or token.replace("▁", space).encode() for token in tokens]


def _character_starts(text: bytes, offsets: list[int]) -> list[int]:
    """Each offset, moved on to where the next character starts."""
    characters = text.decode(errors="surrogateescape")
    starts = np.cumsum([0, *(len(char.encode(errors="surrogateescape")) for char in characters)])
    return starts[np.searchsorted(starts, offsets)].tolist()


def _as_piece(text: str) -> str:
    starts_word = text.startswith((" ", "\n"))
    text = (text.removeprefix(" ") or text).translate(_VISIBLE_SPACES)
    text = spell_out_stray_bytes(text)
    return text if starts_word else CONTINUATION + text
