"""Does the data teach what Google's does? Score a pretrained BERT on instances of both.

A model pre-trained on Google's recipe should find ours exactly as hard. Needs the packages of
`scripts/test --all`. Exits 1 if an accuracy differs by more than three standard errors.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import BertForPreTraining

import bert_data

MODEL = "google-bert/bert-base-uncased"


def create_both(corpus: Path, scratch: Path) -> dict[str, Path]:
    vocab, google = hf_hub_download(MODEL, "vocab.txt"), scratch / "google.tfrecord"
    bert_data.create_pretraining(corpus, vocab, scratch / "ours", dupe_factor=1, lower_case=True)
    flags = [f"--input_file={corpus}", f"--vocab_file={vocab}", f"--output_file={google}"]
    command = [sys.executable, "-m", "bert.create_pretraining_data", *flags, "--dupe_factor=1"]
    subprocess.run(command, check=True, capture_output=True)
    return {"create-pretraining": scratch / "ours", "Google's script": google}


@torch.inference_mode()
def score(model: BertForPreTraining, dataset: torch.utils.data.Dataset) -> dict[str, np.ndarray]:
    """For each task, each instance's right answers and its questions."""
    words, pairs = [], []
    for batch in torch.utils.data.DataLoader(dataset, batch_size=16):
        labels, is_random = batch.pop("labels"), batch.pop("next_sentence_label")
        encoded, is_asked = model.bert(**batch), labels != -100
        guesses = labels.clone()
        guesses[is_asked] = model.cls.predictions(encoded.last_hidden_state[is_asked]).argmax(-1)
        words += zip(((guesses == labels) & is_asked).sum(1), is_asked.sum(1), strict=True)
        is_right = model.cls.seq_relationship(encoded.pooler_output).argmax(-1) == is_random
        pairs += [(right, 1) for right in is_right.tolist()]
    return {"masked LM": np.array(words, float), "next sentence": np.array(pairs, float)}


def accuracy(answers: np.ndarray) -> tuple[float, float]:
    """With its standard error. Instances are independent; the masks within one are not."""
    right, asked = answers.T
    share = right.sum() / asked.sum()
    return share, np.sqrt(((right - share * asked) ** 2).sum()) / asked.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="English, one sentence per line")
    parser.add_argument("--instances", type=int, default=1000)
    arguments = parser.parse_args()

    model = BertForPreTraining.from_pretrained(MODEL).eval()
    with tempfile.TemporaryDirectory() as scratch:
        scores = {
            name: score(model, bert_data.open_dataset(path).sample(arguments.instances).to_torch())
            for name, path in create_both(arguments.corpus, Path(scratch)).items()
        }
    agree = True
    for task in "masked LM", "next sentence":
        results = {name: accuracy(each[task]) for name, each in scores.items()}
        (ours, our_error), (theirs, their_error) = results.values()
        distance = abs(ours - theirs) / (np.hypot(our_error, their_error) or 1)
        figures = (f"{name} {share:.1%} ± {error:.1%}" for name, (share, error) in results.items())
        print(f"{task}: {', '.join(figures)}; {distance:.1f} standard errors apart")
        agree &= distance <= 3
    sys.exit(0 if agree else "The accuracies differ by more than sampling error.")


if __name__ == "__main__":
    main()
