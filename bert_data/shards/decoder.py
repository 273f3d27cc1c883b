"""`Decoder`: what the ids, segments and labels of a batch mean."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from bert_data.arrays import Array
from bert_data.errors import BertDataError
from bert_data.sampling.batch import Batch
from bert_data.shards.layout import Layout
from bert_data.tokenizers.template import SpecialIds, Template
from bert_data.tokenizers.tokenizer import Tokenizer


class Decoder(ABC):
    """Decodes instances that have one layout: those of some shards, or of a stream's phase."""

    tokenizer: Tokenizer | None
    phase_number: int | None = None  # from 1, for the training rows of a stream

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @property
    @abstractmethod
    def label_names(self) -> tuple[str, str] | None:
        """What labels 0 and 1 mean. None if the instances are not pairs."""

    @property
    @abstractmethod
    def special_ids(self) -> SpecialIds: ...

    @property
    def is_mlm(self) -> bool:
        """Whether it is known that no instance has a second segment."""
        return self.layout.is_packed or not self.layout.may_have_pairs

    @cached_property
    def template(self) -> Template:
        """Where the special tokens go. Without a vocabulary, BERT's template is assumed."""
        if self.tokenizer is not None:
            with suppress(BertDataError):
                if (template := self.tokenizer.template()).frames_like_bert:
                    return template
        return Template([0], [1], [1], pad=0, has_types=True)

    def second_segments(self, batch: Batch) -> Array:
        """Whether each position is in B. Without segment ids, the separators decide."""
        if self.template.has_types or self.is_mlm:
            return batch["segment_ids"] != 0
        is_separator = batch["input_ids"] == self.special_ids.sep
        separators_before = np.cumsum(is_separator, axis=1) - is_separator
        return (separators_before >= len(self.template.between)) & (batch["input_mask"] != 0)

    def readable(self, ids: Sequence[int]) -> list[str]:
        """The tokens of some ids, for display. Without a vocabulary, the ids themselves."""
        return list(map(str, ids)) if self.tokenizer is None else self.tokenizer.readable(ids)
