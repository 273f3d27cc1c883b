import gzip
import re
import subprocess
import sys

import numpy as np
import pytest
from support import ENGLISH, ROOT, load_all, true_ids, write

from bert_data import open_dataset

pytestmark = pytest.mark.slow


def rows(batches):
    return [tuple(row) for batch in batches for row in np.asarray(batch["input_ids"]).tolist()]


@pytest.fixture
def data(sample_shards):
    return open_dataset(sample_shards)


@pytest.fixture
def in_order(sample_shards):
    return rows([load_all(sample_shards)])


def test_tensorflow_unshuffled_is_the_records(tf, data, sample_shards, tmp_path):
    for shard in sample_shards.glob("*.tfrecord"):
        write(tmp_path / shard.name, gzip.compress(shard.read_bytes()))
    for each in data, data[:], open_dataset(tmp_path):
        [batch] = each.to_tensorflow(10**5, shuffle=False)
        assert batch["input_ids"].dtype == tf.int32
        assert {n: t.numpy().tolist() for n, t in batch.items()} == (
            {name: array.tolist() for name, array in load_all(sample_shards).items()}
        )


def test_tensorflow_shuffles_each_epoch_anew_from_the_seed(data, in_order):
    pipeline = data.to_tensorflow(64, seed=3)
    first, second = rows(pipeline), rows(pipeline)
    assert sorted(first) == sorted(second) == sorted(in_order)
    assert in_order != first != second
    assert rows(data.to_tensorflow(64, seed=3)) == first != rows(data.to_tensorflow(64))
    whole = data.to_tensorflow(64, drop_remainder=True)
    assert len(whole) == len(data) // 64 and whole.element_spec["input_ids"].shape == (64, 128)


@pytest.mark.parametrize("hosts", [2, 3, 5])
def test_tensorflow_hosts_share_the_instances(data, in_order, hosts):
    for each in data, data[:]:
        shares = [rows(each.to_tensorflow(num_hosts=hosts, host_index=n)) for n in range(hosts)]
        assert sorted(row for share in shares for row in share) == sorted(in_order)
        assert min(map(len, shares)) > 0.8 * len(data) / hosts


@pytest.mark.peers
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_torch_workers_and_ranks_share_the_instances(data, in_order, start_method):
    from torch.utils.data import DataLoader, DistributedSampler

    dataset, found = data[:400].to_torch(), []
    for rank in range(2):
        sampler = DistributedSampler(dataset, num_replicas=2, rank=rank)
        options = {"num_workers": 2 - rank, "multiprocessing_context": start_method}
        found += rows(DataLoader(dataset, batch_size=32, sampler=sampler, **options))
    assert found != in_order[:400] and sorted(found) == sorted(in_order[:400])


@pytest.mark.peers
def test_torch_batches_go_straight_into_bert(data, sample_shards):
    from torch.utils.data import DataLoader
    from transformers import BertConfig, BertForPreTraining

    batch, stored = next(iter(DataLoader(data.to_torch(), batch_size=8))), next(data.batches(8))
    is_predicted = batch["labels"] != -100
    assert is_predicted.sum() == stored["masked_lm_weights"].sum()
    assert (
        batch["labels"].where(is_predicted, batch["input_ids"]).tolist()
        == true_ids(stored).tolist()
    )
    assert batch["next_sentence_label"].tolist() == stored["next_sentence_labels"][:, 0].tolist()

    config = BertConfig.from_json_file(sample_shards / "bert_config.json")
    config.update({"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 1})
    loss = BertForPreTraining(config)(**batch).loss
    assert loss.item() == pytest.approx(np.log(3000) + np.log(2), rel=0.05)


@pytest.mark.peers
def test_the_scoring_script_runs():
    command = [
        sys.executable,
        ROOT / "scripts" / "score_with_bert.py",
        ENGLISH,
        "--instances",
        "24",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    accuracies = re.findall(r"masked LM: create-pretraining (\d+)", result.stdout)
    assert int(accuracies[0]) > 30


def rows_of(loader):
    return [row.tobytes() for batch in loader.as_numpy_iterator() for row in batch["input_ids"]]


@pytest.mark.parametrize("pattern", ["", "train-*"])
def test_hosts_share_out_the_instances_whatever_their_global_seeds(
    tf, positions, tmp_path, pattern
):
    positions.create(tmp_path, num_shards=4)
    data = open_dataset(tmp_path / pattern)
    shares = []
    for host in range(3):
        tf.random.set_seed(host)
        shares.append(rows_of(data.to_tensorflow(num_hosts=3, host_index=host)))
    tf.random.set_seed(None)
    assert sorted(row for share in shares for row in share) == sorted(rows_of(data.to_tensorflow()))
    assert max(map(len, shares)) - min(map(len, shares)) <= 4


def test_each_seed_and_epoch_has_its_own_order(tf, sample_shards):
    data = open_dataset(sample_shards)
    pairs = [(3, 1), (4, 0), (2, 2), (3, 1)]
    orders = [tuple(rows_of(data.to_tensorflow(seed=seed, epoch=epoch))) for seed, epoch in pairs]
    assert len(set(orders)) == 3 and orders[0] == orders[-1]
