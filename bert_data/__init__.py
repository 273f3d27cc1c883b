"""Text in, BERT pre-training shards out.

The public API is the names in `__all__`, and `Trainer`, which is not among them so that `import *`
works without transformers. They load on first use, because importing Numba takes longer than
`bert-data --help` should.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bert_data.errors import BertDataError, UsageError
from bert_data.version import VERSION as __version__

if TYPE_CHECKING:
    from bert_data.commands.build_vocab import build_vocab
    from bert_data.commands.clean import clean
    from bert_data.commands.create_pretraining import create_pretraining
    from bert_data.commands.encode import encode
    from bert_data.commands.prepare import prepare
    from bert_data.inspection.dataset import open_dataset, open_stream
    from bert_data.tokenizers.public import BpeTokenizer, FullTokenizer, load_tokenizer
    from bert_data.tokenizers.wordpiece.plain import BasicTokenizer, WordpieceTokenizer
    from bert_data.training.collator import Collator
    from bert_data.training.embeddings import extend_embeddings
    from bert_data.training.trainer import Trainer as Trainer

__all__ = [
    "BasicTokenizer",
    "BertDataError",
    "BpeTokenizer",
    "Collator",
    "FullTokenizer",
    "UsageError",
    "WordpieceTokenizer",
    "__version__",
    "build_vocab",
    "clean",
    "create_pretraining",
    "encode",
    "extend_embeddings",
    "load_tokenizer",
    "open_dataset",
    "open_stream",
    "prepare",
]

_MODULE_OF = {
    "BasicTokenizer": "bert_data.tokenizers.wordpiece.plain",
    "BpeTokenizer": "bert_data.tokenizers.public",
    "Collator": "bert_data.training.collator",
    "FullTokenizer": "bert_data.tokenizers.public",
    "Trainer": "bert_data.training.trainer",
    "WordpieceTokenizer": "bert_data.tokenizers.wordpiece.plain",
    "build_vocab": "bert_data.commands.build_vocab",
    "clean": "bert_data.commands.clean",
    "create_pretraining": "bert_data.commands.create_pretraining",
    "encode": "bert_data.commands.encode",
    "extend_embeddings": "bert_data.training.embeddings",
    "load_tokenizer": "bert_data.tokenizers.public",
    "open_dataset": "bert_data.inspection.dataset",
    "open_stream": "bert_data.inspection.dataset",
    "prepare": "bert_data.commands.prepare",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
