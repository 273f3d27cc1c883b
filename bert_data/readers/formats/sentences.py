"""Plain text with a sentence on each line, as Google's script takes it."""

from bert_data.readers.formats.paragraphs import Paragraphs


class Sentences(Paragraphs):
    needs_splitting = False


FORMAT = Sentences()
