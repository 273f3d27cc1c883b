"""`Extender`, the base class of every family's way to add tokens, and where those go."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from bert_data.config.settings import ExtensionSettings
from bert_data.tokenizers.tokenizer import Tokenizer
from bert_data.vocab.counting import WordCounts
from bert_data.vocab.counting_tasks import WordCounter

_UNUSED = re.compile(r"\[unused\d+\]")
_TOKENS_IF_NO_SLOTS = 1000


class Extension(NamedTuple):
    tokenizer: Tokenizer
    added: list[str]


class Extender[Base: Tokenizer](ABC):
    """Adds tokens to a tokenizer of one family: in its free slots first, then at the end."""

    def __init__(self, base: Base, settings: ExtensionSettings) -> None:
        self.base = base
        self.min_frequency = settings.min_frequency
        unused = [id_ for id_, token in enumerate(base.tokens) if _UNUSED.fullmatch(token)]
        in_use = self.tokens_in_use() if unused else set()
        free = [id_ for id_ in unused if base.tokens[id_] not in in_use]
        self.slots = [] if settings.append else free
        self.num_tokens = settings.num_tokens or len(self.slots) or _TOKENS_IF_NO_SLOTS

    @abstractmethod
    def tokens_in_use(self) -> set[str]:
        """The tokens that must stay even if they are named like [unused0]."""

    @abstractmethod
    def counter(self, is_verbatim: bool) -> WordCounter:
        """What makes the table that `extend` takes."""

    @abstractmethod
    def extend(self, table: WordCounts, workers: int | None) -> Extension:
        """Add up to `num_tokens` tokens, those that save most on these words."""

    def tokens_with(self, added: Sequence[str]) -> list[str]:
        """All the tokens, in the order of their ids."""
        replaced = dict(zip(self.slots, added, strict=False))
        tokens = [replaced.get(id_, token) for id_, token in enumerate(self.base.tokens)]
        return [*tokens, *added[len(self.slots) :]]
