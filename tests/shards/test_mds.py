"""MDS shards, as MosaicML's own library and as we read them."""

import json
import os
import shutil
import sys
from importlib import util

import numpy as np
import pytest
from support import SAMPLES, load_all, tree, write

from bert_data import BertDataError, UsageError, create_pretraining, open_dataset
from bert_data.shards import mds

pytestmark = pytest.mark.slow

FOR_MODERNBERT = {"objective": "mlm", "masking": "none", "dupe_factor": 1}
RECIPES = [
    FOR_MODERNBERT,
    FOR_MODERNBERT | {"cross_documents": True},
    FOR_MODERNBERT | {"pack": True, "max_seq_length": 600},
    FOR_MODERNBERT | {"objective": "electra"},
    {"objective": "mlm", "masking": "whole-word", "dupe_factor": 2},
    {"dupe_factor": 2},
]


@pytest.fixture
def create(positions, tmp_path):
    def write_shards(folder=tmp_path / "out", **options):
        options = {"format": "mds", "num_shards": 3, "eval_fraction": 0.2} | options
        create_pretraining(positions.text, positions.vocab, folder, **options)
        return folder

    return write_shards


@pytest.fixture
def streaming(monkeypatch):
    """The library's core. Its `__init__` would also load its datasets, and so torchvision."""
    if "streaming" not in sys.modules:
        sys.modules["streaming"] = util.module_from_spec(util.find_spec("streaming"))
    import streaming.base

    return streaming.base


@pytest.mark.peers
@pytest.mark.parametrize("options", RECIPES)
@pytest.mark.parametrize("split", ["train", "eval"])
def test_mosaics_reader_gives_parquets_rows(streaming, create, tmp_path, options, split):
    import pyarrow.parquet

    table = sorted(create(tmp_path / "table", **options, format="parquet").glob(f"{split}-*"))
    expected = [row for path in table for row in pyarrow.parquet.read_table(path).to_pylist()]
    theirs = streaming.StreamingDataset(
        local=str(create(**options)), split=split, batch_size=1, validate_hash="xxh3_64"
    )
    found = [theirs[number] for number in range(len(theirs))]
    if options in RECIPES[:2]:
        assert {row["input_ids"].dtype for row in found} == {np.dtype("int64")}
        expected = [{"input_ids": it["input_ids"][: sum(it["attention_mask"])]} for it in expected]
    assert [{name: np.array(row[name]).tolist() for name in row} for row in found] == expected


@pytest.mark.peers
def test_the_index_is_what_mosaics_writer_makes(streaming, create, tmp_path):
    ours = json.loads((create(**FOR_MODERNBERT) / "train" / "index.json").read_text())
    options = {"columns": {"input_ids": "ndarray:int64"}, "hashes": ["xxh3_64"], "size_limit": None}
    with streaming.MDSWriter(out=str(tmp_path / "theirs"), **options) as writer:
        writer.write({"input_ids": np.arange(5)})
    theirs = json.loads((tmp_path / "theirs" / "index.json").read_text())
    for index in ours, theirs:
        first = index["shards"][0]
        index["shards"] = first | {"samples": 0, "raw_data": first["raw_data"].keys()}
    assert ours == theirs


@pytest.mark.parametrize("options", RECIPES)
def test_we_read_what_tfrecords_hold(cli, create, tmp_path, caplog, options):
    expected = load_all(create(tmp_path / "records", **options, format="tfrecord"))
    folder = create(**options)
    assert ("cannot use these shards" in caplog.text) == (options not in RECIPES[:2])
    for path in folder, folder / "train", folder / "train" / "*.mds":
        found, data = load_all(path), open_dataset(path)
        assert found.keys() >= expected.keys() - {"next_sentence_labels"}
        assert all((array == expected[name]).all() for name, array in found.items())
        assert [*data[::-7]] == [*data][::-7] and data[0].tokens[0] == "[CLS]"
        cli("validate", path)
    assert open_dataset(folder, "eval")[0].origins[0].file.endswith("corpus.txt")


def test_a_damaged_folder_is_found_and_repaired(cli, create):
    folder = create(**FOR_MODERNBERT)
    whole = tree(folder)
    shard = folder / "train" / "shard.00001.mds"
    for damage in [
        lambda: shard.write_bytes(whole["train/shard.00001.mds"][:-9]),
        lambda: shard.write_bytes(whole["train/shard.00001.mds"][:-9] + bytes(9)),
        lambda: shard.write_bytes(b""),
        lambda: write(folder / "train" / "index.json", "{}"),
        lambda: shutil.rmtree(folder / "eval"),
    ]:
        damage()
        assert str(folder) in cli("validate", folder, code=1).stdout
        assert tree(create(**FOR_MODERNBERT)) == whole


@pytest.mark.parametrize("options", [FOR_MODERNBERT, {"dupe_factor": 1}])
def test_no_changed_byte_gives_a_traceback(cli, create, options):
    shard = create(**options, max_seq_length=8, num_shards=500) / "train" / "shard.00000.mds"
    whole, refused = shard.read_bytes(), 0
    for at in range(min(len(whole), 700)):
        shard.write_bytes(whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :])
        try:
            load_all(shard)
        except BertDataError:
            refused += 1
    assert refused > 100


def test_another_run_replaces_only_our_files(create):
    folder = create()
    write(folder / "train" / "notes.txt", "mine")
    create(format="tfrecord", overwrite=True)
    assert os.listdir(folder / "train") == ["notes.txt"] and not (folder / "eval").exists()


def test_what_is_in_the_way_is_left_alone(create, tmp_path):
    index = write(tmp_path / "a" / "train" / "index.json", "another program's")
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "train").symlink_to(index.parent)
    for name, cause in ("a", "already exists"), ("b", "is a link"):
        with pytest.raises(BertDataError, match=cause):
            create(tmp_path / name)
    assert tree(tmp_path / "a") == {"train/index.json": b"another program's"}


def test_shards_among_the_input_are_not_read_as_text(sample_vocab, tmp_path):
    write(tmp_path / "text.txt", SAMPLES[0].read_bytes())
    for name in "a", "b":
        manifest = create_pretraining(tmp_path, sample_vocab, tmp_path / name, format="mds")
        assert len(manifest["inputs"]) == 1


def test_a_shard_past_its_offsets_limit_is_refused(create, monkeypatch):
    monkeypatch.setattr(mds, "_OFFSET", np.dtype("<u2"))
    with pytest.raises(UsageError, match="4 GB at most; raise --num-shards"):
        create(num_shards=1)


def test_at_a_url(cli, create, s3):
    local = create(**FOR_MODERNBERT)
    url = create(f"{s3.root}/out", **FOR_MODERNBERT, work_dir=local.parent)
    assert open_dataset(url)[17] == open_dataset(local)[17]
    cli("validate", url)
