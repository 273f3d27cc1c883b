"""The libraries of the `transformers` extra. If any is missing, the error names that extra."""

from bert_data.errors import import_extra

torch = import_extra("torch", "transformers")
accelerate = import_extra("accelerate", "transformers")
transformers = import_extra("transformers", "transformers")
