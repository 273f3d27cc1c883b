"""Writing a vocabulary: as a folder of its own, or beside a store or shards."""

from typing import Any

from bert_data.config.settings import VocabSettings
from bert_data.engine.job import Job
from bert_data.engine.manifest import Manifest, Results
from bert_data.engine.output_folder import OutputFolder
from bert_data.engine.publishing import publish
from bert_data.inspection import checks
from bert_data.io import files
from bert_data.io.names import MODEL_FILE, TOKENIZER_FILE
from bert_data.tokenizers.tokenizer import Tokenizer


def write_vocabulary[VocabResults: Results](
    job: Job,
    output: OutputFolder[Any, VocabResults],
    tokenizer: Tokenizer,
    results: VocabResults,
    model_max_length: int = VocabSettings.model_max_length,
) -> Manifest[Any, VocabResults]:
    small_files = tokenizer.to_files(model_max_length)
    small_files |= optional_files(output, tokenizer, is_new=True)
    return publish(job, output, [], small_files, lambda _: results)


def optional_files(
    output: OutputFolder[Any, Any], tokenizer: Tokenizer, is_new: bool = False
) -> dict[str, bytes]:
    """The files that only Hugging Face reads. Where another program wrote one, that stays."""
    foreign = output.foreign_names()
    optional = {}
    if is_new or tokenizer.stated_template or TOKENIZER_FILE in foreign:
        optional[TOKENIZER_FILE] = tokenizer.tokenizer_file() or b""
    if tokenizer.configs.model:
        optional[MODEL_FILE] = files.to_json(tokenizer.model_config(positions=0))
    same = {name for name in optional.keys() & foreign if output.holds(name, optional[name])}
    checks.report(output.path, checks.check_other_vocabularies(set(foreign) - same, tokenizer))
    return {name: optional[name] for name in optional if optional[name] and name not in foreign}
