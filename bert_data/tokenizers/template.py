"""A model's special tokens, and how they frame the text of a row."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class SpecialTokens(NamedTuple):
    pad: str = "[PAD]"
    unk: str = "[UNK]"
    cls: str = "[CLS]"
    sep: str = "[SEP]"
    mask: str = "[MASK]"


ROBERTA_TOKENS = SpecialTokens("<pad>", "<unk>", "<s>", "</s>", "<mask>")
END_OF_TEXT = "<|endoftext|>"  # GPT-2's only special token


class SpecialIds(NamedTuple):
    """The id of each special token, or None where there is none or it cannot be known."""

    pad: int | None
    unk: int | None
    cls: int | None
    sep: int | None
    mask: int | None


class Template(NamedTuple):
    """The special ids of a model's row: `start A between B end pad pad...`."""

    start: list[int]
    between: list[int]
    end: list[int]
    pad: int
    limit: int | None = None  # on a row's length, where the architecture fixes it
    has_types: bool = False
    takes_pairs: bool = True

    @property
    def parts(self) -> tuple[list[int], list[int], list[int]]:
        return self.start, self.between, self.end

    def count_special(self, spans: Any) -> Any:
        """The number of special ids in a row with this many spans of text."""
        return len(self.start) + len(self.between) * (spans - 1) + len(self.end)

    @property
    def frames_like_bert(self) -> bool:
        """Whether one token starts a row, and another ends it and separates its segments."""
        has_ends = len(self.start) == len(self.end) == 1 and self.start != self.end
        return has_ends and (not self.takes_pairs or self.between in (self.end, self.end * 2))

    def post_processor(self, tokens: Sequence[str]) -> dict[str, Any]:
        """The template as a `tokenizer.json` has it."""

        def special(ids: list[int], type_id: int = 0) -> list[dict[str, Any]]:
            return [{"SpecialToken": {"id": tokens[id_], "type_id": type_id}} for id_ in ids]

        def text(name: str, type_id: int = 0) -> list[dict[str, Any]]:
            return [{"Sequence": {"id": name, "type_id": type_id}}]

        first = special(self.start) + text("A")
        second = text("B", int(self.has_types)) + special(self.end, int(self.has_types))
        pair = first + special(self.between) + second
        return {
            "type": "TemplateProcessing",
            "single": first + special(self.end),
            "pair": pair if self.takes_pairs else text("A") + text("B", 1),
            "special_tokens": {
                tokens[id_]: {"id": tokens[id_], "ids": [id_], "tokens": [tokens[id_]]}
                for id_ in self.start + self.between + self.end
            },
        }
