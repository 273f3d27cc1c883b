"""Identifying languages, splitting each document by its own, and --keep-language."""

import csv
import gzip
import json
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from support import ROOT, write

import bert_data
from bert_data import UsageError, prepare
from bert_data.config.languages import IDENTIFIABLE
from bert_data.config.settings import CorpusSettings
from bert_data.engine.job import Job
from bert_data.readers import chunks, decoding, language_selection, languages
from bert_data.readers.chunk_text import PlacedChunk, read_sentences
from bert_data.readers.documents import with_line_ends
from bert_data.readers.finding.finder import find_source
from bert_data.readers.languages import HEAD_CHARACTERS, identify_language
from bert_data.readers.reading import read_source
from bert_data.readers.sentences import split_sentences

GERMAN = "Er kam am 3. Oktober bzw. am 4. Mai."
FRENCH = "Voir annexe C . Il pleut."
ENGLISH = "She came with the others, and they left when it rained."
KOREAN = "비가 와서 우리는 집에 갔다."
RUSSIAN = "Он приехал в город вечером и остался там надолго."


def get_language(text):
    return identify_language(text).language


def is_kept(text, code):
    return identify_language(text).matches([code])


def rows(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def read_chunks(path, **options):
    """The text of all chunks, and the file's line and the example of each dropped document."""
    source = find_source([path], CorpusSettings(**options))
    scratch = path.parent / "scratch"
    scratch.mkdir(exist_ok=True)
    texts, lines, examples, before = [], [], {}, 0
    with read_source(Job(scratch, 1, None), source) as reading:
        for chunk in reading.chunks:
            text = read_sentences(chunk, source.settings)
            placed = PlacedChunk(chunk, text.range_bounds, before)
            its_lines = placed.origins(text.dropped_lines)["line"].tolist()
            assert [it.line for it in text.dropped_examples] == text.dropped_lines[:2].tolist()
            examples |= zip(its_lines, (it[1:] for it in text.dropped_examples), strict=False)
            texts.append(text.text)
            lines += its_lines
            before = placed.lines_after
    return b"".join(texts), lines, examples


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (GERMAN, "de"),
        (ENGLISH, "en"),
        (ENGLISH.upper(), "en"),
        (RUSSIAN.upper(), "ru"),
        (unicodedata.normalize("NFD", KOREAN), "ko"),
        (unicodedata.normalize("NFD", "Tôi đã đến thành phố này từ năm ngoái."), "vi"),
        ("ㅋㅋㅋ", "ko"),
        ("iphone 살까요 https://example.com/the/new/phone/with/a/long/name", "ko"),
        ("สวัสดี", "th"),
        ("東京に行った", "ja"),
        ("東京", "und"),
        ("他们昨天晚上一起去了学校附近的饭馆吃饭", "zh"),
        (f"Er las The Lord of the Rings. {GERMAN} Dann ging er nach Hause und schlief.", "de"),
        (f"{ENGLISH} " * 5 + f"{GERMAN} " * 100, "de"),
        ("Of het in de stad was of in het dorp is, weet hij niet meer.", "nl"),
        ("Man skal have pas med, når man rejser, og børnene skal også have deres eget.", "da"),
        ("Hij brak zijn been tijdens de wedstrijd en kon met dat been niet meer lopen.", "nl"),
        ("Das ist das, was an der Schule gelehrt wird, und was an der Uni fehlt.", "de"),
        ("12 345 :-)", "und"),
        ("π", "und"),
        ("", "und"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_text_is_given_its_language(text, code):
    assert get_language(text) == code


@pytest.mark.parametrize(
    ("text", "kept_by", "dropped_by"),
    [
        ("東京", "zh ja ko", "en th"),
        ("xq zv", "en vi", "ko ru"),
        ("12 345", "en ko", ""),
        ("HTTP", "en ko", ""),
    ],
)
def test_an_undetermined_text_stays_unless_its_script_rules_that_out(text, kept_by, dropped_by):
    assert get_language(text) == "und"
    assert all(is_kept(text, code) for code in kept_by.split())
    assert not any(is_kept(text, code) for code in dropped_by.split())


def test_identifiable_languages_match_the_model_labels():
    codes = {languages._CODE_BY_LABEL.get(label, label) for label in languages._load_model().labels}
    # A script with one language in the table decides without the model.
    assert codes - IDENTIFIABLE == {"und", "dz", "grc", "hbo"}
    assert IDENTIFIABLE - codes == {"bo", "dv"}
    assert set(CorpusSettings(keep_language=[*IDENTIFIABLE]).keep_language) == IDENTIFIABLE


def test_keep_language_with_macrolanguage_selects_its_members():
    assert CorpusSettings(keep_language=["sh", "en"]).keep_language == ("bs", "en", "hr", "sr")


@pytest.mark.parametrize(("code", "hint"), [("ceb", "--where"), ("nb", "use no"), ("kr", "use ko")])
def test_keep_language_with_unidentifiable_code_raises_usage_error(read, code, hint):
    with pytest.raises(UsageError, match=f"(?s)--keep-language '{code}'.*{hint}"):
        read("a.txt", ENGLISH, keep_language=[code])


def test_identify_language_with_plain_english_or_korean_does_not_load_the_model(monkeypatch):
    monkeypatch.delattr(languages, "_load_model")
    assert [get_language(text) for text in (ENGLISH, KOREAN)] == ["en", "ko"]


@pytest.mark.parametrize("change", [str, str.upper, lambda it: unicodedata.normalize("NFD", it)])
def test_real_documents_are_identified(shared, change):
    documents = shared("corpora/multi.txt").read_text().strip().split("\n\n")
    index = shared("corpora/index/multi.tsv").read_text().splitlines()
    pairs = zip(documents, index, strict=True)
    right = sum(get_language(change(text)) == row.split("\t")[0] for text, row in pairs)
    assert right >= 0.99 * len(documents)


def test_real_messages_are_kept_in_their_language_only(shared):
    with shared("corpora/raw/chatbot_ko.csv").open() as file:
        korean = [row["Q"] for row in csv.DictReader(file)]
    thai = shared("corpora/raw/wisesight_th.txt").read_text().splitlines()
    for code, messages in ("ko", korean), ("th", thai):
        assert sum(is_kept(text, code) for text in messages) > 0.99 * len(messages)
        assert sum(is_kept(text, "en") for text in messages) < 0.02 * len(messages)


def test_each_document_is_split_by_its_own_language(read):
    content = rows(GERMAN, FRENCH, "No. 5. 6.")
    english = read("a.jsonl", content, language="en").split("||")
    assert len(english[0].split("|")) == 3
    assert read("a.jsonl").split("||") == [GERMAN, "Voir annexe C .|Il pleut.", english[2]]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("fr", ["Le livre de J. Dupont est lu.", "Voir annexe C.", "Elle pleut."]),
        ("fr", ["Voir annexe C\u202f.", "Il pleut."]),
        ("es", ["Lo dijo J. García del plan B.", "El agua está a 30 °C.", "Luego hierve."]),
    ],
)
def test_an_initial_ends_no_sentence(language, expected):
    assert split_sentences(" ".join(expected), language) == expected


def test_prepare_with_split_text_does_not_import_the_identifier(tmp_path):
    write(tmp_path / "a.txt", GERMAN)
    code = """if True:
        import sys, bert_data
        heavy = {"py3langid", "bert_data.readers.redaction"}
        for name in "sentences", "paragraphs":
            made = bert_data.prepare(sys.argv[1], f"{sys.argv[1]}.{name}", input_format=name)
            found = made["statistics"]["selection"]["languages"]
            print(*found, *heavy & {*sys.modules}, "py3langid" in made["versions"])
    """
    command = [sys.executable, "-c", code, tmp_path / "a.txt"]
    output = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    assert output.splitlines() == ["False", "de py3langid True"]


@pytest.fixture
def mixed():
    """Documents whose ends are in another language than their heads, and one that is huge."""
    huge = [GERMAN] * (HEAD_CHARACTERS // len(GERMAN)) + [ENGLISH, GERMAN[::-1]] * 2000
    late = [ENGLISH] + [GERMAN] * 40 + [ENGLISH]
    early = [GERMAN] + [ENGLISH] * 40 + [GERMAN]
    return ["\n".join(lines) for lines in (late, early, huge, early, [KOREAN], late, late, ["7"])]


@pytest.mark.parametrize("keep", [(), ("de",), ("en",)])
@pytest.mark.parametrize("format", ["sentences", "paragraphs"])
def test_cuts_compression_and_files_change_nothing(tmp_path, monkeypatch, mixed, format, keep):
    def made(name, **options):
        options |= {"keep_language": keep, "overwrite": True, "input_format": format}
        statistics = prepare(tmp_path / name, tmp_path / "out", **options)["statistics"]
        return (tmp_path / "out").read_bytes(), statistics

    plain = "\n\n".join(mixed)
    write(tmp_path / "one.txt", plain)
    expected = made("one.txt")
    if keep:
        selection = expected[1]["selection"]
        german = [text for text in mixed if get_language(text) == "de"]
        size = sum(len(text.replace("\n", "").encode()) for text in german)
        assert selection["languages"]["de"] == {"documents": 4, "bytes": size}
        assert selection["other_languages"]["documents"] == (3 if keep == ("de",) else 5)
        assert expected[1]["documents"] == 8 - selection["other_languages"]["documents"]

    write(tmp_path / "packed.txt.gz", gzip.compress(plain.encode()))
    write(tmp_path / "untidy.txt", plain.replace("\n", " \u3000\r\n\ufeff"))
    for number, text in enumerate(mixed):
        write(tmp_path / "many" / f"{number}.txt", text)
    monkeypatch.setattr(language_selection, "_WINDOW_BYTES", 300)
    for size in 1000, 70_000:
        monkeypatch.setattr("bert_data.readers.reading.chunk_bytes", lambda files, size=size: size)
        for name in "one.txt", "packed.txt.gz", "untidy.txt", "many":
            assert made(name, workers=1) == expected


def test_tokenize_splits_as_prepare_does(cli, tmp_path, monkeypatch, mixed, sample_vocab):
    raw = write(tmp_path / "raw.txt", "\n\n".join(mixed))
    prepare(raw, tmp_path / "split.txt", input_format="paragraphs")
    expected = cli("tokenize", tmp_path / "split.txt", "--vocab", sample_vocab).stdout
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    got = cli("tokenize", raw, "--vocab", sample_vocab, "--input-format", "paragraphs").stdout
    assert got.splitlines() == expected.splitlines()


@pytest.mark.parametrize("verbatim", [False, True])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.jsonl", "a.jsonl.gz"])
def test_dropped_documents_are_traced_and_redacted(tmp_path, monkeypatch, name, verbatim):
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 100)
    german = "\n".join(["Schreib an kai@example.de bitte.", *[GERMAN] * 20])
    texts = [f"{KOREAN}\nkim@example.kr 으로 보내 주세요.", german, KOREAN, RUSSIAN]
    content = (rows(*texts) if "jsonl" in name else "\n\n".join(texts)).encode()
    path = write(tmp_path / name, gzip.compress(content) if name.endswith("gz") else content)
    options = {"keep_language": ["ko"], "redact": ["email"], "verbatim": verbatim}
    text, lines, examples = read_chunks(path, **options)
    kept = re.split("\n\n+", with_line_ends(text).decode().strip())
    assert kept == [f"{KOREAN}\n<email> 으로 보내 주세요.", KOREAN]
    assert lines == ([2, 4] if "jsonl" in name else [4, 28])
    shown = german.replace("kai@example.de", "<email>")[:400]
    assert examples == {lines[0]: ("de", shown), lines[1]: ("ru", RUSSIAN)}


def test_only_redactions_in_documents_that_stay_are_counted(tmp_path):
    path = write(tmp_path / "a.txt", f"{ENGLISH} a@example.com\n\n{RUSSIAN} b@example.com\n")
    for keep, count in ([], 2), (["en"], 1):
        made = prepare(path, tmp_path / f"{count}", redact=["email"], keep_language=keep)
        assert made["statistics"]["selection"]["redactions"] == {"email": count}


def test_verbatim_line_ends_outlast_redaction(tmp_path):
    path = write(tmp_path / "a.jsonl", rows("to\ra@example.com\r\n\n  b@example.com\n"))
    text, _, _ = read_chunks(path, redact=["email"], verbatim=True)
    assert with_line_ends(text) == b"to\r<email>\r\n\n  <email>\n\n\n"


def test_language_still_decides_the_splitting_of_what_is_kept(read):
    options = {"keep_language": ["de"], "language": "en"}
    assert read("a.jsonl", rows(GERMAN, KOREAN), **options).count("|") == 3


def test_build_vocab_and_encode_read_only_what_is_kept(tmp_path, monkeypatch, mixed):
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 1000)  # So that whole chunks are dropped.
    path = write(tmp_path / "all.txt", "\n\n".join(mixed))
    kept = write(tmp_path / "kept.txt", "\n\n".join(text for text in mixed if is_kept(text, "en")))
    for name, source, keep in ("selected", path, ["en"]), ("plain", kept, []):
        vocab = tmp_path / name / "vocab"
        counted = bert_data.build_vocab(source, vocab, vocab_size=150, keep_language=keep)
        bert_data.encode(source, vocab, tmp_path / name / "store", keep_language=keep)
        assert counted["statistics"]["selection"]["other_languages"]["documents"] == 5 * len(keep)
    for pattern in "vocab/vocab.txt", "store/*.bin":
        selected, plain = (sorted(tmp_path.glob(f"{it}/{pattern}")) for it in ("selected", "plain"))
        assert plain and [*map(Path.read_bytes, selected)] == [*map(Path.read_bytes, plain)]


@pytest.mark.parametrize("command", ["prepare", "build-vocab", "encode"])
def test_keeping_nothing_names_the_languages_that_were_found(cli, tmp_path, sample_vocab, command):
    path = write(tmp_path / "a.txt", f"{GERMAN}\n\n{ENGLISH}\n\n{GERMAN}\n")
    output = ["--output" if command == "prepare" else "--output-dir", tmp_path / "out"]
    vocab = ["--vocab", sample_vocab] if command == "encode" else []
    error = cli(command, path, *output, *vocab, "--keep-language", "ko", code=1).stderr
    assert "a.txt: no document is in ko, which --keep-language" in error
    assert "(found 2 in de, 1 in en)" in error


def test_keeping_only_undetermined_documents_warns(read, caplog):
    assert read("a.txt", f"{GERMAN}\n\n42\n", keep_language=["ko"]) == "42|"
    assert "keeps only 1 whose language cannot be told" in caplog.text


@pytest.mark.parametrize(
    ("stored", "knew_languages", "code"), [("en", False, 0), ("ko", False, 1), ("en", True, 1)]
)
def test_no_language_meant_english_in_old_releases(cli, tmp_path, stored, knew_languages, code):
    command = "prepare", write(tmp_path / "a.jsonl", rows(GERMAN)), "--output", tmp_path / "out"
    cli(*command, "--language", stored)
    path = tmp_path / ".out.manifest.json"
    manifest = json.loads(path.read_text()) | {"bert_data_version": "0.2.0"}
    if not knew_languages:
        del manifest["settings"]["keep_language"]
    path.write_text(json.dumps(manifest))
    assert ("is up to date" in cli(*command, code=code).stderr) == (code == 0)


@pytest.mark.parametrize(
    ("options", "scope"), [(["--drop-duplicates"], "in a sample"), ([], "that was split")]
)
def test_the_summary_says_if_it_knows_the_languages_of_only_some_files(
    cli, sample_vocab, tmp_path, options, scope
):
    inputs = [ROOT / "sample_corpus" / name for name in ("news_en.jsonl", "ko.txt")]
    paths = [*inputs, "--vocab", sample_vocab, "--output-dir", tmp_path]
    printed = cli("encode", *paths, "--text-key", "body", *options).stdout
    [line] = (it for it in printed.splitlines() if it.startswith("  languages"))
    assert scope in line and (line.split()[1] == "ko") == bool(options)


def test_a_small_file_of_sentences_is_not_passed_over_in_silence(cli, sample_vocab, tmp_path):
    inputs = [
        write(tmp_path / "a.jsonl", rows(*[GERMAN] * 100)),
        write(tmp_path / "b.txt", FRENCH * 3),
    ]
    paths = ["--vocab", sample_vocab, "--max-unk-rate", 1, "--output-dir"]
    assert "that was split" in cli("encode", *inputs, *paths, tmp_path / "both").stdout
    assert "de 100.0%\n" in cli("encode", inputs[0], *paths, tmp_path / "one").stdout
