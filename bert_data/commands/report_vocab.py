"""`vocab report`: vocabularies side by side on one corpus."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bert_data.config.settings import CorpusSettings, RunSettings, TokenizerSettings
from bert_data.engine.job import Job
from bert_data.engine.tasks import Progress
from bert_data.errors import writing
from bert_data.readers.chunk_text import ChunkText, read_sentences
from bert_data.readers.chunks import Chunk
from bert_data.readers.finding.finder import find_source
from bert_data.readers.finding.listing import Inputs
from bert_data.readers.reading import read_source, report_reading
from bert_data.readers.text_files import no_text_error
from bert_data.tokenizers.files.loading import open_tokenizer
from bert_data.vocab.counting import WordCounts, count_words
from bert_data.vocab.fit import fit_of


def report_vocab(
    inputs: Inputs, vocabs: Sequence[str], progress: Progress | None = None, **options: Any
) -> list[dict[str, Any]]:
    """Measure how well each vocabulary fits the text, with its own casing.

    It goes chunk by chunk, since one table of word counts would drop the rare words.
    """
    source = find_source(inputs, CorpusSettings.pick(options), vocabs=vocabs)
    run = RunSettings.pick(options)
    asked = TokenizerSettings.pick(options)
    fits = [fit_of(each.with_options(asked)) for each in map(open_tokenizer, vocabs)]

    def count(chunk: Chunk) -> tuple[ChunkText, dict[TokenizerSettings, WordCounts]]:
        text = read_sentences(chunk, source.settings)
        casings = {fit.settings for fit in fits}
        return text, {each: count_words(text.without_placeholders(), each) for each in casings}

    with writing("the temporary folder"), TemporaryDirectory() as scratch:
        job = Job(Path(scratch), run.workers, progress)
        with read_source(job, source) as reading:
            chunks = reading.chunks
            job.progress("Measuring", 0, len(chunks))
            with closing(job.map(count, chunks)) as counted:
                for done, (text, tables) in enumerate(counted, 1):
                    reading.add_notes(text.notes)
                    for fit in fits:
                        fit.add_words(tables[fit.settings])
                        fit.add_text(text.text, source.is_verbatim)
                    job.progress("Measuring", done, len(chunks))
        report_reading(source, reading.notes())
    results = [fit.to_dict() for fit in fits]
    if not results[0]["words"]:
        raise no_text_error(source)
    return results
