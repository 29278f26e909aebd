"""Reads figures out of the stored samples."""

from statistics import median
from typing import Any

from request import Sample

# By case: its "samples" by contender, and the "conditions" that they were taken under.
Results = dict[str, Any]


def value(sample: Sample, figure: str) -> float:
    match figure:
        case "rate":
            return (sample["tokens"] - 1) / sample["decode_ms"] * 1000
        case "answer_ms":
            return sample["first_token_ms"] + sample["decode_ms"]
        case "ready_ms":
            return sample["load_ms"] + sample["first_token_ms"]
        case "weight_mb":
            return sample["weight_bytes"] / 1e6
        case "read_mb":
            return sample["read_bytes"] / 1e6
    return sample[figure]


def values(samples: list[Sample], figure: str) -> list[float]:
    return [value(sample, figure) for sample in samples]


def middle(samples: list[Sample], figure: str) -> float:
    return median(values(samples, figure))


def present(samples: dict[str, list[Sample]]) -> dict[str, list[Sample]]:
    """Without the contenders that were left out."""
    return {name: taken for name, taken in samples.items() if taken}


def share_right(samples: list[Sample]) -> float:
    return sum(values(samples, "right")) / sum(values(samples, "fields"))
