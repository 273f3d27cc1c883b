"""SentencePiece vocabularies, trained here or read from a file, in WordPiece's notation."""

import io
import re
from collections.abc import Iterable

import sentencepiece

from bert_data.config.settings import TokenizerSettings
from bert_data.errors import BertDataError
from bert_data.tokenizers.template import SpecialTokens
from bert_data.tokenizers.tokenizer import is_marker
from bert_data.tokenizers.wordpiece.casing import basic_tokenizer
from bert_data.tokenizers.wordpiece.plain import CONTINUATION
from bert_data.tokenizers.wordpiece.tokenizer import SCORED_PIECE
from bert_data.vocab.alphabet import possible_forms
from bert_data.vocab.counting import WordCounts

_WORD_START = "▁"
_CONTROL = re.compile(r"<(unk|pad|/?s|0x[0-9A-F]{2})>")


def train_sentencepiece(table: WordCounts, algorithm: str, vocab_size: int) -> list[str]:
    """Pieces of two or more characters, the most useful first."""
    counted = sorted(zip(table.strings(), table.counts.tolist(), strict=True))
    rows = [f"{word}\t{count}" for word, count in counted if _WORD_START not in word]
    if not rows:
        return []
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(rows),
        input_format="tsv",
        model_writer=model,
        model_type=algorithm,
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        # The Basic tokenizer has already decided what a word is, and the alphabet is chosen.
        normalization_rule_name="identity",
        split_by_unicode_script=False,
        split_by_number=False,
        character_coverage=1.0,
        # Unigram adds up floats thread by thread, so its result depends on this number.
        num_threads=2,
        minloglevel=2,
    )
    pieces = _to_wordpiece(_model_pieces(model.getvalue()))
    return [piece for piece in pieces if len(piece.removeprefix(CONTINUATION)) > 1]


def parse_pieces(content: bytes, path: str) -> list[str]:
    """The pieces of a `.model` or `.vocab` file, in its order, in WordPiece's notation."""
    try:
        pieces = _model_pieces(content)
    except RuntimeError, ValueError, OSError:
        lines = content.decode("utf-8-sig", "replace").rstrip().split("\n")
        is_vocab = all(SCORED_PIECE.fullmatch(line.strip()) for line in lines[:5])
        pieces = [line.rpartition("\t")[0] for line in lines] if is_vocab else []
    if not pieces:
        raise BertDataError(f"{path}: not a SentencePiece .model or .vocab file", "check the path")
    return _to_wordpiece(pieces)


def complete(pieces: list[str], settings: TokenizerSettings) -> tuple[list[str], int]:
    """Add the special tokens, and each character in both forms, or words with it would be [UNK].

    Also returns the number of pieces that the Basic tokenizer's words can never hold.
    """
    basic = basic_tokenizer(settings)
    texts = [piece.removeprefix(CONTINUATION) for piece in pieces if not is_marker(piece)]
    forms = [
        form for char in sorted(set("".join(texts))) for form in possible_forms(char, settings)
    ]
    tokens = list(dict.fromkeys([*SpecialTokens(), *settings.protect, *pieces, *forms]))
    # A continuation can be reached only if it would stay in one word with a letter before it.
    words = (piece.replace(CONTINUATION, "a", 1) for piece in pieces if not is_marker(piece))
    return tokens, sum(basic.tokenize(word) != [word] for word in words)


def _model_pieces(model: bytes) -> list[str]:
    processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    return [processor.id_to_piece(id_) for id_ in range(processor.get_piece_size() if model else 0)]


def _to_wordpiece(pieces: Iterable[str]) -> list[str]:
    """Turn SentencePiece's notation (▁un, able) into WordPiece's (un, ##able)."""
    converted = []
    for piece in pieces:
        text = piece.removeprefix(_WORD_START)
        if text.split() == [text] and _WORD_START not in text and not _CONTROL.fullmatch(piece):
            converted.append(text if text != piece or is_marker(piece) else CONTINUATION + text)
    return converted
