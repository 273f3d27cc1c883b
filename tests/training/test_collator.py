"""`Collator`, with real models of each family."""

import pickle

import pytest
from support import SAMPLES

from bert_data import Collator, UsageError, create_pretraining, open_dataset
from bert_data.training.collator import TAKE_PACKED_ROWS

pytestmark = pytest.mark.peers

PACKED = {"objective": "mlm", "pack": True, "max_seq_length": 700, "dupe_factor": 1}


def tiny_model(model_type, kind="AutoModel", attention="eager", **others):
    import transformers

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = transformers.AutoConfig.for_model(model_type, vocab_size=3000, **sizes, **others)
    smaller = {"intermediate_size": 16, "hidden_dim": 16, "num_key_value_heads": 2, "head_dim": 8}
    config.update({name: size for name, size in smaller.items() if hasattr(config, name)})
    # Large weights, so that any attention across sequences would show.
    config.update({"max_position_embeddings": 800, "initializer_range": 0.5})
    config.pad_token_id = 1 if config.pad_token_id == 1 else 0
    transformers.set_seed(0)
    return getattr(transformers, kind).from_config(config, attn_implementation=attention).eval()


@pytest.fixture(scope="module")
def packed(tmp_path_factory, sample_vocab):
    folder = tmp_path_factory.mktemp("packed")
    create_pretraining(SAMPLES, sample_vocab, folder, **PACKED, format="parquet")
    return folder


@pytest.fixture(scope="module")
def items(packed):
    """The emptiest row and two others."""
    dataset = open_dataset(packed).to_torch()
    return sorted(dataset, key=lambda item: item["attention_mask"].sum())[:3]


def sequences_in(items):
    """For each sequence, its row, and where it is in that."""
    for row, item in enumerate(items):
        for number in range(1, item["sequence_ids"].max() + 1):
            yield row, (item["sequence_ids"] == number).nonzero()[:, 0]


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("model_type", TAKE_PACKED_ROWS)
def test_a_packed_sequence_has_the_states_that_it_has_alone(items, model_type, attention):
    import torch

    if (model_type, attention) == ("mpnet", "sdpa"):
        pytest.skip("transformers has only eager attention for it")
    model = tiny_model(model_type, attention=attention)
    # Its padding id is our [UNK], which a RoBERTa would give no position.
    items = [item | {"input_ids": item["input_ids"].clamp(min=2)} for item in items]
    batch = Collator(model.config)(items)
    del batch["labels"]
    states = model(**batch).last_hidden_state
    assert states.isfinite().all() and len([*sequences_in(items)]) > len(items)
    for row, places in sequences_in(items):
        alone = model(items[row]["input_ids"][None, places]).last_hidden_state[0]
        torch.testing.assert_close(states[row, places], alone, atol=2e-3, rtol=0)
    leaking = model(
        batch["input_ids"],
        position_ids=batch["position_ids"],
        attention_mask=torch.ones_like(batch["input_ids"]),
    )
    assert (leaking.last_hidden_state - states).abs().max() > 0.1


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_model_in_half_precision(items, attention, tmp_path):
    import torch
    from transformers import AutoModelForMaskedLM

    tiny_model("modernbert", "AutoModelForMaskedLM").save_pretrained(tmp_path)
    options = {"dtype": torch.bfloat16, "attn_implementation": attention}
    model = AutoModelForMaskedLM.from_pretrained(tmp_path, **options)
    assert model(**Collator(model.config)(items)).loss.isfinite()


@pytest.mark.parametrize(("model_type", "first"), [("modernbert", 0), ("bert", 0), ("roberta", 2)])
def test_flash_attention_gets_what_transformers_flattening_gives(items, model_type, first):
    import torch
    from transformers import DataCollatorWithFlattening

    config = tiny_model(model_type).config
    config._attn_implementation = "flash_attention_2"
    alone = [
        {name: items[row][name][places] for name in ("input_ids", "labels")}
        for row, places in sequences_in(items)
    ]
    expected = DataCollatorWithFlattening(return_flash_attn_kwargs=True)(alone)
    expected["position_ids"] += first
    torch.testing.assert_close(Collator(config)(items), expected)


def test_rows_of_datasets_give_the_same_batch_even_as_trainer_strips_them(packed, tmp_path):
    import datasets
    import torch

    files = str(packed / "train-*.parquet")
    rows = datasets.Dataset.from_parquet(files, cache_dir=str(tmp_path))
    collator = pickle.loads(pickle.dumps(Collator(tiny_model("bert").config)))
    expected = collator([open_dataset(packed).to_torch()[n] for n in range(4)])
    for each in rows, rows.remove_columns("sequence_ids").with_format("torch"):
        torch.testing.assert_close(collator([each[n] for n in range(4)]), expected)


@pytest.mark.parametrize(
    ("model_type", "kind", "others"),
    [
        ("bert", "AutoModelForPreTraining", {"token_type_ids", "next_sentence_label"}),
        ("albert", "AutoModelForPreTraining", {"token_type_ids", "sentence_order_label"}),
        ("modernbert", "AutoModelForMaskedLM", set()),
        ("distilbert", "AutoModelForMaskedLM", set()),
    ],
)
def test_pairs_are_trimmed_and_keep_what_the_model_takes(sample_shards, model_type, kind, others):
    dataset = open_dataset(sample_shards)[:100].to_torch()
    short = [item for item in dataset if item["attention_mask"].sum() < 60]
    model = tiny_model(model_type, kind)
    batch = Collator(model.config)(short)
    assert batch.keys() == {"input_ids", "attention_mask", "labels"} | others
    assert batch["attention_mask"][:, -1].any()
    assert batch["attention_mask"].sum() == sum(item["attention_mask"].sum() for item in short)
    assert model(**batch).loss.isfinite()


def test_unpadded_rows_are_padded():
    import numpy as np

    batch = Collator(tiny_model("roberta").config)([{"input_ids": np.arange(5, n)} for n in (7, 8)])
    assert batch["input_ids"].tolist() == [[5, 6, 1], [5, 6, 7]]
    assert batch["attention_mask"].tolist() == [[1, 1, 0], [1, 1, 1]]


def test_what_it_cannot_serve_is_refused(items):
    from transformers import DebertaV2Config

    with pytest.raises(UsageError, match="'deberta-v2' model is not known to keep"):
        Collator(DebertaV2Config())(items)
    with pytest.raises(UsageError, match="takes a model's config, not a BertModel"):
        Collator(tiny_model("bert"))
    config = tiny_model("roberta").config
    stripped = [{name: item[name] for name in ("input_ids", "attention_mask")} for item in items]
    with pytest.raises(UsageError, match="have lost their position_ids"):
        Collator(config)(stripped)
    with pytest.raises(UsageError, match="all with the same keys"):
        Collator(config)([stripped[0], items[1]])
    config.max_position_embeddings = 102
    with pytest.raises(UsageError, match="make the rows with --max-seq-length 100"):
        Collator(config)(items)


REFUSAL = r"bert_data\.Collator.*own_attention_mask=True"


@pytest.fixture(params=["default", "padding", "masking", "token labels", "seq2seq"])
def stock_collator(request, packed):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(packed)
    return {
        "default": transformers.default_data_collator,
        "padding": transformers.DataCollatorWithPadding(tokenizer),
        "masking": transformers.DataCollatorForLanguageModeling(tokenizer),
        "token labels": transformers.DataCollatorForTokenClassification(tokenizer),
        "seq2seq": transformers.DataCollatorForSeq2Seq(tokenizer),
    }[request.param]


def plain_trainer(model, collator, dataset, folder):
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(folder, max_steps=1, save_strategy="no", use_cpu=True)
    return Trainer(model, arguments, collator, dataset)


def test_transformers_collators_refuse_packed_items(packed, items, stock_collator, tmp_path):
    with pytest.raises(UsageError, match=REFUSAL):
        stock_collator(items)
    model, dataset = tiny_model("bert", "AutoModelForMaskedLM"), open_dataset(packed).to_torch()
    with pytest.raises(UsageError, match=REFUSAL):
        plain_trainer(model, stock_collator, dataset, tmp_path).train()


@pytest.mark.parametrize("workers", [0, 1])
def test_torchs_collator_refuses_packed_items_behind_any_wrapper(packed, workers):
    from torch.utils.data import ConcatDataset, DataLoader, Subset

    dataset = open_dataset(packed).to_torch()
    copies = [pickle.loads(pickle.dumps({**dataset[n]})) for n in range(2)]
    for each in dataset, Subset(dataset, [0, 1]), ConcatDataset([dataset]), copies:
        with pytest.raises(UsageError, match=REFUSAL):
            next(iter(DataLoader(each, 2, num_workers=workers)))


def test_packed_items_can_be_looked_at_or_batched_for_a_mask_of_ones_own(packed):
    import torch

    data, collator = open_dataset(packed), Collator(tiny_model("bert").config)
    guarded, plain = data.to_torch(), data.to_torch(own_attention_mask=True)
    batch = next(iter(torch.utils.data.DataLoader(plain, 2)))
    assert {"position_ids", "sequence_ids"} < batch.keys() and "Collator" in repr(guarded[0])
    for name, column in batch.items():
        assert guarded[1][name].tolist() == column[1].tolist()
    torch.testing.assert_close(collator([guarded[0], plain[1]]), collator([plain[0], guarded[1]]))


@pytest.mark.parametrize("model_type", ["albert", "bert"])
def test_a_plain_trainer_learns_sentence_order(sample_vocab, tmp_path, model_type):
    create_pretraining(SAMPLES, sample_vocab, tmp_path / "sop", objective="sop", dupe_factor=1)
    model = tiny_model(model_type, "AutoModelForPreTraining")
    head = model.sop_classifier.classifier if model_type == "albert" else model.cls.seq_relationship
    before = head.weight.clone()
    dataset = open_dataset(tmp_path / "sop").to_torch()
    plain_trainer(model, Collator(model.config), dataset, tmp_path / "out").train()
    assert not head.weight.equal(before)
