"""What several checks ask of a sampler or a model."""

from collections.abc import Iterable
from typing import Any

import ocelli


def accepts(sampler: ocelli.Sampler, token: int) -> bool:
    try:
        sampler.accept(token)
    except ocelli.InvalidArgumentError:
        return False
    return True


def is_whole_output(sampler: ocelli.Sampler, tokens: Iterable[int]) -> bool:
    sampler.reset()
    return all(accepts(sampler, token) for token in tokens) and sampler.state != "partial"


def streamed_answer(model: ocelli.Model, prompt: str, options: dict[str, Any]) -> dict[str, Any]:
    """The streamed pieces must join to the text."""
    stream = model.stream(prompt, **options)
    pieces = list(stream)
    if "".join(pieces) != stream.answer.text:
        raise ValueError(f"the pieces {pieces} do not join to {stream.answer.text!r}")
    return stream.answer.to_dict()
