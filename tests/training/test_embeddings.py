"""The embeddings of an extended vocabulary: by `extend_embeddings`, and in `bert-data train`."""

import json

import pytest
from streams import TINY, tiny_bert
from support import ENGLISH, KOREAN, SPECIALS, write_vocab

import bert_data
from bert_data import BertDataError, UsageError, extend_embeddings

pytestmark = pytest.mark.peers

OLD = [*SPECIALS, "[unused0]", "[unused1]", "sun", "n", "##n", "##y", "##ny"]
NEW = [*SPECIALS, "sunny", "[unused1]", *OLD[7:], "##nyy", "nn", "☃"]
PIECES = {"sunny": ["sun", "##ny"], "##nyy": ["##ny", "##y"], "nn": ["n", "##n"], "☃": ["[UNK]"]}
MODEL_TYPES = [
    *["bert", "roberta", "xlm-roberta", "modernbert", "distilbert"],
    *["albert", "electra", "mpnet", "deberta-v2"],
]
QUICK = ["--use-cpu", "--disable-tqdm", "true", "--eval-strategy", "no", "--batch-size", 1]


@pytest.fixture
def old(tmp_path):
    return write_vocab(tmp_path / "old" / "vocab.txt", OLD)


@pytest.fixture
def new(tmp_path):
    return write_vocab(tmp_path / "new" / "vocab.txt", NEW)


def random_model(model_type, size, **options):
    """A tiny model in which no two rows are alike, not even those of a bias."""
    import transformers

    ids = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)
    sizes = TINY | {"vocab_size": size, "embedding_size": 8}
    config = transformers.AutoConfig.for_model(model_type, **sizes | ids | options)
    model = transformers.AutoModelForMaskedLM.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data.normal_()
    return model


def embeddings_and_logits(model):
    """Both with a row for each token. A logit is linear in the output embedding and the bias."""
    import torch

    logits = model(torch.tensor([[2, 7, 4, 3]])).logits[0].T
    return torch.cat([model.get_input_embeddings().weight, logits], 1).detach()


@pytest.mark.parametrize("is_tied", [True, False])
@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        *((model_type, {}) for model_type in MODEL_TYPES),
        ("deberta", {"legacy": False}),
        ("deberta-v2", {"legacy": False}),
    ],
)
def test_a_new_token_is_the_mean_of_its_pieces(old, new, tmp_path, model_type, options, is_tied):
    import torch

    model = random_model(model_type, len(OLD), tie_word_embeddings=is_tied, **options)
    before = embeddings_and_logits(model)
    assert extend_embeddings(model, new, old) == [5, 12, 13, 14]
    pieces = ([OLD.index(piece) for piece in PIECES.get(token, [token])] for token in NEW)
    expected = torch.stack([before[ids].mean(0) for ids in pieces])
    model.save_pretrained(tmp_path / "saved")
    for each in model, type(model).from_pretrained(tmp_path / "saved"):
        torch.testing.assert_close(embeddings_and_logits(each), expected, atol=1e-4, rtol=1e-4)


def test_spare_rows_are_used_and_stay(old, new):
    model = random_model("bert", 64)
    extend_embeddings(model, new, old)
    rows = model.get_input_embeddings().weight
    assert len(rows) == 64 and rows[14].equal(rows[OLD.index("[UNK]")])


@pytest.mark.parametrize("kind", ["modern", "xlmr", "mmbert"])
def test_the_pieces_of_other_families_spell_the_token(cli, tokenizer_files, tmp_path, kind):
    import torch

    base = tokenizer_files[kind]
    cli("vocab", "extend", ENGLISH, "--vocab", base, "--output-dir", tmp_path, "--num-tokens", 30)
    old, new = map(bert_data.load_tokenizer, (base, tmp_path))
    model = random_model("bert", len(old.vocab))
    ids = extend_embeddings(model, tmp_path, base)
    rows = model.get_input_embeddings().weight
    words = [id_ for id_ in ids if new.inv_vocab[id_][0] in "Ġ▁"]
    assert len(words) > 5
    for id_ in words:
        pieces = old.convert_tokens_to_ids(old.tokenize(" " + new.inv_vocab[id_][1:]))
        torch.testing.assert_close(rows[id_], rows[pieces].mean(0))


def test_mistakes(old, new, tmp_path, caplog):
    model = random_model("bert", len(OLD))
    with pytest.raises(UsageError, match="old_vocab"):
        extend_embeddings(model, new)
    with pytest.raises(UsageError, match="not a str"):
        extend_embeddings("bert", new)
    with pytest.raises(UsageError, match="was not made with the vocabulary"):
        extend_embeddings(model, old, new)
    model.save_pretrained(tmp_path / "bare")
    with pytest.raises(BertDataError, match="old_vocab"):
        extend_embeddings(type(model).from_pretrained(tmp_path / "bare"), new)
    extend_embeddings(model, new, new)
    assert "3 tokens more than its model" in caplog.text and model.config.vocab_size == len(NEW)


def test_the_loss_starts_lower_than_with_random_embeddings(cli, pretrained, tmp_path):
    """The model is pre-trained: to one that has not learnt the pieces, their mean is no help."""
    import torch
    import transformers

    files = "config.json", "vocab.txt", "model.safetensors"
    base, more = pretrained("google/bert_uncased_L-2_H-128_A-2", *files), tmp_path / "more"
    cli("vocab", "extend", ENGLISH, KOREAN, "--vocab", base, "--append", "--output-dir", more)
    bert_data.encode([ENGLISH, KOREAN], more, tmp_path / "store")
    options = {"max_seq_length": 64, "pack": False, "masking": "whole-word"}
    rows = bert_data.open_stream(tmp_path / "store", **options).to_torch()
    batch = torch.utils.data.default_collate([rows[index] for index in range(32)])

    transformers.set_seed(0)
    ours, at_random = (transformers.BertForMaskedLM.from_pretrained(base) for _ in range(2))
    extend_embeddings(ours, more)
    at_random.resize_token_embeddings(ours.config.vocab_size, mean_resizing=False)
    with torch.no_grad():
        assert ours(**batch).loss < at_random(**batch).loss


def test_data_without_the_models_new_tokens_gets_a_warning(old, tmp_path, caplog):
    from bert_data.tokenizers.files.loading import open_tokenizer
    from bert_data.training.models import compare_vocabularies

    longer = write_vocab(tmp_path / "model" / "vocab.txt", [*OLD, "nn"])
    compare_vocabularies(str(longer), open_tokenizer(old), "store")
    assert "store: lacks the last 1 token" in caplog.text


def test_train_starts_new_tokens_once(cli, tmp_path):
    import transformers

    base, more, store, out = (tmp_path / name for name in ("base", "more", "store", "out"))
    bert_data.build_vocab(ENGLISH, tmp_path / "vocab", vocab_size=500, unused=5)
    tiny_bert(vocab_size=500).save_pretrained(base)
    transformers.AutoTokenizer.from_pretrained(tmp_path / "vocab").save_pretrained(base)
    cli("vocab", "extend", ENGLISH, "--vocab", base, "--num-tokens", 20, "--output-dir", more)
    bert_data.encode(ENGLISH, more, store)

    def load(folder):
        return transformers.AutoModelForMaskedLM.from_pretrained(folder)

    def train(folder, *options):
        options = [*QUICK, "--lr-scheduler-type", "constant", "--max-seq-length", 32, *options]
        result = cli("train", store, "--model", base, "--output-dir", folder, *options)
        assert "has 20 tokens that" in result.stderr
        return load(folder).get_input_embeddings().weight

    expected = load(base)
    assert len(extend_embeddings(expected, store)) == 20
    start = train(tmp_path / "still", "--max-steps", 1, "--learning-rate", 0)
    assert start.equal(expected.get_input_embeddings().weight)

    unbroken = train(tmp_path / "unbroken", "--max-steps", 2, "--learning-rate", 0.1)
    train(out, "--max-steps", 1, "--learning-rate", 0.1)
    assert train(out, "--max-steps", 2, "--learning-rate", 0.1).allclose(unbroken)
    assert extend_embeddings(load(out), store) == []
    assert json.loads((out / "config.json").read_text())["vocab_size"] == 515
    assert len(transformers.pipeline("fill-mask", str(out))("The [MASK] fell.")) == 5


def test_extend_embeddings_without_new_tokens_leaves_partitioned_weights_alone(old):
    """An empty weight with a `ds_shape` stands in for one that DeepSpeed's ZeRO-3 partitioned."""
    model = random_model("bert", len(OLD))
    weight = model.get_input_embeddings().weight
    weight.ds_shape, weight.data = weight.shape, weight.data.new_empty(0, 8)
    assert extend_embeddings(model, old, old) == []
    assert model.get_input_embeddings().weight is weight and weight.numel() == 0
