"""When dynamic masks change, and when they stay."""

import copy
import gzip

import pytest
from support import ENGLISH, SAMPLES, write

from bert_data import create_pretraining, open_dataset

pytestmark = pytest.mark.slow

UNMASKED = {"objective": "mlm", "masking": "none", "dupe_factor": 1, "num_shards": 3}


@pytest.fixture(scope="module")
def shards(tmp_path_factory, sample_vocab):
    folder = tmp_path_factory.mktemp("unmasked")
    create_pretraining(SAMPLES, sample_vocab, folder, **UNMASKED, eval_fraction=0.2)
    return folder


@pytest.fixture(scope="module")
def data(shards):
    """Rows so long that no two draws of their masks are alike by chance."""
    return open_dataset(shards).sample(24)


@pytest.fixture(scope="module", params=["tfrecord", "parquet"])
def repeated(request, tmp_path_factory, sample_vocab):
    """Four copies of each row."""
    folder = tmp_path_factory.mktemp("repeated")
    sources = [{"name": "en", "inputs": [str(ENGLISH)], "repeat": 4}]
    options = UNMASKED | {"format": request.param}
    create_pretraining(sources=sources, vocab=sample_vocab, output_dir=folder, **options)
    return open_dataset(folder)


def rows(batches):
    """The masked rows of one pass, but for short ones, whose masks may repeat by chance."""
    found = (row for batch in batches for row in batch["input_ids"].reshape(-1, 128).tolist())
    return sorted(tuple(row) for row in found if row[40])


def tensorflow_rows(data, batch_size=32, **options):
    return rows(data.to_tensorflow(batch_size, **options).as_numpy_iterator())


def in_epoch(data, epoch, **options):
    dataset = data.to_torch(**options)
    dataset.set_epoch(epoch)
    return dataset


def are_all_different(*passes):
    everything = [row for each in passes for row in each]
    return len(set(everything)) == len(everything) > 0


def test_tensorflow_gives_each_copy_its_own_masks(tf, repeated):
    unmasked = tensorflow_rows(repeated, masking="none")
    assert len(set(unmasked)) < len(unmasked) / 3
    assert are_all_different(tensorflow_rows(repeated))


@pytest.mark.peers
def test_torch_gives_each_copy_its_own_masks(repeated):
    assert are_all_different(rows(repeated.to_torch()), rows(in_epoch(repeated, 0)))


def test_tensorflows_masks_do_not_depend_on_how_the_shards_are_read(tf, shards, tmp_path):
    whole = open_dataset(shards)
    expected = tensorflow_rows(whole, shuffle=False)
    for shard in shards.glob("train-*"):
        write(tmp_path / shard.name, gzip.compress(shard.read_bytes()))
    for each in whole, whole[::-1], open_dataset(tmp_path, vocab=shards):
        hosts = (tensorflow_rows(each, 7, num_hosts=2, host_index=n) for n in range(2))
        assert sorted(row for host in hosts for row in host) == expected
    assert set(tensorflow_rows(whole[5::3])) < set(expected)


@pytest.mark.peers
def test_an_epoch_has_the_same_masks_in_both_frameworks_and_on_any_ranks(tf, repeated):
    from torch.utils.data import DataLoader, DistributedSampler

    dataset = in_epoch(repeated, 2, seed=3)
    samplers = (DistributedSampler(dataset, 2, rank) for rank in range(2))
    found = {row for each in samplers for row in rows(DataLoader(dataset, 5, sampler=each))}
    assert sorted(found) == tensorflow_rows(repeated, seed=3, epoch=2)


def seed_alike(worker):
    import torch

    torch.manual_seed(worker)


WORKERS = {
    "none": {},
    "forked": {"num_workers": 2, "multiprocessing_context": "fork"},
    "persistent": {"num_workers": 2, "persistent_workers": True},
    "seeded alike": {"num_workers": 1, "worker_init_fn": seed_alike},
    "spawned": {"num_workers": 1, "multiprocessing_context": "spawn"},
    "spawned, persistent": {
        "num_workers": 1,
        "multiprocessing_context": "spawn",
        "persistent_workers": True,
    },
}


@pytest.mark.peers
@pytest.mark.parametrize("workers", WORKERS)
def test_with_no_epoch_every_pass_has_new_masks(data, workers):
    from torch.utils.data import ConcatDataset, DataLoader, Subset

    dataset = data.to_torch()
    joined = ConcatDataset([dataset, Subset(dataset, range(10))])
    for each in [joined] if "spawned" in workers else [dataset, Subset(dataset, range(10)), joined]:
        loader = DataLoader(each, 4, **WORKERS[workers])
        assert are_all_different(rows(loader), rows(loader))


@pytest.mark.peers
@pytest.mark.parametrize("workers", ["none", "persistent"])
def test_with_no_epoch_torchs_seed_repeats_a_run(data, workers):
    import torch

    def run(seed):
        torch.manual_seed(seed)
        loader = torch.utils.data.DataLoader(data.to_torch(), 4, True, **WORKERS[workers])
        return rows(loader) + rows(loader)

    assert run(0) == run(0) and are_all_different(run(0), run(1))


@pytest.mark.peers
@pytest.mark.parametrize("workers", ["none", "forked", "persistent", "spawned, persistent"])
def test_an_epoch_stands_until_it_is_set_again(data, workers):
    from torch.utils.data import DataLoader, DistributedSampler

    dataset = copy.deepcopy(data.to_torch())
    sampler = DistributedSampler(dataset, 1, 0)
    loader = DataLoader(dataset, 4, sampler=sampler, **WORKERS[workers])
    for epoch in 0, 7:
        dataset.set_epoch(epoch)
        for samplers_epoch in range(2):
            sampler.set_epoch(samplers_epoch)
            assert rows(loader) == rows(in_epoch(data, epoch))
    assert are_all_different(rows(loader), rows(in_epoch(data, 0)), rows(in_epoch(data, 7, seed=1)))


def test_tensorflow_never_changes_the_eval_masks(tf, shards):
    expected = tensorflow_rows(open_dataset(shards, "eval"))
    for each in open_dataset(shards, "eval"), open_dataset(shards / "eval-*"):
        pipeline = each.to_tensorflow(epoch=3)
        assert rows(pipeline.as_numpy_iterator()) == rows(pipeline.as_numpy_iterator()) == expected


@pytest.mark.peers
def test_torch_never_changes_the_eval_masks(shards):
    from torch.utils.data import DataLoader

    expected = rows(open_dataset(shards, "eval").to_torch())
    for each in open_dataset(shards, "eval"), open_dataset(shards / "eval-*"):
        loader = DataLoader(each.to_torch(), 4, shuffle=True)
        assert rows(loader) == rows(loader) == rows(in_epoch(each, 3)) == expected
