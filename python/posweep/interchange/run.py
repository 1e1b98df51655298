"""The run that is exported, as the program describes it."""

from dataclasses import dataclass

from posweep.interchange import Json
from posweep.scales import head_width


def parts_of(encoding: Json) -> list[Json]:
    """The parts of a hybrid, or else the encoding itself."""
    return list(encoding.get("parts", [encoding]))


@dataclass(frozen=True)
class Run:
    run_id: str
    step: int
    vocabulary_size: int
    end_of_text: int | None
    settings: Json  # Every key, with defaults filled in.
    changed: Json  # Only the keys that differ from their defaults.
    windows: list[int]  # The attention window of each layer, with 0 for none.
    own_names: bool
    has_evaluation_options: bool  # Of the encoding. `changed` leaves those out.

    @property
    def model(self) -> Json:
        return dict(self.settings["model"])

    @property
    def head_width(self) -> int:
        return head_width(self.model)

    @property
    def rope(self) -> Json:
        """RoPE's settings; empty for a model without it."""
        parts = parts_of(self.settings["encoding"])
        return next((part for part in parts if part["type"] == "rope"), {})

    @property
    def original_length(self) -> int:
        """The length from which RoPE's scaling starts."""
        return int(self.rope.get("original_length") or self.settings["seq_len"])

    @property
    def rotated(self) -> int:
        """How many of a head's features RoPE rotates. They come in pairs."""
        return int(self.rope.get("fraction", 0) * self.head_width) // 2 * 2
