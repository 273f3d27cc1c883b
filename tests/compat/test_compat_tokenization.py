"""`bert_data.compat.tokenization` against the module that it stands in for."""

import inspect

import pytest
from hypothesis import given
from support import SPECIALS, lines_of_text, write, write_vocab

from bert_data.compat import tokenization


@pytest.mark.parametrize("name", tokenization.__all__)
def test_arguments_and_defaults_are_googles(google_tokenization, name):
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    expected = positional(getattr(google_tokenization, name))
    # Only the copy on PyPI gives BasicTokenizer a `vocab`, for a flag that the original lacks.
    assert positional(getattr(tokenization, name)) == expected[: 1 if "Basic" in name else None]


@given(line=lines_of_text)
def test_results_are_googles(google_tokenization, sample_vocab, line):
    def results(module):
        full = module.FullTokenizer(str(sample_vocab / "vocab.txt"))
        pieces = full.tokenize(f"The {line} {'a' * 150}")
        ids = module.convert_tokens_to_ids(full.vocab, pieces)
        damaged = line.encode() + b"\xff"
        return [
            (pieces, ids, full.convert_tokens_to_ids(pieces), full.convert_ids_to_tokens(ids)),
            module.convert_ids_to_tokens(full.inv_vocab, ids),
            (module.convert_to_unicode(damaged), module.printable_text(damaged)),
            (module.whitespace_tokenize(line), module.BasicTokenizer().tokenize(line)),
            module.WordpieceTokenizer(full.vocab).tokenize(line),
        ]

    assert results(tokenization) == results(google_tokenization)


def test_load_vocab_keeps_first_seen_order_and_last_ids(tmp_path):
    vocab = tokenization.load_vocab(write(tmp_path / "vocab.txt", "\ufeffx\r\na\nb\r\na\nc\rd\n"))
    assert list(vocab.items()) == [("\ufeffx", 0), ("a", 3), ("b", 2), ("cd", 4)]


def test_no_config_file_is_read(tmp_path):
    write(tmp_path / "tokenizer_config.json", '{"do_lower_case": false}')
    vocab = write_vocab(tmp_path / "vocab.txt", [*SPECIALS, "a", "A"])
    assert tokenization.FullTokenizer(vocab).tokenize("A") == ["a"]


@pytest.mark.parametrize("lower_case", [True, False])
@pytest.mark.parametrize("model", [*tokenization._IS_LOWER_CASED, "my_cased_L-12_H-768_A-12", None])
def test_casing_is_checked_against_published_checkpoints(google_tokenization, lower_case, model):
    def is_refused(module):
        try:
            module.validate_case_matches_checkpoint(
                lower_case, model and f"b/{model}/bert_model.ckpt"
            )
        except ValueError:
            return True
        return False

    assert is_refused(tokenization) == is_refused(google_tokenization)
