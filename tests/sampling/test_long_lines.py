"""Pairs lose no more of lines that are paragraphs than of lines that are sentences."""

import numpy as np
import pytest
from multilingual import write_documents
from support import SAMPLES, load_all, true_ids

from bert_data import FullTokenizer, create_pretraining

DOCUMENTS = [
    document.split("\n")
    for path in SAMPLES
    for document in path.read_text("utf-8").strip().split("\n\n")
]


def with_lines_of(count, path):
    joined = [[" ".join(it[n : n + count]) for n in range(0, len(it), count)] for it in DOCUMENTS]
    return write_documents(path, joined)


@pytest.mark.parametrize("objective", ["nsp", "sop", "electra"])
@pytest.mark.parametrize("sentences", [5, 12])
def test_long_lines_lose_no_more_than_split_text(sample_vocab, tmp_path, objective, sentences):
    def counts(count):
        text, folder = with_lines_of(count, tmp_path / "text"), tmp_path / str(count)
        options = {"objective": objective, "max_single_sentence_rate": 1}
        return create_pretraining(text, sample_vocab, folder, **options)["splits"]["train"]

    split, joined = counts(1), counts(sentences)
    assert joined["truncated_tokens"] < split["truncated_tokens"] / 2
    assert joined["label_1"] <= 0.62 * joined["instances"]
    assert joined["tokens"] / joined["instances"] > 0.9 * split["tokens"] / split["instances"]


def test_a_long_line_is_cut_at_its_stops(sample_vocab, tmp_path):
    create_pretraining(with_lines_of(5, tmp_path / "text"), sample_vocab, tmp_path / "out")
    batch = load_all(tmp_path / "out")
    last_of_a = true_ids(batch)[
        np.arange(len(batch["input_ids"])), batch["segment_ids"].argmax(1) - 2
    ]
    stops = FullTokenizer(sample_vocab).convert_tokens_to_ids([*".?"])
    assert np.isin(last_of_a, stops).mean() > 0.9


@pytest.mark.parametrize("objective", ["nsp", "sop", "electra"])
def test_a_pass_over_lines_with_no_stops_has_every_token_once(positions, tmp_path, objective):
    text = positions.text.read_text().strip()
    halves = ([lines[:3], lines[3:]] for lines in (it.split("\n") for it in text.split("\n\n")))
    long_ones = [[*filter(None, map(" ".join, each))] for each in halves]
    long_ones = [each for each in long_ones if len(" ".join(each).split()) > 130]
    options = {"objective": objective, "dupe_factor": 1, "masking": "none"}
    path = write_documents(tmp_path / "text", long_ones)
    create_pretraining(path, positions.vocab, tmp_path / "out", **options)
    batch = load_all(tmp_path / "out")
    is_random = batch["next_sentence_labels"][:, 0] * (objective == "nsp")
    rows = zip(positions.segments(batch), is_random, strict=True)
    used = np.concatenate([part for parts, random in rows for part in parts[: 2 - random]])
    tokens = len(path.read_text().split())
    assert len(set(used)) == len(used) > 0.995 * tokens
