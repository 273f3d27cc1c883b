"""A model's masked-LM loss with an extended vocabulary, before any training, for each way to start.

    python scripts/score_new_tokens.py held-out.txt FacebookAI/roberta-base korean-vocab

Every way gets the same rows and masks, which are those of `bert-data train`.
"""

import argparse
import tempfile

import torch
import transformers

import bert_data

LENGTH, BATCH_SIZE = 128, 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "text", "model", "vocab":
        parser.add_argument(name)
    parser.add_argument("--batches", type=int, default=3)
    asked = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/store"
        bert_data.encode(asked.text, asked.vocab, store)
        stream = bert_data.open_stream(
            store, max_seq_length=LENGTH, masking="whole-word", pack=False
        )
        rows = torch.utils.data.Subset(stream.to_torch(), range(asked.batches * BATCH_SIZE))
        batches = list(torch.utils.data.DataLoader(rows, BATCH_SIZE))
    size = len(bert_data.load_tokenizer(asked.vocab).vocab)

    starts = {
        "the mean of the old pieces": lambda model: bert_data.extend_embeddings(model, asked.vocab),
        "transformers' default": lambda model: model.resize_token_embeddings(size),
        "random": lambda model: model.resize_token_embeddings(size, mean_resizing=False),
    }
    for name, start in starts.items():
        transformers.set_seed(0)
        model = transformers.AutoModelForMaskedLM.from_pretrained(asked.model)
        start(model)
        with torch.no_grad():
            losses = [model(**batch).loss.item() for batch in batches]
        print(
            f"{name}: {sum(losses) / len(losses):.2f} ({', '.join(f'{it:.2f}' for it in losses)})"
        )


if __name__ == "__main__":
    main()
