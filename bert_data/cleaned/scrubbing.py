"""Changing a record's texts as cleaning changed their sentences."""

import unicodedata
from collections.abc import Container, Iterator, Sequence

from bert_data.config.settings import CorpusSettings
from bert_data.readers.formats.rows import paragraphs_in
from bert_data.readers.known_sentences import key_of
from bert_data.readers.language_selection import judge
from bert_data.readers.line_converter import split_paragraph


def normalize_text(text: str, settings: CorpusSettings) -> str:
    """Return `text` as the first pass reads it: in NFC, and without byte order marks."""
    if text.isascii():
        return text
    text = text if settings.verbatim else text.replace("\ufeff", "")
    return unicodedata.normalize("NFC", text) if settings.composes else text


def unusual_sentence_ends(
    texts: Sequence[str], sentences: Sequence[str], settings: CorpusSettings
) -> Iterator[tuple[str, list[int]]]:
    """The paragraphs that the splitter would not cut into these sentences, each with their ends."""
    paragraphs = [
        normalize_text(paragraph, settings).strip()
        for paragraph in paragraphs_in(texts, verbatim=False)
    ]
    language = settings.language or judge(paragraphs, settings).language
    for paragraph, found in zip(paragraphs, _located(sentences, paragraphs), strict=True):
        lines = "".join(f"{paragraph[start:stop]}\n" for start, stop in found)
        if split_paragraph(paragraph, language) != lines.encode():
            yield key_of(paragraph, language), [stop for _, stop in found]


def with_only(
    texts: Sequence[str], sentences: Sequence[str], kept: Container[str], settings: CorpusSettings
) -> list[str]:
    """The texts that have these `sentences`, without those that are not `kept`.

    Where some go, the widest of the gaps around them stays, so that paragraphs still end there.
    """
    results = []
    tidy_texts = [normalize_text(text, settings) for text in texts]
    for text, tidy, found in zip(texts, tidy_texts, _located(sentences, tidy_texts), strict=True):
        pieces: list[str] = []
        gaps: list[str] = []  # since the last sentence that stays
        position = 0
        for start, stop in found:
            gaps.append(tidy[position:start])
            if tidy[start:stop] in kept:
                widest = max(gaps, key=lambda gap: (gap.count("\n"), len(gap)))
                pieces += widest if pieces else gaps[0], tidy[start:stop]
                gaps.clear()
            position = stop
        is_whole = len(pieces) == 2 * len(found)
        results.append(text if is_whole else "".join(pieces) + (tidy[position:] if pieces else ""))
    return results


def _located(sentences: Sequence[str], texts: Sequence[str]) -> Iterator[list[tuple[int, int]]]:
    """For each text, where its sentences start and stop. Only whitespace lies between them."""
    number = 0
    for text in texts:
        found, stop = [], 0
        while number < len(sentences) and (start := text.find(sentences[number], stop)) >= 0:
            stop = start + len(sentences[number])
            found.append((start, stop))
            number += 1
        yield found
