"""Extending BERT's WordPiece, by running our trainer on top of its pieces."""

import numpy as np

from bert_data.config.settings import ExtensionSettings
from bert_data.tokenizers.driver.text_kernels import BLANK
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer
from bert_data.vocab.alphabet import encodable_words, piece_of_form
from bert_data.vocab.counting import WordCounts, forms_of, sum_by_key
from bert_data.vocab.counting_tasks import WordCounter, basic_counter
from bert_data.vocab.extension.extender import Extender, Extension
from bert_data.vocab.wordpiece import train_wordpiece


class WordpieceExtender(Extender[BertTokenizer]):
    """Adds protected tokens, missing characters, and then the pieces that save most."""

    def __init__(self, base: BertTokenizer, settings: ExtensionSettings) -> None:
        base.require(base.special.unk)
        super().__init__(base, settings)

    def tokens_in_use(self) -> set[str]:
        base = self.base
        return {*base.settings.protect, *base.other_special, *(it.content for it in base.added)}

    def counter(self, is_verbatim: bool) -> WordCounter:
        return basic_counter(self.base.settings)

    def extend(self, table: WordCounts, workers: int | None) -> Extension:
        base = self.base
        protected = [token for token in base.settings.protect if token not in base.ids]
        room = self.num_tokens - len(protected)

        def longer_pieces(characters: list[str]) -> dict[str, int]:
            words = encodable_words(table, [*base.ids, *characters], base.settings)
            if room <= len(characters) or not len(words):
                return {}
            size = room - len(characters)
            found = train_wordpiece(words, size, self.min_frequency, workers, base.ids)
            return {piece: worth for piece, worth in found.items() if worth > 0}

        # Characters compete for the room with the pieces that would do best without them.
        missing = self._missing_characters(table)
        pieces = longer_pieces([])
        worth = missing | pieces
        best = sorted(worth, key=worth.__getitem__, reverse=True)[: max(0, room)]
        characters = [piece for piece in best if piece in missing]
        added = [*protected, *characters, *(longer_pieces(characters) if characters else pieces)]
        return Extension(base.with_tokens(self.tokens_with(added)), added)

    def _missing_characters(self, table: WordCounts) -> dict[str, int]:
        """The missing one-character pieces, each scored by the length of the words that need it."""
        lengths = table.lengths()
        forms, worth = sum_by_key(
            forms_of(table.words)[table.words != BLANK], np.repeat(table.weights * lengths, lengths)
        )
        pieces = zip(map(piece_of_form, forms.tolist()), worth.tolist(), strict=True)
        return {piece: each for piece, each in pieces if piece not in self.base.ids}
