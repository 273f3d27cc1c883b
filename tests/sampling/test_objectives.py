"""`sop` and `mlm`, proved on the corpus whose tokens say where they came from."""

import json
import shlex
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support import ENGLISH, ROOT, is_within_sampling_error, load_all, write

from bert_data import BertDataError, UsageError, create_pretraining, open_dataset


def every_id(positions, passes):
    return sorted([*range(positions.FIRST_ID, positions.FIRST_ID + positions.size)] * passes)


def test_sop_pairs_are_consecutive_and_swapped_half_of_the_time(positions, tmp_path):
    batch = positions.create(tmp_path, objective="sop", dupe_factor=30)
    labels = batch["next_sentence_labels"][:, 0]
    assert is_within_sampling_error(labels.sum(), len(labels), 0.5)
    for pair, label in zip(positions.segments(batch), labels, strict=True):
        first, second = pair[::-1] if label else pair
        assert all(map(positions.is_stretch_of_one_document, pair))
        assert positions.document_of[first[0]] == positions.document_of[second[0]]
        assert (
            second[0] == first[-1] + 1 if len(first) + len(second) < 125 else second[0] > first[-1]
        )
    assert {instance.label for instance in open_dataset(tmp_path)[:50]} == {"in order", "swapped"}


@pytest.mark.parametrize("length", [5, 32, 128])
@pytest.mark.parametrize("cross_documents", [False, True])
def test_mlm_emits_every_token_once_a_pass(cli, positions, tmp_path, length, cross_documents):
    options = {"max_seq_length": length, "cross_documents": cross_documents, "dupe_factor": 2}
    batch = positions.create(tmp_path, objective="mlm", **options)
    instances = list(positions.segments(batch))
    assert sorted(np.concatenate([x for each in instances for x in each])) == every_id(positions, 2)
    assert all(positions.is_stretch_of_one_document(x) for each in instances for x in each)
    assert not batch["segment_ids"].any() and not batch["next_sentence_labels"].any()
    stats = open_dataset(tmp_path).stats()
    assert stats["truncated_tokens"] == 0 and stats["label_balance"] is None
    cli("validate", tmp_path)
    cli("validate", tmp_path / "train-*")


def test_mlm_packs_as_many_full_sentences_as_fit(positions, tmp_path):
    ends = np.flatnonzero(positions.ends_sentence)
    for [ids] in positions.segments(positions.create(tmp_path, objective="mlm", dupe_factor=1)):
        last, following = ids[-1], ends[ends > ids[-1]]
        if not positions.ends_sentence[last]:
            assert len(ids) == 126 and not positions.ends_sentence[ids].any()
        elif len(following) and positions.document_of[last + 1] == positions.document_of[last]:
            assert len(ids) + following[0] - last > 126


def test_cross_documents_fills_instances_and_goes_on_after_a_separator(positions, tmp_path):
    batch = positions.create(tmp_path, objective="mlm", cross_documents=True, dupe_factor=1)
    assert (batch["input_mask"].sum(axis=1) < 127).sum() <= 1
    joints = [(a[-1], b[0]) for x in positions.segments(batch) for a, b in pairwise(x)]
    assert len(joints) > 50
    assert all(
        b == a + 1 and positions.document_of[b] != positions.document_of[a] for a, b in joints
    )


def test_cross_documents_stays_within_a_split(positions, tmp_path):
    positions.create(tmp_path, objective="mlm", cross_documents=True, eval_fraction=0.3)
    batches = (load_all(tmp_path, split=split) for split in ("train", "eval"))
    train, held_out = (
        {positions.document_of[x[0]] for each in positions.segments(b) for x in each}
        for b in batches
    )
    assert held_out and not train & held_out


def test_each_objective_stops_only_on_what_harms_it(sample_vocab, tmp_path):
    def create(text, objective, **options):
        corpus, folder = write(tmp_path / "text.txt", text), tmp_path / "out"
        return create_pretraining(
            corpus, sample_vocab, folder, objective=objective, overwrite=True, **options
        )

    one_document = ENGLISH.read_text("utf-8").replace("\n\n", "\n")
    assert (
        create(one_document, "sop")["num_instances"]
        and create(one_document, "mlm")["num_instances"]
    )
    assert create("a b.\n\nc d.\n\ne f.\n", "mlm")["num_instances"] == 30
    with pytest.raises(BertDataError, match="single sentence"):
        create("a b.\n\nc d.\n\ne f.\n", "sop")
    with pytest.raises(BertDataError, match="two tokens"):
        create("a\n\nb\n", "sop", max_single_sentence_rate=1)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"cross_documents": True}, "needs --objective mlm"),
        ({"objective": "mlm", "short_seq_prob": 0.3}, "never shortens"),
        ({"masking": "none", "masked_lm_prob": 0.3}, "no effect"),
        ({"masking": "none", "mask_weights": "w.txt"}, "no effect"),
        ({"max_span_words": 3}, "needs --masking span"),
        ({"mask_token_prob": 0.95}, "shares of one whole"),
        ({"format": "parquet", "schema": "albert"}, "is for TFRecords"),
    ],
)
def test_combinations_that_make_no_sense(positions, tmp_path, options, why):
    with pytest.raises(UsageError, match=why):
        positions.create(tmp_path, **options)


def test_identical_passes_warn(positions, tmp_path, caplog):
    positions.create(tmp_path, objective="mlm", masking="none")
    assert "--dupe-factor 1" in caplog.text


def test_electra_gets_consecutive_segments_as_its_own_script_makes_them(cli, positions, tmp_path):
    options = {"objective": "electra", "masking": "none", "short_seq_prob": 0.05}
    batch = positions.create(tmp_path, **options)
    instances = list(positions.segments(batch))
    assert all(positions.is_stretch_of_one_document(np.concatenate(each)) for each in instances)
    firsts = [part[0] for each in instances for part in each]
    assert (positions.starts_sentence | positions.is_near_a_long_line)[firsts].all()
    pairs = [each for each in instances if len(each) == 2]
    assert 0.5 < len(pairs) / len(instances) < 0.9
    assert 50 < np.median([len(a) for a, b in pairs]) < 75
    assert batch["segment_ids"].any(axis=1).sum() == len(pairs)
    cli("validate", tmp_path)


def test_electras_trainer_finds_and_parses_the_shards_of_its_config(tf, cli, tmp_path):
    """As in its pretrain_data.py, with the --hparams that the summary prints."""
    write(tmp_path / "data" / "en" / "text.txt", ENGLISH.read_bytes())
    config = write(tmp_path / "configs" / "e.toml", (ROOT / "configs" / "electra.toml").read_text())
    hparams = json.loads(shlex.split(cli("run", config).stdout.splitlines()[-1])[-1])
    feature = tf.io.FixedLenFeature([hparams["max_seq_length"]], tf.int64)
    features = dict.fromkeys(["input_ids", "input_mask", "segment_ids"], feature)
    paths = [p for each in hparams["pretrain_tfrecords"].split(",") for p in tf.io.gfile.glob(each)]
    [records] = tf.data.TFRecordDataset(paths).batch(10**4)
    parsed = {name: x.numpy() for name, x in tf.io.parse_example(records, features).items()}
    tokens = Path(hparams["vocab_file"]).read_text("utf-8").split()
    assert (
        len(tokens) == hparams["vocab_size"] and tokens.index("[MASK]") not in parsed["input_ids"]
    )
    assert parsed["segment_ids"].any(axis=1).mean() > 0.5
