"""Drop-ins for `create_pretraining_data.py` and `tokenization.py` of google-research/bert.

`bert_data.compat.tokenization` is public; the rest serves the `bert-data compat` command.
"""
