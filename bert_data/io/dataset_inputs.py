"""A `datasets.Dataset` among the inputs, which are otherwise paths."""

import sys
from typing import Any, Self

from bert_data.errors import UsageError


class DatasetInput(str):
    """The name of a Dataset, which brings the Dataset along wherever an input's path may go."""

    dataset: Any

    @classmethod
    def of(cls, dataset: Any) -> Self:
        name = cls(f"<Dataset of {len(dataset):,} rows>")
        name.dataset = dataset
        return name


def named_input(value: Any) -> Any:
    """A DatasetInput for a Dataset, and anything else as it is. Raises on a Dataset's kin."""
    library = sys.modules.get("datasets")  # Whoever has a Dataset has imported it.
    if library is None or not hasattr(library, "Dataset"):
        return value
    kind = type(value).__name__
    if isinstance(value, library.DatasetDict | library.IterableDatasetDict):
        split = "train" if "train" in value else next(iter(value), "train")
        raise UsageError(
            f"the input is a whole {kind}, with the splits {', '.join(value)}",
            f'pass one of them, as in data["{split}"]',
        )
    if isinstance(value, library.IterableDataset):
        raise UsageError(
            f"the input is an {kind}, which cannot be checked or resumed",
            "load it without streaming=True, or name its files, as in "
            "hf://datasets/OWNER/NAME/data/*.parquet",
        )
    if not isinstance(value, library.Dataset):
        return value
    if value.format["type"] == "custom":
        raise UsageError(
            "the input is a Dataset with a transform, and only its stored rows would be read",
            "apply the transform with map(), or drop it with with_format(None)",
        )
    return DatasetInput.of(value)
