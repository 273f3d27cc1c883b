"""`open_dataset`, on our shards and on anyone's."""

import gzip
import pickle
import random
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
from reference.tfrecord import field, frame, parse, varint
from support import ENGLISH, load_all, write

from bert_data import BertDataError, UsageError, open_dataset
from bert_data.shards.tfrecord import reader


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 30_011)


@pytest.fixture(params=["with a manifest", "without", "gzip"])
def data(request, sample_shards, tmp_path):
    if request.param == "with a manifest":
        return open_dataset(sample_shards)
    for shard in sample_shards.glob("*.tfrecord"):
        pack = gzip.compress if request.param == "gzip" else bytes
        write(tmp_path / shard.name, pack(shard.read_bytes()))
    write(tmp_path / "an empty shard.tfrecord", "")
    return open_dataset(tmp_path, vocab=sample_shards)


def ids(dataset):
    return [instance["input_ids"].tolist() for instance in dataset]


def test_it_is_a_sequence(data, sample_shards):
    expected = load_all(sample_shards)["input_ids"].tolist()
    assert len(data) == len(expected) and ids(data) == expected
    for index in 0, 15, 16, 700, -1, np.int64(5):
        assert data[index]["input_ids"].tolist() == expected[index]
    for cut in slice(550, 650), slice(None, None, -97), slice(5, 5):
        assert ids(data[cut]) == expected[cut]
    assert ids(data[10::3][2:5]) == expected[10::3][2:5]
    assert data[3] == pickle.loads(pickle.dumps(data))[3] != data[4]
    with pytest.raises(IndexError):
        data[len(data)]


def test_samples_are_seeded(data):
    assert ids(data.sample(20, seed=1)) == ids(data.sample(20, seed=1)) != ids(data.sample(20))
    assert sorted(ids(data[100:160:2].sample(30))) == sorted(ids(data[100:160:2]))
    with pytest.raises(UsageError):
        data[:3].sample(4)


def test_batches(data):
    batches = list(data.batches(100))
    assert [len(batch["input_ids"]) for batch in batches] == [100] * (len(data) // 100) + [
        len(data) % 100
    ]
    assert np.concatenate([batch["input_ids"] for batch in batches]).tolist() == ids(data)
    assert {
        name: array.dtype.name for name, array in batches[0].items() if array.dtype != "int64"
    } == ({"masked_lm_weights": "float32"})
    assert len(list(data.batches(100, drop_remainder=True))) == len(data) // 100


def test_an_instance_decodes_itself(sample_shards):
    vocabulary = (sample_shards / "vocab.txt").read_text("utf-8").split("\n")
    for instance in open_dataset(sample_shards)[:50]:
        assert instance.tokens == [vocabulary[i] for i in instance["input_ids"] if i]
        assert len(instance.predictions) == instance["masked_lm_weights"].sum()
        for position, kind, token, true_token in instance.predictions:
            assert (token, true_token) == (
                instance.tokens[position],
                instance.true_tokens[position],
            )
            assert kind == {true_token: "kept", "[MASK]": "masked"}.get(token, "random")
        assert (instance.label == "random next") == instance["next_sentence_labels"][0]


def test_without_a_vocabulary_ids_are_shown_and_the_mask_is_still_known(sample_shards, tmp_path):
    bare = open_dataset(shutil.copy(next(iter(sorted(sample_shards.glob("train-*")))), tmp_path))
    assert bare[0].tokens[0] == "2"
    assert [p.kind for p in bare[0].predictions] == [
        p.kind for p in open_dataset(sample_shards)[0].predictions
    ]


def test_googles_own_files_open_measure_and_validate(cli, googles_script, sample_vocab, tmp_path):
    vocab, path = sample_vocab / "vocab.txt", tmp_path / "old.tfrecord"
    flags = {"max_seq_length": 64, "max_predictions_per_seq": 11, "do_lower_case": False}
    googles_script(input_file=str(ENGLISH), vocab_file=str(vocab), output_file=str(path), **flags)
    for arguments in [], ["--vocab", vocab]:
        assert "no faults" in cli("validate", path, *arguments).stdout
        result = cli("stats", path, *arguments)
        assert "--max_seq_length=64 --max_predictions_per_seq=11" in result.stdout
        assert not result.stderr
    assert "[CLS]" in cli("inspect", tmp_path / "*.tfrecord", "--vocab", vocab).stdout


def in_any_valid_form(example, draw):
    """Shuffled, packed or not or both, in several parts, with fields and features unknown to us."""

    def values(numbers):
        is_float = isinstance(numbers[0], float)
        encoded = [struct.pack("<f", n) if is_float else varint(n % 2**64) for n in numbers]
        cut = draw.randint(0, len(encoded))
        singles = b"".join(bytes([0x0D if is_float else 0x08]) + each for each in encoded[:cut])
        return field(2 if is_float else 3, singles + field(1, b"".join(encoded[cut:])))

    unknown = b"\x78\x05" + field(9, b"?") + b"\x79" + bytes(8) + b"\x7d" + bytes(4)
    entries = [
        [field(1, name.encode()), field(2, values(v) + unknown)] for name, v in example.items()
    ]
    entries.append([field(1, b"input_ids_2"), field(2, field(1, field(1, b"some bytes")))])
    entries = [field(1, b"".join(draw.sample(e, 2))) for e in draw.sample(entries, len(entries))]
    return field(1, b"".join(entries[:3])) + unknown + field(1, b"".join(entries[3:]))


@pytest.mark.kernel
def test_any_valid_example_is_parsed(sample_shards, tmp_path):
    draw = random.Random(0)
    examples = [
        {n: a.tolist() for n, a in each.items()} for each in open_dataset(sample_shards)[:60]
    ]
    examples[1]["input_ids"][:2] = [-1, 2**62 + 1]
    records = [in_any_valid_form(example, draw) for example in examples]
    data = open_dataset(write(tmp_path / "odd", b"".join(map(frame, records))))
    assert [{name: a.tolist() for name, a in each.items()} for each in data] == examples
    assert [parse(record) for record in records] == [e | {"input_ids_2": []} for e in examples]


def test_those_odd_examples_are_valid_to_tensorflow(tf):
    record = in_any_valid_form({"a": [-1, 300, 2], "b": [0.5, 1.0]}, random.Random(0))
    found = tf.train.Example.FromString(record).features.feature
    assert (found["a"].int64_list.value, found["b"].float_list.value) == ([-1, 300, 2], [0.5, 1.0])


def test_other_files_are_refused(tmp_path):
    other = frame(field(1, field(1, field(1, b"image") + field(2, b""))))
    for content, message in [(other, "no input_ids"), (b"plain text " * 9, "not be a TFRecord")]:
        with pytest.raises(BertDataError, match=message):
            open_dataset(write(tmp_path / "file", content))[0]


def test_reading_needs_no_tensorflow(sample_shards):
    code = "import sys, bert_data; bert_data.open_dataset(sys.argv[1]).stats()._repr_html_();"
    code += "assert not {'tensorflow', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code, sample_shards], check=True)
