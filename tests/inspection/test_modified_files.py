"""A store or shards that are overwritten while a stream or a dataset is open on them."""

import pickle
import shutil

import pytest
from support import SPECIALS, write, write_vocab

from bert_data import BertDataError, create_pretraining, encode, open_dataset, open_stream

OPTIONS = {"objective": "mlm", "masking": "none", "max_seq_length": 16}


@pytest.fixture
def write_data(tmp_path):
    """Write a store or shards of one repeated word. Every word gives files of the same size."""
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, "old", "new"])

    def write_data(command, word, directory, **options):
        text = write(tmp_path / "text", f"{word} {word} {word}\n\n" * 200)
        command(text, vocab, directory, overwrite=True, **options)
        return directory

    return write_data


def copy_in_place(source, destination):
    """Overwrite each file through its inode, as `cp` and `rsync --inplace` do."""
    shutil.copytree(source, destination, copy_function=shutil.copyfile, dirs_exist_ok=True)


@pytest.mark.parametrize("in_worker", [False, True])
def test_stream_with_store_overwritten_in_place_raises(write_data, tmp_path, in_worker):
    stream = open_stream(write_data(encode, "old", tmp_path / "store"), **OPTIONS)
    if in_worker:
        stream = pickle.loads(pickle.dumps(stream))
    assert "old" in stream[0].tokens
    copy_in_place(write_data(encode, "new", tmp_path / "other"), tmp_path / "store")
    with pytest.raises(BertDataError, match=r"store/.*changed since it was opened"):
        stream[5]


def test_stream_with_store_truncated_raises_instead_of_crashing(write_data, tmp_path):
    stream = open_stream(write_data(encode, "old", tmp_path / "store"), **OPTIONS)
    assert "old" in stream[0].tokens
    next((tmp_path / "store").glob("*.bin")).write_bytes(b"")
    with pytest.raises(BertDataError, match="changed since it was opened"):
        stream[5]


def test_stream_with_store_replaced_keeps_old_ids_and_new_workers_raise(write_data, tmp_path):
    stream = open_stream(write_data(encode, "old", tmp_path / "store"), **OPTIONS)
    pickled_stream = pickle.dumps(stream)
    write_data(encode, "new", tmp_path / "store")
    assert "old" in stream[5].tokens
    with pytest.raises(BertDataError, match="changed"):
        pickle.loads(pickled_stream)[5]


@pytest.mark.parametrize("shard_format", ["tfrecord", "parquet", "mds"])
@pytest.mark.parametrize("in_place", [False, True])
def test_dataset_with_shards_overwritten_raises(write_data, tmp_path, shard_format, in_place):
    options = OPTIONS | {"format": shard_format, "dupe_factor": 1, "num_shards": 2}
    directory = write_data(create_pretraining, "old", tmp_path / "out", **options)
    dataset = open_dataset(directory)
    assert "old" in dataset[0].tokens
    if in_place:
        copy_in_place(write_data(create_pretraining, "new", tmp_path / "new", **options), directory)
    else:
        write_data(create_pretraining, "new", directory, **options)
    worker_dataset = pickle.loads(pickle.dumps(dataset))
    for read in lambda: dataset[1], lambda: worker_dataset[-1], lambda: next(iter(dataset)):
        with pytest.raises(BertDataError, match="changed since it was opened"):
            read()


def test_dataset_with_remote_shards_overwritten_raises(write_data, s3):
    options = OPTIONS | {"dupe_factor": 1}
    dataset = open_dataset(write_data(create_pretraining, "old", f"{s3.root}/out", **options))
    assert "old" in dataset[0].tokens
    write_data(create_pretraining, "new", f"{s3.root}/out", **options)
    with pytest.raises(BertDataError, match="changed since it was opened"):
        dataset[1]
