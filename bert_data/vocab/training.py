"""From word counts to the list of tokens: special ones, characters, then longer pieces."""

from collections.abc import Iterable
from dataclasses import dataclass

from bert_data.config.settings import TokenizerSettings, VocabSettings
from bert_data.errors import BertDataError
from bert_data.tokenizers.template import SpecialTokens
from bert_data.vocab.alphabet import Alphabet, choose_alphabet, encodable_words
from bert_data.vocab.counting import WordCounts
from bert_data.vocab.sentence_piece import train_sentencepiece
from bert_data.vocab.wordpiece import list_substrings, train_wordpiece

# A letter this common is likely to turn up in its other form too, first in a word or within one.
_COUNT_FOR_BOTH_FORMS = 50


@dataclass(frozen=True)
class Trained:
    tokens: list[str]
    alphabet: Alphabet


def train(
    table: WordCounts, settings: VocabSettings, splitting: TokenizerSettings, workers: int | None
) -> Trained:
    """Train a WordPiece vocabulary. `splitting` is how the text was split into words."""
    alphabet = choose_alphabet(table, splitting, settings.character_coverage)
    threshold = _COUNT_FOR_BOTH_FORMS if settings.algorithm == "wordpiece" else 0
    likely = [piece for piece, count in alphabet.unseen_forms.items() if count >= threshold]
    tokens = _distinct(
        SpecialTokens(),
        splitting.protect,
        (f"[unused{number}]" for number in range(settings.unused)),
        sorted([*alphabet.pieces, *likely], key=lambda piece: (len(piece), piece)),
    )
    room = settings.vocab_size - len(tokens)
    if room < 0:
        raise BertDataError(
            f"--vocab-size {settings.vocab_size} is too small: the special tokens and the "
            f"corpus's characters alone need {len(tokens)}",
            "use at least that, or drop rare characters with --character-coverage",
        )
    table = encodable_words(table, alphabet.pieces, splitting)
    pieces = _longer_pieces(table, room, settings, workers) if room and len(table) else []
    return Trained(
        _distinct(tokens, pieces, alphabet.unseen_forms)[: settings.vocab_size], alphabet
    )


def _longer_pieces(
    table: WordCounts, room: int, settings: VocabSettings, workers: int | None
) -> list[str]:
    pieces = []
    if settings.algorithm != "wordpiece":
        pieces = train_sentencepiece(table, settings.algorithm, settings.vocab_size)
    if pieces and settings.min_frequency > 1:
        common = set(list_substrings(table, 0, settings.min_frequency).as_pieces())
        pieces = [piece for piece in pieces if piece in common]
    # Unigram stops short on a small corpus, and then this fills up.
    if len(pieces) < room:
        given = dict.fromkeys(pieces)
        pieces += train_wordpiece(table, room - len(pieces), settings.min_frequency, workers, given)
    return pieces


def _distinct(*groups: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(token for group in groups for token in group))
