"""Training a byte-level BPE tokenizer from word counts, with the `tokenizers` library."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from bert_data.arrays import Array
from bert_data.config.settings import VocabSettings
from bert_data.errors import BertDataError
from bert_data.tokenizers.bpe.byte_level import BYTE_CHARACTERS
from bert_data.tokenizers.files.tokenizer_file import (
    AddedToken,
    byte_level,
    list_by_id,
    new_tokenizer_file,
)
from bert_data.tokenizers.template import ROBERTA_TOKENS, SpecialTokens, Template
from bert_data.vocab.counting import WordCounts, byte_level_words

# The trainer takes no counts, so it is given each word that many times. Past this many words in
# all, the counts are scaled down, and so training takes no longer on a larger corpus.
MAX_WORDS = 30_000_000

_WORDS_IN_A_TEXT = 1000


def train_byte_bpe(table: WordCounts, settings: VocabSettings, protect: Sequence[str]) -> bytes:
    """The `tokenizer.json`: special tokens, the 256 bytes, the merges' tokens, protected ones."""
    is_roberta = settings.special_tokens == "roberta"
    special = ROBERTA_TOKENS if is_roberta else SpecialTokens()
    # In each model's own order. RoBERTa counts positions from its padding id, which is 1.
    first = (
        [special.cls, special.pad, special.sep, special.unk, special.mask]
        if is_roberta
        else special
    )
    reserved = [*first, *(f"[unused{number}]" for number in range(settings.unused))]
    protect = [token for token in protect if token not in reserved]
    if settings.vocab_size < (needed := len(reserved) + len(BYTE_CHARACTERS) + len(protect)):
        raise BertDataError(
            f"--vocab-size {settings.vocab_size} is too small: the special tokens and the bytes "
            f"alone need {needed}",
            "use at least that",
        )
    words = [
        word.encode().decode("latin-1").translate(BYTE_CHARACTERS)
        for word in byte_level_words(table)
    ]
    size = settings.vocab_size - len(protect)
    model = train_bpe(words, table.counts, BYTE_CHARACTERS, size, settings.min_frequency, reserved)

    ids = dict(model["vocab"])
    # A mask takes the place of a token that holds its own leading space.
    added = [
        AddedToken(id=ids[token], content=token, lstrip=token == special.mask, special=True)
        for token in special
    ]
    added += [AddedToken(id=ids.setdefault(token, len(ids)), content=token) for token in protect]
    between = [ids[special.sep]] * (2 if is_roberta else 1)
    template = Template([ids[special.cls]], between, [ids[special.sep]], ids[special.pad])
    return new_tokenizer_file(
        added,
        normalizer=None,
        pre_tokenizer=byte_level(),
        post_processor=template.post_processor(list_by_id(ids)),
        decoder=byte_level(),
        model=model,
    )


def train_bpe(
    words: Sequence[str],
    counts: Array,
    alphabet: Sequence[str],
    size: int,
    min_frequency: int,
    reserved: Sequence[str] = (),
) -> dict[str, Any]:
    """The model, as in a `tokenizer.json`, of up to `size` tokens. No word may have a space."""
    import tokenizers

    scale = MAX_WORDS / max(MAX_WORDS, counts.sum())
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=round(min_frequency * scale),
        special_tokens=list(reserved),
        initial_alphabet=list(alphabet),
        show_progress=False,
    )
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.CharDelimiterSplit(" ")
    scaled = (counts * scale).round().astype(int).tolist()
    tokenizer.train_from_iterator(_repeated(words, scaled), trainer)
    return json.loads(tokenizer.to_str())["model"]


def _repeated(words: Sequence[str], counts: list[int]) -> Iterator[str]:
    for word, count in zip(words, counts, strict=True):
        for done in range(0, count, _WORDS_IN_A_TEXT):
            yield f"{word} " * min(count - done, _WORDS_IN_A_TEXT)
