"""Are the instances right for a pretrained model? Score it on ours and on those of transformers.

Theirs are the same sentences, put in rows by the model's own tokenizer and masked by the collator.
Needs the packages of `scripts/test --all`. Exits 1 if the accuracies differ by more than three
standard errors.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
import transformers
from score_with_bert import accuracy
from torch.utils.data import DataLoader

import bert_data

LENGTH = 128
BATCH_SIZE = 16


def their_rows(corpus: Path, tokenizer: transformers.PreTrainedTokenizerBase) -> Iterator[dict]:
    """As many of a document's sentences in each row as fit."""
    for document in corpus.read_text("utf-8").strip().split("\n\n"):
        sentences = [f" {line}" for line in document.splitlines()]
        text, length = "", tokenizer.num_special_tokens_to_add()
        for sentence, ids in zip(
            sentences, tokenizer(sentences, add_special_tokens=False).input_ids, strict=True
        ):
            if text and length + len(ids) > LENGTH:
                yield tokenizer(text, truncation=True, max_length=LENGTH)
                text, length = "", tokenizer.num_special_tokens_to_add()
            text, length = text + sentence, length + len(ids)
        yield tokenizer(text, truncation=True, max_length=LENGTH)


@torch.inference_mode()
def score(model: transformers.PreTrainedModel, batches: Iterable[dict]) -> np.ndarray:
    """Each instance's right answers and its questions."""
    answers = []
    for batch in batches:
        logits = model(batch["input_ids"], attention_mask=batch["attention_mask"]).logits
        is_right = logits.argmax(-1) == batch["labels"]
        answers += zip(is_right.sum(1), (batch["labels"] != -100).sum(1), strict=True)
    return np.array(answers, float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="one sentence per line")
    parser.add_argument("model", help="such as FacebookAI/xlm-roberta-base")
    parser.add_argument("--instances", type=int, default=1000)
    asked = parser.parse_args()

    transformers.set_seed(0)
    model = transformers.AutoModelForMaskedLM.from_pretrained(asked.model).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(asked.model)
    rows = random.sample(list(their_rows(asked.corpus, tokenizer)), asked.instances)
    collator = transformers.DataCollatorForLanguageModeling(tokenizer)
    theirs, their_error = accuracy(score(model, DataLoader(rows, BATCH_SIZE, collate_fn=collator)))
    with tempfile.TemporaryDirectory() as folder:
        bert_data.create_pretraining(asked.corpus, asked.model, folder, objective="mlm")
        dataset = bert_data.open_dataset(folder).sample(asked.instances).to_torch()
        ours, our_error = accuracy(score(model, DataLoader(dataset, BATCH_SIZE)))
    distance = abs(ours - theirs) / np.hypot(our_error, their_error)
    print(
        f"create-pretraining {ours:.1%} ± {our_error:.1%}, transformers {theirs:.1%} ± "
        f"{their_error:.1%}; {distance:.1f} standard errors apart"
    )
    sys.exit(0 if distance <= 3 else "The accuracies differ by more than sampling error.")


if __name__ == "__main__":
    main()
