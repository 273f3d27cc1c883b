"""JSON Lines whose text has a sentence on each line."""

from bert_data.readers.formats.jsonl import JsonLines


class JsonLinesOfSentences(JsonLines):
    needs_splitting = False


FORMAT = JsonLinesOfSentences()
