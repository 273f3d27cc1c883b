import pytest
from support import write

from bert_data import prepare


@pytest.fixture
def read(tmp_path):
    """What `prepare` makes of a file or folder of this name, with bars for line ends."""

    def run(name, content=None, **options):
        if content is not None:
            write(tmp_path / name, content)
        prepare(tmp_path / name, tmp_path / ".out", overwrite=True, **options)
        return (tmp_path / ".out").read_bytes().decode().replace("\n", "|")

    return run
