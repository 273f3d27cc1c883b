"""Both tokenizer paths against Google's, and against each other."""

import pickle
import sys
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ENGLISH, SAMPLES, SPECIALS, TRICKY, lines_of_text, write, write_vocab

from bert_data import BasicTokenizer, FullTokenizer, WordpieceTokenizer
from bert_data.tokenizers.wordpiece.plain import normalize

EVERY_CHARACTER = [chr(c) for c in range(sys.maxunicode + 1) if not 0xD800 <= c < 0xE000]


def ids_of(tokenizer, line):
    return tokenizer.convert_tokens_to_ids(tokenizer.tokenize(line))


def compiled(tokenizer, lines):
    return tokenizer._tokenizer.encoder.encode_lines(
        "".join(f"{x}\n" for x in lines).encode()
    ).per_line()


def character_vocab(path, characters, more=()):
    characters = sorted(char for char in set(characters) if not char.isspace())
    return write_vocab(path, [*SPECIALS, *characters, *(f"##{char}" for char in characters), *more])


@pytest.fixture(scope="module")
def tricky_vocab(tmp_path_factory):
    characters = (TRICKY + normalize(TRICKY, BasicTokenizer()) + TRICKY.lower()).replace("9", "")
    longer = ["ab", "aba", "##ba", "##bab", "가각", "世界", "<a>", "<a>b", "Σ."]
    return character_vocab(tmp_path_factory.mktemp("tricky") / "vocab.txt", characters, longer)


def test_basic_tokenizer_by_hand():
    text = " Héllo,\tWORLD\u200bs! 世界 $5 한국어"
    assert BasicTokenizer(do_lower_case=False).tokenize(text) == (
        ["Héllo", ",", "WORLDs", "!", "世", "界", "$", "5", "한국어"]
    )
    assert BasicTokenizer().tokenize("Héllo 한") == ["hello", "\u1112\u1161\u11ab"]
    assert BasicTokenizer(strip_accents=False).tokenize("Héllo 한") == ["héllo", "한"]
    assert BasicTokenizer(False, strip_accents=True).tokenize("Héllo") == ["Hello"]
    assert BasicTokenizer().tokenize(b"A\xffb") == ["ab"]


def test_wordpiece_by_hand():
    tokenizer = WordpieceTokenizer({"un", "una", "##ff", "##able", "a", "##a"}, "?", 9)
    assert tokenizer.tokenize("unaffable") == ["una", "##ff", "##able"]
    assert tokenizer.tokenize("unaffablx un") == ["?", "un"]
    assert tokenizer.tokenize("a" * 9) == ["a"] + ["##a"] * 8
    assert tokenizer.tokenize("a" * 10) == ["?"]


@pytest.mark.parametrize("lower_case", [True, False])
def test_generated_text_equals_google(google_tokenization, tricky_vocab, lower_case):
    google = google_tokenization.FullTokenizer(str(tricky_vocab), lower_case)
    ours = FullTokenizer(tricky_vocab, lower_case, max_input_chars_per_word=200)

    @settings(max_examples=400)
    @given(lines_of_text | st.integers(195, 205).map("a".__mul__))
    def check(line):
        assert ours.tokenize(line) == google.tokenize(line)
        assert compiled(ours, [line]) == [ids_of(google, line)]

    check()


@pytest.mark.parametrize("lower_case", [True, False])
def test_every_code_point_equals_google(google_tokenization, tmp_path, lower_case):
    """Each character is a piece, so that a wrong one cannot hide behind [UNK]."""
    characters = [char for char in EVERY_CHARACTER if char not in "\r\n"]
    google = google_tokenization.BasicTokenizer(lower_case)
    for start in range(0, len(characters), 1 << 18):
        some = characters[start : start + (1 << 18)]
        lines = [
            " ".join(f"A{char}b" for char in some[at : at + 64]) for at in range(0, len(some), 64)
        ]
        words = [google.tokenize(line) for line in lines]
        vocab = character_vocab(tmp_path / "vocab.txt", "".join(map("".join, words)))
        ours = FullTokenizer(vocab, lower_case)
        assert [ours.basic_tokenizer.tokenize(line) for line in lines] == words
        assert compiled(ours, lines) == [
            [ours.vocab["##" * bool(at) + char] for word in line for at, char in enumerate(word)]
            for line in words
        ]


def test_no_character_normalizes_to_more_characters_than_it_has_bytes():
    """The kernels' buffers are sized on this."""
    for basic in BasicTokenizer(), BasicTokenizer(strip_accents=False):
        assert all(len(normalize(c, basic)) <= len(c.encode()) for c in EVERY_CHARACTER[:0x30000])


@pytest.mark.kernel
@pytest.mark.parametrize("lower_case", [True, False])
@pytest.mark.parametrize("strip_accents", [True, False])
@pytest.mark.parametrize("plain", [True, False])
def test_kernel_equals_twin(tricky_vocab, lower_case, strip_accents, plain):
    options = {"split_cjk": False, "protect": ["<a>", "<a>b", "Σ."], "max_input_chars_per_word": 4}
    tokenizer = FullTokenizer(
        tricky_vocab, lower_case, strip_accents=strip_accents, **({} if plain else options)
    )
    parts = st.lists(
        lines_of_text | st.sampled_from(["<a>", "<a", "b", "ab" * 20, "Σ."]), max_size=4
    )

    @settings(max_examples=60)
    @given(st.lists(parts.map("".join), max_size=4))
    def check(lines):
        expected = [ids_of(tokenizer, line) for line in lines]
        assert compiled(tokenizer, lines * 2) == expected * 2  # The second time from the cache.
        unknown = tokenizer._tokenizer.encoder.encode_lines(
            "\n".join([*lines, ""]).encode()
        ).unknown_words
        assert len(unknown.splitlines()) == sum(ids.count(1) for ids in expected)

    check()


@pytest.mark.kernel
def test_the_cache_tells_apart_words_that_share_a_slot(tmp_path):
    tokenizer = FullTokenizer(character_vocab(tmp_path / "vocab.txt", "0123456789"))
    words = [str(number) for number in range(300_000)]
    for _ in range(2):
        [ids] = compiled(tokenizer, [" ".join(words)])
        assert " ".join(tokenizer.convert_ids_to_tokens(ids)).replace(" ##", "").split() == words


@pytest.mark.peers
@pytest.mark.parametrize("corpus", ["en", "ko", "zh", "multi"])
@pytest.mark.parametrize("model", ["uncased", "multilingual-cased"])
def test_real_corpora_equal_google(request, google_tokenization, shared, pretrained, corpus, model):
    path, vocab = shared(f"corpora/{corpus}.txt"), pretrained(f"google-bert/bert-base-{model}")
    google = google_tokenization.FullTokenizer(str(vocab / "vocab.txt"), model == "uncased")
    ours = FullTokenizer(vocab, max_input_chars_per_word=200)
    encoded = ours.encode_file(path)
    lines = [line for line in path.read_bytes().decode().split("\n") if line]
    step = 1 if request.config.getoption("--whole-corpora") else 20
    for line, (start, stop) in list(zip(lines, pairwise(encoded.sentence_offsets), strict=True))[
        ::step
    ]:
        expected = google.tokenize(line)
        assert ours.tokenize(line) == expected
        assert ours.convert_ids_to_tokens(encoded.ids[start:stop]) == expected


@pytest.mark.parametrize("workers", [1, 3])
def test_encode_file_finds_sentences_and_documents_across_chunks(tmp_path, sample_vocab, workers):
    text = "\n".join(path.read_text("utf-8") for path in SAMPLES * 12)
    tokenizer = FullTokenizer(sample_vocab)
    encoded = tokenizer.encode_file(write(tmp_path / "large.txt", text), workers=workers)
    sentences = [encoded.ids[a:b].tolist() for a, b in pairwise(encoded.sentence_offsets)]
    known = {line: ids_of(tokenizer, line) for line in set(text.splitlines())}
    assert [sentences[a:b] for a, b in pairwise(encoded.document_offsets)] == [
        [known[line] for line in document.splitlines()] for document in text.split("\n\n")
    ]


def test_a_line_without_tokens_ends_a_document_only_if_it_is_blank(tmp_path):
    tokenizer = FullTokenizer(character_vocab(tmp_path / "vocab.txt", "abc"))
    encoded = tokenizer.encode_file(write(tmp_path / "text", "\n\na\n\u200b\nb b\n \u3000\n\nc"))
    assert encoded.sentence_offsets.tolist() == [0, 1, 3, 4]
    assert encoded.document_offsets.tolist() == [0, 2, 3]


def test_a_used_tokenizer_can_be_sent_to_another_process(sample_vocab):
    tokenizer = FullTokenizer(sample_vocab)
    ids = tokenizer.encode_file(ENGLISH).ids
    assert (pickle.loads(pickle.dumps(tokenizer)).encode_file(ENGLISH).ids == ids).all()


def test_tokenize_command_writes_a_line_for_each_line(cli, tmp_path):
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, "sun", "##ny", "!"])
    text = "Sunny!\n\nmoon sun"
    result = cli("tokenize", "--vocab", vocab, input=text)
    assert result.stdout == "sun ##ny !\n\n[UNK] sun\n"
    assert "lower-cased" in result.stderr
    path = write(tmp_path / "text.txt", text)
    assert cli("tokenize", path, "--vocab", vocab, "--ids").stdout == "5 6 7\n\n1 5\n"
    assert cli("tokenize", path, "--vocab", vocab, "--no-lower-case").stdout.startswith("[UNK] !")
