"""What only shows at scale: wide offsets and ids, a store beyond memory, object storage."""

import os
import subprocess

import fsspec
import numpy as np
import pytest
from support import (
    COMMAND,
    ROOT,
    SAMPLES,
    SPECIALS,
    contents,
    load_all,
    shard_bytes,
    true_ids,
    write,
    write_vocab,
)

from bert_data import (
    BertDataError,
    FullTokenizer,
    build_vocab,
    create_pretraining,
    encode,
    open_dataset,
    prepare,
)
from bert_data.config.settings import InstanceSettings
from bert_data.io.files import HashedFile
from bert_data.sampling import recipe
from bert_data.sampling.batch import Frame
from bert_data.sampling.mixing import DocumentGroup
from bert_data.sampling.planning import PlanTask, RandomNextGroups, plan_rows
from bert_data.store import gathering
from bert_data.store.token_store import TokenStore, array_types
from bert_data.tokenizers.encoded import Block, BlockJoiner
from bert_data.tokenizers.files.loading import open_tokenizer
from bert_data.tokenizers.template import Template
from bert_data.tokenizers.words import WordFinder

pytestmark = pytest.mark.slow


@pytest.mark.kernel
@pytest.mark.parametrize("objective", ["nsp", "sop", "mlm"])
def test_token_offsets_past_2_to_the_32(tmp_path, monkeypatch, objective):
    """The first document is a hole in a sparse file, and the other lies beyond it."""
    hole = Block(
        np.broadcast_to(np.uint16(0), 2**31 - 1), np.array([2**31 - 1], "i4"), np.zeros(0, "i4")
    )
    last = Block(np.arange(10, 40, dtype="u2"), np.array([10, 20, 30], "i4"), np.zeros(1, "i4"))
    joiner = BlockJoiner()
    pieces = [*map(joiner.add, [hole] * 3 + [last]), joiner.finish()]
    for name in "sentence_offsets", "document_offsets":
        np.concatenate([getattr(piece, name) for piece in pieces]).tofile(tmp_path / name)
    write(tmp_path / "origins", b"")
    write(tmp_path / "text_hashes", b"")
    first = 3 * (2**31 - 1)
    for name, place, data in ("ids", 2 * first, last.ids), ("word_starts", first // 8, b"\xaa" * 5):
        with (tmp_path / name).open("wb") as file:
            file.seek(place)
            file.write(data)
    store = TokenStore({n: HashedFile(tmp_path / n, "") for n in array_types("uint16")}, "uint16")

    frame = Frame(64, Template([2], [3], [3], pad=1))
    settings = InstanceSettings(64, objective=objective)
    whole = DocumentGroup(0, range(2))
    vocabulary = open_tokenizer(write_vocab(tmp_path / "vocab", [*SPECIALS, *map(str, range(40))]))
    words = WordFinder(vocabulary)
    portion = PlanTask(whole, range(1, 2), RandomNextGroups([whole]))
    [rows] = plan_rows(store.open(), portion, settings, frame.template, words.tables.pieces)
    assert rows["starts"][:, 0].min() > 2**32
    batches = []
    for fits in True, False:
        monkeypatch.setattr(gathering, "fits_in_memory", lambda store, fits=fits: fits)
        [builder] = recipe.Recipe(settings, frame, words, None).builders(store, rows, True)
        batches += builder.batches()
    in_place, gathered = batches
    ids = in_place["input_ids"]
    assert set(ids.flat) >= set(range(10, 40))
    assert (
        in_place["token_boundary"][ids >= 10] == (first + ids[ids >= 10].astype(int) - 10) % 2
    ).all()
    assert all((in_place[name] == gathered[name]).all() for name in in_place)
    for name in "ids", "word_starts":
        (tmp_path / name).unlink()


@pytest.mark.parametrize("masking", ["token", "whole-word"])
def test_a_vocabulary_past_65536(tf, cli, tmp_path, masking):
    vocab = write_vocab(tmp_path / "vocab.txt", [*(f"w{n}" for n in range(70_000)), *SPECIALS])
    corpus = write(tmp_path / "text", "w1 w65535\nw65536 w69999\n\nw65537\nw2\n")
    assert FullTokenizer(vocab).encode_file(corpus).ids.tolist() == [
        1,
        65535,
        65536,
        69999,
        65537,
        2,
    ]
    create_pretraining(corpus, vocab, tmp_path / "out", masking=masking)
    [batch] = open_dataset(tmp_path / "out").to_tensorflow(999).as_numpy_iterator()
    assert set(true_ids(batch).flat) == {1, 2, 65535, 65536, 65537, 69999, 70_000, 70_002, 70_003}
    cli("validate", tmp_path / "out")


@pytest.mark.parametrize("options", [{}, {"objective": "mlm", "masking": "span"}])
def test_a_store_beyond_memory_gives_the_same_bytes(sample_vocab, tmp_path, monkeypatch, options):
    create_pretraining(SAMPLES, sample_vocab, tmp_path / "a", **options)
    monkeypatch.setattr(gathering, "fits_in_memory", lambda store: False)
    monkeypatch.setattr(recipe, "_TOKENS_GATHERED_AT_ONCE", 50_000)
    monkeypatch.setattr(gathering, "_READS_IN_FLIGHT", 99)
    monkeypatch.setattr(gathering, "_GAP_BYTES", 16)
    create_pretraining(SAMPLES, sample_vocab, tmp_path / "b", **options)
    encode(SAMPLES, sample_vocab, tmp_path / "store")
    create_pretraining(tmp_path / "store", output_dir=tmp_path / "c", **options)
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b") == shard_bytes(tmp_path / "c")


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_every_output_may_be_a_url(cli, tmp_path, format):
    memory, url, work = fsspec.filesystem("memory"), f"memory://{tmp_path.name}", tmp_path / "work"

    def create(base, **more):
        prepare(SAMPLES, f"{base}/text.txt", work_dir=work)
        build_vocab(f"{base}/text.txt", f"{base}/vocab", vocab_size=2000, work_dir=work)
        options = {"format": format, "num_shards": 3, "work_dir": work} | more
        create_pretraining(f"{base}/text.txt", f"{base}/vocab", f"{base}/out", **options)

    def stored():
        return {os.path.basename(name): data for name, data in memory.cat(f"{url}/out/*").items()}

    create(tmp_path)
    create(url)
    expected = contents(tmp_path / "out")
    assert stored().keys() == expected.keys() and not work.exists()
    assert [name for name in expected if stored()[name] != expected[name]] == ["manifest.json"]
    assert (load_all(f"{url}/out")["input_ids"] == load_all(tmp_path / "out")["input_ids"]).all()
    assert open_dataset(f"{url}/out")[-1].tokens == open_dataset(tmp_path / "out")[-1].tokens
    assert open_dataset(f"{url}/out")[-1].origins[0].file == f"{url}/text.txt"
    assert "masking rate" in cli("stats", f"{url}/out").stdout

    memory.rm_file(f"{url}/out/train-00001-of-00003.{format}")
    assert "it is missing" in cli("validate", f"{url}/out", code=1).stdout
    create(url)
    cli("validate", f"{url}/out")
    with pytest.raises(BertDataError, match="--overwrite"):
        create(url, num_shards=1)
    create(url, num_shards=1, overwrite=True)
    assert len(stored()) == len(expected) - 2 * 2  # two shards, and their origins


def test_it_runs_with_nowhere_to_keep_compiled_kernels(sample_vocab, tmp_path):
    """Files stand where the cache folders would go, which stops even root."""
    for source in ROOT.glob("bert_data/**/*.py"):
        copy = write(tmp_path / source.relative_to(ROOT), source.read_bytes())
        write(copy.with_name("__pycache__"), "")
    home = str(write(tmp_path / "home", ""))
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    command = [*COMMAND, "tokenize", "--vocab", sample_vocab]
    result = subprocess.run(
        command, input="the", cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.stdout == "the\n"
    assert "NUMBA_CACHE_DIR" in result.stderr and "Compiling kernels" in result.stderr
