"""Keeps a sampler for each row of an engine that shows only the tokens so far.

Such an engine does not say when it reorders beams, takes back a draft or starts another request,
so all of that is told from the tokens.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy
from numpy.typing import NDArray

from ._errors import InvalidArgumentError
from ._options import CONSTRAINTS
from ._sampler import Sampler

Tokens = tuple[int, ...]


def constraint_only(options: Mapping[str, object], schema: object) -> None:
    """A processor only masks, so any other option would be passed over."""
    for name in options:
        if name not in CONSTRAINTS:
            raise InvalidArgumentError(
                f"{name} is not one of {', '.join(CONSTRAINTS)}; the engine does the sampling"
            )
    if schema is None and all(value in (None, False) for value in options.values()):
        raise InvalidArgumentError("there is no constraint; give a schema, or one such as regex")


def _shared_length(one: Tokens, other: Tokens) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


@dataclass
class _Row:
    sampler: Sampler
    # How many of the output's tokens the sampler took. After those may come a stop token and
    # padding, or a token that it refused in a draft or in a beam that the engine has given up.
    taken: int = 0


class Rows:
    def __init__(self, sampler: Sampler, stop_ids: Sequence[int]) -> None:
        if not stop_ids:
            raise InvalidArgumentError("there is no stop id by which the engine could end")
        self._fresh, self._stop_ids = sampler, list(stop_ids)
        self.reset()

    def reset(self) -> None:
        self._prompts: set[Tokens] = set()
        self._prompt_length = 0
        self._rows: dict[Tokens, _Row] = {}
        # The prompts to go back to, if what was taken for a longer one was a wrong draft.
        self._shorter: list[set[Tokens]] = []

    def barred(self, sequences: Sequence[Sequence[int]], width: int) -> NDArray[numpy.bool_]:
        """For each sequence of prompt and output, which of `width` tokens may not come next."""
        while self._shorter and not self._goes_on(sequences):
            self._start(self._shorter.pop())
        goes_on = self._goes_on(sequences)
        if goes_on and self._lengthens_a_prompt(sequences):
            self._shorter.append(self._prompts)
            goes_on = False
        if not goes_on:
            self._start({tuple(sequence) for sequence in sequences})
        outputs = [tuple(sequence[self._prompt_length :]) for sequence in sequences]
        try:
            self._advance(outputs)
        except BaseException:
            self.reset()
            raise
        logits = numpy.zeros((len(outputs), width), numpy.float32)
        for output, own in zip(outputs, logits, strict=True):
            row = self._rows[output]
            if row.taken == len(output) and row.sampler.state != "complete":
                row.sampler.apply_mask(own)
            else:
                own[:] = -numpy.inf
                own[[token for token in self._stop_ids if token < width]] = 0
        barred: NDArray[numpy.bool_] = logits < 0
        return barred

    def _start(self, prompts: set[Tokens]) -> None:
        self._prompts, self._prompt_length = prompts, len(next(iter(prompts)))
        self._rows = {(): _Row(self._fresh.copy())}

    def _lengthens_a_prompt(self, sequences: Sequence[Sequence[int]]) -> bool:
        """Whether a prompt has one token more, which starts an answer in none of its rows."""
        if len(sequences[0]) != self._prompt_length + 1:
            return False
        mask = self._fresh.mask()
        prompts, answered = set(), set()
        for *prompt, token in sequences:
            prompts.add(tuple(prompt))
            if token // 32 < len(mask) and mask[token // 32] >> token % 32 & 1:
                answered.add(tuple(prompt))
        return answered != prompts

    def _goes_on(self, sequences: Sequence[Sequence[int]]) -> bool:
        """Whether each is a known prompt, the start of a known output, and at most a token more."""
        for sequence in sequences:
            if tuple(sequence[: self._prompt_length]) not in self._prompts:
                return False
            stem = tuple(sequence[self._prompt_length : -1])
            if stem not in self._rows and all(known[: len(stem)] != stem for known in self._rows):
                return False
        return True

    def _advance(self, outputs: list[Tokens]) -> None:
        parents = {output: self._nearest(output) for output in outputs}
        heirs = Counter(parents.values())
        rows = {}
        for output, parent in parents.items():
            row = self._rows[parent]
            heirs[parent] -= 1
            if heirs[parent]:
                row = _Row(row.sampler.copy(), row.taken)
            kept = min(row.taken, _shared_length(output, parent))
            if kept < row.taken:
                row.sampler.rollback(row.taken - kept)
            row.taken = kept
            for token in output[kept:]:
                if token in self._stop_ids:
                    break
                try:
                    row.sampler.accept(token)
                except InvalidArgumentError:
                    break
                row.taken += 1
            rows[output] = row
        self._rows = rows

    def _nearest(self, output: Tokens) -> Tokens:
        if output[:-1] in self._rows:
            return output[:-1]
        return max(self._rows, key=lambda known: _shared_length(known, output))
