"""From 1 GB of raw JSON Lines to the first masked batch of tensors, with no model loaded."""

import statistics
import sys
import time
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import machine, print_table, run

_COPIES = 20
_LENGTH, _BATCH_SIZE = 512, 32


def compare(corpus: Path, model: Path, repeats: int, scratch: Path) -> None:
    from raw_input import rows_of, write_json_lines

    raw = write_json_lines(scratch / "raw.jsonl", rows_of(corpus, _COPIES))

    def measure(side: str, text: Path) -> tuple[float, float, float]:
        with TemporaryDirectory(dir=scratch) as out:
            done = run([sys.executable, __file__, side, text, model, out])
        return float(done.output.splitlines()[-1]), done.seconds, done.megabytes

    def ours() -> tuple[float, float, float]:
        return measure("bert_data", raw)

    # The first run fills the kernel cache. The others are before and after the peer's long one.
    runs = [ours() for _ in range(1 + repeats // 2)][1:]
    peer = measure("datasets", raw)
    runs += [ours() for _ in range(repeats - len(runs))]
    medians = tuple(map(statistics.median, zip(*runs, strict=True)))
    sides = {"`encode --verbatim`, then `open_stream`": medians, "`datasets.map`": peer}
    print_table(
        f"{raw.stat().st_size / 1e9:.1f} GB to the first batch, on {machine()}",
        ["Program", "Seconds", "Times as fast", "Whole process", "Times as fast", "Memory, MB"],
        [
            [name, f"{a:.1f}", f"{peer[0] / a:.1f}", f"{b:.1f}", f"{peer[1] / b:.1f}", f"{c:,.0f}"]
            for name, (a, b, c) in sides.items()
        ],
    )


def with_bert_data(raw: str, model: str, out: str) -> tuple:
    from transformers import BertConfig

    import bert_data

    bert_data.encode(raw, model, out, verbatim=True)
    stream = bert_data.open_stream(out, max_seq_length=_LENGTH, tokens=1e9)
    return stream.to_torch(), bert_data.Collator(BertConfig()), False  # It is shuffled already.


def with_datasets(raw: str, model: str, out: str) -> tuple:
    from datasets import Dataset
    from transformers import BertTokenizer, DataCollatorForLanguageModeling

    tokenizer = BertTokenizer.from_pretrained(model)
    collator = DataCollatorForLanguageModeling(tokenizer)

    def to_rows(batch: dict) -> dict:
        """Tokenize and cut to length in one pass, by the library's fastest call."""
        encodings = tokenizer.backend_tokenizer.encode_batch_fast(batch["text"])
        ids = list(chain.from_iterable(encoding.ids for encoding in encodings))
        return {"input_ids": [ids[at - _LENGTH : at] for at in range(_LENGTH, len(ids), _LENGTH)]}

    texts = Dataset.from_json(raw, cache_dir=out)
    rows = texts.map(to_rows, batched=True, num_proc=2, remove_columns=texts.column_names)
    return rows, collator, True


def main(side: str, *paths: str) -> None:
    """Print the seconds to the first batch, less the imports that any training script has."""
    from torch.utils.data import DataLoader
    from transformers import BertConfig, BertTokenizer  # noqa: F401

    start = time.perf_counter()
    dataset, collator, shuffle = globals()[f"with_{side}"](*paths)
    batch = next(iter(DataLoader(dataset, _BATCH_SIZE, shuffle, collate_fn=collator)))
    seconds = time.perf_counter() - start
    predicted = (batch["labels"] != -100).float().mean()
    if batch["input_ids"].shape != (_BATCH_SIZE, _LENGTH) or not 0.13 < predicted < 0.17:
        sys.exit(f"The batch is {batch['input_ids'].shape}, with {predicted:.1%} predicted.")
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
