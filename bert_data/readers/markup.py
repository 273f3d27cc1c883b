"""The visible text of HTML, for `--strip-html`.

A parser takes anything between angle brackets for a tag, and takes quadratic time on deep nesting,
formatting elements and long `<select>`s. So one pass first rewrites the text to a small, safe
subset of HTML, and then Lexbor builds the tree of that.
"""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from html.entities import html5
from typing import Any


def _split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BLOCKS = _split_names(
    "address article aside blockquote br caption center dd details dialog dir div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li main menu nav ol "
    "option p pre section select summary table textarea title tr ul xmp"
)
_CELLS = _split_names("td th")
# These style part of a word or a number as often as a whole one.
_FORMATTING = _split_names("b big code em font i nobr small span strong tt u wbr")
_FORMATTING |= _split_names("bdi bdo cite dfn kbd mark o:p samp var")
_VOID = _split_names("area base br col embed hr img input link meta param source track wbr")
_ROOTS = _split_names("body head html")
_RUBY = _split_names("rb rp rt rtc ruby")
# Their content is not markup, and is not displayed.
_RAW_TEXT = _split_names("iframe noembed noframes script style")
_HIDDEN = _split_names("datalist noscript rp rt rtc template")
_METADATA = _split_names("annotation desc title")  # hidden within a graphic or a formula
_PARSED = _BLOCKS | _CELLS | _RUBY | _split_names("tbody tfoot thead")  # The others are inline.
# Elements with the same layout, which the parser has no special rules for.
_SUBSTITUTES = {"option": "li", "select": "ul", "textarea": "pre", "title": "div", "xmp": "pre"}
# The parser closes these by itself, so they add no depth.
_SELF_CLOSING = _VOID | _CELLS | _split_names("li option p tbody tfoot thead tr")
# These are tags even without their pair. A lone `<script>` or `<title>` is only mentioned.
_COMMON = _BLOCKS | _CELLS | _FORMATTING | _VOID | _split_names("a s strike sub sup tbody")
_COMMON -= _split_names("cite mark select textarea title var xmp")
_KNOWN = _COMMON | _PARSED | _ROOTS | _RAW_TEXT | _HIDDEN
_KNOWN |= _split_names("audio button colgroup label object optgroup picture svg video")
_VALUELESS_ATTRIBUTES = _split_names(
    "allowfullscreen alt async autofocus autoplay border checked class compact contenteditable "
    "controls crossorigin defer disabled download hidden href id inert ismap itemscope loop "
    "multiple muted nomodule noshade novalidate nowrap open playsinline readonly required reversed "
    "selected src style title value"
)
# Outside of a table, a parser drops the tags of rows and cells without a trace.
_BEFORE_TAG = {"tr": "<br>", "td": " ", "th": " "}
_MAX_DEPTH = 512  # as in browsers

_PAGE_START = re.compile(
    r"[\s\ufeff]*+(?:<\?xml[^>]*+>\s*+)?(?:<!--(?>.*?-->)\s*+)*+"
    r"<(?:!doctype\s+html[\s>]|(?P<root>html|head|body)(?:\s[^<>]*+)?>(?P<tag>\s*+<)?)",
    re.IGNORECASE | re.DOTALL,
)
_PAGE_END = re.compile(r"</body>\s*+</html>\s*+\Z", re.IGNORECASE)
_PAGE_END_LENGTH = 200
_NAME = r"[A-Za-z][A-Za-z0-9]*+(?:[-:][A-Za-z0-9]++)*+"
_START_TAG_NAME = re.compile(rf"<({_NAME})[\s/>]")
_END_TAG_NAME = re.compile(rf"</({_NAME})\s*+>")
_RAW_TEXT_END = {name: re.compile(rf"</{name}\s*+>", re.IGNORECASE) for name in _RAW_TEXT}
_MARKUP = re.compile(
    rf"""
    <(?: (?P<comment> !-- )
       | (?P<declaration> (?: !doctype\s | \?xml | !\[(?:if|endif) ) [^<>]*+> )
       | (?P<slash>/?) (?P<name>{_NAME})
         (?P<attributes> /? | \s (?: =\s*+"[^"]*+" | =\s*+'[^']*+' | [^<>=]++ | = ){{0,256}}+ ) >
       | )
    | & (?P<entity> \#[0-9]{{1,8}}; | \#x[0-9a-f]{{1,8}}; | nbsp;? | [a-z0-9]{{1,32}}; )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ATTRIBUTE = re.compile(r"""([^\s=]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|\S*+))?""")
_ASSIGNED_NAME = re.compile(r"(?!\d)[\w:@#*(\[][\w:.()\[\]-]*+", re.ASCII)
_NAMESPACED_NAME = re.compile(r"[a-z_]*+(?:[-:_][a-z\d]++)++", re.IGNORECASE)
_FIRST_ASSIGNMENT = re.compile(r"""\s++[a-z][\w:-]++=["'\w#/]""", re.IGNORECASE | re.ASCII)
_HIDING_STYLE = re.compile(r"(?<![\w-])(?:display\s*+:\s*+none|visibility\s*+:\s*+hidden)")
_MAX_INDENT = 16
_ADJACENT_TAG = re.compile(r"\s*+<")
_BEFORE_MENTION = re.compile(r"""(?<=\w )|(?<=["'`])""")
_AFTER_MENTION = re.compile(r""" \w|[.,?"'`]""")

_SPACES = re.compile(r"[ \t\n\r\f]+")
# Surrogates, which no parsed text has, stand for the end of a line and for spaces that collapse.
_BREAK, _SPACE = "\ud800", "\ud801"
_COLLAPSING = re.compile(f"{_SPACE}+")
_BEFORE_LINE = re.compile(r"\A(?:\s*\n| (?! ))")

# Noncharacters replace the tags of inline elements, until the text on both sides is known.
_START, _END = "\ufdd0", "\ufdd1"  # of a link, or another element that is a unit of its own
_SEAM = "\ufdd2"  # between two elements, of which one is for formatting
_SUPERSCRIPT, _SUBSCRIPT = "\ufdd3", "\ufdd4"
_SUPERSCRIPT_END, _SUBSCRIPT_END = "\ufdd5", "\ufdd6"
_START_MARKERS = {"sup": _SUPERSCRIPT, "sub": _SUBSCRIPT}
_END_MARKERS = {"sup": _SUPERSCRIPT_END, "sub": _SUBSCRIPT_END}
_MARKERS = re.compile("[\ufdd0-\ufdd6]+")
# A complete group of a phone or card number, which further digits cannot continue.
_AFTER_DIGIT_GROUP = re.compile(r"(?<=\d[-. ]\d{4})")
_GROUPED_NUMBER = re.compile(r"(?:0\d|\d{3,4})[-. ]\d{3,4}[-. ]\d{4}")
_ORDINAL_SUFFIX = re.compile(f"(?:st|nd|rd|th|e|er|re|ème|o|a){_SUPERSCRIPT_END}", re.IGNORECASE)


def strip_html(text: str, is_page: bool = False) -> str:
    """Return the visible text of markup. What only resembles markup, such as `a < b`, is kept.

    A line end is a space in a whole page and in an element such as `<p>...</p>`, and else is kept.

    >>> strip_html("Good &amp; cheap.<br />I <3 it 10<sup>6</sup> times.")
    'Good & cheap.\\nI <3 it 10^6 times.'
    """
    if not (is_page or "<" in text or "&" in text):
        return text
    closed = {name.lower() for name in set(_END_TAG_NAME.findall(text))}
    is_page = is_page or _is_whole_page(text, closed)
    markup = _MarkupRewriter(text, closed, is_page).rewrite()
    if "<" not in markup and not is_page:
        return _MARKERS.sub(_resolve_markers, html.unescape(markup))

    from selectolax.lexbor import LexborHTMLParser

    root = LexborHTMLParser(f"<body>{markup}").root
    closed |= {_SUBSTITUTES[name] for name in closed & _SUBSTITUTES.keys()}
    visible_text = _MARKERS.sub(_resolve_markers, "".join(_iterate_text(root, closed, is_page)))
    lines = (
        _COLLAPSING.sub(" ", line.strip(_SPACE)).rstrip() for line in visible_text.split(_BREAK)
    )
    return "\n".join(_BEFORE_LINE.sub("", line) for line in lines if line)


def _is_whole_page(text: str, closed: set[str]) -> bool:
    """Return whether `text` starts or ends as a page does. Mentioning `<body>` is not enough."""
    start = _PAGE_START.match(text)
    if start and (not start["root"] or start["tag"] or start["root"].lower() in closed):
        return True
    return "html" in closed and bool(_PAGE_END.search(text[-_PAGE_END_LENGTH:]))


class _MarkupRewriter:
    """Rewrites one text to block tags of limited depth, whose only attribute is `hidden`.

    Inline tags become markers, and what only resembles markup is escaped. `closed` has the names
    of the text's end tags.
    """

    def __init__(self, text: str, closed: set[str], is_page: bool) -> None:
        if "<![CDATA[" in text:  # Feeds wrap their HTML in it, and HTML takes it for a comment.
            text = text.replace("<![CDATA[", "").replace("]]>", "")
        self._text = text
        self._is_page = is_page
        self._paired = closed & {name.lower() for name in set(_START_TAG_NAME.findall(text))}
        self._last_comment_end = text.rfind("-->")
        self._closable_raw_text = closed & _RAW_TEXT
        self._position = 0
        self._last_inline_end = -1
        # Each open element's name, and its end tag in the output.
        self._stack: list[tuple[str, str]] = []
        self._open_counts: defaultdict[str, int] = defaultdict(int)

    def rewrite(self) -> str:
        text = self._text
        parts = []
        while match := _MARKUP.search(text, self._position):
            parts.append(text[self._position : match.start()])
            self._position = match.end()
            parts.append(self._rewrite_match(match))
        return "".join(parts) + text[self._position :]

    def _rewrite_match(self, match: re.Match[str]) -> str:
        if match["name"]:
            name = match["name"].lower()
            if self._is_tag(name, match):
                if match["slash"]:
                    return self._close_element(name)
                return self._rewrite_start_tag(name, match)
        elif entity := match["entity"]:
            # Only with its semicolon: a parser would turn "?id=1&copy=2" into "?id=1©=2".
            if entity[0] == "#" or entity in html5:
                return match[0]
        elif match["declaration"]:
            return ""
        elif match["comment"] and match.end() <= self._last_comment_end:
            self._position = self._text.index("-->", match.end()) + len("-->")
            return ""
        self._position = match.start() + 1
        return html.escape(match[0][0])

    def _is_tag(self, name: str, match: re.Match[str]) -> bool:
        """Return whether `match` is a tag, and not text such as `List<T>` or `a<b and c>d`."""
        if len(name) > 1 and name in self._paired and name not in _ROOTS:
            return True  # Names of one letter are also variables.
        if attributes := match["attributes"].rstrip():
            return self._has_valid_attributes(name, attributes)
        if self._is_page:
            return name in self._paired or name in _KNOWN or bool(match["slash"])
        text, (start, end) = self._text, match.span()
        if name in _ROOTS:  # A fragment of a page has them next to a tag, or on their own line.
            is_own_line = text[start - 1 : start] in "\n" and text[end : end + 1] in "\r\n"
            follows_tag = text[max(0, start - _MAX_INDENT) : start].rstrip().endswith(">")
            return is_own_line or follows_tag or bool(_ADJACENT_TAG.match(text, end))
        if name in self._paired or (name in _RUBY and "ruby" in self._paired):
            return True
        is_between_words = _BEFORE_MENTION.match(text, start) and _AFTER_MENTION.match(text, end)
        if is_between_words and (match["slash"] or name not in _SELF_CLOSING):
            return False
        if match["slash"]:
            return True
        # Korean writes a title as <Big>, and Rust a type as Vec<U>.
        is_name = match["name"].istitle() and (len(name) > 2 or text[start - 1 : start].isalnum())
        return name in _COMMON and (not is_name or name in ("br", "hr", "li", "p"))

    def _has_valid_attributes(self, name: str, attributes: str) -> bool:
        """Return whether `attributes` are those of a tag, and not words between `<` and `>`."""
        is_element = name in _KNOWN or name in self._paired
        if attributes.endswith("/") or (is_element and _FIRST_ASSIGNMENT.match(attributes)):
            return True
        if len(name) > 1 and self._is_page and is_element:
            return True
        word_count = quoted_count = 0
        for key, value in _ATTRIBUTE.findall(attributes):
            if value and _ASSIGNED_NAME.fullmatch(key):
                quoted_count += value[0] in "\"'"
            elif key.lower() not in _VALUELESS_ATTRIBUTES and not _NAMESPACED_NAME.fullmatch(key):
                word_count += 1
        if is_element:
            return word_count <= quoted_count
        return not word_count and "=" in attributes

    def _rewrite_start_tag(self, name: str, match: re.Match[str]) -> str:
        attributes = match["attributes"]
        is_empty = name in _VOID or attributes.endswith("/")
        if name in _RAW_TEXT:
            if not is_empty:
                self._skip_raw_text(name, attributes)
            return ""
        if name in _ROOTS:  # Pages hide their body until a script has run.
            return ""
        is_hidden = not is_empty and self._is_hidden(name, attributes)
        if name in _PARSED:
            tag = self._open_element(name, _SUBSTITUTES.get(name, name), is_hidden)
            return tag + self._close_element(name) if is_empty and name not in _VOID else tag
        if is_hidden:
            return self._open_element(name, "span", is_hidden)
        # The end tag of a span must not close a hidden span around it.
        is_tracked = self._open_counts[name] or name in ("math", "svg")
        if is_tracked and not is_empty and len(self._stack) < _MAX_DEPTH:
            self._push(name, "")
        seam = _SEAM if match.start() == self._last_inline_end else ""
        if name in _FORMATTING:
            return seam
        return _END + _START if is_empty else seam + _START_MARKERS.get(name, _START)

    def _is_hidden(self, name: str, attributes: str) -> bool:
        if name in _METADATA and (self._open_counts["svg"] or self._open_counts["math"]):
            return True
        if name in _HIDDEN:
            return True
        # An element that is never closed would hide the rest of a post that mentions it.
        is_closed = name in self._paired or (name in _SELF_CLOSING and self._paired)
        attributes = attributes.lower()
        if not ((self._is_page or is_closed) and ("hidden" in attributes or "none" in attributes)):
            return False
        values = dict(_ATTRIBUTE.findall(attributes))
        has_hidden_attribute = "until-found" not in values.get("hidden", "until-found")
        return has_hidden_attribute or bool(_HIDING_STYLE.search(values.get("style", "")))

    def _skip_raw_text(self, name: str, attributes: str) -> None:
        if name in self._closable_raw_text:
            if end_tag := _RAW_TEXT_END[name].search(self._text, self._position):
                self._position = end_tag.end()
                return
            self._closable_raw_text.remove(name)
        is_truncated_page = self._is_page and "src=" not in attributes
        if is_truncated_page and name in ("script", "style"):
            self._position = len(self._text)

    def _open_element(self, name: str, output_name: str, is_hidden: bool) -> str:
        if name not in _SELF_CLOSING:
            if len(self._stack) == _MAX_DEPTH:
                return "<br>" if name in _BLOCKS else ""
            self._push(name, f"</{output_name}>")
        if is_hidden:
            return f"<{output_name} hidden>"
        return f"{_BEFORE_TAG.get(name, '')}<{output_name}>"

    def _push(self, name: str, end_tag: str) -> None:
        self._stack.append((name, end_tag))
        self._open_counts[name] += 1

    def _close_element(self, name: str) -> str:
        if self._open_counts[name]:
            end_tags = []
            while True:  # This also closes the elements that were left open within it.
                open_name, end_tag = self._stack.pop()
                self._open_counts[open_name] -= 1
                end_tags.append(end_tag)
                if open_name == name:
                    return "".join(end_tags)
        if name in _PARSED:
            end_tag = f"</{_SUBSTITUTES.get(name, name)}>" if name in _SELF_CLOSING else ""
            # Its start tag may be missing, or too deep. A parser adds that of a paragraph.
            return f"{end_tag}<br>" if name in _BLOCKS and name != "p" else end_tag
        self._last_inline_end = self._position
        return "" if name in _FORMATTING or name in _ROOTS else _END_MARKERS.get(name, _END)


def _iterate_text(root: Any, closed: set[str], is_page: bool) -> Iterator[str]:
    """Yield the visible texts of a tree in order, with _BREAK and _SPACE between them."""
    stack = [(root.iter(include_text=True), "", is_page, False)]
    while stack:
        children, end, is_wrapped, is_preformatted = stack[-1]
        node = next(children, None)
        if node is None:
            stack.pop()
            yield end
        elif (name := node.tag) == "-text":
            text = node.text_content or ""
            if is_preformatted:  # It is displayed in exactly these columns.
                yield text.replace(_SEAM, "").replace(_START, "").replace(_END, "")
            else:
                yield _SPACES.sub(_SPACE, text) if is_wrapped else text
        elif not node.attributes:  # The only attribute is `hidden`.
            edge = _BREAK if name in _BLOCKS else _SPACE if name in _CELLS else ""
            yield edge
            wraps = is_wrapped or (bool(edge) and name in closed)
            stack.append(
                (node.iter(include_text=True), edge, wraps, is_preformatted or name == "pre")
            )


def _resolve_markers(match: re.Match[str]) -> str:
    """Return the separator that keeps the texts around a run of markers from fusing."""
    markers, text = match[0], match.string
    before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
    if not before or not after or before.isspace() or before in (_BREAK, _SPACE):
        return ""
    joins_digits = before.isdigit() and after.isdigit()
    joins_letters = _is_cased(before) and _is_cased(after)
    if _SUPERSCRIPT in markers and _SUPERSCRIPT_END not in markers.rpartition(_SUPERSCRIPT)[2]:
        is_ordinal = before.isdigit() and _ORDINAL_SUFFIX.match(text, match.end())
        return "^" if (after.isalnum() or after in "+-\u2212") and not is_ordinal else ""
    if _SUBSCRIPT in markers:  # H2O is written so in plain text too.
        return "_" if joins_digits or joins_letters else ""
    if _SUBSCRIPT_END in markers:
        return " " if joins_digits or joins_letters else ""
    are_adjacent_units = _START in markers.partition(_END)[2]
    if not after.isalnum():  # A phone number may start with these.
        return (
            " "
            if are_adjacent_units and (after == "+" or (after == "(" and before.isdigit()))
            else ""
        )
    if _SUPERSCRIPT_END in markers:
        return " " if before.isalnum() and (after.isdigit() or _is_cased(after)) else ""
    if are_adjacent_units:
        return " " if before.isalnum() or before in ".!?:,)" else ""
    # A suffix may follow a link, as in `<a>dog</a>s`, and formatting may split a number.
    starts_word = (after.isupper() and (before.islower() or before.isdigit())) or (
        after.isdigit() and _is_cased(before)
    )
    joins_numbers = joins_digits and (
        markers.strip(_SEAM)
        or _AFTER_DIGIT_GROUP.match(text, match.start())
        or _GROUPED_NUMBER.match(text, match.end())
    )
    return " " if starts_word or joins_numbers else ""


def _is_cased(character: str) -> bool:
    return character.islower() or character.isupper()
