"""Data that would train badly is stopped or warned of, and ordinary data is not."""

import textwrap

import pytest
from support import ENGLISH, KOREAN, SAMPLES, SPECIALS, load_all, true_ids, write, write_vocab

from bert_data import (
    BertDataError,
    FullTokenizer,
    UsageError,
    build_vocab,
    create_pretraining,
    open_dataset,
)
from bert_data.tokenizers.wordpiece.plain import remove_accents

SENTENCES = [line for line in ENGLISH.read_text("utf-8").splitlines() if line]


@pytest.fixture
def create(tmp_path, sample_vocab):
    def run(text, vocab=sample_vocab, **options):
        corpus = write(tmp_path / "corpus.txt", text) if isinstance(text, str) else text
        return create_pretraining(corpus, vocab, tmp_path / "out", overwrite=True, **options)

    return run


def test_documents_of_one_sentence_stop_pairs(create, tmp_path):
    with pytest.raises(BertDataError, match=r"corpus.txt: 100% .*paragraphs.*mlm.*--max-single"):
        create("a b.\n\nc d.\n\ne f.\n")
    assert not list(tmp_path.glob("out/[!.]*"))
    assert create("a b.\n\nc d.\n\ne f.\n", max_single_sentence_rate=1)["num_instances"] == 30


def test_one_document_stops_next_sentence_pairs(create):
    with pytest.raises(BertDataError, match=r"only one document.*sop or mlm"):
        create("\n".join(SENTENCES * 3))


def test_a_paragraph_on_each_line_warns(create, caplog):
    paragraphs = [" ".join(SENTENCES[at : at + 40]) for at in range(0, 320, 40)]
    text = "\n".join([*paragraphs[:4], "", *paragraphs[4:]])
    create(text, input_format="paragraphs")
    assert not caplog.text
    create(text)
    assert "over 256 tokens" in caplog.text and "--input-format paragraphs" in caplog.text


def test_hard_wrapped_lines_warn(create, caplog):
    text = "\n\n".join(textwrap.fill(each) for each in ENGLISH.read_text("utf-8").split("\n\n"))
    create(text, input_format="paragraphs", join_lines=True)
    assert not caplog.text
    create(text)
    assert "--join-lines" in caplog.text


def test_lower_casing_korean_stops_and_names_the_cause(create, tmp_path, caplog):
    with pytest.raises(
        BertDataError, match=r"\[UNK\], most often for .*[가-힣].*--no-strip-accents"
    ):
        create(KOREAN, lower_case=True)
    assert not list(tmp_path.glob("out/[!.]*"))
    create(KOREAN, lower_case=True, max_unk_rate=1)
    assert "--no-strip-accents" in caplog.text


def test_a_mismatched_vocabulary_is_explained(create, tmp_path, caplog):
    vocab = tmp_path / "uncased"
    build_vocab(ENGLISH, vocab, vocab_size=1000, lower_case=True)
    create(ENGLISH, vocab, lower_case=False)
    assert "most often for The (" in caplog.text and "pass --lower-case" in caplog.text
    with pytest.raises(BertDataError, match=r"lacks their characters.*--max-unk-rate"):
        create(KOREAN, vocab)


def test_a_cap_that_cuts_the_masking_rate_warns_with_the_real_rate(create, caplog):
    train = create(ENGLISH, max_seq_length=512, max_predictions_per_seq=20)["splits"]["train"]
    assert (
        f"{train['predictions'] / train['tokens']:.1%} of the tokens are predicted" in caplog.text
    )


def test_building_a_lower_cased_korean_vocabulary_warns(tmp_path, caplog):
    build_vocab(KOREAN, tmp_path / "a", vocab_size=1500, lower_case=True, strip_accents=False)
    assert not caplog.text
    build_vocab(KOREAN, tmp_path / "b", vocab_size=1500, lower_case=True)
    assert "jamo" in caplog.text and "--no-strip-accents" in caplog.text


def test_special_tokens_in_the_text_are_text(create, tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, "[", "]", "MASK", "SEP"])
    create("[MASK]\n[SEP]\n\n[SEP]\n[MASK]\n", vocab)
    ids = true_ids(load_all(tmp_path / "out"))
    assert 4 not in ids and ((ids == 3).sum(axis=1) == 2).all()
    with pytest.raises(UsageError, match="special"):
        create(ENGLISH, protect=["[SEP]"])


TAGGED = "See <url>, says [NAME].\nOr <URL><url>s in 東京都.\n\nAsk [NAME] in 東京都.\nNo <url>\n"


def test_protected_tokens_carry_on_from_the_vocabulary(cli, create, tmp_path):
    corpus, vocab = write(tmp_path / "tagged.txt", TAGGED), tmp_path / "vocab"
    options = ["--lower-case", "--protect", "<url>", "--protect", "[NAME]", "--no-split-cjk"]
    cli("build-vocab", corpus, "--output-dir", vocab, *options)
    tokenizer = FullTokenizer(vocab)
    assert tokenizer.tokenize("[NAME]<url>s <URL> 東京都") == (
        ["[NAME]", "<url>", "s", "<", "url", ">", "東京都"]
    )
    assert create(corpus, vocab)["tokenizer"]["protect"] == ["<url>", "[NAME]"]
    assert {5, 6, tokenizer.vocab["東京都"]} <= set(true_ids(load_all(tmp_path / "out")).flat)
    with pytest.raises(BertDataError, match="lacks the protected token '<b>'"):
        create(corpus, vocab, protect=["<b>"])


@pytest.mark.peers
def test_protected_tokens_carry_on_to_hugging_face(create, tmp_path):
    from transformers import AutoTokenizer

    corpus, vocab = write(tmp_path / "tagged.txt", TAGGED), tmp_path / "vocab"
    build_vocab(corpus, vocab, lower_case=True, protect=["<url>", "[NAME]"], split_cjk=False)
    create(corpus, vocab)
    ours = FullTokenizer(vocab)
    for folder in vocab, tmp_path / "out":
        ids = AutoTokenizer.from_pretrained(folder)(TAGGED, add_special_tokens=False).input_ids
        assert ids == ours.convert_tokens_to_ids(ours.tokenize(TAGGED))


def test_the_sample_raises_no_warning(create, caplog):
    create(SAMPLES)
    assert not caplog.text
    create(SAMPLES, max_seq_length=512)
    assert ["are padding" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("name", ["en", "ko", "zh", "multi"])
def test_real_corpora_raise_no_warning(shared, create, tmp_path, caplog, name):
    corpus = shared(f"corpora/{name}.txt")
    build_vocab(corpus, tmp_path / "vocab")
    create(corpus, tmp_path / "vocab", dupe_factor=1)
    assert not caplog.text


def test_pairs_that_would_teach_little_warn(create, caplog):
    create("\n".join(SENTENCES) + "\n\nA stray note.\nNo more.\n")
    assert "one document holds" in caplog.text
    create("\n\n".join(SENTENCES[:80]) + "\n\n" + "It is.\nIt was.\n\n" * 20)
    assert "of the pairs are random" in caplog.text


def test_thai_without_spaces_is_sent_to_a_word_segmenter(tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, "ก", "##า", "##ก"])
    text = write(tmp_path / "text", ("กา" * 80 + " กากากากากาขา กา\n") * 3)
    with pytest.raises(BertDataError, match=r"over 100 characters.*segmenter.*--max-input-chars"):
        create_pretraining(text, vocab, tmp_path / "out", objective="mlm")


@pytest.mark.parametrize(
    ("text", "harm"), [("がくせいです。", "voicing marks"), ("मुझे पानी दे", "vowel signs")]
)
def test_lower_casing_warns_of_the_marks_that_it_takes(cli, tmp_path, text, harm):
    path = write(tmp_path / "text", f"{text} {remove_accents(text)}\n")
    build = ["build-vocab", path, "--overwrite", "--output-dir", tmp_path / "vocab"]
    assert harm in cli(*build, "--lower-case").stderr
    assert harm not in cli(*build, "--lower-case", "--no-strip-accents").stderr
    cli(*build)
    options = ["--vocab", tmp_path / "vocab", "--objective", "mlm", "--output-dir", tmp_path / "o"]
    assert harm in cli("create-pretraining", path, *options, "--lower-case").stderr


def test_much_padding_and_options_that_match_nothing_get_a_warning(cli, sample_vocab, tmp_path):
    def warnings(*options):
        paths = [ENGLISH, "--vocab", sample_vocab, "--output-dir", tmp_path, "--overwrite"]
        return cli("create-pretraining", *paths, "--objective", "mlm", *options).stderr

    assert "--pack" in warnings("--max-seq-length", 4096)
    assert "no line matches" in warnings("--document-pattern", "^CHAPTER")
    assert "has no effect" in warnings("--mask-weights", write(tmp_path / "w", "zzzq 3"))
    weights = write(tmp_path / "w", "zzzq 3\nwater 2")
    assert "Warning" not in warnings("--mask-weights", weights, "--document-pattern", "^$")


def test_rows_that_are_stored_without_padding_get_no_warning(tmp_path, sample_vocab, caplog):
    create_pretraining(SAMPLES, sample_vocab, tmp_path, recipe="modernbert")
    stats = open_dataset(tmp_path).stats()
    assert stats["mean_length"] < 512 and stats["padding_share"] == 0
    assert not caplog.messages and not stats["warnings"]
