"""Each cleaning option: what it drops, what it keeps, and what it says."""

import random
import unicodedata
from itertools import combinations

import pytest
from planting import (
    DOCUMENTS,
    FOOTER,
    documents_in,
    dropped_in,
    junk,
    made_up,
    near_copy,
    remove_spaces,
    write_documents,
)
from reference.store import hash_text
from support import ENGLISH, KOREAN, contents, shard_bytes, write

from bert_data import BertDataError, UsageError, build_vocab, create_pretraining, encode
from bert_data.filters import matching, words
from bert_data.store import token_store

EVERY_RULE = {
    "drop_duplicates": True,
    "drop_near_duplicates": True,
    "drop_junk": True,
    "min_document_tokens": 10,
    "drop_boilerplate": 4,
}


@pytest.fixture
def dirty():
    draw = random.Random(0)
    signed = [f"{each}\n{FOOTER}" for each in DOCUMENTS[:9]] + DOCUMENTS[9:]
    copies = [near_copy(each, draw) for each in signed[::5]] + signed[::7]
    return signed + copies + [junk()["keyword spam"], "Too short.", FOOTER]


def test_the_first_of_a_group_stays(clean):
    a, b = DOCUMENTS[:2]
    near = near_copy(a, random.Random(0))
    documents = [a, b, near, a, near, b.upper()]
    assert clean(documents, drop_duplicates=True) == {3: ("duplicate", 0), 4: ("duplicate", 2)}
    assert clean(documents[:5], drop_duplicates=True, drop_near_duplicates=True) == {
        2: ("near-duplicate", 0),
        3: ("duplicate", 0),
        4: ("duplicate", 0),
    }
    assert clean(documents[:4], drop_near_duplicates=True) == {
        2: ("near-duplicate", 0),
        3: ("duplicate", 0),
    }


@pytest.mark.parametrize("verbatim", [False, True])
def test_duplicates_are_equal_but_for_composition_and_runs_of_whitespace(clean, verbatim):
    text = "Le café ferme. 비가 왔다."
    same = [
        unicodedata.normalize("NFD", text),
        text.replace(" ", " \xa0\t"),
        text.replace(" ", "\n"),
    ]
    others = [text.upper(), text.replace("가 ", "가"), text[:-1], "쯧쯧", "고만나왑", "ดี", "ไม่ดี"]
    found = clean([text, *same, *others], drop_duplicates=True, verbatim=verbatim)
    assert found == dict.fromkeys([1, 2, 3], ("duplicate", 0))


@pytest.mark.parametrize("start", ["", "As we said to them before, "])
def test_symbols_and_signs_tell_documents_apart(clean, start):
    endings = ["I like C++.", "I like C#.", "I like C.", "-12", "12", "1.5 mg", "15 mg", "1,5 mg"]
    documents = [start + each for each in (*endings, "Service: 👍", "Service: 👎")]
    assert clean(documents, drop_near_duplicates=True) == {}


def similarity(one, other):
    ours, theirs = (
        {*zip(*(it.split()[n:] for n in range(5)), strict=False)} for it in (one, other)
    )
    return len(ours & theirs) / len(ours | theirs)


@pytest.mark.parametrize("threshold", [0.3, 0.7, 0.9])
def test_a_document_goes_only_if_it_is_like_one_that_stays(clean, threshold):
    text = made_up(random.Random(0), 2000).split()
    windows = [" ".join(text[start : start + 200]) for start in range(0, 1800, 10)]
    found = clean(windows, drop_near_duplicates=True, near_duplicate_threshold=threshold)
    for number, (_, like) in found.items():
        assert like not in found and similarity(windows[number], windows[like]) >= threshold
    staying = [each for number, each in enumerate(windows) if number not in found]
    alike = [pair for pair in combinations(staying, 2) if similarity(*pair) >= threshold]
    assert len(alike) < len(windows) / 6


def test_clean_stands_for_three_options(clean, dirty):
    spelt_out = clean(dirty, drop_duplicates=True, drop_near_duplicates=True, drop_junk=True)
    assert clean(dirty, clean=True, overwrite=False) == spelt_out
    with pytest.raises(UsageError, match="add --drop-near-duplicates or --clean"):
        clean(dirty, near_duplicate_threshold=0.8)


@pytest.mark.parametrize("verbatim", [False, True])
def test_junk_goes_and_what_only_looks_like_it_stays(clean, verbatim):
    draw = random.Random(0)
    table = "\n".join(draw.randbytes(16).hex(" ") for _ in range(32))
    innocent = [
        "밤이 깊어\n바람이 분다\n창가에 앉아\n너를 생각한다\n별빛은 멀고\n길은 고요하다\n"
        "나는 오늘도\n기다린다\n아침이 오면\n다시 걷겠지",
        "We sequenced BRCA1, TP53, CDK4, IL6R, SLC22A12 and HLA-B27 in cells that were fed C6H12O6 "
        "and H2O2.",
        f"{DOCUMENTS[0][:400].strip()}\n{table}\nThe key is {draw.randbytes(32).hex()}.",
        DOCUMENTS[0] + DOCUMENTS[2] + ", ".join(f"0x{draw.getrandbits(32):x}" for _ in range(1024)),
        "Выходят «Огонёк», «Нева», «Звезда», «Знамя», «Октябрь», «Москва», «Юность» и «Смена».",
        "Usage\n" + "=" * 300 + "\n" + DOCUMENTS[1],
    ]
    planted = [*junk().values(), "About us\nSign up\nLog in\nOur team\nHelp\nSite map\nNews\nJobs"]
    found = clean(planted + innocent + DOCUMENTS, drop_junk=True, verbatim=verbatim)
    assert found == dict.fromkeys(range(len(planted)), "junk")


def test_the_example_shows_the_part_that_made_a_document_junk(clean):
    opening, planted = DOCUMENTS[0][:600].strip(), junk()
    documents = [f"{opening}\n{planted['base64']}", opening + "\nClick here to win now." * 90]
    assert clean(documents + DOCUMENTS[1:], drop_junk=True) == {0: "junk", 1: "junk"}
    encoded, repeated = (each["document"]["text"] for each in clean.examples)
    assert encoded.startswith("…") and encoded[1:20] in planted["base64"]
    assert repeated.startswith("…Click here to win now. Click here")


@pytest.mark.parametrize("fraction", [0.05, 0.5])
def test_near_duplicates_korean_with_fewer_spaces_drops_copies(clean, fraction):
    draw, originals = random.Random(0), documents_in(KOREAN)
    copies = [remove_spaces(document, fraction, draw) + " 끝" for document in originals]
    expected = {len(originals) + index: ("near-duplicate", index) for index in range(len(copies))}
    assert clean(originals + copies, drop_near_duplicates=True) == expected


def test_eval_overlap_korean_with_fewer_spaces_drops_held_out_copies(clean):
    draw, originals = random.Random(0), documents_in(KOREAN)
    copies = [remove_spaces(document, 0.3, draw) + " 끝" for document in originals]
    is_held_out = [hash_text(document) < 2**63 for document in originals + copies]
    expected = {
        index: "eval-overlap"
        for index in range(len(is_held_out))
        if is_held_out[index] and not is_held_out[index - len(originals)]
    }
    assert clean(originals + copies, eval_fraction=0.5) == expected != {}


def test_half_a_document_is_no_near_duplicate(clean):
    halves = [each[: each.index("\n", len(each) // 2)] for each in DOCUMENTS]
    assert clean(DOCUMENTS + halves, drop_near_duplicates=True) == {}


def test_short_documents(clean):
    assert clean(["the the the", "the the\nthe the", "the"], min_document_tokens=4) == {
        0: "short",
        2: "short",
    }


def test_a_document_does_not_give_way_to_one_that_is_dropped(clean, tmp_path):
    secret = "The keeper of the lighthouse wrote down every ship that passed in the long night."
    options = {"exclude": write(tmp_path / "test.txt", secret), "drop_near_duplicates": True}
    assert clean([f"{DOCUMENTS[0]}\n{secret}", DOCUMENTS[0]], **options) == {0: "excluded"}


def test_boilerplate_counts_documents_and_not_occurrences(clean, tmp_path):
    documents = [f"{FOOTER}\n{DOCUMENTS[0]}\n{FOOTER}", f"{DOCUMENTS[1]}\n{FOOTER}", FOOTER]
    assert clean(documents, drop_boilerplate=4) == {}
    assert clean.manifest["sources"][0]["dropped"]["by_reason"] == {}
    assert clean(documents, drop_boilerplate=3) == {2: "boilerplate"}
    loss = clean.manifest["sources"][0]["dropped"]["by_reason"]["boilerplate"]
    assert (loss["documents"], loss["sentences"]) == (1, 3)
    cleaned = contents(tmp_path / "store", "corpus_*")
    clean(DOCUMENTS[:2], drop_boilerplate=3)
    assert contents(tmp_path / "store", "corpus_*") == cleaned


def test_documents_that_differ_only_in_boilerplate_are_duplicates(clean):
    documents = [
        DOCUMENTS[0],
        f"{DOCUMENTS[0]}\n{FOOTER}",
        *(f"{it}\n{FOOTER}" for it in DOCUMENTS[1:3]),
    ]
    assert clean(documents, drop_boilerplate=3, drop_duplicates=True) == {1: ("duplicate", 0)}
    assert clean.manifest["statistics"]["duplicate_documents"] == 1


def test_boilerplate_needs_sentences(clean):
    with pytest.raises(UsageError, match="--verbatim"):
        clean(DOCUMENTS, drop_boilerplate=3, verbatim=True)


def test_no_rule_depends_on_the_vocabulary(clean, dirty, tmp_path):
    """An English vocabulary has no token for Korean, or spends three on each byte of it."""
    options = EVERY_RULE | {"min_document_tokens": 0, "eval_fraction": 0.3}
    options["exclude"] = write(tmp_path / "test.txt", DOCUMENTS[-2][:200])
    expected = clean(dirty, **options)
    for algorithm in "wordpiece", "byte-bpe":
        build_vocab(ENGLISH, tmp_path / algorithm, algorithm=algorithm, vocab_size=2000)
        assert clean(dirty, tmp_path / algorithm, **options) == expected


def test_new_text_is_cleaned_against_a_store(tmp_path):
    build_vocab(ENGLISH, tmp_path / "vocab", vocab_size=2000, lower_case=True)
    english, korean, limit = DOCUMENTS[:20], DOCUMENTS[-6:], {"max_unk_rate": 1}
    old = write_documents(tmp_path / "old.txt", english + korean[:3])
    encode(tmp_path / "old.txt", tmp_path / "vocab", tmp_path / "old", **limit)
    fresh = [near_copy(english[4], random.Random(0)), korean[0], *korean[3:], DOCUMENTS[20]]
    new = write_documents(tmp_path / "new.txt", fresh)
    encode([tmp_path / "old", tmp_path / "new.txt"], None, tmp_path / "both", clean=True, **limit)
    assert [
        (it["line"], it["reason"], it["like"]["line"]) for it in dropped_in(tmp_path / "both")
    ] == [
        (new[0], "near-duplicate", old[4]),
        (new[1], "duplicate", old[20]),
    ]


def test_unknown_tokens_never_make_the_documents_of_a_store_alike(sample_vocab, tmp_path):
    draw = random.Random(0)
    stores, limit = [tmp_path / "a", tmp_path / "b"], {"max_unk_rate": 1}
    for store in stores:
        thai = [" ".join("".join(draw.choices("กขคงจ", k=9)) for _ in range(30)) for _ in range(20)]
        write_documents(tmp_path / "text.txt", thai)
        encode(tmp_path / "text.txt", sample_vocab, store, **limit)
    encode(stores, None, tmp_path / "both", clean=True, drop_boilerplate=2, **limit)
    assert dropped_in(tmp_path / "both") == []
    made = encode([stores[0], ENGLISH], None, tmp_path / "long", min_document_tokens=31, **limit)
    assert made["sources"][0]["dropped"]["examples"][0]["document"]["text"] == " ".join(
        ["[UNK]"] * 30
    )


def test_every_token_is_kept_or_counted(clean, dirty):
    clean(dirty, min_document_tokens=1)
    read = clean.manifest["statistics"]
    dropped = clean(dirty, **EVERY_RULE)
    [source] = clean.manifest["sources"]
    losses = source["dropped"]["by_reason"]
    assert losses.keys() == {"short", "junk", "duplicate", "near-duplicate", "boilerplate"}
    for unit in "documents", "tokens":
        assert source[unit] + sum(loss[unit] for loss in losses.values()) == read[unit]
    assert losses["short"]["bytes"] == len("Too short.\n")
    assert losses["boilerplate"]["bytes"] == len(f"{FOOTER}\n") * (
        losses["boilerplate"]["sentences"] + 1
    )
    assert len(dropped) == read["documents"] - source["documents"]


def test_the_cuts_between_tasks_change_nothing(clean, dirty, tmp_path, monkeypatch):
    clean(dirty, **EVERY_RULE, workers=1)
    expected = contents(tmp_path / "store")
    monkeypatch.setattr(token_store, "MOST_DOCUMENTS", 7)
    monkeypatch.setattr(matching, "ENTRIES_IN_A_BUCKET", 50)
    monkeypatch.setattr(words, "BYTES_AT_ONCE", 3000)
    clean(dirty, **EVERY_RULE, workers=3)
    assert contents(tmp_path / "store") == expected


def test_cleaning_text_or_its_store_gives_the_same_shards(clean, dirty, tmp_path, sample_vocab):
    clean(dirty, **EVERY_RULE)
    text, limit = tmp_path / "text.txt", {"max_unk_rate": 1}
    encode(text, sample_vocab, tmp_path / "raw", **limit)
    create_pretraining(tmp_path / "store", output_dir=tmp_path / "a", **limit)
    create_pretraining(tmp_path / "raw", output_dir=tmp_path / "b", **EVERY_RULE, **limit)
    create_pretraining(text, sample_vocab, tmp_path / "c", **EVERY_RULE, **limit)
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b") == shard_bytes(tmp_path / "c")
    assert (
        dropped_in(tmp_path / "b") == dropped_in(tmp_path / "c") == dropped_in(tmp_path / "store")
    )


def test_a_rule_that_takes_over_a_third_warns(clean, caplog):
    clean(DOCUMENTS + DOCUMENTS[:20], drop_duplicates=True)
    assert "--drop-duplicates" not in caplog.text
    clean(DOCUMENTS + DOCUMENTS[:30], drop_duplicates=True)
    assert "--drop-duplicates takes 38% of the documents of source corpus" in caplog.text
    with pytest.raises(BertDataError, match="leaves no document; check --min-document-tokens"):
        clean(DOCUMENTS, min_document_tokens=10**6)


def test_a_document_longer_than_a_slice_is_judged_whole(clean, tmp_path, monkeypatch):
    monkeypatch.setattr(words, "BYTES_AT_ONCE", 3000)
    long = made_up(random.Random(0), 5000)
    other, passage = made_up(random.Random(1), 5000), slice(2960, 3064)  # across a cut
    documents = [long, near_copy(long, random.Random(0)), other, long[:20000]]
    found = clean(documents, clean=True, exclude=write(tmp_path / "test.txt", other[passage]))
    assert found == {1: ("near-duplicate", 0), 2: "excluded"}
