"""--strip-html: the text of markup, in each format, and the warning without it."""

import json
from unittest import mock

import pytest
from support import write

from bert_data import BertDataError, prepare
from bert_data.config.settings import CorpusSettings
from bert_data.readers import markup
from bert_data.readers.finding.finder import find_source
from bert_data.readers.formats import stripping
from bert_data.readers.input_format import input_format
from bert_data.readers.markup import strip_html
from bert_data.readers.notes import ReadingNotes

PAGE = """<!DOCTYPE html>
<html><head><title>Rain</title>
<style>p > a { color: red }

</style><script>if (a<b) write("<p title='</p>")

</script></head>
<body><!-- <a href="x" -->
Rain fell
on the <a href="/?a=1&b=2" title="<b>">old
  town</a>.

<p>We left.
</body></html>
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Good.<br /><br />Cheap.<BR>New.", "Good.\nCheap.\nNew."),
        ("un<b>believ</b>able &amp; &lt;b&gt; &#54620;&#xAE00;", "unbelievable & <b> 한글"),
        ("<h1>Title</h1>Text<ul><li>one<li>two</ul>end", "Title\nText\none\ntwo\nend"),
        ("<table><tr><th>a</th><td>b</td></tr><tr><td>c<td>d</table>", "a b\nc d"),
        ("<tr><td>a</td><td>b</td></tr><tr><td>c</td></tr>", "a b\nc"),
        ("<p>A wrapped\n  line.</p>\n<p>Next.</p>", "A wrapped line.\nNext."),
        ("One <i>line</i>.\r\n\r\n  Another.\n", "One line.\r\n\r\n  Another.\n"),
        ("One.<br>\nTwo.\nThree.<p>Four.\nFive.", "One.\nTwo.\nThree.\nFour.\nFive."),
        ("<div>Run\nthis:<pre>if a:\n    b()</pre></div>", "Run this:\nif a:\n    b()"),
        ("a<script>x('<p>')</script><style>p {}</style><!-- <p> -->b", "ab"),
        ('<script src="a.js"/>Text<o:p></o:p><x-icon name="a">.', "Text."),
        ('See <iframe src="a">this.', "See this."),
        ("<![CDATA[Plain <b>news</b>]]>", "Plain news"),
        (
            "<p>I <3 AT&T: <info@example.com> ?id=1&copy=2</p>",
            "I <3 AT&T: <info@example.com> ?id=1&copy=2",
        ),
        ("<ruby>図書館<rt>としょかん</rt></ruby>へ", "図書館へ"),
        ("<ruby>図<rp>(<rt>と<rp>)<rb>書<rt>しょ</ruby>館", "図書館"),
        ('010<span style="color: red; DISPLAY: none"><span>x</span>y</span>-1234', "010-1234"),
        ("a<div hidden><div>x</div>y</div>b<p hidden>x<p>c</p>", "ab\nc"),
        ("<ul><li style='visibility:hidden'>x<li>a</ul><p>b<i hidden>x</p><i>c</i>", "a\nb\nc"),
        ('<p class="hidden" aria-hidden="true" title="display:none">a</p>', "a"),
        ('<body style="display:none"><p hidden="until-found">a</p></body>', "a"),
        ('Use <span style="display:none"> to hide it.', "Use  to hide it."),
        ("<p><svg><title>icon</title><path d='M0'/></svg>Close</p>", "Close"),
        ("10<sup>6</sup>, 10<sup>-3</sup>5, m<sup>2</sup>.", "10^6, 10^-3 5, m^2."),
        ("1<sup>st</sup> claim<sup><a href='#n'>[1]</a></sup>.", "1st claim[1]."),
        ("<sup>1</sup>In 1990.<sup>2</sup>", "1 In 1990.^2"),
        ("H<sub>2</sub>O, 101<sub>2</sub>, V<sub>max</sub>", "H2O, 101_2, V_max"),
        (
            "<a>010-1234-5678</a><a>Home</a><a>지도</a><a>+1 212</a>",
            "010-1234-5678 Home 지도 +1 212",
        ),
        ("Call<a>010-1234-5678</a>Home", "Call 010-1234-5678 Home"),
        ("<span>010-12</span><span>34-5678</span><span>Home</span>", "010-1234-5678 Home"),
        ("<a>dog</a>s in <a>2020</a>년, <b>W</b>ord", "dogs in 2020년, Word"),
        ("<del>20</del>15<img src='a'>30 <name>Bo</name><city>Ely</city>", "20 15 30 Bo Ely"),
        ("<span>010-1234-5678</span><span>2024</span>", "010-1234-5678 2024"),
        ("<span>17</span><span>212-555-0143</span>", "17 212-555-0143"),
        ("<pre><span>x</span><span>1</span></pre>", "x1"),
        ("<select><option>a<option hidden>x<optgroup label=g><option>b</select>c", "a\nb\nc"),
        ("<b>Bold</b>: if a<b and c=3 then c>d", "Bold: if a<b and c=3 then c>d"),
        ("<html><p>x<y and z=3, w>2 List<String></html>", "x<y and z=3, w>2 List<String>"),
        ("<video controls><img lazy src='a'><font face=Times New Roman>a</video>", "a"),
        ("The last line.</poem> python<var>X</var>", "The last line. pythonX"),
        ("The end.\n</body>", "The end.\n"),
        ("<p>Cut off.</p></div></body>\n", "Cut off."),
        (PAGE, "Rain\nRain fell on the old town.\nWe left."),
    ],
)
def test_strip_html_on_markup_returns_visible_text(text, expected):
    assert strip_html(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "  a < b, c > d, I <3 it\r\n\n",
        "AT&T; ?id=1&copy=2&reg=3 &notes;",
        "<info@example.com> <https://example.com/>",
        "if a<b and c>d, or i<n && x=y>0",
        "List<String>, <unk>, <your-name>, <기생충>, <Big>, <A Long Day>",
        "if x<y and z=3 then all this is lost, until w>2",
        'if a<b and s="x" then all this is lost, until w>2',
        "Put it before </body> and return\na List<String> or a Vec<U>.",
        "<body> starts it. Use a <div> tag, then </span> or `</script>`.",
        "A <script> tag, a <title> or <!-- with no end, and the rest.",
    ],
)
def test_strip_html_on_prose_changes_nothing(text):
    assert strip_html(text) == text
    assert strip_html(f"x<br>Then: {text.strip()}") == f"x\nThen: {text.strip()}"


@pytest.mark.parametrize(
    "tags", ["<div>", "<ul><li>", "<li><dd>", "<table><td>", "<div><object></div></object>"]
)
def test_rewriter_on_deep_nesting_limits_the_depth(tags):
    from selectolax.lexbor import LexborHTMLParser

    text = f"{tags}word " * 5000 + "<hr>"
    tree = LexborHTMLParser(markup._MarkupRewriter(text, set(), is_page=True).rewrite())
    node, depth = tree.css_first("hr"), 0
    while node := node.parent:
        depth += 1

    assert depth < 2500
    assert strip_html(text, is_page=True).split() == ["word"] * 5000


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", '{"text": "<p>One.</p>Two."}\n{"text": "<hr>"}\n{"text": "3 < 4."}', {}),
        ("a.csv", "text\n<p>One.</p>Two.\n<hr>\n3 < 4.\n", {"join_lines": True}),
        ("a.txt", "<p\nid='a'>One.</p>Two.\n\n<hr>\n\n3 < 4.", {}),
        ("a.txt", "<p>One.</p>Two.\n<hr>\n3 < 4.", {"document_end": "line"}),
        (
            "wiki_00",
            "<doc>\n<p>One.</p>Two.\n</doc>\n<doc>\n<hr>\n</doc>\n<doc>\n3 &lt; 4.\n</doc>",
            {"input_format": "wikiextractor"},
        ),
    ],
)
def test_each_format_is_stripped_and_counted(tmp_path, name, content, options):
    path = write(tmp_path / name, content)

    manifest = prepare(path, tmp_path / "out.txt", strip_html=True, **options)

    assert (tmp_path / "out.txt").read_text().strip() == "One.\nTwo.\n\n3 < 4."
    assert manifest["statistics"]["selection"]["stripped_documents"] == 2


def documents_of(path, notes, **options):
    source = find_source(path, CorpusSettings(strip_html=True, **options))
    [file] = source.files
    return list(input_format(file).documents(file, source.settings, notes))


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt", "a.html"])
def test_a_verbatim_document_keeps_its_layout(tmp_path, name):
    text = "<pre>if <b>a</b>:\n    b()</pre>"
    path = write(tmp_path / name, json.dumps({"text": text}) if "json" in name else text)

    [document] = documents_of(path, ReadingNotes(), verbatim=True)

    assert document.paragraphs == ["if a:\n    b()"]
    assert document.fields in (None, {"text": text})


def test_a_long_document_is_stripped_in_parts_and_counted_once(tmp_path, monkeypatch):
    monkeypatch.setattr(stripping, "_MOST_CHARACTERS_AT_ONCE", 20)
    notes = ReadingNotes()

    parts = documents_of(write(tmp_path / "a.txt", "<b>Word</b>\n" * 5 + "\n"), notes)

    assert [(len(it.paragraphs), it.line, it.is_continued) for it in parts] == [
        (2, 1, True),
        (2, 3, True),
        (1, 5, False),
    ]
    assert notes.selection.stripped_documents == 1


def test_a_page_is_one_document_and_text_beside_it_is_as_ever(tmp_path, read):
    (tmp_path / "site").mkdir()
    write(tmp_path / "site/a.html", PAGE)
    write(tmp_path / "site/b.HTM", "No\ntags.\n\nAt all.")
    write(tmp_path / "site/c.txt", "One.\n\nTwo.")

    assert read("site", strip_html=True).rstrip("|") == (
        "Rain|Rain fell on the old town.|We left.||No tags.|At all.||One.||Two."
    )


def test_a_page_is_refused_with_the_option_that_reads_it(read):
    with pytest.raises(BertDataError, match=r"this is HTML.*--strip-html"):
        read("page.html", PAGE)
    with pytest.raises(BertDataError, match=r"not named \.html.*--input-format html"):
        read("page", PAGE, strip_html=True)
    with pytest.raises(BertDataError, match="add --strip-html"):
        read("page", input_format="html")
    assert read("page", strip_html=True, input_format="html").startswith("Rain|Rain fell")


@pytest.mark.parametrize(
    ("tagged", "options", "warns"),
    [
        (5, {}, True),
        (1, {}, False),
        (5, {"strip_html": True}, False),
        (5, {"format_check": False}, False),
    ],
)
def test_rows_with_tags_get_a_warning(read, caplog, tagged, options, warns):
    texts = ["Good.<br /><br />Cheap."] * tagged + ["Use <br> if a < b."] * 5

    read("a.jsonl", "\n".join(json.dumps({"text": text}) for text in texts), **options)

    assert ("50% of a sample" in caplog.text) == ("--strip-html" in caplog.text) == warns


def test_strip_html_on_a_long_select_gives_the_parser_no_options(monkeypatch):
    """Lexbor visits every earlier option of a select for each new one."""
    from selectolax import lexbor

    parser = mock.Mock(wraps=lexbor.LexborHTMLParser)
    monkeypatch.setattr(lexbor, "LexborHTMLParser", parser)

    assert strip_html(f"<select>{'<option>a</option>' * 400}</select>").split() == ["a"] * 400
    assert "<option" not in parser.call_args.args[0]


@pytest.mark.parametrize("fragment", ["<!-- ", "<script>", "<a b='", "<a b=\"c' ", "</script"])
def test_strip_html_on_unterminated_markup_does_not_rescan_the_text(fragment):
    """A search to the end of the text for each fragment would read over 100 GB."""
    text = "</script>" + f"{fragment}{'x' * 500}" * 25_000

    assert strip_html(text).count("x") == 500 * 25_000


def test_redact_after_adjacent_links_finds_the_number(read):
    content = json.dumps({"text": "<a>010-1234-5678</a><a>Home</a>"})

    assert read("a.jsonl", content, strip_html=True, redact="phone") == "<phone> Home|"


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt"])
@pytest.mark.parametrize(
    ("text", "warns"),
    [
        ("It is in [[Paris (city)|Paris]].", True),
        ("See [[a|b]].", True),
        ("{{Infobox}} Rain fell.", True),
        ("{{cite web|url=a}} Rain fell.", True),
        ("[include(틀:다른 뜻)] 비가 왔다.", True),
        ("Set x[[1]] to [[1, 2], [3]] if [[ -f a || b ]], or {{ name }} or {{name}}.", False),
    ],
)
def test_prepare_on_wiki_markup_warns(read, caplog, name, text, warns):
    read(name, json.dumps({"text": text}) if name == "a.jsonl" else text, strip_html=True)

    assert ("wiki links or templates" in caplog.text) == warns
