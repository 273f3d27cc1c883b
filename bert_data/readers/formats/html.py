"""A page of HTML, whose text is one document."""

from collections.abc import Iterator

from bert_data.config.settings import CorpusSettings
from bert_data.errors import BertDataError
from bert_data.readers.decoding import MAX_LINE_BYTES, transcode
from bert_data.readers.documents import Document
from bert_data.readers.formats.stripping import as_paragraphs, stripped_texts
from bert_data.readers.input_files import InputFile
from bert_data.readers.input_format import InputFormat
from bert_data.readers.notes import ReadingNotes


class HtmlPage(InputFormat):
    has_fields = False

    def documents(
        self, input_file: InputFile, settings: CorpusSettings, notes: ReadingNotes
    ) -> Iterator[Document]:
        page = bytearray()
        for block in transcode(input_file, settings, notes):
            page += block
            if len(page) > MAX_LINE_BYTES:
                raise BertDataError(
                    f"{input_file}: the page is over the limit of {MAX_LINE_BYTES >> 20} MB",
                    "break it up",
                )
        [text] = stripped_texts([page.decode()], notes, is_page=True)
        paragraphs = as_paragraphs(text, settings)
        notes.count("empty_articles", not paragraphs)
        yield Document(paragraphs, 1)


FORMAT = HtmlPage()
