"""Each layout, read by the trainer it is for and by our own tools."""

import random
from contextlib import suppress

import numpy as np
import pytest
from support import SAMPLES, load_all, shard_bytes, write

from bert_data import BertDataError, create_pretraining, open_dataset

LAYOUTS = {
    "albert": {"schema": "albert", "objective": "sop"},
    "model-garden": {"schema": "model-garden"},
    "electra": {"masking": "none", "objective": "mlm"},
    "parquet": {"format": "parquet"},
    "parquet mlm": {"format": "parquet", "objective": "mlm"},
    "parquet unmasked": {"format": "parquet", "masking": "none"},
}


@pytest.fixture
def create(tmp_path, sample_vocab):
    def run(name="out", **options):
        options = {"dupe_factor": 1, "num_shards": 2} | options
        create_pretraining(SAMPLES, sample_vocab, tmp_path / name, **options)
        return tmp_path / name

    return run


@pytest.mark.parametrize("layout", ["albert", "model-garden", "electra"])
def test_the_trainers_feature_spec_parses_it(tf, create, layout):
    def fixed(length, *names, dtype=tf.int64):
        return dict.fromkeys(names, tf.io.FixedLenFeature([length], dtype))

    electra = fixed(128, "input_ids", "input_mask", "segment_ids")
    varying = [
        "input_word_ids",
        "input_mask",
        "input_type_ids",
        "masked_lm_positions",
        "masked_lm_ids",
    ]
    spec = {
        "electra": electra,
        "albert": electra
        | fixed(128, "token_boundary")
        | fixed(20, "masked_lm_positions", "masked_lm_ids")
        | fixed(20, "masked_lm_weights", dtype=tf.float32),
        "model-garden": dict.fromkeys(varying, tf.io.VarLenFeature(tf.int64))
        | {"masked_lm_weights": tf.io.VarLenFeature(tf.float32)},
    }[layout] | fixed(1, "next_sentence_labels")
    folder = create(**LAYOUTS[layout])
    [records] = tf.data.TFRecordDataset(sorted(map(str, folder.glob("*.tfrecord")))).batch(10**5)
    assert set(tf.train.Example.FromString(records[0].numpy()).features.feature) == set(spec)
    [ours] = open_dataset(folder).to_tensorflow(
        10**5, shuffle=False, **({"masking": "none"} if layout == "electra" else {})
    )
    for name, tensor in tf.io.parse_example(records, spec).items():
        dense = tf.sparse.to_dense(tensor) if isinstance(tensor, tf.SparseTensor) else tensor
        assert np.array_equal(dense, ours[name])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_our_tools_read_the_same_instances_from_every_layout(cli, create, layout):
    options = LAYOUTS[layout]
    folder = create(**options)
    expected = load_all(
        create("plain", **{k: options[k] for k in options.keys() - {"schema", "format"}})
    )
    for path in folder, folder / "train-*":
        found, data = load_all(path), open_dataset(path)
        assert all(
            np.array_equal(found[name], expected[name])
            for name in found.keys() - {"token_boundary"}
        )
        assert set(expected) - set(found) == (
            {"next_sentence_labels"} if layout == "parquet mlm" else set()
        )
        assert data[-3]["input_ids"].tolist() == expected["input_ids"][-3].tolist()
        assert (data[0].label is None) == (options.get("objective") == "mlm")
        assert "[CLS]" in cli("inspect", path).stdout and "[CLS]" in data._repr_html_()
        assert not cli("stats", path).stderr and "no faults" in cli("validate", path).stdout
        assert len(next(iter(data.to_tensorflow(4)))["input_mask"]) == 4


def test_parquet_is_the_same_on_any_number_of_workers(create):
    one, three = (create(str(n), format="parquet", workers=n) for n in (1, 3))
    assert shard_bytes(one) == shard_bytes(three)


def test_damaged_parquet_is_found_and_crashes_no_reader(cli, create):
    folder = create(format="parquet", max_seq_length=16, objective="mlm")
    shard = folder / "train-00000-of-00002.parquet"
    good, draw = shard.read_bytes(), random.Random(0)
    for at in [*draw.sample(range(len(good)), 20), *range(len(good) - 1500, len(good), 25)]:
        write(shard, good[:at] + bytes([good[at] ^ draw.randrange(1, 256)]) + good[at + 1 :])
        assert shard.name in cli("validate", folder, code=1).stdout
        with suppress(BertDataError):
            data = open_dataset(shard)
            assert data.stats()["instances"] >= len(list(data[:3]))


@pytest.mark.peers
@pytest.mark.parametrize(
    ("objective", "model"), [("nsp", "BertForPreTraining"), ("mlm", "BertForMaskedLM")]
)
def test_a_hugging_face_trainer_takes_a_step_on_parquet(create, tmp_path, objective, model):
    import datasets
    import transformers

    folder = create(format="parquet", objective=objective, eval_fraction=0.2)
    data = datasets.load_dataset(str(folder), cache_dir=tmp_path / "cache")
    assert [len(split) for split in data.values()] == [
        len(open_dataset(folder, s)) for s in ("train", "eval")
    ]
    config = transformers.BertConfig.from_json_file(folder / "bert_config.json")
    config.update({"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 1})
    arguments = transformers.TrainingArguments(
        tmp_path / "model", max_steps=1, use_cpu=True, save_strategy="no"
    )
    trainer = transformers.Trainer(
        getattr(transformers, model)(config), arguments, train_dataset=data["train"]
    )
    chance = np.log(3000) + np.log(2) * (objective == "nsp")
    assert trainer.train().training_loss == pytest.approx(chance, rel=0.03)


@pytest.mark.parametrize("length", [5, 128, 32768])
def test_parquet_has_the_schema_that_pyarrow_would_write(positions, tmp_path, length):
    import pyarrow
    import pyarrow.parquet

    options = {"max_seq_length": length, "dupe_factor": 1 + 40 * (length == 128), "num_shards": 1}
    expected = positions.create(tmp_path / "records", **options)
    positions.create(tmp_path / "table", **options, format="parquet")
    [path] = (tmp_path / "table").glob("*.parquet")
    table = pyarrow.parquet.read_table(path, page_checksum_verification=True)
    table.validate(full=True)
    lists = ["input_ids", "attention_mask", "token_type_ids", "labels"]
    fields = [(name, pyarrow.list_(pyarrow.int32())) for name in lists]
    assert table.schema == pyarrow.schema([*fields, ("next_sentence_label", pyarrow.int32())])
    assert (np.stack(table["input_ids"].to_numpy()) == expected["input_ids"]).all()
    assert (
        table["next_sentence_label"].to_pylist()
        == expected["next_sentence_labels"].ravel().tolist()
    )
