"""`bert-data compat` against Google's script, record for record."""

import hashlib
import json
import os
import random
from itertools import pairwise
from unittest import mock

import fsspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import compat as reference
from support import ENGLISH, SHARED, SPECIALS, load_all, write, write_vocab

from bert_data.compat import script
from bert_data.compat.flags import Flags, parse_flags
from bert_data.engine.tasks import no_progress
from bert_data.native import mersenne
from bert_data.native.jit import kernel
from bert_data.tokenizers.encoded import EncodedText
from bert_data.tokenizers.wordpiece.tokenizer import BertTokenizer

PIECES = [*"abcde.é가", "ab", "##a", "##b", "##c", "##ab", "##\u0301"]
SEEDS = [0, 1, 12345, -7, 2**32, 2**32 + 5, 2**70]


def examples(tf, path):
    return [tf.train.Example.FromString(r.numpy()) for r in tf.data.TFRecordDataset(str(path))]


def as_flags(**flags):
    return [f"--{name}={value}" for name, value in flags.items()]


def messy_text(draw):
    words = [
        "a",
        "Abc",
        "abab",
        "z",
        "é",
        "e\u0301",
        "가",
        "d.",
        "[SEP]",
        "a\rb",
        "a" * 150,
        "a" * 201,
    ]
    oddities = ["", "", "", " ", "\u3000", "\u200b", "\ufeff", "\x1c", "\r", "a\u2028b", "\0"]
    lines = [
        " ".join(draw.choices(words, [9] * 10 + [1, 1], k=draw.randint(1, 12)))
        if draw.random() < 0.75
        else draw.choice(oddities)
        for _ in range(draw.randint(1, 40))
    ]
    return (
        draw.choice(["", "\ufeff\n"])
        + draw.choice(["\n", "\r\n"]).join(lines)
        + draw.choice(oddities)
    )


@pytest.mark.parametrize("case", range(40))
def test_generated_corpora_give_googles_records(tf, cli, googles_script, tmp_path, case):
    draw = random.Random(case)
    tokens = draw.sample([*SPECIALS, *PIECES, ""], len(SPECIALS) + len(PIECES) + 1)
    inputs = [write(tmp_path / f"{n}.txt", messy_text(draw)) for n in range(draw.randint(1, 3))]
    flags = {
        "input_file": ",".join(map(str, inputs)),
        "vocab_file": str(write(tmp_path / "vocab", draw.choice(["\n", "\r\n"]).join(tokens))),
        "do_lower_case": draw.random() < 0.5,
        "max_seq_length": draw.choice([5, 6, 10, 30, 128, 300]),
        "max_predictions_per_seq": draw.choice([0, 1, 5, 20, 400]),
        "random_seed": SEEDS[case % len(SEEDS)],
        "dupe_factor": draw.randint(1, 4),
        "masked_lm_prob": draw.choice([0.0, 0.15, 0.25, 0.5, 1.0]),
        "short_seq_prob": draw.choice([0.0, 0.1, 0.7, 1.0]),
    }
    count = draw.randint(1, 3)
    theirs, ours = ([str(tmp_path / f"{who}{n}") for n in range(count)] for who in ("g", "o"))
    googles_script(**flags, output_file=",".join(theirs))
    cli("compat", *as_flags(**flags, output_file=",".join(ours)))
    assert [examples(tf, path) for path in ours] == [examples(tf, path) for path in theirs]


@pytest.mark.peers
@pytest.mark.parametrize("number", range(4))
def test_golden_digests_of_the_github_script(cli, shared, pretrained, tmp_path, number):
    if not (SHARED / "golden" / "cases.json").exists():
        pytest.skip("needs digests of Google's output at ../shared/golden/cases.json")
    case = json.loads((SHARED / "golden" / "cases.json").read_text())[number]
    outputs = [str(tmp_path / f"{n}.tfrecord") for n in range(case["output_files"])]
    flags = as_flags(
        input_file=",".join(str(shared(f"corpora/{name}")) for name in case["inputs"]),
        vocab_file=pretrained(case["vocab"]) / "vocab.txt",
        output_file=",".join(outputs),
    )
    cli("compat", *flags, *case["flags"])
    batch, digest = load_all(outputs), hashlib.sha256()
    for row in zip(*batch.values(), strict=True):
        digest.update(b"".join(values.tobytes() for values in row))
    assert (len(batch["input_ids"]), digest.hexdigest()) == (case["records"], case["sha256"])


sentences = st.lists(st.integers(5, 11), min_size=1, max_size=15)


@pytest.mark.kernel
@given(
    corpus=st.lists(st.lists(sentences, min_size=1, max_size=5), min_size=1, max_size=4),
    whole_words=st.booleans(),
    length=st.integers(5, 40),
    cap=st.integers(1, 12),
    seed=st.sampled_from(SEEDS),
)
def test_kernels_equal_twin(tmp_path, corpus, whole_words, length, cap, seed):
    vocabulary = BertTokenizer([*SPECIALS, "twice", "a", "b", "##a", "##b", "##c", "twice"], "test")
    flags = Flags("-", "-", "-", True, whole_words, length, cap, seed, 2, 0.3, 0.3)
    flat = [sentence for document in corpus for sentence in document]
    arrays = (
        np.concatenate(flat).astype("u2"),
        *(np.cumsum([0, *map(len, x)]) for x in (flat, corpus)),
    )
    with mock.patch.object(script, "_BUFFER_BYTES", 256):
        drawn = script.draw_instances(
            EncodedText(*arrays), vocabulary, flags, tmp_path, no_progress
        )
    batch = drawn.builder(drawn.order).next_batch(len(drawn.order))
    expected = reference.instances(corpus, vocabulary, flags)
    assert batch["next_sentence_labels"][:, 0].tolist() == [each.label for each in expected]
    for row, (tokens, shown, _) in enumerate(expected):
        seen = [shown.get(at, token) for at, token in enumerate(tokens)]
        assert batch["input_ids"][row].tolist() == seen + [0] * (length - len(seen))
        assert batch["masked_lm_positions"][row].tolist() == sorted(shown) + [0] * (
            cap - len(shown)
        )
        assert batch["masked_lm_ids"][row, : len(shown)].tolist() == [
            tokens[p] for p in sorted(shown)
        ]


@pytest.mark.kernel
def test_draws_past_32_bits_equal_pythons():
    below = kernel(lambda stream, limit: mersenne.below(stream, limit))
    stream, python = mersenne.new_stream(3), random.Random(3)
    limits = [1, 2**31, 2**32 - 1, 2**32, 2**32 + 1, 3 * 2**50] * 200
    assert [below(stream, limit) for limit in limits] == [python.randrange(n) for n in limits]


def test_every_form_of_a_flag(tmp_path, caplog):
    needed = ["--input_file=a,b", "-output_file", "c", "--vocab_file", "v", "--alsologtostderr"]
    assert parse_flags(needed) == Flags("a,b", "c", "v", True, False, 128, 20, 12345, 10, 0.15, 0.1)
    flagfile = write(tmp_path / "flags", "# a comment\n--do_lower_case=false\n")
    for spelling in "--do_lower_case=False", "--nodo_lower_case", f"--flagfile={flagfile}":
        assert parse_flags([*needed, spelling]).do_lower_case is False
    assert not caplog.text
    assert parse_flags([*needed, "--do_lower_case", "False"]).do_lower_case is True
    assert "False: ignored" in caplog.text


@pytest.fixture
def compat(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_vocab(tmp_path / "vocab.txt", SPECIALS + PIECES)
    write(tmp_path / "in.txt", "a b\nb c\n\nc d\nd e\n")
    defaults = {"input_file": "in.txt", "output_file": "out", "vocab_file": "vocab.txt"}
    return lambda code=0, **flags: cli("compat", *as_flags(**defaults | flags), code=code)


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ({"input_file": "*.text"}, 1, "no file matches"),
        ({"output_file": "out,./in.txt"}, 2, "also an input"),
        ({"output_file": "vocab.txt"}, 2, "also an input"),
        ({"output_file": "out,out"}, 2, "named twice"),
        ({"output_file": "."}, 2, "not a file name"),
        ({"vocab_file": ""}, 2, "--vocab_file is required"),
        ({"max_seq_length": 4}, 2, "--max_seq_length must be from 5"),
        ({"dupe_facter": 4}, 2, "dupe_factor"),
        ({"flagfile": "missing"}, 2, "missing"),
    ],
)
def test_errors_leave_the_files_alone(compat, tmp_path, flags, code, message):
    assert message in compat(code, **flags).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.txt", "vocab.txt"]
    assert (tmp_path / "in.txt").read_text().startswith("a b")


@pytest.mark.parametrize(
    ("text", "flags", "warning"),
    [
        ("a\n\nb\n\nc\n", {}, "single sentence"),
        ("a\nb\nc\n", {}, "only one document"),
        ("x y\nz\n\nx\nz\n", {}, "are [UNK]"),
        (b"a\xff\nb\n\nc\nd\n", {}, "not valid UTF-8"),
        ('{"text": "a"}\n', {}, "looks like JSON Lines"),
        ("", {}, "holds no text"),
        ("a\nb\n\nc\nd\n", {"input_file": "in.txt,*.text"}, "no file matches"),
        (("a b c\n" * 300 + "\n") * 2, {"max_seq_length": 512}, "not 15%"),
    ],
)
def test_bad_data_only_warns(compat, tmp_path, text, flags, warning):
    write(tmp_path / "in.txt", text)
    assert warning in compat(**flags).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.txt", "out", "vocab.txt"]


def test_globs_are_sorted_and_documents_run_on_across_files(compat, tmp_path):
    lines = ENGLISH.read_bytes().splitlines(keepends=True)
    for name, (start, stop) in zip([".a", "b", "c"], pairwise([0, 7, 100, None]), strict=True):
        write(tmp_path / "parts" / name, b"".join(lines[start:stop]))
    compat(input_file="parts/*", output_file="from_parts")
    compat(input_file=ENGLISH, output_file="from_whole")
    assert (tmp_path / "from_parts").read_bytes() == (tmp_path / "from_whole").read_bytes()


def test_paths_may_be_urls(compat, tmp_path):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    for name in "in.txt", "vocab.txt":
        memory.pipe(f"{url}/{name}", (tmp_path / name).read_bytes())
    compat()
    compat(input_file=f"{url}/in*", vocab_file=f"{url}/vocab.txt", output_file=f"{url}/out")
    assert memory.cat(f"{url}/out") == (tmp_path / "out").read_bytes()


def test_a_file_appears_only_when_whole(compat, tmp_path):
    write(tmp_path / "out", "from before")
    with mock.patch.object(
        script.DrawnInstances, "builder", side_effect=OSError(28, "No space left")
    ):
        assert "No space left" in compat(1).stderr
    assert (tmp_path / "out").read_text() == "from before"
    assert len(list(tmp_path.iterdir())) == 3


def test_an_output_that_is_a_link_or_a_pipe_stays_one(compat, tmp_path):
    (tmp_path / "link").symlink_to(write(tmp_path / "far" / "target", ""))
    compat(output_file="link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "far" / "target").read_bytes()
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in compat(1, output_file="pipe").stderr
