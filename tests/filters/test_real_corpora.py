"""Cleaning Wikipedia and Thai posts, with a real tokenizer of each family."""

import random
import re

import pytest
from planting import documents_in, dropped_in, junk, near_copy, write_documents
from support import write

import bert_data
from bert_data import encode

pytestmark = pytest.mark.peers

FAMILIES = [
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
]
PLANTED = 200


@pytest.fixture
def corpus(shared):
    def documents(language):
        if language != "th":
            return documents_in(shared(f"corpora/{language}.txt"))[:1500]
        posts = shared("corpora/raw/wisesight_th.txt").read_text("utf-8").split("\n")
        posts = [post.strip() for post in posts if post.strip()]
        random.Random(0).shuffle(posts)  # They are sorted by length, and 40 lone words are a menu.
        return ["\n".join(posts[start : start + 40]) for start in range(0, len(posts), 40)]

    return documents


def numbers_dropped(documents, model, folder, **options):
    lines = write_documents(folder / "text.txt", documents)
    encode(folder / "text.txt", model, folder / "store", max_unk_rate=1, **options)
    return {lines.index(each["line"]) for each in dropped_in(folder / "store")}


@pytest.mark.parametrize("language", ["en", "ko", "zh", "multi", "th"])
def test_planted_faults_go_and_little_else_with_any_tokenizer(corpus, tmp_path, language):
    documents, draw = corpus(language), random.Random(0)
    shortest = sorted((each for each in documents if len(each) >= 1500), key=len)[:PLANTED]
    copies = [near_copy(each, draw) for each in shortest]
    others = [*junk().values(), documents[7]]
    text = tmp_path / "text.txt"
    lines = write_documents(text, documents + copies + others)
    options = {"clean": True, "eval_fraction": 0.05}
    options["exclude"] = write(tmp_path / "test.txt", documents[9][100:300])

    logs = []
    for model in FAMILIES:
        encode(text, model, tmp_path / model, max_unk_rate=1, **options)
        logs.append((tmp_path / model / "dropped.jsonl").read_bytes())
    bert_data.clean(text, tmp_path / "clean", **options)
    assert logs == [(tmp_path / "clean/dropped.jsonl").read_bytes()] * len(FAMILIES)

    dropped = {lines.index(each["line"]) for each in dropped_in(tmp_path / "clean")}
    first_other = len(documents) + len(copies)
    assert dropped >= {9, *range(first_other, len(lines))}
    assert len(dropped & {*range(len(documents), first_other)}) >= 0.97 * len(copies) > 40
    assert len(dropped & {*range(len(documents))} - {9}) < 0.005 * len(documents)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"{language}.txt", {}) for language in ("en", "ko", "zh", "multi")),
        ("raw/wikiextractor_ko.txt", {}),
        ("raw/pubmedqa.json", {"text_key": ["CONTEXTS", "LONG_ANSWER"]}),
    ],
)
def test_clean_text_is_no_junk(shared, tmp_path, name, options):
    made = encode(shared(f"corpora/{name}"), FAMILIES[0], tmp_path, drop_junk=True, **options)
    [source] = made["sources"]
    lost = sum(loss["bytes"] for loss in source["dropped"]["by_reason"].values())
    assert lost < 0.005 * source["selection"]["bytes_left"]


def test_near_duplicates_agree_with_an_exact_count_of_word_5_grams(corpus, tmp_path):
    def shingles(document):
        words = re.findall(r"[^\W_]+", document.lower())
        return {tuple(words[start : start + 5]) for start in range(len(words) - 4)}

    draw = random.Random(0)
    documents = [each[:4000].strip() for each in corpus("en") if len(each) > 1500][:400]
    copies = []
    for document in documents:
        rate = draw.uniform(0, 0.1)
        copies.append(
            " ".join(it if draw.random() > rate else "edited" for it in document.split(" "))
        )
    dropped = numbers_dropped(documents + copies, FAMILIES[0], tmp_path, drop_near_duplicates=True)
    is_dropped = {"alike": [], "unlike": []}
    for number, (one, other) in enumerate(zip(documents, copies, strict=True), len(documents)):
        similarity = len(shingles(one) & shingles(other)) / len(shingles(one) | shingles(other))
        if not 0.68 < similarity < 0.8:
            is_dropped["alike" if similarity > 0.7 else "unlike"].append(number in dropped)
    assert sum(is_dropped["alike"]) >= 0.98 * len(is_dropped["alike"]) > 50
    assert not any(is_dropped["unlike"]) and len(is_dropped["unlike"]) > 50
