"""Fixtures for `bert-data train`: a store of two sources, a tiny model, and the command."""

import pytest
from streams import make_store, tiny_bert
from train_command import save_model


@pytest.fixture(scope="session")
def store(tmp_path_factory, sample_vocab):
    return make_store(tmp_path_factory.mktemp("train") / "store", sample_vocab, eval_fraction=0.2)


@pytest.fixture(scope="session")
def model(store):
    dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    network = tiny_bert("BertForPreTraining", max_position_embeddings=64, **dropout)
    return save_model(store.with_name("bert"), network, store)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def train(cli, out):
    return lambda *arguments, **options: cli("train", *arguments, "--output-dir", out, **options)


@pytest.fixture
def train_steps(train, store, model):
    """Train `model` on `store` for a number of steps of 2 rows of 16 tokens."""

    def run(step_count, *flags, **options):
        shape = ["--max-seq-length", 16, "--batch-size", 2, "--tokens", 32 * step_count]
        quiet = ["--use-cpu", "--disable-tqdm", "true"]
        return train(store, "--model", model, *shape, *quiet, *flags, **options)

    return run
