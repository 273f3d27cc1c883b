"""The join on disk, against a dictionary."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bert_data.filters.log import DROP, NOBODY, join_drops, new_drops
from bert_data.filters.matching import Matches, match_bucket, write_keys
from bert_data.io.files import HashedFile


@given(
    ranges=st.lists(st.lists(st.integers(0, 12), max_size=12), min_size=1, max_size=4),
    parts=st.integers(1, 4),
    least=st.integers(2, 4),
)
def test_every_common_key_is_found_with_its_first(tmp_path, ranges, parts, least):
    keys = [key for each in ranges for key in each]
    firsts = np.cumsum([0, *map(len, ranges)])
    key_files = [HashedFile(tmp_path / f"keys{n}", "") for n in range(len(ranges))]
    for file, each, first in zip(key_files, ranges, firsts, strict=False):
        write_keys(file.path, np.array(each, np.uint64), first + np.arange(len(each)), parts)
    matches = Matches([match_bucket(key_files, least, n, tmp_path / f"{n}") for n in range(parts)])

    counts = Counter(keys)
    expected = [(n, keys.index(key)) for n, key in enumerate(keys) if counts[key] >= least]
    found = [sorted(matches.within(index).tolist()) for index in range(len(ranges))]
    assert [match for each in found for match in each] == expected
    assert matches.repeats == sum(n != first for n, first in expected)


def test_a_chain_of_likenesses_ends_at_the_document_that_stays(tmp_path):
    ranges = [([1, 2, 3], [0, 1, 2]), ([], []), ([7, 8, 9], [3, 6, 7])]
    files = [HashedFile(tmp_path / str(n), "") for n in range(len(ranges))]
    for file, (documents, like) in zip(files, ranges, strict=True):
        new_drops(documents, like=like).tofile(file.path)
    join_drops(files, tmp_path / "all")
    likes = np.fromfile(tmp_path / "all", DROP)["like"].tolist()
    assert likes == [0, 0, 0, 0, 6, 0] and NOBODY not in likes
