"""Instances as HTML: running text, with a tile behind each piece and predictions in colour."""

import html
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

from bert_data.inspection.added_spaces import UNSPACED_SCRIPTS
from bert_data.inspection.instance_view import ShownInstance
from bert_data.inspection.markup import escaped
from bert_data.inspection.running_text import Span, Token

_CONTINUES_WORD = regex.compile(rf"(?![{UNSPACED_SCRIPTS}])\w")
_LEGEND = (
    '<div class="bd-legend">'
    '<span><mark class="bd-piece bd-masked">masked</mark></span> '
    '<span><mark class="bd-piece bd-random">replaced</mark>'
    '<sup class="bd-seen">by this, at random</sup></span> '
    '<span><mark class="bd-piece bd-kept">kept</mark></span> '
    "<small>The text is the true one. Hover over a piece for its token and id.</small></div>"
)


def instances_as_html(titled: Iterable[tuple[str, ShownInstance]]) -> str:
    """HTML for some instances, each under its title, with a legend if any is masked."""
    titled = list(titled)
    has_predictions = any(instance.has_predictions for _, instance in titled)
    return "".join(_instance(*each) for each in titled) + (_LEGEND if has_predictions else "")


def _instance(title: str, instance: ShownInstance) -> str:
    header = [f"<b>{escaped(title)}</b>" if title else ""]
    header += [f'<span class="bd-label">{instance.label}</span>' if instance.label else ""]
    header += [f"<small>{instance.counts}</small>"]
    texts = ["".join(_text(spans)) for spans in instance.segments.values()]
    if texts and instance.padding:
        texts[-1] += f' <span class="bd-special" dir="ltr">+ {instance.padding} padding</span>'
    rows = (
        f'<div class="bd-segment"><b>{name}</b><div dir="{_direction(spans)}">{text}</div></div>'
        for (name, spans), text in zip(instance.segments.items(), texts, strict=True)
    )
    footer = f"<small>{escaped(instance.origins_line)}</small>" if instance.origins else ""
    return f"<section><header>{' '.join(header)}</header>{''.join(rows)}{footer}</section>"


def _direction(spans: Iterable[Span]) -> str:
    """That of most letters. A browser goes by the first, but a segment may start at any word."""
    text = "".join(span.text for span in spans if not span.is_special)
    classes = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if classes["R"] + classes["AL"] > classes["L"] else "ltr"


def _text(spans: Sequence[Span]) -> Iterator[str]:
    """The spans, with each random token after its word: inside, it would part joined letters."""
    replacements: list[str] = []
    for span in spans:
        if not _CONTINUES_WORD.match(span.text):
            yield from replacements
            replacements.clear()
        yield _span(span)
        replacements += [_replacement(token) for token in span.tokens if token.kind == "random"]
    yield from replacements


def _span(span: Span) -> str:
    text = html.escape(span.text).replace("\n", "<br>")
    if not span.tokens:
        return text
    # A <mark> still shows where a viewer drops the style sheet.
    tag, classes = ("mark", f"bd-piece bd-{span.kind}") if span.kind else ("span", "bd-piece")
    attributes = (
        f'class="{classes} bd-special" dir="ltr"' if span.is_special else f'class="{classes}"'
    )
    if span.parts > 1:
        attributes += f' style="--parts: {span.parts}"'
    title = "&#10;".join(map(_description, span.tokens))
    return f'<{tag} {attributes} title="{title}">{text}</{tag}>'


def _replacement(token: Token) -> str:
    text = html.escape(token.seen.alone())
    return f'<sup class="bd-seen" dir="auto" title="{_description(token)}">{text}</sup>'


def _description(token: Token) -> str:
    """What hovering tells of a token, such as `Ġcat (id 4758), masked`."""
    true, seen = (f"{piece.name} (id {piece.id})" for piece in (token.true, token.seen))
    fate = f"replaced by {seen}" if token.kind == "random" else token.kind
    return escaped(f"{true}, {fate}" if fate else true)
