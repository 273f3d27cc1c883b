"""The files in a model's folder, read as a whole. `test_auto_tokenizer.py` has the real oracle."""

import json
import random
import shutil

import pytest
from small_tokenizers import BERTS, by_library, changed, library_ids, our_ids
from support import ENGLISH, load_all, write, write_vocab
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

import bert_data
from bert_data import BertDataError, BpeTokenizer, FullTokenizer, load_tokenizer

PIECES = [*BERTS, "the", "The", "cafe", "café", "co", "##vid", "中", "文", "##文", "[", "]", "e1"]


def save(folder, **configs):
    for name, config in configs.items():
        write(folder / f"{name}.json", json.dumps(config))


@pytest.fixture
def folder(tmp_path):
    write_vocab(tmp_path / "model" / "vocab.txt", PIECES)
    return tmp_path / "model"


def bert_of(pieces, **options):
    ids = {piece: id_ for id_, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(**options)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    return tokenizer


def write_bpe_lists(tokenizer_file, folder):
    model = json.loads(tokenizer_file.read_text("utf-8"))["model"]
    save(folder, vocab=model["vocab"])
    write(folder / "merges.txt", "".join(f"{left} {right}\n" for left, right in model["merges"]))


@pytest.mark.parametrize(
    ("configs", "cause"),
    [
        (
            {"config": {"model_type": "bert", "tokenizer_class": "BertJapaneseTokenizer"}},
            r"BertJapaneseTokenizer \(by its config.json\)",
        ),
        (
            {"tokenizer_config": {"tokenizer_class": "BertJapaneseTokenizer"}},
            r"BertJapaneseTokenizer \(by its tokenizer_config.json\)",
        ),
        ({"config": {"model_type": "roformer"}}, r"RoFormerTokenizer \(by its model_type"),
        ({"config": {"model_type": "roc_bert"}}, r"tokenizer \(by its model_type, roc_bert\)"),
        ({"config": {"tokenizer_class": "PhobertTokenizer"}}, "PhobertTokenizer"),
        ({"tokenizer_config": {"tokenizer_class": "KoBertTokenizer"}}, "KoBertTokenizer"),
        ({"tokenizer_config": {"auto_map": {"AutoTokenizer": ["ko.Ko", None]}}}, "own Python code"),
        ({"tokenizer_config": {"auto_map": [None, "ko.Ko"]}}, "own Python code, 'ko.Ko'"),
        ({"config": {"model_type": "roberta"}}, "is WordPiece, but its RobertaTokenizer"),
        ({"config": {"model_type": "mpnet"}}, "has no <s>, which its MPNetTokenizer"),
    ],
)
@pytest.mark.parametrize("has_tokenizer_file", [False, True])
def test_a_class_that_we_cannot_match_is_refused(folder, configs, cause, has_tokenizer_file):
    save(folder, **configs)
    if has_tokenizer_file:
        write(folder / "tokenizer.json", bert_of(PIECES).to_str())
    for vocab in folder, folder / "vocab.txt":
        with pytest.raises(BertDataError, match=f"^{folder}.*{cause}"):
            load_tokenizer(vocab)


def test_a_folder_with_no_list_of_tokens_is_refused_for_its_class(tmp_path):
    write(tmp_path / "spiece.model", "")
    save(tmp_path, tokenizer_config={"tokenizer_class": "BertJapaneseTokenizer"})
    with pytest.raises(BertDataError, match="BertJapaneseTokenizer"):
        load_tokenizer(tmp_path)


def test_a_roberta_with_berts_tokenizer_is_read_by_the_class_that_it_names(folder):
    save(folder, config={"model_type": "roberta", "tokenizer_class": "BertTokenizer"})
    assert load_tokenizer(folder).tokenize("The covid") == ["The", "co", "##vid"]


def test_a_vocab_json_with_word_ends_is_not_clips_if_its_class_is_another(tmp_path):
    save(tmp_path, vocab={"a": 0, "a</w>": 1}, config={"model_type": "flaubert"})
    write(tmp_path / "merges.txt", "")
    for load in load_tokenizer, BpeTokenizer.load:
        with pytest.raises(BertDataError, match="model_type, flaubert"):
            load(tmp_path)


@pytest.mark.parametrize("file", ["added_tokens", "tokenizer_config"])
def test_added_tokens_beside_a_vocab_txt(folder, file):
    size = len(PIECES)
    config = {"do_lower_case": True, "additional_special_tokens": ["[E1]"]}
    decoder = {size: {"content": "Covid"}, size + 1: {"content": "[E1]", "special": True}}
    if file == "added_tokens":
        save(folder, added_tokens={"Covid": size, "[E1]": size + 1}, tokenizer_config=config)
    else:
        save(folder, tokenizer_config=config | {"added_tokens_decoder": decoder})
    for tokenizer in load_tokenizer(folder), FullTokenizer(folder / "vocab.txt"):
        assert tokenizer.tokenize("theCOVID [E1] \ue000") == [
            "the",
            "Covid",
            "[",
            "e1",
            "]",
            "[UNK]",
        ]
        assert tokenizer.convert_tokens_to_ids(["Covid", "[E1]"]) == [size, size + 1]
    assert FullTokenizer(folder, False).tokenize("Covid covid") == ["Covid", "co", "##vid"]


def test_added_tokens_do_not_tell_the_casing(tmp_path):
    write_vocab(tmp_path / "vocab.txt", [*BERTS, "the"])
    save(tmp_path, added_tokens={"DNA": 6})
    assert load_tokenizer(tmp_path).tokenize("The dna") == ["the", "DNA"]


def test_a_special_token_without_brackets_is_text(folder):
    save(folder, special_tokens_map={"additional_special_tokens": ["cafe", "covid"]})
    assert load_tokenizer(folder).tokenize("cafe covid") == ["[UNK]", "co", "##vid"]


@pytest.mark.parametrize("seed", range(40))
def test_added_tokens_match_as_in_the_library(tmp_path, seed):
    draw = random.Random(seed)

    def some_text(alphabet, most):
        return "".join(draw.choices(alphabet, k=draw.randint(1, most)))

    letters = "aabAé하한中文_-"
    pieces = [*BERTS, *"abAeé하한中文_-\u1112\u1161", *(f"##{it}" for it in "abAeé中\u1161\u11ab")]
    lower, accents, cjk = (draw.random() < 0.5 for _ in range(3))
    theirs = bert_of(pieces, lowercase=lower, strip_accents=accents, handle_chinese_chars=cjk)
    words = [some_text(letters, 3) for _ in range(5)] + [f"a {some_text('ab', 2)}"]
    theirs.add_tokens(
        [
            AddedToken(word, normalized=draw.random() < 0.7, single_word=draw.random() < 0.3)
            for word in dict.fromkeys(words)
        ]
    )
    write_vocab(tmp_path / "vocab.txt", pieces)
    config = {"do_lower_case": lower, "strip_accents": accents, "tokenize_chinese_chars": cjk}
    added = {token["id"]: token for token in json.loads(theirs.to_str())["added_tokens"]}
    save(tmp_path, tokenizer_config=config | {"added_tokens_decoder": added})
    texts = ["", *(some_text(letters + "   \n\x01\xa0", 25) for _ in range(200))]
    assert our_ids(load_tokenizer(tmp_path), texts) == library_ids(theirs, texts)


def test_added_tokens_reach_the_shards_and_their_tokenizer(cli, sample_vocab, tmp_path):
    pieces = (sample_vocab / "vocab.txt").read_text("utf-8").splitlines()
    write_vocab(tmp_path / "model" / "vocab.txt", pieces)
    save(tmp_path / "model", added_tokens={"of the": len(pieces)})
    bert_data.encode(ENGLISH, tmp_path / "model", tmp_path / "store")
    bert_data.create_pretraining(tmp_path / "store", tmp_path / "model", tmp_path / "out")
    cli("validate", tmp_path / "out")
    assert len(pieces) in load_all(tmp_path / "out")["input_ids"]
    assert our_ids(load_tokenizer(tmp_path / "out"), ["of the"]) == [[len(pieces)]]

    save(tmp_path / "model", added_tokens={"in the": len(pieces)})
    with pytest.raises(BertDataError, match="the vocabulary changed"):
        bert_data.encode(ENGLISH, tmp_path / "model", tmp_path / "store")


def test_added_tokens_after_repeated_lines_are_refused(folder):
    write_vocab(folder / "vocab.txt", [*PIECES, "the"])
    save(folder, added_tokens={"Covid": len(PIECES)})
    with pytest.raises(BertDataError, match=r"repeats lines.*'Covid' the id of another"):
        load_tokenizer(folder)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("added_tokens", {"a": "b"}),
        ("added_tokens", ["a"]),
        ("tokenizer_config", {"added_tokens_decoder": ["a"]}),
        ("tokenizer_config", {"added_tokens_decoder": {"x": {"content": "a"}}}),
        ("tokenizer_config", {"added_tokens_decoder": {"7": {"content": 5}}}),
        ("tokenizer_config", {"added_tokens_decoder": {"7": {"content": "\ud83d"}}}),
        ("tokenizer_config", {"additional_special_tokens": "a"}),
        ("tokenizer_config", {"mask_token": 3}),
    ],
)
def test_a_damaged_list_of_tokens_is_named(folder, file, content):
    save(folder, **{file: content})
    with pytest.raises(BertDataError, match=rf"^{folder}/{file}\.json: .*repair"):
        load_tokenizer(folder)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ({"do_lower_case": True}, ["the", "cafe", "中", "文"]),
        ({"do_lower_case": False, "strip_accents": True}, ["The", "cafe", "中", "文"]),
        ({"do_lower_case": False, "tokenize_chinese_chars": False}, ["The", "café", "中", "##文"]),
    ],
)
def test_berts_config_overrules_its_tokenizer_file(tmp_path, setting, expected):
    path = write(tmp_path / "tokenizer.json", bert_of(PIECES, lowercase=False).to_str())
    save(tmp_path, tokenizer_config=setting, config={"model_type": "bert"})
    for vocab in tmp_path, path:
        assert load_tokenizer(vocab).tokenize("The café 中文") == expected


def test_lower_casing_by_the_class_alone_is_reported_and_can_be_turned_off(tmp_path, caplog):
    write(tmp_path / "tokenizer.json", bert_of(PIECES, lowercase=False).to_str())
    save(tmp_path, config={"model_type": "bert"})
    assert FullTokenizer(tmp_path, False).tokenize("The") == ["The"]
    assert "keeps case" not in caplog.text
    assert load_tokenizer(tmp_path).tokenize("The") == ["the"]
    assert "tokenizer.json keeps case, but text is lower-cased" in caplog.text


@pytest.mark.parametrize("form", ["tokenizer.json", "lists", "both"])
def test_add_prefix_space_in_the_config_counts(tokenizer_files, tmp_path, form):
    source, folder = tokenizer_files["roberta"], tmp_path / "model"
    save(folder, tokenizer_config={"tokenizer_class": "RobertaTokenizer", "add_prefix_space": True})
    if form != "lists":
        shutil.copy(source, folder)
    if form != "tokenizer.json":
        write_bpe_lists(source, folder)
    spaced = changed(source, tmp_path, lambda it: it["pre_tokenizer"].update(add_prefix_space=True))
    assert our_ids(load_tokenizer(folder), ["the cat"]) == library_ids(
        by_library(spaced), ["the cat"]
    )


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlmr", "albert"])
def test_a_class_that_changes_no_id_is_no_change_of_vocabulary(tokenizer_files, tmp_path, kind):
    folder = shutil.copytree(tokenizer_files[kind].parent, tmp_path / "model")
    if kind == "roberta":
        write_bpe_lists(folder / "tokenizer.json", folder)
    before = bert_data.encode(ENGLISH, folder, tmp_path / "store")
    model_type = "xlm-roberta" if kind == "xlmr" else kind
    config = {"do_lower_case": False} if kind == "bert" else {}
    save(folder, config={"model_type": model_type}, tokenizer_config=config)
    assert bert_data.encode(ENGLISH, folder, tmp_path / "store") == before


def test_special_tokens_map_overrules_an_older_config_only(folder):
    save(folder, special_tokens_map={"sep_token": "]"}, tokenizer_config={"sep_token": "["})
    assert load_tokenizer(folder).encode_batch([""])["input_ids"][0, -1] == PIECES.index("]")
    save(folder, tokenizer_config={"sep_token": "[", "added_tokens_decoder": {}})
    assert load_tokenizer(folder).encode_batch([""])["input_ids"][0, -1] == PIECES.index("[")


def test_a_folder_is_read_by_its_tokenizer_file_unless_the_list_is_named(folder, caplog):
    write(folder / "tokenizer.json", bert_of([*PIECES, "covid"]).to_str())
    assert load_tokenizer(folder).tokenize("covid") == ["covid"]
    assert "vocab.txt: is not read, as it disagrees" in caplog.text
    assert load_tokenizer(folder / "vocab.txt").tokenize("covid") == ["co", "##vid"]
    assert "Hugging Face reads the tokenizer.json beside it, which disagrees" in caplog.text


def test_an_edit_to_our_own_vocab_txt_counts(sample_vocab, tmp_path, caplog):
    folder = shutil.copytree(sample_vocab, tmp_path / "vocab")
    load_tokenizer(folder)
    assert "disagrees" not in caplog.text
    write(folder / "vocab.txt", (folder / "vocab.txt").read_bytes() + b"zebras\n")
    assert load_tokenizer(folder).tokenize("zebras") == ["zebras"]
    assert "Hugging Face reads the tokenizer.json beside it, which disagrees" in caplog.text


def test_a_stored_folder_keeps_its_tokenizer_whatever_is_put_beside_it(sample_vocab, tmp_path):
    store = tmp_path / "store"
    bert_data.encode(ENGLISH, sample_vocab, store)
    texts = ENGLISH.read_text("utf-8").splitlines()[:50]
    expected = our_ids(load_tokenizer(store), texts)
    write(store / "tokenizer.json", bert_of(PIECES).to_str())
    save(store, added_tokens={"of the": 9999}, special_tokens_map={"sep_token": "."})
    save(store, config={"model_type": "modernbert", "tokenizer_class": "BertJapaneseTokenizer"})
    assert our_ids(load_tokenizer(store), texts) == expected
    bert_data.create_pretraining(store, output_dir=tmp_path / "out", dupe_factor=1)
    assert our_ids(load_tokenizer(tmp_path / "out"), texts) == expected


def test_compat_reads_a_vocab_txt_alone(folder):
    from bert_data.compat import tokenization

    save(folder, added_tokens={"covid": 99}, config={"tokenizer_class": "BertJapaneseTokenizer"})
    assert tokenization.FullTokenizer(folder / "vocab.txt").tokenize("Covid") == ["co", "##vid"]
