"""Read a folder of JSON Lines and tokenize it to disk with another library, in two processes.

Prints the number of tokens, not counting special ones.
"""

import sys
from pathlib import Path

from tokenizers import Tokenizer


def with_datatrove(parts: Path, tokenizer_file: Path, out: Path) -> int:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    tokenizing = DocumentTokenizer(str(out), str(tokenizer_file), shuffle_documents=False)
    pipeline = [JsonlReader(str(parts)), tokenizing]
    LocalPipelineExecutor(pipeline, tasks=2, workers=2, logging_dir=str(out / "logs")).run()
    tokens = sum(path.stat().st_size // 2 for path in out.glob("*.ds"))
    documents = sum(path.stat().st_size // 8 for path in out.glob("*.ds.index"))
    return tokens - 2 * documents  # [CLS] and [SEP]


def with_datasets(parts: Path, tokenizer_file: Path, out: Path) -> int:
    import pyarrow.compute as pc
    from datasets import Dataset

    tokenizer = Tokenizer.from_file(str(tokenizer_file))

    def tokenize(batch: dict) -> dict:
        encodings = tokenizer.encode_batch_fast(batch["text"], add_special_tokens=False)
        return {"input_ids": [encoding.ids for encoding in encodings]}

    rows = Dataset.from_json(sorted(map(str, parts.iterdir())), cache_dir=str(out))
    ids = rows.map(tokenize, batched=True, num_proc=2, remove_columns=rows.column_names)
    return pc.sum(pc.list_value_length(ids.data["input_ids"])).as_py()


if __name__ == "__main__":
    peer, parts, model, out = sys.argv[1:]
    print(globals()[f"with_{peer}"](Path(parts), Path(model) / "tokenizer.json", Path(out)))
