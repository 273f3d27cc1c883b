"""The languages in a sample of each source, for the report, where reading did not look for them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bert_data.engine.job import Job
from bert_data.readers.documents import with_line_ends
from bert_data.readers.languages import identify_language
from bert_data.readers.notes import Amount, SelectionCounts
from bert_data.store.view import StoreView

_DOCUMENTS = 200
_BYTES_OF_EACH = 1 << 13


def sample_languages(job: Job, view: StoreView, counts: Sequence[SelectionCounts]) -> None:
    """Fill in the counts of each source that lacks them for some of its text.

    The view must have its text.
    """
    lacking = [
        n for n, it in enumerate(counts) if it.share_with_languages < 1 and not it.sampled_languages
    ]
    views = [view.of_source(source) for source in lacking]
    for source, found in zip(lacking, job.run("Sampling languages", _sample, views), strict=True):
        counts[source].sampled_languages = found


def _sample(view: StoreView, path: Path) -> dict[str, Amount]:
    found: dict[str, Amount] = {}
    if not view.parts:
        return found
    first, count = view.parts[0].first, view.size.documents
    for text in view.texts(np.arange(first, first + count, -(-count // _DOCUMENTS))):
        start = with_line_ends(text[:_BYTES_OF_EACH].tobytes()).decode(errors="ignore")
        found.setdefault(identify_language(start).language, Amount()).add(Amount(1, len(text)))
    return dict(sorted(found.items()))
