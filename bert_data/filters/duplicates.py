"""Documents whose text repeats an earlier one's. They are found by their hashes."""

from functools import partial
from pathlib import Path

import numpy as np

from bert_data.arrays import Array, windows
from bert_data.filters.chain import Filter, FilterChain, Judge
from bert_data.filters.log import Cause, new_drops
from bert_data.filters.matching import Matches, match_keys
from bert_data.filters.resplit_keys import ResplitKeys
from bert_data.native.hashing import hash_slices
from bert_data.store.text_hashes import is_of_ids
from bert_data.store.view import Part, StoreView

DUPLICATE = Cause("duplicate", "equals an earlier document", "--drop-duplicates")


class Duplicates(Filter):
    always_runs = True  # The summary counts duplicates even if they stay.

    def apply(self, chain: FilterChain) -> None:
        chain.duplicates = find_duplicates(chain)


def find_duplicates(chain: FilterChain) -> int:
    """Count the documents that equal an earlier one, and drop them if either option asks."""
    job, view = chain.job, chain.view
    is_dropping = chain.settings.drop_duplicates or chain.settings.drop_near_duplicates
    matches = match_keys(job, "documents", view, _text_keys, view.size.documents)
    judges: list[Judge] = [partial(_repeats, matches)]
    if is_dropping and chain.store_tokenizer:
        find_keys = partial(
            ResplitKeys.find_keys, ResplitKeys.from_tokenizer(chain.store_tokenizer)
        )
        by_tokens = match_keys(job, "tokens", view, find_keys, view.size.documents)
        judges.append(partial(_repeats, by_tokens))
    if any(is_of_ids(part.text_hashes()).any() for part in view.parts):
        find_keys = partial(_id_keys, chain.unknown_id)
        by_ids = match_keys(job, "ids", view, find_keys, view.size.documents)
        judges.append(partial(_find_repeats_without_text, view, by_ids))
    judge, count = judges[0], matches.repeats
    if len(judges) > 1:
        judge = partial(_merge_drops, judges)
        count = sum(job.run("Counting duplicates", partial(_count, judge), view.parts))
    if is_dropping:
        chain.drop("Dropping duplicates", [DUPLICATE], judge)
    return count


def _text_keys(part: Part) -> tuple[Array, Array]:
    hashes = part.text_hashes()
    places = np.flatnonzero(part.is_chosen() & ~is_of_ids(hashes))
    # The lowest bit is the same in all, and keys must be random.
    return hashes[places] >> np.uint64(1), part.first + places


def _repeats(matches: Matches, part: Part) -> Array:
    repeats = matches.repeats_within(part.index)
    return new_drops(repeats["number"], like=repeats["first"])


# A store of format 2 has no hashes of its text, so its documents can only be compared by their ids.


def _id_keys(unknown_id: int | None, part: Part) -> tuple[Array, Array]:
    """A key for each document without an [UNK], which may have stood for anything."""
    text, is_known = part.open(), part.is_chosen()
    bounds = text.token_bounds(part.documents)
    start = bounds[0]
    for ids in windows(text.ids[start : bounds[-1]]):
        unknown = start + np.flatnonzero(ids == unknown_id)
        is_known[np.searchsorted(bounds, unknown, side="right") - 1] = False
        start += len(ids)
    return hash_slices(text.ids, bounds)[is_known], part.first + np.flatnonzero(is_known)


def _find_repeats_without_text(view: StoreView, by_ids: Matches, part: Part) -> Array:
    drops = _repeats(by_ids, part)
    return drops[is_of_ids(view.text_hashes(drops["document"]) | view.text_hashes(drops["like"]))]


def _merge_drops(judges: list[Judge], part: Part) -> Array:
    """One drop for each document that any of `judges` drops."""
    drops = np.concatenate([find_drops(part) for find_drops in judges])
    return drops[np.unique(drops["document"], return_index=True)[1]]


def _count(judge: Judge, part: Part, path: Path) -> int:
    return len(judge(part))


FILTER = Duplicates()
