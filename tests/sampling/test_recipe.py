"""What the instances are, proved on a corpus whose tokens say where they came from."""

import json

import numpy as np
import pytest
from support import (
    SAMPLES,
    contents,
    is_within_sampling_error,
    load_all,
    shard_bytes,
    true_ids,
    write,
)

from bert_data import create_pretraining
from bert_data.sampling import plan, planning
from bert_data.sampling import plan as plan_module


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recipe")


@pytest.fixture(scope="module")
def batch(positions, folder):
    return positions.create(folder, dupe_factor=30, num_shards=4)


def test_label_0_is_the_next_text_and_label_1_another_document(positions, batch):
    labels = batch["next_sentence_labels"][:, 0]
    assert 0.5 < labels.mean() < 0.65
    for (a, b), label in zip(positions.segments(batch), labels, strict=True):
        assert positions.is_stretch_of_one_document(a) and positions.is_stretch_of_one_document(b)
        assert (positions.document_of[a[0]] != positions.document_of[b[0]]) == label
        assert label or b[0] > a[-1]
        if len(a) + len(b) < 125:  # Nothing was trimmed.
            assert label or b[0] == a[-1] + 1
            for part in (it for it in (a, b) if not positions.is_near_a_long_line[it[0]]):
                assert positions.starts_sentence[part[0]] and positions.ends_sentence[part[-1]]


def test_without_trimming_a_pass_uses_every_token_once(positions, tmp_path):
    batch = positions.create(tmp_path, max_seq_length=4096, dupe_factor=1, short_seq_prob=0)
    pairs = zip(positions.segments(batch), batch["next_sentence_labels"][:, 0], strict=True)
    used = np.concatenate([part for (a, b), label in pairs for part in ([a] if label else [a, b])])
    assert sorted(used) == list(range(positions.FIRST_ID, positions.FIRST_ID + positions.size))
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["splits"]["train"]["truncated_tokens"] == 0


def test_masks_and_segments_frame_the_text(positions, batch):
    rows = zip(positions.segments(batch), batch["input_mask"], batch["segment_ids"], strict=True)
    for (a, b), mask, segments in rows:
        padding = [0] * (125 - len(a) - len(b))
        assert mask.tolist() == [1] * (len(a) + len(b) + 3) + padding
        assert segments.tolist() == [0] * (len(a) + 2) + [1] * (len(b) + 1) + padding
    assert (batch["input_ids"][batch["input_mask"] == 0] == positions.PAD).all()


def test_the_shares_are_80_10_10(positions, batch):
    rows, slots = np.nonzero(batch["masked_lm_weights"])
    shown = batch["input_ids"][rows, batch["masked_lm_positions"][rows, slots]]
    true = batch["masked_lm_ids"][rows, slots]
    random = shown[(shown != positions.MASK) & (shown != true)]
    assert is_within_sampling_error((shown == positions.MASK).sum(), len(shown), 0.8)
    assert is_within_sampling_error((shown == true).sum(), len(shown), 0.1)
    assert is_within_sampling_error(len(random), len(shown), 0.1)
    assert true.min() >= positions.FIRST_ID and random.min() >= positions.FIRST_ID
    first_half = (random < positions.FIRST_ID + positions.size / 2).sum()
    assert is_within_sampling_error(first_half, len(random), 0.5)


def test_15_percent_are_predicted_in_ascending_positions(batch):
    for mask, where, weights in zip(
        batch["input_mask"], batch["masked_lm_positions"], batch["masked_lm_weights"], strict=True
    ):
        count = max(1, round(mask.sum() * 0.15))
        assert weights.tolist() == [1] * count + [0] * (20 - count)
        assert (np.diff(where[:count]) > 0).all() and not where[count:].any()


@pytest.mark.parametrize(("length", "probability", "cap"), [(512, 0.15, 77), (100, 0.07, 7)])
def test_the_cap_follows_the_length(positions, tmp_path, length, probability, cap):
    batch = positions.create(tmp_path, max_seq_length=length, masked_lm_prob=probability)
    assert batch["masked_lm_ids"].shape[1] == batch["masked_lm_weights"].sum(axis=1).max() == cap


def test_the_shuffle_is_global(positions, batch):
    documents = positions.document_of[true_ids(batch)[:, 1]]
    chance = ((np.bincount(documents) / len(documents)) ** 2).sum()
    assert is_within_sampling_error((np.diff(documents) == 0).sum(), len(documents), chance)
    assert abs(np.corrcoef(documents, np.arange(len(documents)))[0, 1]) < 0.05


def test_how_the_plan_is_cut_changes_nothing(positions, folder, batch, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "MAX_ROWS_IN_MEMORY", 200)
    monkeypatch.setattr(planning, "MAX_ROWS_IN_MEMORY", 200)
    monkeypatch.setattr(plan_module, "MAX_OPEN_FILES", 3)
    monkeypatch.setattr(planning, "_MIN_TASK_SIZE", 1)
    positions.create(tmp_path / "same", dupe_factor=30, num_shards=4)
    assert shard_bytes(tmp_path / "same") == shard_bytes(folder)
    positions.create(tmp_path / "one", dupe_factor=30, num_shards=1)
    assert [*shard_bytes(tmp_path / "one").values()] == [b"".join(shard_bytes(folder).values())]


def test_one_worker_and_several_write_the_same_bytes(tmp_path, sample_vocab):
    corpus = write(tmp_path / "large.txt", b"\n".join(path.read_bytes() for path in SAMPLES * 12))
    for workers in 1, 4:
        create_pretraining(
            corpus, sample_vocab, tmp_path / str(workers), num_shards=5, workers=workers
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "4")


def test_the_bytes_for_a_seed(positions, tmp_path):
    """People rebuild datasets from a seed, so change this only with a line in the changelog."""
    hashes = [
        create_pretraining(positions.text, positions.vocab, tmp_path / str(seed), random_seed=seed)[
            "shards"
        ][0]["xxh3"]
        for seed in (12345, 1)
    ]
    assert hashes[0] == "a360c29497fdd5e7" != hashes[1]


def test_tensorflow_parses_every_shard_as_run_pretraining_does(tf, sample_shards):
    spec = {
        "input_ids": tf.io.FixedLenFeature([128], tf.int64),
        "input_mask": tf.io.FixedLenFeature([128], tf.int64),
        "segment_ids": tf.io.FixedLenFeature([128], tf.int64),
        "masked_lm_positions": tf.io.FixedLenFeature([20], tf.int64),
        "masked_lm_ids": tf.io.FixedLenFeature([20], tf.int64),
        "masked_lm_weights": tf.io.FixedLenFeature([20], tf.float32),
        "next_sentence_labels": tf.io.FixedLenFeature([1], tf.int64),
    }
    records = tf.data.TFRecordDataset(sorted(map(str, sample_shards.glob("*.tfrecord"))))
    [parsed] = records.map(lambda record: tf.io.parse_single_example(record, spec)).batch(10**5)
    ours = load_all(sample_shards)
    assert parsed.keys() == ours.keys()
    assert all(np.array_equal(parsed[name], ours[name]) for name in spec)


@pytest.mark.peers
def test_the_figures_on_wikipedia_are_within_2_percent_of_googles(shared, pretrained, tmp_path):
    vocab = pretrained("google-bert/bert-base-uncased")
    train = create_pretraining(shared("corpora/en.txt"), vocab, tmp_path)["splits"]["train"]
    for shard in tmp_path.glob("*.tfrecord"):
        shard.unlink()
    assert train["instances"] == pytest.approx(1_113_160, rel=0.02)
    assert train["tokens"] / train["instances"] == pytest.approx(117.9, rel=0.02)
    assert train["predictions"] / train["tokens"] == pytest.approx(0.1486, rel=0.02)
    assert train["label_1"] / train["instances"] == pytest.approx(0.541, rel=0.02)
