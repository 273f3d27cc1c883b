"""Run datatrove's four MinHash stages, as FineWeb did, on a folder of JSON Lines.

Prints the ids of the rows that it removes. With a third argument, `whole`, Gopher's repetition
filter runs first, and the rows that stay are written.
"""

import json
import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.filters import GopherRepetitionFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def removed_ids(parts: str, out: Path, is_whole: bool) -> list[int]:
    signatures, buckets, clusters, removed, filtered, kept = (str(out / it) for it in "sbcrfk")
    listing = JsonlWriter(removed, compression=None)
    first, last = [JsonlReader(parts)], [JsonlReader(filtered if is_whole else parts)]
    last.append(minhash.MinhashDedupFilter(clusters, listing))
    if is_whole:
        first += [GopherRepetitionFilter(), JsonlWriter(filtered, compression=None)]
        last.append(JsonlWriter(kept, compression=None))
    stages = [
        ([*first, minhash.MinhashDedupSignature(signatures)], 2),
        ([minhash.MinhashDedupBuckets(signatures, buckets)], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(buckets, clusters)], 1),
        (last, 2),
    ]
    for number, (pipeline, tasks) in enumerate(stages):
        logs = str(out / f"logs{number}")
        LocalPipelineExecutor(pipeline, tasks=tasks, workers=2, logging_dir=logs).run()
    lines = (line for path in Path(removed).glob("*") for line in path.read_bytes().splitlines())
    return [int(json.loads(line)["id"]) for line in lines]


if __name__ == "__main__":
    print(removed_ids(sys.argv[1], Path(sys.argv[2]), sys.argv[3:] == ["whole"]))
