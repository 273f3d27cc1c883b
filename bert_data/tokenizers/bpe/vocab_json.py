"""`vocab.json` and `merges.txt`: the older files of a byte-level BPE tokenizer.

They are read into a `TokenizerFile`, as a `tokenizer.json` is. They list only tokens and merges, so
the classes here supply the special tokens and the template, and save the same two files again.
"""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from bert_data.errors import BertDataError, UsageError
from bert_data.io import files
from bert_data.io.files import read_text
from bert_data.io.names import BPE_VOCAB_FILE, MERGES_FILE, TOKENIZER_FILE
from bert_data.tokenizers.bpe.byte_level import BYTE_CHARACTERS, END_OF_WORD, bytes_of
from bert_data.tokenizers.bpe.encoder import BpeEncoder, BpeModel, ClipEncoder
from bert_data.tokenizers.encoder import Encoder
from bert_data.tokenizers.files.config import ADDED_TOKENS_KEY, Configs
from bert_data.tokenizers.files.tokenizer_file import (
    MAX_TOKENS,
    TokenizerFile,
    byte_level,
    list_by_id,
    new_tokenizer_file,
)
from bert_data.tokenizers.json_tokenizer import JsonTokenizer
from bert_data.tokenizers.template import END_OF_TEXT, ROBERTA_TOKENS, Template
from bert_data.tokenizers.tokenizer import is_marker

_CLIP_CONTEXT = 77
_WORD_ENDS = {char + END_OF_WORD for char in BYTE_CHARACTERS}
_STYLES = ("clip", "gpt2", "roberta")


class VocabJsonTokenizer(JsonTokenizer):
    """GPT-2's or RoBERTa's tokenizer, when the two files describe it completely."""

    special = ROBERTA_TOKENS
    _how_to_add_a_token = "for masked-LM data, use one with RoBERTa's special tokens"

    @property
    def merges(self) -> list[list[str]]:
        return self.file.option("merges")  # `read_vocab_json` has checked them.

    def _new_encoder(self) -> Encoder:
        return BpeEncoder(BpeModel(self.name, self.ids, self.merges), added_tokens={})

    def _assign_roles(self) -> None:
        """The files name no special tokens, so they stay RoBERTa's or the config's."""

    def _usual_template(self) -> Template:
        pad, _, cls, sep, _ = self.special_ids
        if cls is None or sep is None:
            return Template([], [], [], pad=self.ids.get(END_OF_TEXT, 0))
        # DeBERTa has this kind of vocabulary, with BERT's special tokens and BERT's pairs.
        between = [sep, sep] if self._has_roberta_template else [sep]
        return Template([cls], between, [sep], pad=sep if pad is None else pad)

    def _is_own_word(self, token: str) -> bool:
        return is_marker(token)

    def agrees_with(self, file: TokenizerFile) -> bool:
        if file.kind != "BPE" or not super().agrees_with(file):
            return False
        ours, theirs = self.merges, file.option("merges", list[str | list[str]])
        return theirs in (ours, [*map(" ".join, ours)])

    def token_files(self) -> dict[str, bytes]:
        merges = "".join(f"{left} {right}\n" for left, right in self.merges)
        return {
            BPE_VOCAB_FILE: files.to_json({token: id_ for token, id_ in self.ids.items() if token}),
            MERGES_FILE: f"#version: 0.2\n{merges}".encode(),
        }

    def to_files(self, model_max_length: int) -> dict[str, bytes]:
        written = super().to_files(model_max_length)
        if self._has_roberta_template:
            return written
        # No class of transformers makes BERT's pairs from a vocab.json.
        return written | {TOKENIZER_FILE: self.json_with_template()}

    def tokenizer_config(self, model_max_length: int) -> dict[str, Any]:
        if not self._has_roberta_template:
            return self.generic_config(model_max_length)
        # <mask> takes the place of a token that holds its own leading space.
        mask = {"content": self.special.mask, "lstrip": True, "special": True}
        roles = zip(self.special._fields, self.special, ROBERTA_TOKENS, strict=True)
        return {
            "tokenizer_class": "RobertaTokenizer",
            "model_max_length": model_max_length,
            **{f"{role}_token": token for role, token, usual in roles if token != usual},
            ADDED_TOKENS_KEY: {str(self.require(self.special.mask)): mask},
        }

    @property
    def _has_roberta_template(self) -> bool:
        return self.special.sep == ROBERTA_TOKENS.sep


class ClipTokenizer(VocabJsonTokenizer):
    """OpenAI's CLIP tokenizer: it cleans the text, and ends each word's last token with `</w>`."""

    def _new_encoder(self) -> Encoder:
        return ClipEncoder(BpeModel(self.name, self.ids, self.merges))

    def _usual_template(self) -> Template:
        start, end = self._marker_id("start"), self._marker_id("end")
        return Template([start], [end, end], [end], pad=end, limit=_CLIP_CONTEXT)

    def _marker_id(self, which: str) -> int:
        """The id of the start or end token, which OpenAI and OpenCLIP name differently."""
        for token in (f"<|{which}oftext|>", f"<{which}_of_text>"):
            if token in self.ids:
                return self.ids[token]
        raise BertDataError(f"{self.name}: has no <|{which}oftext|>", "check the style")

    @cached_property
    def token_bytes(self) -> list[bytes]:
        def to_bytes(token: str) -> bytes:
            text = token.removesuffix(END_OF_WORD)
            return bytes_of(text) if text == token else bytes_of(text) + b" "

        return list(map(to_bytes, self.tokens))

    def decode(self, ids: Iterable[int]) -> str:
        return self.join_tokens(ids).strip(" ")


def read_vocab_json(vocab_file: str, merges_file: str | None = None) -> TokenizerFile:
    """The two files as a `tokenizer.json` with GPT-2's steps, no template and no added tokens.

    `merges_file` defaults to the one beside `vocab_file`.
    """
    ids = files.read_json(vocab_file, "give the vocab.json of a BPE model")
    if not ids or not all(map(_is_id, ids.values())) or len(set(ids.values())) < len(ids):
        raise BertDataError(
            f"{vocab_file}: does not map tokens to distinct ids below {MAX_TOKENS - 1:,}",
            "give the vocab.json of a BPE model",
        )
    tokens = [token.encode(errors="replace").decode() for token in list_by_id(ids)]
    merges_file = merges_file or os.path.join(os.path.dirname(vocab_file), MERGES_FILE)
    content = new_tokenizer_file(
        [],
        normalizer=None,
        pre_tokenizer=byte_level(),
        post_processor=None,
        decoder=byte_level(),
        model={
            "type": "BPE",
            "vocab": {token: id_ for id_, token in enumerate(tokens) if token},
            "merges": _read_merges(merges_file, ids, vocab_file),
        },
    )
    return TokenizerFile(content, vocab_file)


def vocab_json_tokenizer(
    file: TokenizerFile, style: str | None, configs: Configs
) -> VocabJsonTokenizer:
    """The tokenizer for a result of `read_vocab_json`.

    If no style is given, tokens such as `a</w>` show that it is CLIP's.
    """
    if style is not None and style not in _STYLES:
        raise UsageError(f"style must be one of {', '.join(_STYLES)}, not {style!r}")
    is_clip = style == "clip" if style else not _WORD_ENDS.isdisjoint(file.tokens)
    return ClipTokenizer(file, configs) if is_clip else VocabJsonTokenizer(file, configs)


def _read_merges(path: str, ids: dict[str, int], vocab_file: str) -> list[list[str]]:
    merges = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        pair = line.split()
        # Only this one line is a comment: `# #` is a merge.
        if not pair or (number == 1 and line.startswith("#version")):
            continue
        if len(pair) != 2 or not (pair[0] in ids and pair[1] in ids and "".join(pair) in ids):
            raise BertDataError(
                f"{path}, line {number}: {line[:60]!r} is not a merge of two tokens of "
                f"{vocab_file}",
                "use the two files of one model",
            )
        merges.append(pair)
    # Beyond the bytes in their two forms, only special and added tokens come from no merge.
    if len(merges) < 0.9 * len(ids) - 3 * len(BYTE_CHARACTERS):
        raise BertDataError(
            f"{path}: has only {len(merges):,} merges for {len(ids):,} tokens",
            "check that the file is complete",
        )
    return merges


def _is_id(value: Any) -> bool:
    return type(value) is int and 0 <= value < MAX_TOKENS - 1
