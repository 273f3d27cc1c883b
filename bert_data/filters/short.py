"""Documents with too few tokens. It is the one rule whose result depends on the tokenizer."""

from bert_data.arrays import Array
from bert_data.config.settings import CleaningSettings
from bert_data.filters.chain import DocumentFilter
from bert_data.filters.log import Cause
from bert_data.store.view import Part


class Short(DocumentFilter):
    label = "Dropping short documents"
    cause = Cause("short", "has too few tokens", "--min-document-tokens")

    @staticmethod
    def rejects(settings: CleaningSettings, part: Part) -> Array:
        return part.lengths() < settings.min_document_tokens


FILTER = Short()
