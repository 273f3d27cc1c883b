"""What each source of a corpus holds, what was dropped from it, and how it was mixed."""

from collections.abc import Iterable
from typing import Annotated, Self

import msgspec

from bert_data.config.weights import Weight
from bert_data.io.files import Count
from bert_data.readers.notes import SelectionCounts
from bert_data.store.statistics import Measures

EXAMPLES_OF_A_CAUSE = 2
_BOILERPLATE_EXAMPLES = 5
_LENGTH_CLASSES = 64


class Loss(msgspec.Struct):
    """What one rule took from one source."""

    documents: Count = 0
    tokens: Count = 0
    sentences: Count = 0  # out of documents that stay
    bytes: Count = 0  # of UTF-8, with one for each line end

    def add(self, other: Loss) -> None:
        self.documents += other.documents
        self.tokens += other.tokens
        self.sentences += other.sentences
        self.bytes += other.bytes


class Excerpt(msgspec.Struct):
    file: str
    line: Count
    text: str


class DroppedExample(msgspec.Struct):
    reason: str
    cause: str  # in words
    document: Excerpt
    like: Excerpt | None = None  # the one that is kept in its place


class Dropped(msgspec.Struct):
    """All that cleaning took from one source."""

    by_reason: dict[str, Loss] = {}
    examples: list[DroppedExample] = []
    boilerplate: list[str] = []  # some of the sentences

    @classmethod
    def total(cls, parts: Iterable[Dropped]) -> Self:
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def count(self, reason: str, loss: Loss) -> None:
        self.by_reason.setdefault(reason, Loss()).add(loss)

    def examples_wanted(self, cause: str) -> int:
        return EXAMPLES_OF_A_CAUSE - sum(example.cause == cause for example in self.examples)

    def add_boilerplate(self, sentences: Iterable[str]) -> None:
        self.boilerplate = [*dict.fromkeys([*self.boilerplate, *sentences])][:_BOILERPLATE_EXAMPLES]

    def add(self, other: Dropped) -> None:
        for reason, loss in other.by_reason.items():
            self.count(reason, loss)
        for example in other.examples:
            if self.examples_wanted(example.cause) > 0:
                self.examples.append(example)
        self.add_boilerplate(other.boilerplate)
        self.by_reason = dict(sorted(self.by_reason.items()))
        self.examples.sort(key=lambda example: (example.reason, example.cause))


# Entry n counts the documents of 2**n tokens up to twice that.
LengthCounts = Annotated[list[Count], msgspec.Meta(max_length=_LENGTH_CLASSES)]


class EvalCounts(msgspec.Struct):
    """Counts over a source's documents in `eval`. `MixCounts` has their number."""

    words: Count
    unknown_tokens: Count
    length_counts: LengthCounts

    @classmethod
    def of(cls, measures: Measures) -> Self:
        return cls(measures.words, measures.unknown_tokens, measures.length_counts)


class MixCounts(msgspec.Struct):
    """A source's part in `train`. Its tokens there count once, whatever the `--dupe-factor`."""

    train_documents: Count = 0
    train_tokens: Count = 0
    passes: float = 0.0  # as asked for
    mixed_tokens: Count = 0
    left_out_documents: Count = 0  # where there is less than one pass
    eval_documents: Count = 0
    instance_tokens: Count = 0  # of text, over all instances
    eval: EvalCounts | msgspec.UnsetType = msgspec.UNSET


class SourceStatistics(msgspec.Struct):
    """A source, once it is cleaned."""

    name: str
    repeat: Annotated[float, msgspec.Meta(gt=0, le=10**4)]
    dropped: Dropped
    documents: Count = 0
    single_sentence_documents: Count = 0
    tokens: Count = 0
    words: Count = 0
    unknown_tokens: Count = 0
    length_counts: LengthCounts = []
    mix: MixCounts | msgspec.UnsetType = msgspec.UNSET  # unset in a store
    eval_documents: Count = 0  # in a store: how many of its last documents are held out
    selection: SelectionCounts = msgspec.field(default_factory=SelectionCounts)
    share: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None

    @property
    def weight(self) -> Weight:
        return Weight(self.repeat, self.share)

    @classmethod
    def of(
        cls,
        name: str,
        weight: Weight,
        dropped: Dropped,
        selection: SelectionCounts,
        measures: Measures,
    ) -> Self:
        return cls(
            name,
            weight.repeat,
            dropped,
            measures.documents,
            measures.single_sentence_documents,
            measures.tokens,
            measures.words,
            measures.unknown_tokens,
            measures.length_counts,
            selection=selection,
            share=weight.share,
        )
