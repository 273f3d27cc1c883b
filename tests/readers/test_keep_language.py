"""The accuracy of --keep-language, through `prepare`."""

import json

import pytest
from support import write

from bert_data import prepare

ENGLISH = "She came with the others, and they left when it rained."
FOREIGN_TEXTS = {
    "Zulu": "Izolo ngiye emakethe nomngane wami, sathenga izithelo nemifino sabuyela ekhaya.",
    "Somali": "Shalay waxaan suuqa la aaday saaxiibkay, waxaanan soo iibsannay khudaar iyo hilib.",
    "Hausa": "Jiya na tafi kasuwa tare da abokina, mun sayi kayan lambu sannan muka koma gida.",
    "romanized Hindi": (
        "Kal hum sab bazaar gaye the aur wahan bahut bheed thi. Dukaan wale bhi pareshan the "
        "kyunki baarish ho rahi thi, isliye hum jaldi ghar wapas aa gaye."
    ),
    "Cherokee": "ᎣᏏᏲ ᏙᎯᏧ ᎣᏍᏓ ᏩᏙ ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ",
}


def count_kept(directory, texts, code):
    """The number of `texts` that `--keep-language code` keeps, each as one document."""
    # A number is always kept, so that the run has some output.
    path = write(directory / "texts.txt", "\n\n".join([*texts, "42"]))
    options = {"input_format": "sentences", "keep_language": [code], "format_check": False}
    manifest = prepare(path, directory / "kept.txt", overwrite=True, workers=1, **options)
    return manifest["statistics"]["documents"] - 1


def read_records(path):
    with path.open() as file:
        return [json.loads(line) for line in file]


@pytest.mark.parametrize("name", FOREIGN_TEXTS)
@pytest.mark.parametrize("copies", [1, 20])
def test_keep_language_en_with_foreign_text_drops_it(tmp_path, name, copies):
    assert count_kept(tmp_path, [ENGLISH, "\n".join([FOREIGN_TEXTS[name]] * copies)], "en") == 1


def test_keep_language_en_with_short_text_keeps_it(tmp_path):
    texts = ["OK", "Oil:", "See also", "Rain fell. We left.", "3 + 4 = 7"]
    assert count_kept(tmp_path, texts, "en") == len(texts)


@pytest.mark.parametrize("code", ["en", "de", "ko"])
def test_keep_language_on_translations_keeps_under_2_percent(shared, tmp_path, code):
    records = read_records(shared("suites/languages.jsonl"))
    texts = [record["text"] for record in records if record["language"].split("-")[0] != code]
    assert count_kept(tmp_path, texts, code) < 0.02 * len(texts)


@pytest.mark.parametrize(("code", "step"), [("en", 20), ("ko", 1)])
def test_keep_language_on_corpus_sentences_keeps_99_5_percent(shared, tmp_path, code, step):
    lines = shared(f"corpora/{code}.txt").read_text().split("\n")
    sentences = [line for line in lines if line][::step]
    assert count_kept(tmp_path, sentences, code) >= 0.995 * len(sentences)


def test_keep_language_de_on_german_sentences_keeps_99_5_percent(shared, tmp_path):
    documents = shared("corpora/multi.txt").read_text().strip().split("\n\n")
    index = shared("corpora/index/multi.tsv").read_text().splitlines()
    pairs = zip(documents, index, strict=True)
    sentences = [line for text, row in pairs if row.startswith("de\t") for line in text.split("\n")]
    assert count_kept(tmp_path, sentences, "de") >= 0.995 * len(sentences)
