"""Real training loops: masks that change with the epoch, resuming, and the example."""

import gzip
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ranks import run_on_ranks
from support import ROOT, SAMPLES, write

from bert_data import create_pretraining, open_dataset
from bert_data.training import random_access

pytestmark = pytest.mark.peers

UNMASKED = {"objective": "mlm", "pack": True, "masking": "none", "dupe_factor": 1}


@pytest.fixture(scope="module")
def shards(tmp_path_factory, sample_vocab):
    folder = tmp_path_factory.mktemp("unmasked")
    create_pretraining(SAMPLES, sample_vocab, folder, **UNMASKED, eval_fraction=0.2)
    return folder


def masked_rows(items):
    return sorted(row for item in items for row in item["input_ids"].reshape(-1, 128).tolist())


def rows_in_epoch(data, epoch):
    dataset = data.to_torch()
    dataset.set_epoch(epoch)
    return masked_rows(dataset)


@pytest.mark.parametrize("ranks", [1, 2])
def test_every_loop_masks_for_its_epoch_and_resumes_exactly(shards, tmp_path, ranks):
    run_on_ranks(Path(__file__).with_name("training_loops.py"), ranks, tmp_path, shards)
    seen = [json.loads((tmp_path / f"seen-{rank}.json").read_text()) for rank in range(ranks)]
    steps = 6 // ranks
    expected = [rows_in_epoch(open_dataset(shards)[:12], epoch) for epoch in range(3)]
    assert len({tuple(row) for rows in expected for row in rows}) == 3 * 12
    for loop in "trainer", "accelerate", "accelerate, seedable", "plain":
        for epoch in range(3):
            batches = (batch for each in seen for batch in each[loop][epoch * steps :][:steps])
            found = [row + [0] * (128 - len(row)) for batch in batches for row in batch]
            assert sorted(found) == expected[epoch], (loop, epoch)
    for each in seen:
        assert each["resumed in the first epoch"] == each["trainer"][1:]
        assert each["resumed in the second"] == each["trainer"][steps + 1 :]
        assert each["resumed after the second"] == each["trainer"][2 * steps :]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_compressed_shards_are_read_from_one_decoded_copy(sample_vocab, tmp_path, start_method):
    from torch.utils.data import DataLoader

    for format in "tfrecord", "parquet":
        options = {"format": format, "num_shards": 3, "dupe_factor": 1}
        create_pretraining(SAMPLES, sample_vocab, tmp_path / format, **options)
    for shard in (tmp_path / "tfrecord").glob("train-*"):
        write(tmp_path / "gzip" / shard.name, gzip.compress(shard.read_bytes()))

    def plain(items):
        return [{name: value.tolist() for name, value in item.items()} for item in items]

    expected = plain(open_dataset(tmp_path / "tfrecord").to_torch())
    assert plain(open_dataset(tmp_path / "gzip")[::-3].to_torch()) == expected[::-3]
    dataset = open_dataset(tmp_path / "parquet").to_torch()
    assert plain(pickle.loads(pickle.dumps(dataset))) == expected
    shutil.rmtree(tmp_path / "parquet")
    workers = {"num_workers": 1, "multiprocessing_context": start_method}
    assert plain(DataLoader(dataset, None, **workers)) == expected


def test_with_no_room_for_a_copy_the_shards_themselves_are_read(
    sample_vocab, tmp_path, monkeypatch, caplog
):
    create_pretraining(SAMPLES, sample_vocab, tmp_path, **UNMASKED, format="parquet")
    expected = rows_in_epoch(open_dataset(tmp_path), 0)
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(random_access.shutil, "disk_usage", lambda folder: usage)
    assert rows_in_epoch(open_dataset(tmp_path), 0) == expected
    assert "set TMPDIR" in caplog.text


def test_the_example_trains_evaluates_and_resumes(shards, tmp_path):
    import transformers

    sizes = {"hidden_size": 16, "num_attention_heads": 1, "intermediate_size": 16}
    config = transformers.BertConfig(vocab_size=3000, num_hidden_layers=1, **sizes)
    transformers.BertForMaskedLM(config).save_pretrained(tmp_path / "tiny")
    transformers.AutoTokenizer.from_pretrained(shards).save_pretrained(tmp_path / "tiny")
    command = [sys.executable, ROOT / "examples" / "continue_pretraining.py", "--shards", shards]
    command += ["--model", tmp_path / "tiny", "--output_dir", tmp_path / "out"]
    command += ["--learning_rate", "0.01", "--lr_scheduler_type", "constant"]
    for epochs, evaluations in (1, 1), (3, 2):
        arguments = ["--num_train_epochs", str(epochs), "--save_strategy", "epoch"]
        result = subprocess.run([*command, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert result.stdout.count("'eval_loss'") == evaluations
    checkpoint = transformers.trainer_utils.get_last_checkpoint(tmp_path / "out")
    history = json.loads(Path(checkpoint, "trainer_state.json").read_text())["log_history"]
    first, _, last = (entry["eval_loss"] for entry in history if "eval_loss" in entry)
    assert last < first
    transformers.pipeline("fill-mask", str(tmp_path / "out"))("The [MASK] fell.")


@pytest.mark.parametrize("dispatches", [False, True])
def test_under_accelerate_a_broken_pass_counts_and_an_epoch_set_by_hand_stands(shards, dispatches):
    from accelerate.data_loader import prepare_data_loader
    from torch.utils.data import DataLoader

    data = open_dataset(shards)[:12]
    dataset = data.to_torch(own_attention_mask=True)
    loader = DataLoader(dataset, 6)
    loader = prepare_data_loader(loader, "cpu", put_on_device=True, dispatch_batches=dispatches)

    def starts_with(*epochs):
        expected = [rows_in_epoch(data[:6], epoch) for epoch in epochs]
        return [masked_rows([next(iter(loader))]) for _ in epochs] == expected

    assert starts_with(0, 1, 2)
    dataset.set_epoch(7)
    assert starts_with(7, 7)
    loader.set_epoch(1)
    assert starts_with(1, 2)
