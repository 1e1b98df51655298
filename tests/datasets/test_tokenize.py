"""Our BPE ids against those of Hugging Face tokenizers."""

import json
import random
import subprocess

import numpy as np
import pytest
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

AWKWARD = [*" \t\n\r\v\f\0\x1c\x85\xa0\u180e\u200b\u2028\u3000\ufeff'", "  ", "   ", "\r\n"]
AWKWARD += ["'s", "'S", "'ll", "'re", "a", "the", "1", "²", "<|endoftext|>", "<|endoftext", "!"]
AWKWARD += ["'LL", "'Ve", "'\u017f", "23", "4567", "!\n", ".", "\n\n", "\u0301"]
# Latin, combining marks, Greek to Thai, Hangul jamo and syllables, CJK, emoji, then anything.
BLOCKS = [(0x20, 0x250), (0x300, 0x370), (0x370, 0x1000), (0x1100, 0x1200), (0xAC00, 0xAC40)]
BLOCKS += [(0x4E00, 0x4F00), (0x1F300, 0x1F700), (0, 0xD800), (0xE000, 0x20000)]

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN3_5 = QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"\s\p{L}", r"\s\p{L}\p{M}")


def split(regex, behavior="isolated", invert=False):
    bytes_only = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return [pre_tokenizers.Split(Regex(regex), behavior, invert), bytes_only]


CUTTERS = {
    "gpt2": [pre_tokenizers.ByteLevel(add_prefix_space=False)],
    "prefix": [pre_tokenizers.ByteLevel(add_prefix_space=True)],
    "llama3": split(LLAMA3),
    "olmo2": split(LLAMA3, "removed", invert=True),
    "qwen2": split(QWEN2),
    "qwen3.5": split(QWEN3_5),
    "smollm2": [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)],
    "digit runs": [pre_tokenizers.Digits(False), pre_tokenizers.ByteLevel(add_prefix_space=True)],
}


def random_text(seed, parts):
    rng = random.Random(seed)
    return "".join(
        rng.choice(AWKWARD) if rng.random() < 0.5 else chr(rng.randrange(*rng.choice(BLOCKS)))
        for _ in range(parts)
    )


def plain_ids(tokenizer, text):
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer.encode(text, add_special_tokens=False).ids


def assert_same_ids(posweep, tokenizer_file, text, folder):
    (folder / "text").write_bytes(text.encode())
    printed = posweep("data", "tokenize", "--tokenizer", tokenizer_file, folder / "text").stdout
    expected = plain_ids(Tokenizer.from_file(str(tokenizer_file)), text)
    np.testing.assert_array_equal(np.array(printed.split(" "), dtype=int), expected)


def trained_tokenizer(path, text, family="gpt2"):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(CUTTERS[family])
    trainer = trainers.BpeTrainer(
        vocab_size=2000,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|endoftext|>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator([text], trainer)
    if family == "llama3":
        # Without its later merges, only ignore_merges reaches their tokens.
        model = json.loads(tokenizer.to_str())["model"]
        merges = [tuple(pair) for pair in model["merges"][:100]]
        tokenizer.model = models.BPE(model["vocab"], merges, ignore_merges=True)
        start = processors.TemplateProcessing("<|endoftext|> $A", None, [("<|endoftext|>", 0)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), start])
        tokenizer.enable_truncation(8)
        tokenizer.enable_padding(length=8)
    tokenizer.add_tokens([AddedToken(spaces, normalized=True) for spaces in ("  ", "    ")])
    tokenizer.save(str(path))
    return path


@pytest.mark.parametrize("family", CUTTERS)
def test_random_unicode(posweep, tmp_path, family):
    tokenizer = trained_tokenizer(tmp_path / "t.json", random_text(1, 8_000), family)
    assert_same_ids(posweep, tokenizer, random_text(2, 30_000), tmp_path)


@pytest.mark.parametrize("name", ["gpt2", "gpt-neox-20b"])
def test_random_unicode_with_published_tokenizers(posweep, real_data, tmp_path, name):
    folder = real_data / "tokenizers"
    text = (folder / "gpt2/cases.inp").read_bytes().decode() + random_text(3, 60_000)
    assert_same_ids(posweep, folder / name / "tokenizer.json", text, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("family", ["gpt2", "llama3", "qwen3.5", "smollm2"])
def test_every_code_point(posweep, tmp_path, family):
    # A merge of "a", "1" or "!" with any byte shows which of them a character shares a piece with.
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [(first, byte) for first in "a1!" for byte in alphabet]
    merges += [(byte, "z") for byte in alphabet if byte not in "a1!"]  # and where 's ends
    tokens = alphabet + ["".join(pair) for pair in merges]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(CUTTERS[family])
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.save(str(tmp_path / "t.json"))
    points = [chr(point) for point in range(0x34000) if not 0xD800 <= point < 0xE000]
    composing = ["\u0345{0}\u0334{0}\u0307", "\uac00{0}"]
    for pattern in ["a{0}1{0}!{0}", *(composing if family == "gpt2" else ["'{0}z"])]:
        text = "".join(pattern.format(point) for point in points)
        assert_same_ids(posweep, tmp_path / "t.json", text, tmp_path)


def assert_same_stream(posweep, cache, source, documents, tokenizer_file):
    posweep("data", "prepare", source, "--tokenizer", tokenizer_file, "--threads", 3)
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    separator = [tokenizer.token_to_id("<|endoftext|>")]
    expected = np.concatenate([plain_ids(tokenizer, text) + separator for text in documents])
    stored = np.fromfile(next(cache.glob("prepared/*/train.tokens")), dtype="<u2")
    np.testing.assert_array_equal(stored, expected[:-1])


def test_long_documents_are_cut_without_a_trace(posweep, posweep_cache, tmp_path):
    documents = [random_text(4, 2000) * 300, "short", random_text(5, 2000)]
    source = tmp_path / "documents.jsonl"
    source.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    tokenizer = trained_tokenizer(tmp_path / "t.json", documents[-1])
    assert_same_stream(posweep, posweep_cache, source, documents, tokenizer)


@pytest.mark.long
@pytest.mark.parametrize("name", ["gpt2", "gpt-neox-20b"])
def test_every_document_of_the_pile_sample(posweep, posweep_cache, real_data, name):
    source = real_data / "pile/pile_test_sample.jsonl.zst"
    lines = subprocess.check_output(["zstd", "-dc", source]).splitlines()
    documents = [json.loads(line)["text"] for line in lines]
    tokenizer = real_data / "tokenizers" / name / "tokenizer.json"
    assert_same_stream(posweep, posweep_cache, source, documents, tokenizer)


def test_a_file_is_one_string(posweep, tmp_path):
    (tmp_path / "text").write_bytes(b"b\r\na\xff")
    result = posweep("data", "tokenize", "--tokenizer", "char", tmp_path / "text")
    assert result.stdout == "3 1 0 2 4\n"
    assert "replaced 1 " in result.stderr
