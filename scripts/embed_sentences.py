"""Embed sentences with all-MiniLM-L6-v2, and print each one's cosine similarity to the first.

Needs `onnxruntime` and `huggingface_hub`, and not `transformers`.
"""

import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import bert_data

MODEL = "Xenova/all-MiniLM-L6-v2"
EXAMPLES = [
    "That is a happy person",
    "That is a happy dog",
    "That is a very happy person",
    "Today is a sunny day",
]


def embed(sentences: list[str]) -> np.ndarray:
    tokenizer = bert_data.FullTokenizer(hf_hub_download(MODEL, "vocab.txt"), do_lower_case=True)
    batch = tokenizer.encode_batch(sentences, max_length=256, truncation=True)
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    [hidden] = model.run(["last_hidden_state"], batch)
    mask = batch["attention_mask"][:, :, None]
    means = (hidden * mask).sum(axis=1) / mask.sum(axis=1)
    return means / np.linalg.norm(means, axis=1, keepdims=True)


if __name__ == "__main__":
    sentences = sys.argv[1:] or EXAMPLES
    vectors = embed(sentences)
    for sentence, similarity in zip(sentences, vectors @ vectors[0], strict=True):
        print(f"{similarity:.6f}  {sentence}")
