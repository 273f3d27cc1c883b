"""Several sources: how they are read, named and mixed."""

import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from support import (
    ENGLISH,
    KOREAN,
    ROOT,
    SAMPLES,
    PositionCorpus,
    contents,
    load_all,
    shard_bytes,
    write,
)

import bert_data
from bert_data import BertDataError, UsageError, build_vocab, create_pretraining, encode

SIZES = {"large": 240, "middle": 45, "small": 15}  # in documents
UNMASKED = {"objective": "mlm", "masking": "none", "dupe_factor": 1}


class ThreeSources(PositionCorpus):
    def __init__(self, folder):
        super().__init__(folder, documents=sum(SIZES.values()))
        documents = self.text.read_text().split("\n\n")
        self.source_of = np.repeat(range(len(SIZES)), [*SIZES.values()])[self.document_of]
        self.paths = {}
        for name, size in SIZES.items():
            self.paths[name] = write(folder / f"{name}.txt", "\n\n".join(documents[:size]))
            del documents[:size]
        self.tokens = np.bincount(self.source_of[self.FIRST_ID :])

    def tables(self, **repeats):
        return [
            {"name": name, "inputs": path, "repeat": repeats.get(name, 1)}
            for name, path in self.paths.items()
        ]

    def mix(self, folder, repeats=(), **options):
        sources = self.tables(**dict(repeats))
        return create_pretraining(None, self.vocab, folder, sources=sources, **options)

    def uses(self, folder, split="train"):
        """How often each id of the text occurs in unmasked shards."""
        ids = load_all(folder, split=split)["input_ids"].ravel()
        return np.bincount(ids[ids >= self.FIRST_ID], minlength=len(self.source_of))


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    return ThreeSources(tmp_path_factory.mktemp("sources"))


@pytest.mark.parametrize("cross_documents", [False, True])
@pytest.mark.parametrize(
    ("exponent", "repeats"),
    [
        (1, {"small": 3}),
        (1, {"large": 0.3, "small": 2.5}),
        (0.3, {}),
        (0.7, {"middle": 2}),
        (0, {}),
    ],
)
def test_shares_are_those_asked_for(three, tmp_path, exponent, repeats, cross_documents):
    options = UNMASKED | {"mix_exponent": exponent, "cross_documents": cross_documents}
    manifest = three.mix(tmp_path, repeats, **options)
    smoothed = three.tokens**exponent / (three.tokens**exponent).sum() * three.tokens.sum()
    asked = smoothed * [repeats.get(name, 1) for name in SIZES]
    uses = three.uses(tmp_path)
    found = np.bincount(three.source_of, uses)
    assert found == pytest.approx(asked, abs=0.005 * asked.sum())
    for number, (source, passes) in enumerate(
        zip(manifest["sources"], asked / three.tokens, strict=True)
    ):
        is_its = (three.source_of == number) & (three.document_of >= 0)
        copies = dict(zip(three.document_of[is_its], uses[is_its], strict=True))
        assert uses[is_its].tolist() == [copies[each] for each in three.document_of[is_its]]
        assert set(copies.values()) <= {int(passes), int(passes) + 1}
        assert source["mix"]["left_out_documents"] == [*copies.values()].count(0)
        assert source["mix"]["mixed_tokens"] == found[number]


def test_eval_is_held_out_before_mixing(three, tmp_path):
    three.mix(tmp_path / "plain", eval_fraction=0.2, **UNMASKED)
    repeats = {"large": 0.5, "small": 3}
    three.mix(tmp_path / "mixed", repeats, eval_fraction=0.2, mix_exponent=0.5, **UNMASKED)
    train, held_out = (three.uses(tmp_path / "mixed", split) for split in ("train", "eval"))
    assert held_out.max() == 1 and not (train * held_out).any()
    assert contents(tmp_path / "mixed", "eval-*") == contents(tmp_path / "plain", "eval-*")


def test_the_stats_of_eval_are_evals(cli, three, tmp_path):
    three.mix(tmp_path, {"small": 3}, eval_fraction=0.3, **UNMASKED)
    held_out = np.bincount(three.source_of, three.uses(tmp_path, "eval"))
    sources = json.loads(cli("stats", tmp_path, "--split", "eval", "--json").stdout)["sources"]
    assert [source["tokens"] for source in sources] == held_out.tolist()
    assert [source["passes"] for source in sources] == [1, 1, 1]
    assert [source["tokens_per_word"] for source in sources] == [1, 1, 1]


def test_a_source_with_nothing_in_eval_is_named(cli, three, tmp_path, caplog):
    manifest = three.mix(tmp_path, eval_fraction=0.03, **UNMASKED)
    absent = [it["name"] for it in manifest["sources"] if not it["mix"]["eval_documents"]]
    assert absent
    for said in caplog.text, cli("stats", tmp_path, "--split", "eval").output:
        assert re.findall(r"source (\w+) has no document in eval", said) == absent


def test_a_mix_that_no_disk_holds_is_refused_before_it_is_planned(three, tmp_path, tasks_run):
    with pytest.raises(BertDataError, match=r"need at least [\d.,]+ TB.*--dupe-factor or repeat"):
        three.mix(tmp_path, {"large": 10_000}, dupe_factor=1_000_000)
    assert not any(stage.startswith("Planning") for stage in tasks_run)


def test_dropping_duplicates_does_not_undo_a_repeat(three, tmp_path):
    three.mix(tmp_path, {"small": 3}, drop_duplicates=True, **UNMASKED)
    assert np.bincount(three.source_of, three.uses(tmp_path))[2] == 3 * three.tokens[2]


@pytest.mark.parametrize("random_next_from", ["source", "corpus"])
def test_random_next_sentences(three, tmp_path, random_next_from):
    repeats = {"middle": 2.5, "small": 8}
    manifest = three.mix(tmp_path, repeats, random_next_from=random_next_from, dupe_factor=3)
    batch = load_all(tmp_path)
    pairs = list(three.segments(batch))
    a, b = np.array([(a[0], b[0]) for a, b in pairs])[batch["next_sentence_labels"][:, 0] == 1].T
    assert (three.document_of[a] != three.document_of[b]).all()
    if random_next_from == "source":
        assert (three.source_of[a] == three.source_of[b]).all()
    else:
        documents = np.array([*SIZES.values()]) * [1, 2.5, 8]
        shares = np.bincount(three.source_of[b]) / len(b)
        assert shares == pytest.approx(documents / documents.sum(), abs=0.03)
    in_instances = np.bincount(
        three.source_of[np.concatenate([it for pair in pairs for it in pair])]
    )
    assert [it["mix"]["instance_tokens"] for it in manifest["sources"]] == in_instances.tolist()
    assert len(np.unique(batch["input_ids"], axis=0)) > 0.99 * len(pairs)


def test_a_repeat_makes_no_copy(three, tmp_path, tasks_run):
    encode(vocab=three.vocab, output_dir=tmp_path / "store", sources=three.tables())
    tasks_run.clear()
    sources = [{"name": name, "inputs": tmp_path / "store", "repeat": 2} for name in SIZES]
    create_pretraining(output_dir=tmp_path / "out", sources=sources, **UNMASKED)
    assert set(three.uses(tmp_path / "out")[three.FIRST_ID :]) == {2}
    assert not tasks_run.keys() & {"Copying train", "Removing sentences"}


def test_joining_cleaning_holding_out_and_mixing_copy_each_split_once(three, tmp_path, tasks_run):
    options = {"min_document_tokens": 50, "eval_fraction": 0.2, "mix_exponent": 0.5}
    three.mix(tmp_path, **UNMASKED, **options)
    # Each source has a store of its tokens, and one of its text.
    assert tasks_run["Finishing the store"] == 2 * len(SIZES) + len(["train", "eval"])


def test_one_source_gives_the_bytes_of_plain_inputs(sample_shards, sample_vocab, tmp_path):
    sources = [{"name": "all", "inputs": SAMPLES}]
    create_pretraining(vocab=sample_vocab, output_dir=tmp_path, sources=sources, num_shards=3)
    assert shard_bytes(tmp_path) == shard_bytes(sample_shards)


def test_stores_stand_for_their_text(three, tmp_path, caplog):
    repeats = {"middle": 1.5}
    three.mix(tmp_path / "from text", repeats)
    tables = three.tables(**repeats)
    encode(vocab=three.vocab, output_dir=tmp_path / "all", sources=tables)
    encode(three.paths["middle"], three.vocab, tmp_path / "middle")
    tables[1]["inputs"], tables[2]["inputs"] = tmp_path / "middle", tmp_path / "all"
    create_pretraining(tmp_path / "all", output_dir=tmp_path / "from one store")
    create_pretraining(output_dir=tmp_path / "from all three", sources=tables)
    expected = bert_data.open_dataset(tmp_path / "from text")[:200]
    for name in "from one store", "from all three":
        assert shard_bytes(tmp_path / name) == shard_bytes(tmp_path / "from text")
        found = bert_data.open_dataset(tmp_path / name)[:200]
        assert [each.origins for each in found] == [each.origins for each in expected]

    sources = [{"name": "other", "inputs": tmp_path / "all"}]
    manifest = create_pretraining(output_dir=tmp_path / "renamed", sources=sources)
    assert manifest["sources"][0]["documents"] == sum(SIZES.values())
    assert "takes all it has (large, middle, small)" in caplog.text


def test_the_commands_reading_options_are_defaults(cli, sample_vocab, tmp_path):
    write(tmp_path / "in" / "a.jsonl", '{"body": "One here. Two here."}\n')
    write(tmp_path / "in" / "b.csv", "title\nThree here. Four here.\n".encode("utf-16"))
    write(tmp_path / "in" / "c.txt", "Five here.\nSix here.\n")
    sources = write(
        tmp_path / "in" / "sources.toml",
        """[[source]]
        name = "a"
        inputs = "a.jsonl"
        [[source]]
        name = "b"
        inputs = ["b.csv"]
        text_key = "title"
        encoding = "utf-16"
        [[source]]
        name = "c"
        inputs = ["*.txt"]""",
    )
    command = ["encode", "--sources", sources, "--vocab", sample_vocab, "--text-key", "body"]
    cli(*command, "--document-end", "line", "--output-dir", tmp_path / "out")
    stats = json.loads(cli("stats", tmp_path / "out", "--json").stdout)
    assert [it["documents"] for it in stats["sources"]] == [1, 1, 2] and stats["sentences"] == 6
    refusal = cli(*command, "--rows-key", "data", "--output-dir", tmp_path / "other", code=2)
    assert "--rows-key means nothing" in refusal.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", r"no list of sources"),
        ('[source]\nname = "a"\ninputs = "a.txt"', r"double brackets"),
        ('[[sources]]\nname = "a"', r"holds 'sources'"),
        ('[[source]]\ninputs = "a.txt"', r"source 1: name is missing"),
        ('[[source]]\nname = "a"\ninputs = []', r"source a: inputs is missing"),
        ('[[source]]\nname = 3\ninputs = "a.txt"', r"name must be text"),
        ('[[source]]\nname = "a"\ninputs = [""]', r"inputs must be a path"),
        ('[[source]]\nname = "a"\ninputs = "a.txt"\nrepeats = 2', r"did you mean 'repeat'"),
        ('[[source]]\nname = "a"\ninputs = "a.txt"\nrepeat = 0', r"more than 0"),
        ('[[source]]\nname = "a"\ninputs = "a.txt"\nrepeat = nan', r"repeat must be from"),
        ('[[source]]\nname = "a"\ninputs = "a.txt"\nrepeat = "2"', r"repeat must be a number"),
        ('[[source]]\nname = "a"\ninputs = "a.txt"\ntext_key = "x"', r"source a: text_key means"),
        ('[[source]]\nname = "a"\ninputs = "a.txt"\n' * 2, r"another source has that name"),
        ('[[source]]\nname = "a', r"not valid TOML"),
    ],
)
def test_a_faulty_sources_file(sample_vocab, tmp_path, content, message):
    shutil.copy(ENGLISH, tmp_path / "a.txt")
    with pytest.raises(UsageError, match=message):
        encode(None, sample_vocab, tmp_path / "out", sources=write(tmp_path / "s.toml", content))


def test_doubtful_mixes_are_refused_or_warned_of(three, tmp_path, caplog):
    def run(*more, **options):
        caplog.clear()
        tables = [*three.tables(), *({"name": "odd"} | table for table in more)]
        create_pretraining(
            None, three.vocab, tmp_path / "o", sources=tables, overwrite=True, **options
        )
        return caplog.text

    assert run() == ""
    assert "is in both small and odd" in run({"inputs": three.paths["small"]})
    alone = write(tmp_path / "alone.txt", "d0s0t0 d0s0t0\nd0s0t0 unknown")
    assert "source odd has one document in train" in run({"inputs": alone})
    assert "25.0% of the tokens of source odd are [UNK]" in caplog.text
    assert "has source odd repeated" in run({"inputs": alone}, mix_exponent=0.5)
    assert "source odd are a single sentence" in run({"inputs": alone, "document_end": "line"})
    whole = {"inputs": three.text, "document_end": "file", "repeat": 0.5}
    assert "source odd gets 50.0% of the mix, not 33.3%" in run(whole)
    with pytest.raises(BertDataError, match="source odd holds no text"):
        run({"inputs": write(tmp_path / "blank.txt", "\n\n")})
    with pytest.raises(UsageError, match="stands in for INPUT"):
        create_pretraining(three.text, three.vocab, tmp_path / "o", sources=three.tables())


def test_another_mix_outdates_the_output(three, tmp_path, tasks_run):
    manifest = three.mix(tmp_path, {"small": 2})
    tasks_run.clear()
    assert three.mix(tmp_path, {"small": 2.0}) == manifest and not tasks_run
    with pytest.raises(BertDataError, match=r"source small's repeat was 2\.0, and is now 3\.0"):
        three.mix(tmp_path, {"small": 3})


@pytest.mark.parametrize("algorithm", ["wordpiece", "unigram", "byte-bpe"])
def test_a_vocabulary_gives_a_source_its_share(tmp_path, algorithm):
    english = write(tmp_path / "en.txt", ENGLISH.read_bytes() * 8)

    def korean_tokens(name, repeat=1, **options):
        sources = [
            {"name": "en", "inputs": english},
            {"name": "ko", "inputs": KOREAN, "repeat": repeat},
        ]
        options |= {"algorithm": algorithm, "vocab_size": 2500}
        build_vocab(output_dir=tmp_path / name, sources=sources, **options)
        return len(bert_data.load_tokenizer(tmp_path / name).tokenize(KOREAN.read_text("utf-8")))

    plain = korean_tokens("plain")
    assert korean_tokens("repeated", repeat=8) < 0.95 * plain
    assert korean_tokens("smoothed", mix_exponent=0) < 0.95 * plain


def test_the_mixed_example(cli, tmp_path):
    for name in "configs", "sample_corpus":
        shutil.copytree(ROOT / name, tmp_path / name)
    result = cli("run", tmp_path / "configs" / "mixed.toml")
    assert "Warning" not in result.stderr and "2 junk, 1 near-duplicate" in result.stdout
    shards = tmp_path / "out" / "mixed" / "shards"
    cli("validate", shards)
    firsts = Counter(each.origins[0].source for each in bert_data.open_dataset(shards))
    assert firsts.keys() == {"articles-en", "articles-ko", "news", "reviews"}
    assert cli("run", tmp_path / "configs" / "mixed.toml").stderr.count("is up to date") == 2


def test_a_config_takes_a_sources_file_and_passes_it_on(cli, tmp_path):
    write(tmp_path / "in" / "s.toml", f'[[source]]\nname = "a"\ninputs = "{ENGLISH}"\nrepeat = 2')
    stages = """[build_vocab]
        sources = "in/s.toml"
        vocab_size = 1000
        output_dir = "vocab"
        [encode]
        output_dir = "store"
        [create_pretraining]
        output_dir = "out"
        """
    assert cli("run", write(tmp_path / "run.toml", stages)).stdout.count("; 2 passes") == 2
    unused = write(tmp_path / "unused.toml", stages + (tmp_path / "in" / "s.toml").read_text())
    assert "no command reads the [[source]] tables" in cli("run", unused, code=2).stderr


def test_the_summary_of_a_vocabulary_counts_what_was_selected_for_each_source(cli, tmp_path):
    rows = "n,text\n1,Write to me@example.com.\n2,Rain fell.\n"
    tables = ""
    for name, option in ("a", 'where = "n = 1"'), ("b", 'redact = "email"'):
        write(tmp_path / f"{name}.csv", rows)
        tables += f'[[source]]\nname = "{name}"\ninputs = "{name}.csv"\n{option}\n'
    sources = write(tmp_path / "sources.toml", tables)

    summary = cli("build-vocab", "--sources", sources, "--output-dir", tmp_path / "out").stdout

    labels = re.findall("source [ab]|not selected|redacted", summary)
    assert labels == ["source a", "not selected", "source b", "redacted"]


def test_redact_of_a_table_adds_to_that_of_the_command(tmp_path):
    text = write(tmp_path / "a.txt", "Write to kim@example.com or call 010-1234-5678.\n")
    sources = [{"name": "a", "inputs": text, "redact": "phone"}]
    bert_data.clean(sources=sources, output_dir=tmp_path / "out", redact="email")
    [path] = (tmp_path / "out").rglob("train-*")
    assert "Write to <email> or call <phone>." in path.read_text()
