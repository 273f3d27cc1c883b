"""Searching instances for some text."""

import unicodedata

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import UsageError
from bert_data.sampling.batch import Batch, true_ids
from bert_data.tokenizers.tokenizer import Tokenizer


class TextSearch:
    """Searches the bytes of the tokens, so case and spacing count as they do for the model."""

    def __init__(self, tokenizer: Tokenizer, text: str) -> None:
        if text in tokenizer.special:
            ids = [tokenizer.require(text)]
        else:
            composed = unicodedata.normalize("NFC", text)
            [ids] = tokenizer.encoder.encode_texts([composed]).per_line()
            if tokenizer.special_ids.unk in ids:
                raise UsageError(
                    f"{tokenizer.name}: cannot encode {text!r}, so no instance contains it",
                    f"search for a part of it, or for {tokenizer.special.unk}",
                )
        self._wanted = b"".join(tokenizer.token_bytes[id_] for id_ in ids).strip()
        if not self._wanted:
            raise UsageError(f"{text!r} has no tokens to search for", "give a word or more")
        self._token_bytes = np.array([*tokenizer.token_bytes, b"\0"], object)

    def is_in(self, batch: Batch) -> Array:
        """For each instance, whether it contains the text once its masks are undone."""
        lengths = np.count_nonzero(batch["input_mask"], axis=1).tolist()
        rows = self._token_bytes.take(true_ids(batch), mode="clip").tolist()
        texts = (b"".join(row[:length]) for row, length in zip(rows, lengths, strict=True))
        return np.array([self._wanted in each for each in texts], bool)
