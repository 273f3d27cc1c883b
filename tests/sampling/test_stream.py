"""The stream's promises, on a corpus in which every token is unique."""

import pickle
import random
import shutil
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import pytest
from support import ROOT, SPECIALS, is_predicted, load_all, tree, true_ids, write, write_vocab

from bert_data import BertDataError, UsageError, create_pretraining, encode, open_stream
from bert_data.config.phases import read_phases
from bert_data.sampling.stream import blocks, stores
from bert_data.sampling.stream.opening import find_run, find_stream, open_run, pin_stores
from bert_data.sampling.stream.rows import Stream

pytestmark = pytest.mark.slow

FIRST = len(SPECIALS)
CLS, SEP = SPECIALS.index("[CLS]"), SPECIALS.index("[SEP]")
SIZES = {"books": 150_000, "chat": 45_000, "tiny": 2_500}
MLM = [{}, {"pack": False}, {"cross_documents": True}]


class Corpus:
    """Three sources: long documents, short ones, and a few. A token's id is its place."""

    def __init__(self, folder):
        draw, count = random.Random(0), FIRST
        self.folder, self.tokens, self.lines = folder, {}, {}
        document_starts = []
        for name, size in SIZES.items():
            first, text = count, []
            while count < first + size:
                document_starts.append(count)
                self.lines[count] = name, str(folder / f"{name}.txt"), len(text) + 1
                for _ in range(2 if name == "chat" else int(draw.lognormvariate(2.5, 1.2)) + 2):
                    length = draw.randint(3, 25)
                    text.append(" ".join(f"w{count + at}" for at in range(length)))
                    count += length
                text.append("")
            write(folder / f"{name}.txt", "\n".join(text))
            self.tokens[name] = range(first, count)
        self.document_starts = np.array(document_starts)
        self.vocab = write_vocab(
            folder / "vocab.txt", [*SPECIALS, *(f"w{id_}" for id_ in range(FIRST, count))]
        )
        self.store = self.encode("store", SIZES)
        self.stores = find_stream(self.store, {}).stores

    def encode(self, name, sources, **options):
        tables = [{"name": each, "inputs": self.folder / f"{each}.txt"} for each in sources]
        encode(vocab=self.vocab, output_dir=self.folder / name, sources=tables, **options)
        return self.folder / name

    def document_of(self, ids):
        return np.searchsorted(self.document_starts, ids, side="right") - 1

    def stream(self, source=None, phases=None, **options):
        shares = {"shares": {source: 1}} if source else {}
        return find_stream(self.store, shares | options, phases)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(tmp_path_factory.mktemp("stream"))


@pytest.fixture(params=["one window", "many windows"])
def windows(request, monkeypatch):
    """With many, the proportions are those of a large corpus, but a window has fewer blocks."""
    if request.param == "many windows":
        monkeypatch.setattr(blocks, "BLOCK_TOKENS", 1 << 10)
        monkeypatch.setattr(blocks, "WINDOW_TOKENS", 1 << 15)
        monkeypatch.setattr(stores, "SNAP_TOKENS", 1 << 6)


def take(stream, rows=None):
    rows = np.arange(len(stream)) if rows is None else np.asarray(rows)
    [(phase, _)] = stream.by_phase(rows)
    return phase.take(rows)


def text_of(batch):
    ids = true_ids(batch)
    return ids[(ids >= FIRST) & (batch["input_mask"] != 0)]


def text_of_all(stream):
    return np.concatenate([text_of(take(stream, phase.rows)) for phase in stream.phases])


def is_same(one, other):
    return all(np.array_equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize("options", MLM)
@pytest.mark.parametrize("source", SIZES)
def test_a_pass_has_no_token_twice_and_leaves_out_few(corpus, windows, source, options):
    rows = len(corpus.stream(source, **options))
    stream, tokens = corpus.stream(source, tokens=3 * rows * 128, **options), corpus.tokens[source]
    passes = [text_of(take(stream, range(n * rows, (n + 1) * rows))) for n in range(3)]
    for each in passes:
        assert len(set(each)) == len(each) >= 0.99 * len(tokens)
    assert set(np.concatenate(passes)) == set(tokens)


def test_no_pass_over_a_source_of_a_few_rows_leaves_out_much(corpus):
    options = {"tokens": 1e6, "shares": {"tiny": 1}, "masking": "none"}
    for length in range(300, 400, 4):
        phases = read_phases(options | {"max_seq_length": length})
        [phase] = Stream("tiny", corpus.stores, phases).phases
        rows = round(len(phase.rows) / phase.sources()[-1].passes)
        passes = phase.plan(np.arange(12 * rows)).tokens().reshape(12, rows).sum(axis=1)
        assert passes.min() >= 0.99 * len(corpus.tokens["tiny"])


@pytest.mark.parametrize("options", [*MLM, {"objective": "nsp"}])
def test_each_pass_has_other_rows_in_another_order_over_the_whole_source(corpus, windows, options):
    rows = len(corpus.stream("books", **options))
    stream = corpus.stream("books", tokens=2 * rows * 128, **options)
    first, second = np.split(true_ids(take(stream)), 2)
    for each in first, second:
        assert abs(np.corrcoef(np.arange(rows), each[:, 1])[0, 1]) < 0.15
        assert np.mean(np.abs(np.diff(each[:, 1])) < 300) < 0.06
    assert np.mean(first[:, 1] == second[:, 1]) < 0.01
    if options != {"pack": False}:  # Those are whole sentences from the start, as in shards.
        assert len({*map(bytes, first)} & {*map(bytes, second)}) < 0.2 * rows


@pytest.mark.parametrize("source", ["books", "chat"])
def test_packing_pads_little_more_than_that_of_shards(corpus, windows, source, tmp_path):
    options = {"objective": "mlm", "pack": True, "dupe_factor": 1}
    create_pretraining(corpus.folder / f"{source}.txt", corpus.vocab, tmp_path, **options)
    batch = take(corpus.stream(source))
    assert load_all(tmp_path)["input_mask"].mean() - batch["input_mask"].mean() < 0.02

    ids, starts = true_ids(batch), (batch["position_ids"] == 0) & (batch["input_mask"] != 0)
    assert (ids[starts] == CLS).all()
    is_inner = (ids[:, 1:] >= FIRST) & (ids[:, :-1] >= FIRST)
    assert (np.diff(ids)[is_inner] == 1).all()
    assert not np.isin(ids[:, 1:][is_inner], corpus.document_starts).any()
    if source == "chat":  # A document that fits a row is never cut.
        assert np.isin(ids[:, 1:][starts[:, :-1]], corpus.document_starts).all()


def test_a_separator_parts_the_documents_in_a_row(corpus, windows):
    batch = take(corpus.stream("chat", cross_documents=True))
    ids = true_ids(batch)
    is_inner = (ids[:, 1:] >= FIRST) & (ids[:, :-1] >= FIRST)
    assert (np.diff(ids)[is_inner] == 1).all() and batch["input_mask"].mean() > 0.97
    assert np.isin(
        ids[:, 1:][(ids[:, :-1] == SEP) & (ids[:, 1:] >= FIRST)], corpus.document_starts
    ).all()
    assert not ((ids[:, :-1] == SEP) & (ids[:, 1:] == SEP)).any()


def ends_of_pairs(batch):
    """The first and the last token of each A, and of each B."""
    ids, rows = true_ids(batch), np.arange(len(batch["input_ids"]))
    b_first, b_last = batch["segment_ids"].argmax(axis=1), batch["input_mask"].sum(axis=1) - 2
    return ids[:, 1], ids[rows, b_first - 2], ids[rows, b_first], ids[rows, b_last]


@pytest.mark.parametrize("objective", ["nsp", "sop", "electra"])
def test_pairs_have_true_labels_and_are_like_those_of_shards(corpus, windows, objective, tmp_path):
    create_pretraining(
        corpus.folder / "books.txt", corpus.vocab, tmp_path, objective=objective, masking="token"
    )
    batch, shards = (
        take(corpus.stream("books", objective=objective, tokens=1e6)),
        load_all(tmp_path),
    )
    for name, tolerance in ("input_mask", 0.05), ("next_sentence_labels", 0.03):
        assert batch[name].mean() == pytest.approx(shards[name].mean(), abs=tolerance)
    rates = (it["masked_lm_weights"].sum() / it["input_mask"].sum() for it in (batch, shards))
    assert next(rates) == pytest.approx(next(rates), abs=0.002)
    if objective == "electra":
        return
    a_first, a_last, b_first, b_last = ends_of_pairs(batch)
    label = batch["next_sentence_labels"][:, 0] == 1
    is_one_document = corpus.document_of(a_first) == corpus.document_of(b_first)
    assert (is_one_document == (~label | (objective == "sop"))).all()
    assert ((b_first - a_last)[~label] > 0).all() and ((b_first - a_last)[~label] < 40).all()
    assert objective == "nsp" or (b_last < a_first)[label].all()


@pytest.mark.parametrize("drawn_from", ["source", "corpus"])
def test_a_random_b_comes_from_where_it_is_asked_to(corpus, drawn_from):
    shares = {"books": 0.1, "chat": 0.9}
    batch = take(corpus.stream(shares=shares, objective="nsp", random_next_from=drawn_from))
    a_first, _, b_first, _ = ends_of_pairs(batch)
    chat, is_random = corpus.tokens["chat"], batch["next_sentence_labels"][:, 0] == 1
    from_books = np.mean(b_first[is_random & (a_first >= chat.start)] < chat.start)
    expected = SIZES["books"] / (SIZES["books"] + SIZES["chat"]) if drawn_from == "corpus" else 0
    assert from_books == pytest.approx(expected, abs=0.05)
    assert text_of(batch).max() < chat.stop  # The source that is left out gives no B either.


def test_one_document_takes_its_random_bs_only_from_sources_in_use(corpus, tmp_path):
    one = write(tmp_path / "one.txt", "w10 w11\nw12 w13\n" * 50)
    tables = [{"name": name, "inputs": corpus.folder / f"{name}.txt"} for name in ("chat", "tiny")]
    sources = [*tables, {"name": "one", "inputs": one}]
    encode(vocab=corpus.vocab, output_dir=tmp_path / "store", sources=sources)
    options = {"objective": "nsp", "shares": {"one": 0.5, "tiny": 0.5}}
    ids = text_of(take(find_stream(tmp_path / "store", options)))
    assert not np.isin(ids, corpus.tokens["chat"]).any()


def test_pairs_need_two_held_out_documents(sample_vocab, tmp_path):
    text = write(tmp_path / "text.txt", "".join(f"It was {n}.\nSo it is.\n\n" for n in range(3, 8)))
    encode(text, sample_vocab, tmp_path / "store", eval_fraction=0.1)
    [held_out] = find_stream(tmp_path / "store", {"objective": "nsp"}).eval_streams().values()
    assert held_out.sources[0].documents == 1
    with pytest.raises(UsageError, match="raise the --eval-fraction"):
        len(held_out)


@pytest.mark.parametrize("options", [{}, {"pack": False}, {"objective": "nsp"}])
def test_shares_hold_over_any_5000_rows(corpus, options):
    shares = {"books": 0.2, "chat": 0.5, "tiny": 0.3}
    stream = corpus.stream(shares=shares, tokens=1e13, **options)
    for start in 0, 10**9 + 7:
        ids = text_of(take(stream, range(start, start + 5000)))
        for name, tokens in corpus.tokens.items():
            share = np.mean((ids >= tokens.start) & (ids < tokens.stop))
            assert share == pytest.approx(shares[name], abs=0.02)


def test_the_default_is_one_pass_and_an_exponent_keeps_that_total(corpus):
    ids = text_of(take(corpus.stream()))
    assert len(set(ids)) == pytest.approx(len(ids), rel=0.002)
    assert len(ids) == pytest.approx(sum(map(len, corpus.tokens.values())), rel=0.002)
    even = corpus.stream(mix_exponent=0)
    assert [round(each.share, 3) for each in even.phases[0].sources()] == [0.333] * 3
    assert len(text_of(take(even))) == pytest.approx(len(ids), rel=0.02)


def test_a_row_depends_on_nothing_but_its_number(corpus, windows):
    phases = [{"tokens": 3e5, "masked_lm_prob": [0.3, 0.1]}, {"tokens": 1e6, "max_seq_length": 256}]
    stream = corpus.stream(phases=phases, masking="span")
    other = corpus.stream(phases=[*phases, {"tokens": 1e9}], masking="span")
    for phase in stream.phases:
        whole = take(stream, phase.rows)
        rows = np.array([*random.Random(0).sample(range(len(phase.rows)), 30), 5, 5])
        found = take(pickle.loads(pickle.dumps(other)), phase.rows.start + rows)
        assert is_same(found, {name: array[rows] for name, array in whole.items()})
    assert not is_same(take(corpus.stream(random_seed=1), [0]), take(corpus.stream(), [0]))


@pytest.mark.parametrize("options", MLM)
@pytest.mark.parametrize("lengths", [(128, 128, 128), (64, 256, 128)])
def test_a_phase_goes_on_where_the_last_one_stopped(corpus, windows, lengths, options):
    size = len(corpus.tokens["books"])
    phases = [
        {"tokens": share * size, "max_seq_length": length}
        for share, length in zip((0.35, 0.3, 3), lengths, strict=True)
    ]
    ids = text_of_all(corpus.stream("books", phases, **options))
    assert len(set(ids[: size * 97 // 100])) == size * 97 // 100
    counts = np.bincount(ids[: 2 * size])[FIRST:]
    assert np.mean(counts == 2) > 0.97


@pytest.mark.parametrize(
    "first", [range(8), range(16, 24), range(1, 24, 3)], ids=["alone", "a worker", "a rank"]
)
def test_batches_that_are_made_ahead_are_those_made_alone(corpus, first, monkeypatch):
    options = {"tokens": 1500 * 128, "masking": "whole-word", "masked_lm_prob": [0.3, 0.1]}
    whole, [phase] = take(corpus.stream(**options)), corpus.stream(**options).phases
    made, make = [], phase._make
    monkeypatch.setattr(phase, "_make", lambda rows: made.append(rows) or make(rows))
    stride = 8 if first == range(8) else 24
    batches = [np.array(first) + move for move in range(0, 1500 - first[-1], stride)]
    for rows in *batches, batches[-1], batches[5]:
        batch = phase.take(rows)
        assert is_same(batch, {name: array[rows] for name, array in whole.items()})
        batch["input_ids"][:] = 0
    assert len(made) < 10
    assert max(map(max, made)) < 1500


def test_a_source_that_a_phase_leaves_out_waits(corpus):
    phases = [{"tokens": 25_000, "shares": {name: 1}} for name in ("chat", "books", "chat")]
    ids = text_of_all(corpus.stream(phases=phases))
    chat = ids[ids >= corpus.tokens["chat"].start][:44_000]
    assert len(set(chat)) == len(chat)


@pytest.mark.parametrize("masking", ["token", "whole-word", "span"])
def test_the_masking_rate_falls_evenly(corpus, masking):
    batch = take(corpus.stream("books", masking=masking, masked_lm_prob=[0.3, 0.1], tokens=256_000))
    predicted, is_text = is_predicted(batch), true_ids(batch) >= FIRST
    for part, rate in zip(np.split(np.arange(2000), 4), (0.275, 0.225, 0.175, 0.125), strict=True):
        assert predicted[part].sum() / is_text[part].sum() == pytest.approx(rate, abs=0.01)


def test_held_out_documents_are_only_in_eval(corpus, windows, tmp_path):
    store = corpus.encode("split", ["books", "chat"], eval_fraction=0.1)
    create_pretraining(store, output_dir=tmp_path, objective="mlm", dupe_factor=1)
    held_out = set(text_of(load_all(tmp_path, split="eval")))
    for options in {}, {"objective": "nsp"}:
        assert held_out.isdisjoint(text_of(take(find_stream(store, options | {"tokens": 5e5}))))
    sets = find_stream(store, {"masked_lm_prob": [0.3, 0.1]}).eval_streams()
    assert list(sets) == ["books", "chat"]
    for name, stream in sets.items():
        assert set(text_of(take(stream))) == held_out.intersection(corpus.tokens[name])


def test_several_stores_are_one_corpus_and_nothing_is_written(corpus, windows, tmp_path):
    folders = [tmp_path / name for name in ("books", "chat")]
    for folder in folders:
        encode(corpus.folder / f"{folder.name}.txt", corpus.vocab, folder)
    before = tree(tmp_path)
    stream = find_stream(folders, {})
    batch = take(stream)
    ids, expected = text_of(batch), {*corpus.tokens["books"], *corpus.tokens["chat"]}
    assert len(set(ids)) == len(ids) >= 0.99 * len(expected) and expected.issuperset(ids)
    assert tree(tmp_path) == before

    for row in range(20):
        firsts = true_ids(batch)[row, 1:][batch["position_ids"][row, 1:] == 1]
        starts = corpus.document_starts[corpus.document_of(firsts)]
        assert stream.origins(row) == [("corpus", *corpus.lines[start][1:]) for start in starts]


def test_a_copy_of_a_store_is_refused(corpus, tmp_path):
    assert len(find_stream([corpus.store, corpus.store], {})) == len(corpus.stream())
    with pytest.raises(UsageError, match="is a copy of"):
        find_stream([corpus.store, shutil.copytree(corpus.store, tmp_path / "copy")], {})


def test_a_store_that_holds_nothing_out_is_refused_beside_one_that_does(corpus):
    split = corpus.encode("split chat", ["chat"], eval_fraction=0.1)
    with pytest.raises(UsageError, match=r"holds nothing out.*--eval-fraction 0\.1"):
        open_stream([split, corpus.store])


def test_a_share_in_a_table_holds_for_shards_and_streams(corpus, tmp_path):
    tables = [{"name": name, "inputs": corpus.folder / f"{name}.txt"} for name in SIZES]
    tables[2]["share"] = 0.1
    encode(vocab=corpus.vocab, output_dir=tmp_path / "store", sources=tables)
    create_pretraining(tmp_path / "store", None, tmp_path / "out", objective="mlm", dupe_factor=1)
    bounds = list(accumulate(map(len, corpus.tokens.values()), initial=FIRST))
    for batch in load_all(tmp_path / "out"), take(find_stream(tmp_path / "store", {})):
        ids = text_of(batch)
        shares = [np.mean((ids >= start) & (ids < stop)) for start, stop in pairwise(bounds)]
        assert shares == pytest.approx([0.9 * 150 / 195, 0.9 * 45 / 195, 0.1], abs=0.01)


@pytest.mark.parametrize(
    ("shares", "message"),
    [([0.5, 0.4], "add up to 0.9"), ([1, None], "leaves nothing"), ([0, None], "more than 0")],
)
def test_shares_in_tables_must_add_up(corpus, tmp_path, shares, message):
    tables = [
        {"name": name, "inputs": corpus.folder / f"{name}.txt", "share": share}
        for name, share in zip(SIZES, shares, strict=False)
    ]
    with pytest.raises(UsageError, match=message):
        encode(vocab=corpus.vocab, output_dir=tmp_path, sources=tables)


def test_a_run_file(corpus, tmp_path):
    shutil.copytree(corpus.store, tmp_path / "store")
    run = write(
        tmp_path / "run.toml",
        '[stream]\ninputs = ["store/"]\nmasking = "whole-word"\nmix_exponent = 0.5\n'
        "[[phase]]\ntokens = 8e9\nmasked_lm_prob = [0.3, 0.15]\n"
        "[[phase]]\ntokens = 1e9\nmax_seq_length = 512\nshares = { books = 0.5, chat = 0.5 }\n",
    )
    stream = find_stream(run, {})
    assert len(stream) == 8 * 10**9 // 128 + 10**9 // 512
    assert [each.share for each in stream.phases[1].sources()] == [0.5, 0.5, 0]
    assert take(stream, [len(stream) - 1])["input_ids"].shape == (1, 512)


def test_options_win_over_a_files_stream_and_must_reach_a_phase(corpus, tmp_path):
    table = f"[stream]\ninputs = ['{corpus.store}']\nmasking = 'span'\nmax_span_words = 3\n"
    run = write(tmp_path / "run.toml", table + "mix_exponent = 0.5")
    [phase] = find_stream(run, {"shares": {"chat": 1}, "masking": "token"}).phases
    assert [each.share for each in phase.sources()] == [0, 1, 0]

    write(run, table + "[[phase]]\ntokens = 1e5\nmix_exponent = 0\n" * 2 + "batch_size = 2")
    assert find_stream(run, {"batch_size": 4}).phases[0].settings.batch_size == 4
    for name, value in ("tokens", 1e6), ("shares", {"chat": 1}):
        with pytest.raises(UsageError, match=f"every phase overrides {name}"):
            find_stream(run, {name: value})


def test_tables_that_name_a_store_must_name_all_its_sources(corpus, tmp_path):
    table = f"[stream]\n[[source]]\nname = 'books'\ninputs = ['{corpus.store}']"
    with pytest.raises(UsageError, match="source 'chat', which no"):
        find_stream(write(tmp_path / "run.toml", table), {})


def test_a_run_is_written_as_a_file_of_the_same_rows(corpus, tmp_path, monkeypatch):
    name, folder = '한 "b".\\\x7f😀', tmp_path / "a [folder]"
    tables = [{"name": name, "inputs": corpus.folder / "chat.txt"}]
    tables.append({"name": "tiny", "inputs": corpus.folder / "tiny.txt"})
    encode(vocab=corpus.vocab, output_dir=folder / "store", sources=tables)
    write(folder / "weights.txt", "".join(f"w{id_} 9\n" for id_ in corpus.tokens["tiny"][::2]))
    monkeypatch.chdir(folder)
    write(
        folder / "run.toml",
        "[stream]\ninputs = ['st*']\n[[source]]\nname = 'tiny'\ninputs = ['store']\nrepeat = 5",
    )
    phases = [{"masked_lm_prob": [0.3, 1e-5]}, {"shares": {name: 0.33, "tiny": 0.66}}]
    options = {"tokens": 2e4, "pack": False, "mask_weights": "weights.txt"}
    run = find_run("run.toml").with_options(options, phases)
    stream = open_run(run)
    expected = [take(stream, phase.rows) for phase in stream.phases]
    written = write(tmp_path / "written.toml", pin_stores(run, stream.stores).to_toml())

    monkeypatch.chdir(corpus.folder)
    again = find_stream(written, {})
    assert all(map(is_same, expected, (take(again, phase.rows) for phase in again.phases)))
    encode(vocab=corpus.vocab, output_dir=folder / "store", sources=tables[1:], overwrite=True)
    with pytest.raises(BertDataError, match="its stores have changed"):
        find_stream(written, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": {"boks": 1}}, "no source 'boks'.*did you mean 'books'"),
        ({"shares": {"books": 0.5, "chat": 0.2}}, "add up to 0.7"),
        ({"shares": [0.5, 0.5]}, "a number from 0 to 1"),
        ({"shares": {"books": 1}, "mix_exponent": 0.5}, "both set the mix"),
        ({"dupe_factor": 2}, "as tokens"),
        ({"eval_fraction": 0.1}, "to `encode`"),
        ({"token": 1e6}, "did you mean 'tokens'"),
        ({"tokens": 100}, "too few for a row"),
        ({"tokens": 1e18}, "lower tokens"),
        ({"masked_lm_prob": [0.3, 0.2, 0.1]}, "first and last"),
        ({"masked_lm_prob": [30, 15]}, "from 0 to 1"),
        ({"phases": [{}, {"objective": "nsp"}]}, "phase 2: objective holds for all"),
        ({"phases": [{}, {"masking": "none"}]}, "only some phases"),
        ({"phases": {"tokens": 1e6}}, "list of"),
    ],
)
def test_bad_options_are_named(corpus, options, message):
    with pytest.raises(UsageError, match=message):
        len(corpus.stream(**options))


def test_what_is_no_store_or_does_not_mix_is_refused(corpus, sample_vocab, tmp_path):
    with pytest.raises(BertDataError, match="is not a token store"):
        find_stream(corpus.folder / "chat.txt", {})
    encode(write(tmp_path / "one.txt", "a b\nc d\n"), sample_vocab, tmp_path / "other")
    with pytest.raises(BertDataError, match="vocabularies differ"):
        find_stream([corpus.store, tmp_path / "other"], {})
    with pytest.raises(BertDataError, match="one document"):
        len(find_stream(tmp_path / "other", {"objective": "nsp"}))
    assert len(text_of(take(find_stream(tmp_path / "other", {"tokens": 1280})))) == 40


def test_many_repeats_get_a_warning(corpus, caplog):
    open_stream(corpus.store, shares={"tiny": 1}, tokens=25_000)
    assert not caplog.text
    open_stream(corpus.store, shares={"tiny": 1}, tokens=50_000)
    assert "goes over source tiny" in caplog.text


def test_a_store_of_format_2_gives_a_stream():
    assert len(text_of(take(find_stream(ROOT / "tests/released/format-2/store", {}))))


@pytest.mark.kernel
@pytest.mark.parametrize("name", ["sentence_offsets.npy", "document_offsets.npy", "*.bin"])
def test_a_damaged_store_is_named_or_stays_within_bounds(sample_vocab, tmp_path, name):
    encode(ROOT / "sample_corpus/en.txt", sample_vocab, tmp_path)
    [path], draw = tmp_path.glob(name), random.Random(0)
    content, refused = path.read_bytes(), 0
    for number in range(40):
        place = draw.randrange(128, len(content) - 8) // 8 * 8
        value = draw.choice([-1, 0, 2**40, draw.randrange(300)]).to_bytes(8, "little", signed=True)
        path.write_bytes(content[:place] + value + content[place + 8 :])
        try:
            take(find_stream(tmp_path, {"objective": "nsp"} if number % 2 else {}))
        except BertDataError as error:
            refused += "is damaged" in str(error)
    assert refused > 5
    path.write_bytes(content[:-8])
    with pytest.raises(BertDataError, match="has another size"):
        find_stream(tmp_path, {})


@pytest.mark.parametrize(
    "later", [{}, {"max_seq_length": 64}, {"pack": False}, {"shares": {"chat": 1}}]
)
def test_start_after_consumed_rows_repeats_no_token(corpus, windows, later):
    earlier = corpus.stream(phases=[{"tokens": 2e4}, {"tokens": 2e4, "max_seq_length": 96}])
    run = replace(find_run(corpus.store), start=earlier.list_consumed_rows(len(earlier)))
    path = write(corpus.folder / "start.toml", run.with_options(later | {"tokens": 2e4}).to_toml())
    tokens = np.concatenate([text_of_all(earlier), text_of_all(find_stream(path, {}))])
    assert len(set(tokens)) == len(tokens) > 4e4


@pytest.mark.parametrize("objectives", [("mlm", "nsp"), ("nsp", "mlm")])
def test_start_after_another_objective_gives_rows(corpus, windows, objectives):
    earlier = corpus.stream(objective=objectives[0], tokens=2e4)
    run = replace(find_run(corpus.store), start=earlier.list_consumed_rows(len(earlier)))
    stream = open_run(run.with_options({"objective": objectives[1], "tokens": 2e4}))
    assert len(set(text_of_all(stream))) > 1e4


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ("3", "start must be a list"),
        ('[{ source = "chat" }]', "rows = None"),
        ('[{ source = "chats", rows = 1 }]', "did you mean 'chat'"),
        ('[{ source = "chat", rows = 1, length = 2 }]', "unknown option 'length'"),
    ],
)
def test_invalid_start_raises(corpus, tmp_path, start, message):
    run = write(tmp_path / "run.toml", f'[stream]\ninputs = ["{corpus.store}"]\nstart = {start}')
    with pytest.raises(UsageError, match=message):
        open_stream(run)


def test_stream_of_2000_phases_has_the_rows_of_one(corpus):
    options = {"shares": {"chat": 1}, "masking": "none"}
    phased = open_stream(corpus.store, phases=[{"tokens": 128}] * 2000, **options)
    expected = open_stream(corpus.store, tokens=128 * 2000, **options)[-1].tokens
    assert phased[-1].tokens == pickle.loads(pickle.dumps(phased))[-1].tokens == expected
