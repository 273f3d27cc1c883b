"""An instance as it is shown to people, and its plain text for a terminal."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

from bert_data.display import printable
from bert_data.inspection.running_text import PredictionKind, Span

LEGEND = "{[MASK]→cat} is masked, {dog→cat} random and {=cat} kept; the true text is cat."
_ORIGINS_SHOWN = 4


class Prediction(NamedTuple):
    """A position that the model must predict."""

    position: int
    kind: PredictionKind
    token: str  # what the model sees
    true_token: str


class ShownInstance(NamedTuple):
    """A decoded instance, ready to be shown."""

    label: str | None  # in words
    label_value: int | None
    counts: str  # its phase, if any, and its tokens, padding and predictions, in words
    segments: dict[str, list[Span]]
    padding: int
    origins: list[str]  # of its documents

    @property
    def origins_line(self) -> str:
        """The first few origins in one line, or "" if none is known."""
        if not self.origins:
            return ""
        others = len(self.origins) - _ORIGINS_SHOWN
        listed = "; ".join(self.origins[:_ORIGINS_SHOWN])
        return f"from {listed}; and {others:,} more" if others > 0 else f"from {listed}"

    @property
    def has_predictions(self) -> bool:
        return any(span.kind for spans in self.segments.values() for span in spans)

    def as_text(self) -> str:
        """The instance with each segment as running text."""
        return self._around(
            {name: "".join(map(_span_as_text, spans)) for name, spans in self.segments.items()}
        )

    def as_tokens(self, segments: Mapping[str, Iterable[str | Prediction]]) -> str:
        """The instance with each segment as a line of these tokens."""
        return self._around(
            {name: printable(" ".join(map(_token_as_text, it))) for name, it in segments.items()}
        )

    def _around(self, texts: Mapping[str, str]) -> str:
        """The heading and the origins, with each segment's text between them."""
        label = f"{self.label} (label {self.label_value}), " if self.label else ""
        lines = [label + self.counts]
        for name, text in texts.items():
            # Further lines are indented, so that no text can pass for a heading.
            margin = f"{name}  "
            lines.append(margin + text.replace("\n", "\n" + " " * len(margin)))
        if self.origins:
            lines.append(printable(self.origins_line))
        return "\n".join(lines)


def _token_as_text(token: str | Prediction) -> str:
    if isinstance(token, str):
        return token
    seen = "=" if token.kind == "kept" else f"{token.token}→"
    return f"{{{seen}{token.true_token}}}"


def _span_as_text(span: Span) -> str:
    if span.kind is None:
        return span.text
    seen = "=" if span.kind == "kept" else f"{_seen_for(span)}→"
    true = span.text.replace("\n", "")
    return f"{{{seen}{true}}}" + "\n" * span.text.count("\n")


def _seen_for(span: Span) -> str:
    """What the model sees in a span's place. An ellipsis is a part that it sees unchanged."""
    groups = groupby(span.tokens, lambda token: token.seen != token.true)
    return "".join(
        "".join(token.seen.alone() for token in tokens) if is_changed else "…"
        for is_changed, tokens in groups
    )
