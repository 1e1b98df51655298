"""A run's tokenizer, from the file tokenizer.txt beside its checkpoints."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

END_OF_TEXT_NAMES = ["<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"]


class Tokenizer(Protocol):
    #: The id that ends a document, if there is one.
    end_of_text: int | None

    def encode(self, text: str) -> list[int]: ...
    def decode(self, ids: Sequence[int]) -> str: ...


class Bytes:
    def __init__(self, ends_texts: bool) -> None:
        self.ends_texts = ends_texts
        self.end_of_text = 255 if ends_texts else None

    def encode(self, text: str) -> list[int]:
        return list(text.encode())

    def decode(self, ids: Sequence[int]) -> str:
        data = bytes(ids).replace(b"\xff", b"<|endoftext|>") if self.ends_texts else bytes(ids)
        return data.decode(errors="replace")


class Characters:
    end_of_text: int | None = None

    def __init__(self, saved: str) -> None:
        self.characters = saved
        self.ids = {character: index for index, character in enumerate(saved)}

    def encode(self, text: str) -> list[int]:
        if unknown := set(text) - self.ids.keys():
            raise ValueError(f"the character {min(unknown)!r} does not occur in the corpus")
        return [self.ids[character] for character in text]

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self.characters[index] for index in ids)


class Words:
    end_of_text: int | None = None

    def __init__(self, saved: str) -> None:
        self.words = saved.removesuffix("\n").split("\n")
        self.ids = {word: index for index, word in enumerate(self.words)}

    def encode(self, text: str) -> list[int]:
        words = re.findall(r"\S+", text.replace("\n", " <eos> "), re.ASCII)
        return [self.ids.get(word, self.ids["<unk>"]) for word in words]

    def decode(self, ids: Sequence[int]) -> str:
        words = (self.words[index] for index in ids)
        return "".join("\n" if word == "<eos>" else f"{word} " for word in words)


class BytePairs:
    def __init__(self, saved: str) -> None:
        import tokenizers

        self.inner = tokenizers.Tokenizer.from_str(saved)
        self.inner.no_truncation()
        self.inner.no_padding()
        # Every tokenizer that posweep takes is byte-level, but its file need not have a decoder.
        self.inner.decoder = tokenizers.decoders.ByteLevel()
        found = map(self.inner.token_to_id, END_OF_TEXT_NAMES)
        self.end_of_text: int | None = next((id for id in found if id is not None), None)

    def encode(self, text: str) -> list[int]:
        return list(self.inner.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.inner.decode(list(ids), skip_special_tokens=False))


def from_saved(kind: str, saved: str) -> Tokenizer:
    if kind.startswith("byte"):
        return Bytes(kind == "byte-eot")
    if kind == "bpe":
        return BytePairs(saved)
    return Characters(saved) if kind == "char" else Words(saved)


def read_tokenizer(folder: Path, run_id: str) -> Tokenizer | None:
    """None where the folder has none of that run."""
    file = folder / "tokenizer.txt"
    head, _, saved = (file.read_bytes() if file.exists() else b"").partition(b"\n")
    words = head.decode(errors="replace").split(" ")
    if words[0] != "posweep-tokenizer":
        return None
    if words[1:2] not in (["1"], ["2"]):
        raise ValueError(f"{file} has a newer format; upgrade posweep")
    named_end = "".join(words[5:])  # Only version 2 has this id.
    if words[4:5] != [hashlib.sha256(saved + named_end.encode()).hexdigest()]:
        raise ValueError(f"{file} is damaged")
    if words[2] != run_id:
        return None
    tokenizer = from_saved(words[3], saved.decode())
    if named_end:
        tokenizer.end_of_text = int(named_end)
    return tokenizer
