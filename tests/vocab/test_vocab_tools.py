"""`vocab report`, `vocab extend` and `vocab convert`."""

import json
import unicodedata

import pytest
import sentencepiece
from support import ENGLISH, KOREAN, SPECIALS, contents, write, write_vocab

from bert_data import BasicTokenizer, FullTokenizer, build_vocab


def tokens_in(folder):
    return (folder / "vocab.txt").read_text("utf-8").split("\n")[:-1]


@pytest.fixture
def report(cli):
    def run(corpus, *vocabs):
        options = [part for vocab in vocabs for part in ("--vocab", vocab)]
        return json.loads(cli("vocab", "report", corpus, *options, "--json").stdout)

    return run


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    build_vocab(
        ENGLISH,
        folder,
        vocab_size=600,
        unused=50,
        model_max_length=128,
        lower_case=True,
        strip_accents=False,
    )
    return folder


def test_a_report_by_hand(cli, report, tmp_path):
    corpus = write(tmp_path / "text.txt", "Sun suns sunnny sunnny 해가 7 .\n")
    lower = write_vocab(
        tmp_path / "a" / "vocab.txt", [*SPECIALS, "sun", "##s", "##n", "##y", ".", "x"]
    )
    cased = write_vocab(tmp_path / "b" / "vocab.txt", [*SPECIALS, "Sun", "해가"])
    first, second = report(corpus, lower, cased)
    assert (first["words"], first["pieces"], first["cost"]) == (7, 14, 17)  # 해가 is four jamo.
    assert (first["whole_word_share"], first["unk_rate"]) == (2 / 7, 2 / 7)
    assert {name: each["unk_rate"] for name, each in first["scripts"].items()} == (
        {"Latin": 0, "Hangul": 1, "Digits": 1, "Symbols": 0}
    )
    assert first["shattered_words"] == {
        "sunnny": ["sun", "##n", "##n", "##y"],
        "suns": ["sun", "##s"],
    }
    assert (first["unused_pieces"], first["unused_examples"]) == (1, ["x"])
    assert second["unknown_words"] == {"sunnny": 2, "suns": 1, "7": 1, ".": 1}
    table = cli(
        "vocab", "report", "-", "--vocab", lower, "--vocab", cased, input=corpus.read_bytes()
    )
    assert "cost, in pieces 17 20" in " ".join(table.stdout.split())


def test_a_report_counts_what_the_tokenizer_does(report, sample_vocab):
    assert report(KOREAN, sample_vocab)[0]["pieces"] == len(
        FullTokenizer(sample_vocab).encode_file(KOREAN).ids
    )


@pytest.mark.parametrize(
    ("options", "filled", "appended"),
    [
        ([], 50, 0),
        (["--num-tokens", 80], 50, 30),
        (["--num-tokens", 20], 20, 0),
        (["--num-tokens", 20, "--append"], 0, 20),
    ],
)
def test_extending_keeps_every_other_id(cli, report, base, tmp_path, options, filled, appended):
    result = cli("vocab", "extend", ENGLISH, "--vocab", base, "--output-dir", tmp_path, *options)
    before, after = tokens_in(base), tokens_in(tmp_path)
    changed = [old for old, new in zip(before, after, strict=False) if old != new]
    assert changed == [f"[unused{n}]" for n in range(filled)]
    assert len(after) == len(set(after)) == 600 + appended
    old, new = (each["cost"] for each in report(ENGLISH, base, tmp_path))
    assert new < old and "held-out documents" in result.stdout
    assert json.loads((tmp_path / "tokenizer_config.json").read_text())["model_max_length"] == 128
    assert FullTokenizer(tmp_path).basic_tokenizer.tokenize("É") == ["é"]


def test_extending_to_a_new_script_adds_its_characters(cli, report, base, tmp_path):
    options = ["--num-tokens", 1500, "--protect", "<url>"]
    cli("vocab", "extend", KOREAN, "--vocab", base, "--output-dir", tmp_path, *options)
    old, new = report(KOREAN, base, tmp_path)
    assert old["unk_rate"] > 0.7 and new["unk_rate"] < 0.05
    assert FullTokenizer(tmp_path).tokenize("<url>") == ["<url>"]


def test_extending_counts_what_the_vocabulary_already_has(cli, tmp_path):
    letters = [form for char in "abcdxy" for form in (char, f"##{char}")]
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, "[unused0]", *letters, "abc", "##dddd"])
    corpus = write(tmp_path / "text.txt", "abcdddd xyxy\n\n" * 5)
    cli("vocab", "extend", corpus, "--vocab", vocab, "--output-dir", tmp_path / "new")
    assert tokens_in(tmp_path / "new")[5] == "xyxy"


def test_extending_in_place_is_refused(cli, base):
    before = contents(base)
    assert (
        "--overwrite"
        in cli("vocab", "extend", KOREAN, "--vocab", base, "--output-dir", base, code=1).stderr
    )
    assert contents(base) == before


@pytest.mark.peers
def test_extending_bert_on_a_subject_helps_on_other_articles_of_it(
    cli, report, shared, pretrained, tmp_path
):
    articles = shared("corpora/en.txt").read_bytes().split(b"\n\n")
    chemistry = [
        each for each in articles if each.count(b"chemical") + each.count(b"compound") > 15
    ]
    seen, unseen = (write(tmp_path / f"{n}.txt", b"\n\n".join(chemistry[n::2])) for n in range(2))
    bert = pretrained("google-bert/bert-base-uncased")
    cli("vocab", "extend", seen, "--vocab", bert, "--output-dir", tmp_path / "v")
    old, new = report(unseen, bert, tmp_path / "v")
    assert new["size"] == old["size"] and new["cost"] < 0.98 * old["cost"]


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_converting_a_model_or_its_vocab_file(cli, tmp_path, model_type):
    sentencepiece.SentencePieceTrainer.train(
        input=KOREAN,
        model_prefix=tmp_path / "sp",
        model_type=model_type,
        vocab_size=1400,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        user_defined_symbols=["[SEP]", "<url>"],
        minloglevel=2,
    )
    saved = (tmp_path / "sp.vocab").read_bytes()
    write(tmp_path / "sp.windows", b"\xef\xbb\xbf" + saved.replace(b"\n", b"\r\n"))
    for suffix in "model", "vocab", "windows":
        cli("vocab", "convert", tmp_path / f"sp.{suffix}", "--output-dir", tmp_path / suffix)
    tokens = tokens_in(tmp_path / "model")
    assert tokens == tokens_in(tmp_path / "vocab") == tokens_in(tmp_path / "windows")
    assert tokens[:6] == [*SPECIALS, "<url>"] and len(set(tokens)) == len(tokens)
    assert {"있", "##에서"} <= set(tokens) and not {"<s>", "<0x41>", "▁"} & set(tokens)
    assert 1 not in FullTokenizer(tmp_path / "model").encode_file(KOREAN).ids


@pytest.mark.parametrize("content", ["", "[PAD]\nthe\n", b"\xff\x00\x12"])
def test_converting_anything_else_is_refused(cli, tmp_path, content):
    arguments = [write(tmp_path / "x.model", content), "--output-dir", tmp_path / "v"]
    assert "not a SentencePiece" in cli("vocab", "convert", *arguments, code=1).stderr


@pytest.mark.peers
@pytest.mark.parametrize("lower_case", [True, False])
def test_hugging_face_departs_only_where_the_docs_say(lower_case):
    from tokenizers import normalizers, pre_tokenizers

    normalize = normalizers.BertNormalizer(lowercase=lower_case).normalize_str
    split, ours = pre_tokenizers.BertPreTokenizer().pre_tokenize_str, BasicTokenizer(lower_case)
    for code in [*range(0xD800), *range(0xF900, 0x20000), *range(0x2B000, 0x2C000)]:
        char = chr(code)
        if [word for word, _ in split(normalize(f"A{char}b"))] != ours.tokenize(f"A{char}b"):
            is_recent = unicodedata.ucd_3_2_0.category(char) == "Cn"
            assert is_recent or char in "\u166d\u1734\u1885\u1886"
    assert normalize("a\ue000b") == "ab" != ours.tokenize("a\ue000b")[0]
    assert (normalize("ΟΣ") != ours.tokenize("ΟΣ")[0]) == lower_case
