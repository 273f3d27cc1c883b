"""`validate` names each fault, and no damage makes any reader crash."""

import gzip
import json
import random
import shutil
from contextlib import suppress

import pytest
from reference.tfrecord import frame, parse, serialize, unframe
from support import SAMPLES, write, write_vocab

from bert_data import BertDataError, create_pretraining, open_dataset
from bert_data.inspection.validation import validate
from bert_data.tokenizers.files.loading import open_tokenizer

pytestmark = pytest.mark.slow

SECOND = "train-00001-of-00003.tfrecord"


@pytest.fixture
def folder(tmp_path, sample_shards):
    return shutil.copytree(sample_shards, tmp_path / "shards")


def test_good_shards_pass(cli, folder):
    write(folder / "bert_config.json", "{}")
    expected = f"{len(open_dataset(folder)):,} records in 3 shards: no faults\n"
    assert cli("validate", folder).stdout == cli("validate", folder / "train-*").stdout == expected


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("fault", ["cut", "data", "length", "missing", "stray", "first record"])
def test_a_damaged_folder(cli, folder, fault, has_manifest):
    shard, data = folder / SECOND, bytearray((folder / SECOND).read_bytes())
    records = list(unframe(bytes(data)))
    third = len(records[0]) + len(records[1]) + 32
    if fault == "cut":
        write(shard, bytes(data[:-7]))
        expected = f"{SECOND}, record {len(records) - 1}: the file ends"
    elif fault in ("data", "length"):
        data[third + (40 if fault == "data" else 1)] ^= 4
        write(shard, bytes(data))
        expected = f"{SECOND}, record 2: its {fault} does not match its checksum"
    elif fault == "missing":
        shard.unlink()
        expected = f"{SECOND}: it is missing"
    elif fault == "stray":
        shutil.copy(shard, folder / "train-00000-of-00001.tfrecord")
        expected = "00001.tfrecord: it is not in the manifest" if has_manifest else "shard counts"
    else:
        write(folder / "train-00000-of-00003.tfrecord", b"\1" + data[1:])
        expected = "00000-of-00003.tfrecord, record 0"
    if not has_manifest:
        (folder / "manifest.json").unlink()
    result = cli("validate", folder, code=1)
    assert expected in result.stdout and "Error: 1 fault in" in result.stderr


def test_faults_that_only_the_manifest_shows(cli, folder, sample_vocab):
    records = [frame(record) for record in unframe((folder / SECOND).read_bytes())]
    write(folder / SECOND, b"".join(records[::-1]))
    assert f"{SECOND}: its hash" in cli("validate", folder, code=1).stdout
    write(folder / SECOND, b"".join(records[:-1]))
    assert f"and the manifest says {len(records)}" in cli("validate", folder, code=1).stdout
    with pytest.raises(BertDataError, match="the manifest says"):
        list(open_dataset(folder).batches(64))
    write(folder / "vocab.txt", (folder / "vocab.txt").read_bytes() + b"more\n")
    assert "vocab.txt: it is missing, or not what" in cli("validate", folder, code=1).stdout


def test_an_empty_file_among_shards(cli, folder):
    write(folder / "more.tfrecord", "")
    assert "more.tfrecord: it is empty" in cli("validate", folder / "*.tfrecord", code=1).stdout


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"objective": "mlm", "pack": True}, "--pack"),
        ({"max_seq_length": 64}, "--max-seq-length"),
        ({"masking": "none"}, "--max-predictions-per-seq"),
        ({}, "vocabulary"),
    ],
)
def test_unlike_folders_are_each_valid_and_not_one_dataset(
    cli, folder, tmp_path, sample_vocab, options, difference
):
    vocab, other = sample_vocab, tmp_path / "other"
    if not options:
        vocab = write_vocab(tmp_path / "vocab.txt", open_tokenizer(sample_vocab).tokens[::-1])
    create_pretraining(SAMPLES, vocab, other, dupe_factor=1, **options)
    records = len(open_dataset(folder)) + len(open_dataset(other))
    assert cli("validate", folder, other).stdout == f"{records:,} records in 4 shards: no faults\n"
    for paths in [folder, other], tmp_path / "*" / "train-*":
        with pytest.raises(BertDataError, match=f"in its {difference}, so they are not one"):
            open_dataset(paths)


def test_like_folders_are_one_dataset(folder, tmp_path, sample_vocab):
    other = tmp_path / "other"
    create_pretraining(SAMPLES, sample_vocab, other, dupe_factor=1, random_seed=1)
    foreign = shutil.copytree(other, tmp_path / "foreign")
    write(foreign / "manifest.json", '{"name": "not ours"}')
    expected = len(open_dataset(folder)) + 2 * len(open_dataset(other))
    assert len(open_dataset(tmp_path / "*" / "train-*")) == expected


def test_every_split_is_checked(cli, tmp_path, sample_vocab):
    create_pretraining(SAMPLES, sample_vocab, tmp_path, eval_fraction=0.2)
    write(tmp_path / "eval-00000-of-00001.tfrecord", "")
    assert "eval-00000" in cli("validate", tmp_path, code=1).stdout
    cli("validate", tmp_path, "--split", "train")


GOOD = {
    "input_ids": [2, 4, 11, 3, 4, 3, 0, 0],
    "input_mask": [1, 1, 1, 1, 1, 1, 0, 0],
    "segment_ids": [0, 0, 0, 0, 1, 1, 0, 0],
    "masked_lm_positions": [1, 4, 0],
    "masked_lm_ids": [10, 12, 0],
    "masked_lm_weights": [1.0, 1.0, 0.0],
    "next_sentence_labels": [1],
}


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("input_ids", [2, 4, 11, 3, 4, 3, 0], "7 values where 8"),
        ("input_ids", [2, 4, 3000, 3, 4, 3, 0, 0], "outside the vocabulary"),
        ("input_ids", [9, 4, 11, 3, 4, 3, 0, 0], "only [CLS]"),
        ("input_ids", [2, 4, 2, 3, 4, 3, 0, 0], "only [CLS]"),
        ("input_ids", [2, 4, 11, 3, 4, 9, 0, 0], "end with [SEP]"),
        ("input_ids", [2, 4, 11, 9, 4, 3, 0, 0], "two [SEP]s"),
        ("input_ids", [2, 4, 3, 3, 4, 3, 0, 0], "segment is empty"),
        ("input_ids", [2, 4, 4, 3, 4, 3, 0, 0], "[MASK] is not among"),
        ("input_ids", [2, 4, 11, 3, 4, 3, 9, 0], "where input_mask has padding"),
        ("input_mask", [1, 0, 1, 1, 1, 1, 0, 0], "input_mask is not"),
        ("segment_ids", [0, 0, 0, 1, 1, 1, 0, 0], "segment_ids"),
        ("masked_lm_positions", [4, 1, 0], "not ascending"),
        ("masked_lm_positions", [1, 900, 0], "outside the text"),
        ("masked_lm_positions", [1, 4, 2], "weight 0"),
        ("masked_lm_ids", [10, 3, 0], "[SEP] is predicted"),
        ("masked_lm_weights", [1.0, 0.5, 0.0], "masked_lm_weights is not"),
        ("masked_lm_weights", [1, 1, 0], "wrong type"),
        ("next_sentence_labels", [2], "not 0 or 1"),
        ("next_sentence_labels", None, "has no next_sentence_labels"),
    ],
)
def test_each_invariant(sample_vocab, tmp_path, name, values, cause):
    bad = {key: each for key, each in (GOOD | {name: values}).items() if each}
    path = write(tmp_path / "shard", b"".join(frame(serialize(each)) for each in (GOOD, bad, GOOD)))
    [fault] = validate(path, None, sample_vocab).faults
    assert fault.startswith(f"{path}, record 1: ") and cause in fault


def mutate(data, draw):
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 3, 20])):
        at, size = draw.randrange(len(data) + 1), draw.choice([0, 1, 1, 1, 9])
        noise = [
            draw.randbytes(size),
            b"\xff" * 9 + b"\x01",
            b"\x80" * 11,
            b"",
            data[at // 2 :][:30],
        ]
        data[at : at + size] = draw.choice(noise)
    return bytes(data[: draw.choice([None, None, draw.randrange(len(data) + 1)])])


def read_in_every_way(path, **options):
    readers = [
        lambda data: [(repr(each), each._repr_html_(), each.to_dict()) for each in data],
        lambda data: (len(data) and data[-1], list(data[::2]), data._repr_html_()),
        lambda data: (repr(stats := data.stats()), stats._repr_html_()),
        lambda data: validate(path, None, options.get("vocab")),
    ]
    for read in readers:
        with suppress(BertDataError):
            read(open_dataset(path, **options))


@pytest.mark.kernel
@pytest.mark.parametrize("layer", ["file", "gzip", "record", "values"])
def test_seeded_damage_crashes_no_reader(sample_shards, tmp_path, layer):
    """Damage under a correct checksum reaches the parser, and beyond it the decoders."""
    records = list(unframe((sample_shards / SECOND).read_bytes()))[:3]
    good = b"".join(map(frame, records))
    for seed in range(120):
        draw, changed = random.Random(seed), list(records)
        example = parse(records[seed % 3])
        for values in draw.sample([v for v in example.values() if isinstance(v[0], int)], 2):
            values[draw.randrange(len(values))] = draw.choice([0, 3, 10**6, 2**62, 2**64 - 1])
        changed[seed % 3] = (
            mutate(records[seed % 3], draw) if layer == "record" else serialize(example)
        )
        data = {"file": mutate(good, draw), "gzip": mutate(gzip.compress(good, mtime=0), draw)}
        path = write(tmp_path / "shard", data.get(layer) or b"".join(map(frame, changed)))
        read_in_every_way(path, **({"vocab": sample_shards} if seed % 2 else {}))
        if layer == "file" and not good.startswith(path.read_bytes()):
            assert validate(path, None, sample_shards).fault_count


def test_a_damaged_manifest_crashes_no_reader(tmp_path, sample_vocab):
    corpus = write(tmp_path / "corpus.txt", "a b\nc d\n\ne f\ng \u2603\n")
    good = create_pretraining(corpus, sample_vocab, tmp_path / "out", dupe_factor=1)

    def damaged(value):
        yield from (None, "?", -1, [], 10**30)
        for key in (
            value if isinstance(value, dict) else range(isinstance(value, list) and len(value))
        ):
            for replacement in damaged(value[key]):
                copy = value.copy()
                copy[key] = replacement
                yield copy
            del copy[key]
            yield copy

    for manifest in damaged(good):
        write(tmp_path / "out" / "manifest.json", json.dumps(manifest))
        read_in_every_way(tmp_path / "out")
    write(tmp_path / "out" / "manifest.json", json.dumps(good | {"format_version": 4}))
    with pytest.raises(BertDataError, match="upgrade"):
        open_dataset(tmp_path / "out")
