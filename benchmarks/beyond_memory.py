"""Reading shuffled spans from a token store that is larger than this machine's memory."""

import os
import time
from pathlib import Path

import numpy as np
from measure import machine, print_table

from bert_data.io.files import HashedFile
from bert_data.sampling.batch import Frame
from bert_data.sampling.rows import ROW
from bert_data.store.gathering import gather_in_file_order, in_place
from bert_data.store.token_store import TokenStore
from bert_data.tokenizers.template import Template

_FRAME = Frame(128, Template([2], [3], [3], pad=0))


def compare(scratch: Path) -> None:
    store = TokenStore({"ids": HashedFile(scratch / "ids", "")}, "uint16")
    random = np.random.default_rng(0)
    block = random.integers(5, 30000, 1 << 26, np.uint16)
    with (scratch / "ids").open("wb") as file:
        while file.tell() < 1.1 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())
        # A far larger store would have next to none of any one shard's tokens in the cache.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    mapped = in_place(store, with_words=False)
    ids = mapped.ids

    def gathered(rows):
        spans = rows["starts"].ravel(), rows["lengths"].ravel()
        source, starts = gather_in_file_order(store, *spans, with_words=False)
        rows["starts"] = starts.reshape(-1, 2)
        return source, rows

    def rate(count: int, read) -> float:
        rows = np.zeros(count, ROW)
        rows["starts"] = random.integers(0, len(ids) - 64, (count, 2))
        rows["lengths"] = 60
        _FRAME.assemble(mapped, np.zeros(1, ROW))  # Loads the kernels.
        start = time.perf_counter()
        _FRAME.assemble(*read(rows))
        return count / (time.perf_counter() - start)

    ordered = rate(100_000, gathered)
    plain = rate(1000, lambda rows: (mapped, rows))
    print_table(
        f"A store of {ids.nbytes / 1e9:.0f} GB with a cold cache, one thread, on {machine()}",
        ["Reads", "Instances a second", "Ratio"],
        [
            ["as they come", f"{plain:,.0f}", 1],
            ["sorted, and asked for ahead", f"{ordered:,.0f}", f"{ordered / plain:.0f}"],
        ],
    )
