"""A stream in PyTorch and in TensorFlow has the rows that it has in NumPy."""

import numpy as np
import pytest
from streams import PHASES, make_store, rows_at, rows_of, tiny_bert

import bert_data
from bert_data import UsageError

pytestmark = pytest.mark.slow

peers = pytest.mark.peers


@pytest.fixture(scope="module")
def store(tmp_path_factory, sample_vocab):
    return make_store(tmp_path_factory.mktemp("loaders") / "store", sample_vocab)


@pytest.fixture(scope="module")
def stream(store):
    return bert_data.open_stream(store, phases=PHASES)


def ids_of(batches):
    return [row for batch in batches for row in np.asarray(batch["input_ids"]).tolist()]


@peers
@pytest.mark.parametrize("rows", [slice(None), slice(40, 50), slice(60, 30, -7)])
def test_an_item_is_its_row(stream, rows):
    dataset = stream[rows].to_torch()
    assert len(dataset) == len(stream[rows])
    for item, batch in zip(dataset, stream[rows].batches(1), strict=True):
        assert item["input_ids"].tolist() == batch["input_ids"][0].tolist()
        is_real = batch["masked_lm_weights"] > 0
        predicted = np.flatnonzero(item["labels"] != -100)
        assert predicted.tolist() == batch["masked_lm_positions"][is_real].tolist()
        assert item["labels"][predicted].tolist() == batch["masked_lm_ids"][is_real].tolist()


@peers
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_give_the_same_rows_across_a_change_of_phase(stream, start_method):
    from torch.utils.data import DataLoader

    dataset, collator = stream.to_torch(), bert_data.Collator(tiny_bert().config)
    workers = {"num_workers": 1, "multiprocessing_context": start_method}
    batches = DataLoader(dataset, 5, collate_fn=collator, **workers)
    assert [row for batch in batches for row in rows_of(batch)] == rows_at(dataset, range(69))


@peers
@pytest.mark.parametrize("attention", ["sdpa", "flash_attention_2"])
def test_a_batch_is_collated_the_same_whole_or_split(stream, attention):
    import torch
    import transformers

    config = transformers.RobertaConfig()
    config._attn_implementation = attention
    collator, items = bert_data.Collator(config), stream.to_torch().__getitems__([50, 51, 60])
    whole, again = collator(items), collator(items)
    assert items.columns is not None
    torch.testing.assert_close(whole, again)
    torch.testing.assert_close(whole, collator(list(items)))
    items[0]["labels"][0] = 7
    assert collator(items)["labels"][0, 0] == 7


@peers
def test_stock_collators_refuse_packed_rows_and_take_others(store, stream):
    import transformers
    from torch.utils.data import DataLoader

    stock = transformers.DataCollatorWithPadding(transformers.AutoTokenizer.from_pretrained(store))
    for collator in None, stock:
        with pytest.raises(UsageError, match="these rows are packed"):
            next(iter(DataLoader(stream.to_torch(), 2, collate_fn=collator)))
    own = next(iter(DataLoader(stream.to_torch(own_attention_mask=True), 2)))
    assert own["sequence_ids"].shape == (2, 16)
    pairs = bert_data.open_stream(store, objective="sop").to_torch()
    batch = next(iter(DataLoader(pairs, 20, collate_fn=stock)))
    assert set(batch["sentence_order_label"].tolist()) == {0, 1}


@peers
def test_shuffling_is_refused_only_where_it_undoes_something(store, stream, tmp_path):
    import transformers

    model = tiny_bert()
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True)
    plain = transformers.Trainer(
        model, arguments, bert_data.Collator(model.config), stream.to_torch()
    )
    with pytest.raises(UsageError, match=r"out of order.*bert_data\.Trainer"):
        plain.train()
    falling = bert_data.open_stream(store, masked_lm_prob=[0.3, 0.15]).to_torch()
    with pytest.raises(UsageError, match="out of order"):
        falling.__getitems__([5, 2])
    assert len(falling.__getitems__([len(falling) - 1, 0])) == 2
    assert len(bert_data.open_stream(store).to_torch().__getitems__([5, 2])) == 2


@pytest.mark.parametrize(
    ("drop_remainder", "sizes", "left_out"),
    [(False, [10, 10, 1, 10, 3], [42]), (True, [10, 10, 10], [40, 41, 42, *range(63, 69)])],
)
def test_hosts_share_each_step_equally(tf, stream, drop_remainder, sizes, left_out):
    options = {"drop_remainder": drop_remainder, "num_hosts": 2}
    hosts = [stream.to_tensorflow(10, host_index=n, **options) for n in range(2)]
    for host in hosts:
        assert [len(batch["input_ids"]) for batch in host] == sizes and len(host) == len(sizes)
    every = ids_of(stream.batches(1))
    found = ids_of(batch for step in zip(*hosts, strict=True) for batch in step)
    assert found == [row for number, row in enumerate(every) if number not in left_out]


def test_tensorflow_resumes_by_row_and_knows_the_shapes_of_one_phase(tf, stream):
    assert stream.to_tensorflow(4).element_spec["input_ids"].shape == (None, None)
    later = stream[50:].to_tensorflow(4, drop_remainder=True)
    assert later.element_spec["input_ids"].shape == (4, 32)
    for batch, expected in zip(later, stream[50:66].batches(4), strict=True):
        assert batch.keys() == expected.keys()
        assert all((batch[name].numpy() == expected[name]).all() for name in batch)
    for some in stream.sample(9), stream[::-5]:
        assert ids_of(some.to_tensorflow(4)) == ids_of(some.batches(1))
