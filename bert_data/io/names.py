"""The names of the files that the commands write, and of the files of a tokenizer."""

# Shards

MANIFEST_FILE = "manifest.json"
MODEL_CONFIG_FILE = "bert_config.json"

# A trained model

TRAIN_STREAM_FILE = "train_stream.toml"

# Cleaned text

CLEAN_MANIFEST_FILE = "clean_manifest.json"
DATASET_CARD_FILE = "README.md"
SENTENCE_ENDS_FILE = "sentence_ends.json"

# A token store

STORE_MANIFEST_FILE = "store_manifest.json"
# What Megatron's --data-path names. By custom it says that each sequence is a sentence.
MEGATRON_PREFIX = "corpus_text_sentence"
MEGATRON_INDEX_FILE = f"{MEGATRON_PREFIX}.idx"
ARRAY_FILES = {
    "ids": f"{MEGATRON_PREFIX}.bin",
    "sentence_offsets": "sentence_offsets.npy",
    "document_offsets": "document_offsets.npy",
    "word_starts": "word_starts.npy",
    "origins": "origins.npy",
    "text_hashes": "text_hashes.npy",
}
STORE_FILES = [*ARRAY_FILES.values(), MEGATRON_INDEX_FILE]

# A tokenizer

VOCAB_MANIFEST_FILE = "vocab_manifest.json"
VOCAB_FILE = "vocab.txt"
BPE_VOCAB_FILE, MERGES_FILE = "vocab.json", "merges.txt"
TOKENIZER_FILE = "tokenizer.json"
TOKEN_FILES = (VOCAB_FILE, BPE_VOCAB_FILE, TOKENIZER_FILE)
CONFIG_FILE = "tokenizer_config.json"
SPECIAL_TOKENS_FILE = "special_tokens_map.json"
ADDED_TOKENS_FILE = "added_tokens.json"
MODEL_FILE = "config.json"
CONFIG_FILES = (CONFIG_FILE, MODEL_FILE, SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE)
VOCABULARY_FILES = {*TOKEN_FILES, MERGES_FILE, CONFIG_FILE, MODEL_FILE}
TOKENIZER_FILES = {*VOCABULARY_FILES, *CONFIG_FILES}
