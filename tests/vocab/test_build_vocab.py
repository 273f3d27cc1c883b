import json
import os
import random
import re
import subprocess
import sys
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest
from support import ENGLISH, KOREAN, SAMPLES, SPECIALS, contents, write

from bert_data import BasicTokenizer, BertDataError, FullTokenizer, build_vocab
from bert_data.readers import chunks, sections

each_algorithm = pytest.mark.parametrize("algorithm", ["wordpiece", "bpe", "unigram"])


def tokens_in(folder):
    return (folder / "vocab.txt").read_text("utf-8").split("\n")[:-1]


@each_algorithm
def test_the_vocabulary_is_exact_in_size_and_covers_its_corpus(tmp_path, algorithm):
    build_vocab(SAMPLES, tmp_path, vocab_size=2500, algorithm=algorithm)
    tokens, tokenizer = tokens_in(tmp_path), FullTokenizer(tmp_path)
    assert tokens[:5] == SPECIALS
    assert len(tokens) == len(set(tokens)) == 2500
    assert "the" in tokens
    assert all(1 not in tokenizer.encode_file(path).ids for path in SAMPLES)


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_each_letter_is_there_in_both_forms(tmp_path, algorithm):
    build_vocab(KOREAN, tmp_path, vocab_size=2000, algorithm=algorithm)
    syllables = {char for char in KOREAN.read_text("utf-8") if "가" <= char <= "힣"}
    assert syllables | {f"##{char}" for char in syllables} <= set(tokens_in(tmp_path))


@each_algorithm
def test_one_worker_and_several_write_the_same_bytes(tmp_path, algorithm):
    words, draw = ENGLISH.read_text("utf-8").split(" "), random.Random(0)
    corpus = write(tmp_path / "large.txt", " ".join(draw.choices(words, k=150_000)))
    for workers in 1, 3:
        options = {"vocab_size": 1000, "algorithm": algorithm, "workers": workers}
        build_vocab(corpus, tmp_path / str(workers), **options)
    assert contents(tmp_path / "1") == contents(tmp_path / "3")


@each_algorithm
def test_a_size_that_the_corpus_cannot_fill_warns(tmp_path, caplog, algorithm):
    build_vocab(write(tmp_path / "a.txt", "a tiny text\n"), tmp_path / "v", algorithm=algorithm)
    assert f"fills only {len(tokens_in(tmp_path / 'v'))} of the 30,000" in caplog.text


@each_algorithm
def test_there_is_no_hidden_cap_on_the_alphabet(tmp_path, algorithm):
    kanji = [chr(0x4E00 + n) for n in range(1500)]
    corpus = write(tmp_path / "kanji.txt", "".join(kanji) + kanji[0] * 20000)
    build_vocab(corpus, tmp_path / "v", vocab_size=4000, algorithm=algorithm)
    assert set(kanji) <= set(tokens_in(tmp_path / "v"))


@each_algorithm
def test_a_size_below_the_alphabet_names_the_smallest_that_works(tmp_path, algorithm):
    corpus = write(tmp_path / "ko.txt", " ".join(chr(0xAC00 + n) * 2 for n in range(300)))
    for size in 100, 604:
        with pytest.raises(BertDataError, match="need 605"):
            build_vocab(corpus, tmp_path / "v", vocab_size=size, algorithm=algorithm)
    assert not list(tmp_path.glob("v/[!.]*"))
    build_vocab(corpus, tmp_path / "v", vocab_size=605, algorithm=algorithm)
    assert len(tokens_in(tmp_path / "v")) == 605


def test_the_config_carries_the_casing(tmp_path):
    corpus = write(tmp_path / "hi.txt", "भारत में Hindi\n")
    build_vocab(corpus, tmp_path / "v", lower_case=True, strip_accents=False, model_max_length=256)
    assert FullTokenizer(tmp_path / "v").tokenize("में HINDI") == ["में", "hindi"]
    config = json.loads((tmp_path / "v" / "tokenizer_config.json").read_text())
    assert config["model_max_length"] == 256


@pytest.mark.peers
@each_algorithm
@pytest.mark.parametrize(
    "options", [{}, {"lower_case": True}, {"lower_case": True, "strip_accents": False}]
)
def test_hugging_face_loads_it_and_gives_our_ids(tmp_path, algorithm, options):
    from transformers import AutoTokenizer

    build_vocab(SAMPLES, tmp_path, vocab_size=2500, algorithm=algorithm, **options)
    ours, theirs = FullTokenizer(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    assert (theirs.model_max_length, theirs.pad_token_id, len(theirs)) == (512, 0, 2500)
    for line in [line for path in SAMPLES for line in path.read_text("utf-8").splitlines()]:
        assert theirs(line).input_ids == [2, *ours.convert_tokens_to_ids(ours.tokenize(line)), 3]


def test_ties_give_the_same_bytes_in_20_fresh_processes(tmp_path):
    corpus = write(tmp_path / "ties.txt", " ".join(map("".join, permutations("abcde"))) + "\n")
    code = (
        "import sys, bert_data\n"
        "for name in 'wordpiece', 'bpe', 'unigram':\n"
        "    folder = f'{sys.argv[2]}/{name}'\n"
        "    bert_data.build_vocab(sys.argv[1], folder, vocab_size=40, algorithm=name)"
    )

    def build(number):
        command = [sys.executable, "-c", code, corpus, tmp_path / str(number)]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": str(number)}, check=True)
        return [path.read_bytes() for path in sorted((tmp_path / str(number)).glob("*/vocab.txt"))]

    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(build, range(20))
    assert len(first) == 3 and others == [first] * 19


@pytest.mark.parametrize("separator", ["\n\n", "\n"])
def test_how_the_text_is_saved_does_not_change_the_vocabulary(tmp_path, monkeypatch, separator):
    monkeypatch.setattr(sections, "_MEAN_LINES", 16)
    monkeypatch.setattr(sections, "_WINDOWS", (1000, 12000))
    text = separator.join(path.read_text("utf-8").strip() for path in SAMPLES).replace(
        "\n\n", separator
    )
    build_vocab(write(tmp_path / "a.txt", text), tmp_path / "a", vocab_size=2500)
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 4000)
    other = unicodedata.normalize("NFD", text).replace("\n", " \r\n")
    build_vocab(write(tmp_path / "b.txt", other), tmp_path / "b", vocab_size=2500)
    assert tokens_in(tmp_path / "a") == tokens_in(tmp_path / "b")


@each_algorithm
def test_min_frequency(tmp_path, algorithm):
    build_vocab(ENGLISH, tmp_path, vocab_size=9000, algorithm=algorithm, min_frequency=5)
    text = " " + " ".join(BasicTokenizer(False).tokenize(ENGLISH.read_text("utf-8")))
    longer = [token for token in tokens_in(tmp_path)[5:] if len(token.removeprefix("##")) > 1]
    counts = [
        len(re.findall(f"(?={re.escape(f' {t}'.removeprefix(' ##'))})", text)) for t in longer
    ]
    assert len(longer) > 1000 and min(counts) == 5


@each_algorithm
def test_coverage_drops_the_rarest_characters_and_says_which(cli, tmp_path, algorithm):
    corpus = write(tmp_path / "a.txt", "abab baba " * 100 + "aßa ßß ☃\n")
    options = ["--character-coverage", 0.99, "--unused", 2, "--algorithm", algorithm]
    result = cli("build-vocab", corpus, "--output-dir", tmp_path / "v", *options)
    assert "2 kept, 2 dropped" in result.stdout and "ß (3), ☃ (1)" in result.stdout
    tokens = tokens_in(tmp_path / "v")
    assert tokens[5:7] == ["[unused0]", "[unused1]"] and not set("ß☃") & set("".join(tokens))


@each_algorithm
def test_text_of_single_characters_or_overlong_words_alone(tmp_path, algorithm):
    for number, text in enumerate(["一 二 三", "a" * 500]):
        build_vocab(write(tmp_path / "a.txt", text), tmp_path / str(number), algorithm=algorithm)
        assert text[0] in tokens_in(tmp_path / str(number))


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "lower_case", "cost", "unk_rate"),
    [("en", True, 840_500, 0.0001), ("ko", False, 126_100, 0.002)],
)
def test_held_out_cost_on_wikipedia(cli, shared, tmp_path, name, lower_case, cost, unk_rate):
    from transformers import AutoTokenizer

    build_vocab(shared(f"corpora/{name}.txt"), tmp_path, lower_case=lower_case)
    held_out = shared(f"corpora/heldout/{name}.txt")
    [verdict] = json.loads(cli("vocab", "report", held_out, "--vocab", tmp_path, "--json").stdout)
    assert verdict["cost"] <= cost and verdict["unk_rate"] <= unk_rate

    # Hugging Face departs from Google on these; see the docs.
    lines = re.sub("[\ue000-\uf8ffΣ]", "", held_out.read_bytes().decode()).split("\n")
    theirs = AutoTokenizer.from_pretrained(tmp_path)(lines, add_special_tokens=False).input_ids
    ours = FullTokenizer(tmp_path).encode_file(write(tmp_path / "text", "\n".join(lines)))
    assert [id_ for ids in theirs for id_ in ids] == ours.ids.tolist()
