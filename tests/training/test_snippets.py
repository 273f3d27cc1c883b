"""Every Python snippet of `docs/training.md` and `docs/packing.md` runs."""

import json
import shutil
from pathlib import Path

import pytest
from snippets import SNIPPETS
from streams import tiny_bert
from support import write

import bert_data

pytestmark = pytest.mark.slow

PACKED = {"objective": "mlm", "pack": True, "masking": "none", "dupe_factor": 1}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def packed(sample_vocab):
    text = write(Path("text"), "the a of the\n\nin a\n\n" * 200)
    bert_data.create_pretraining(text, sample_vocab, "shards", **PACKED)


def run(heading, **given):
    [snippet] = SNIPPETS[heading]
    names = {"bert_data": bert_data} | given
    exec(snippet, names)
    return names


def test_no_section_is_left_out():
    """`test_trainer.py` runs those under "Hugging Face's `Trainer`"."""
    assert [heading for heading in SNIPPETS if heading not in Path(__file__).read_text()] == []


def test_the_keras_model_learns(tf, sample_shards):
    Path("shards").symlink_to(sample_shards)
    first, *_, last = run("TensorFlow")["history"].history["loss"]
    assert last < first


@pytest.mark.peers
@pytest.mark.parametrize("objective", ["nsp", "sop", "mlm"])
def test_the_pytorch_loop_has_a_loss(sample_vocab, objective):
    text = write(Path("text"), "the a\nof the\n\nin a\nto the\n")
    options = {"objective": objective, "max_seq_length": 16}
    bert_data.create_pretraining(text, sample_vocab, "shards", **options)
    config = json.loads(Path("shards/bert_config.json").read_text()) | {"num_hidden_layers": 1}
    write(Path("shards/bert_config.json"), json.dumps(config))
    assert all(each.grad is not None for each in run("PyTorch")["model"].cls.parameters())


@pytest.mark.peers
def test_a_model_gets_new_tokens(cli, sample_vocab):
    shutil.copytree(sample_vocab, "model")
    tiny_bert().save_pretrained("model")
    text = write(Path("text"), "zqzq zqzq\n")
    cli("vocab", "extend", text, "--vocab", "model", "--output-dir", "korean-vocab")
    model = type(tiny_bert()).from_pretrained("model")
    assert run("An extended vocabulary", model=model)["new_ids"]


@pytest.mark.peers
def test_both_loaders_mask(tf, packed):
    names = run("Dynamic masking")
    assert next(iter(names["batches"]))["masked_lm_weights"].numpy().any()
    assert (names["dataset"][0]["labels"] != -100).any()


@pytest.mark.peers
def test_the_collator_feeds_a_model(packed):
    from transformers import BertConfig, BertForMaskedLM

    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    model = BertForMaskedLM(BertConfig(vocab_size=3000, num_hidden_layers=1, **sizes))
    losses = []
    model.register_forward_hook(lambda model, arguments, output: losses.append(output.loss))
    run("`Collator`", model=model, dataset=bert_data.open_dataset("shards").to_torch())
    assert losses[0].isfinite()


def keeps_sequences_apart(names):
    numbers, mask = names["numbers"].numpy(), names["attention_mask"].numpy()
    return numbers.max() > 1 and (mask[:, 0] == (numbers == 1)).all()


@pytest.mark.peers
def test_a_mask_of_ones_own_in_pytorch(packed):
    assert keeps_sequences_apart(run("With another collator"))


def test_a_mask_of_ones_own_in_tensorflow(tf, packed):
    assert keeps_sequences_apart(run("In TensorFlow"))


@pytest.mark.peers
def test_the_trainer_takes_a_stream(sample_vocab):
    from streams import make_store, tiny_bert
    from transformers import TrainingArguments

    make_store("store", sample_vocab)
    arguments = TrainingArguments("out", max_steps=1, use_cpu=True)
    run("`Trainer` on a stream", model=tiny_bert(), arguments=arguments)
    assert json.loads(Path("out/checkpoint-1/data_state.json").read_text())["row"] == 8
