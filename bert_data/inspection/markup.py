"""Building blocks of the HTML views: sections, lists, bars and SVG plots.

Every string from the data goes through `escaped`. The plots take the page's text colour, so they
suit light and dark themes.
"""

import html
import math
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from itertools import pairwise

from bert_data.display import printable

# The size of a plot, and the edges of its data area.
_WIDTH, _HEIGHT = 400, 150
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 388, 8, 128

SERIES = 8  # the colours that the style sheet has for `stacked_steps`


def escaped(text: str) -> str:
    return html.escape(printable(text))


def styled(body: str) -> str:
    """Wrap HTML in our style sheet."""
    # Without these classes, Jupyter would typeset the text between two dollar signs.
    return (
        f'<style>{_css()}</style><div class="bert-data tex2jax_ignore mathjax_ignore">{body}</div>'
    )


def section(title: str, note: str, body: str) -> str:
    return f"<section>{heading(title, note)}{body}</section>"


def heading(title: str, note: str) -> str:
    return f"<header><b>{escaped(title)}</b> <small>{escaped(note)}</small></header>"


def side_by_side(parts: Iterable[str]) -> str:
    return f'<div class="bd-plots">{"".join(parts)}</div>'


def definitions(facts: Iterable[tuple[str, str]]) -> str:
    rows = (f"<dt>{escaped(name)}</dt><dd>{escaped(value)}</dd>" for name, value in facts)
    return f"<dl>{''.join(rows)}</dl>"


def bars(rows: Iterable[tuple[str, float, str]]) -> str:
    """A bar chart of (name, share, colour) rows."""
    cells = (
        f'<dt>{escaped(name)}</dt><dd><span class="bd-bar bd-{colour}" style="width: {share:.1%}">'
        f"</span></dd><dd>{share:.1%}</dd>"
        for name, share, colour in rows
    )
    return f'<dl class="bd-bars">{"".join(cells)}</dl>'


def histogram(bins: Sequence[tuple[int, int, int]]) -> str:
    """A plot of the instances' lengths."""
    longest = bins[-1][1]
    ticks = sorted({longest * quarter // 4 for quarter in range(5)})
    marks = [_tick(_x(tick / longest), str(tick)) for tick in ticks]
    return _figure("Histogram of instance lengths", _columns(bins) + marks)


def doubling_histogram(bins: Sequence[tuple[int, int, int]]) -> str:
    """A plot of the documents' lengths, in bins that are each twice as wide as the last."""
    step = (_RIGHT - _LEFT) / len(bins)
    labelled = range(0, len(bins), 1 + len(bins) // 8)
    marks = [_tick(_LEFT + index * step, f"{bins[index][0]:,}") for index in labelled]
    return _figure("Histogram of document lengths", _columns(bins) + marks)


def rank_curve(points: Sequence[Sequence[int]]) -> str:
    """A log-log plot of token frequency against rank."""
    ranks, uses = math.log10(points[-1][0]) or 1, math.log10(points[0][1]) or 1

    def x(rank: float) -> float:
        return _x(math.log10(rank) / ranks)

    def y(count: float) -> float:
        return _y(math.log10(count) / uses)

    marks = [_gridline(y(10**n), _power(n)) for n in range(0, int(uses) + 1, 1 + int(uses) // 6)]
    marks += [_tick(x(10**n), _power(n)) for n in range(int(ranks) + 1)]
    line = " ".join(f"{x(rank):.1f},{y(count):.1f}" for rank, count in points)
    return _figure("Uses of each token against its rank", [*marks, f'<polyline points="{line}"/>'])


def timeline(
    description: str,
    bounds: Sequence[int],
    values: Sequence[Sequence[float]],
    top: float,
    form: str,
) -> str:
    """A line over some phases, each with its first and last value. `form` formats a value."""
    points = (
        f"{_x(bound / bounds[-1]):.1f},{_y(value / top):.1f}"
        for ends, pair in zip(pairwise(bounds), values, strict=True)
        for bound, value in zip(ends, pair, strict=True)
    )
    line = f'<polyline points="{" ".join(points)}"/>'
    return _figure(description, [*_quarters(top, form), *_phase_marks(bounds), line])


def stacked_steps(
    description: str, bounds: Sequence[int], series: Sequence[tuple[str, Sequence[float]]]
) -> str:
    """Named shares that add up to 1 in each of some phases, stacked, with a legend."""
    marks = _quarters(1, "{:.0%}")
    for phase, (start, stop) in enumerate(pairwise(_x(it / bounds[-1]) for it in bounds)):
        top = 1.0
        for colour, (name, shares) in enumerate(series):
            if share := shares[phase]:
                marks.append(
                    f'<rect class="bd-series-{colour}" x="{start:.1f}" y="{_y(top):.1f}" '
                    f'width="{stop - start:.1f}" height="{share * (_BOTTOM - _TOP):.1f}">'
                    f"<title>{escaped(name)}: {share:.1%} of phase {phase + 1}</title></rect>"
                )
                top -= share
    keys = (
        f'<span><i class="bd-key bd-series-{colour}"></i><bdi>{escaped(name)}</bdi></span>'
        for colour, (name, _) in enumerate(series)
    )
    legend = f'<div class="bd-legend">{" ".join(keys)}</div>'
    return _figure(description, marks + _phase_marks(bounds)) + legend


@cache
def _css() -> str:
    return resources.files("bert_data.inspection").joinpath("views.css").read_text("utf-8")


def _columns(bins: Sequence[tuple[int, int, int]]) -> list[str]:
    """The bars of a histogram, on a square-root scale since one bin may dwarf the rest."""
    total = sum(count for _, _, count in bins) or 1
    tallest = max(count for _, _, count in bins) / total or 1
    step = (_RIGHT - _LEFT) / len(bins)

    def y(share: float) -> float:
        return _y(math.sqrt(share / tallest))

    marks = [_gridline(y(s), f"{s:.0%}") for s in (0.01, 0.1, 0.25, 0.5, 1) if s <= tallest]
    for index, (low, high, count) in enumerate(bins):
        top = y(count / total)
        marks.append(
            f'<rect x="{_LEFT + index * step:.1f}" y="{top:.1f}" width="{step - 1:.1f}" '
            f'height="{_BOTTOM - top:.1f}"><title>{low} to {high}: {count:,}</title></rect>'
        )
    return marks


def _x(fraction: float) -> float:
    return _LEFT + fraction * (_RIGHT - _LEFT)


def _y(fraction: float) -> float:
    return _BOTTOM - fraction * (_BOTTOM - _TOP)


def _quarters(top: float, form: str) -> list[str]:
    return [_gridline(_y(quarter / 4), form.format(top * quarter / 4)) for quarter in range(5)]


def _phase_marks(bounds: Sequence[int]) -> list[str]:
    """A rule between each two phases, and ticks at round numbers."""
    total = bounds[-1]
    rules = [
        f'<line class="bd-boundary" x1="{x:.1f}" x2="{x:.1f}" y1="{_TOP}" y2="{_BOTTOM + 4}"/>'
        for x in (_x(bound / total) for bound in bounds[1:-1])
    ]
    unit = 10 ** (len(str(total)) - 1)
    step = next(it for it in (unit // 5, unit // 2, unit, 2 * unit) if total <= 6 * it)
    return rules + [_tick(_x(at / total), _rounded(at)) for at in range(0, total + 1, step)]


def _rounded(count: int) -> str:
    """A count of tokens as it is spoken of, such as 1.5B."""
    thousands = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**thousands:g}{['', 'k', 'M', 'B', 'T'][thousands]}"


def _power(exponent: int) -> str:
    return f"{10 ** (exponent % 3)}{['', 'k', 'M', 'G', 'T', 'P'][exponent // 3]}"


def _gridline(y: float, label: str) -> str:
    return (
        f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y:.1f}" y2="{y:.1f}"/>'
        f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{label}</text>'
    )


def _tick(x: float, label: str) -> str:
    return f'<text x="{x:.1f}" y="{_HEIGHT - 6}" text-anchor="middle">{label}</text>'


def _figure(description: str, marks: Sequence[str]) -> str:
    axis = _gridline(_BOTTOM, "")
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escaped(description)}">'
        f"{axis}{''.join(marks)}</svg>"
    )
