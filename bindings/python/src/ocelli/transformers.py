"""ocelli's constraints for transformers' `generate`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
import transformers

from ._errors import InvalidArgumentError
from ._options import GenerationOptions
from ._rows import Rows, constraint_only
from ._sampler import Sampler, Vocabulary
from ._schema import Schema

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["LogitsProcessor"]


class LogitsProcessor(transformers.LogitsProcessor):  # type: ignore[misc,unused-ignore]
    """Bars the tokens that a schema, `regex`, `choice` or `grammar` does not allow.

    It follows batches, beams and drafts, and serves one call of `generate` after another.
    `tokenizer` may be a `Vocabulary`, to share that. `stop_ids` must be ids at which `generate`
    stops; by default it is the tokenizer's `eos_token_id`.
    """

    supports_continuous_batching = False

    def __init__(
        self,
        tokenizer: Any,
        schema: Schema[Any] | None = None,
        *,
        stop_ids: Iterable[int] | None = None,
        **constraint: Unpack[GenerationOptions],
    ) -> None:
        constraint_only(constraint, schema)
        if not isinstance(tokenizer, Vocabulary):
            tokenizer = Vocabulary.from_tokenizer(tokenizer, stop_ids)
        elif stop_ids is not None:
            raise InvalidArgumentError("a Vocabulary has its own stop_ids")
        self._rows = Rows(Sampler(tokenizer, schema=schema, **constraint), tokenizer.stop_ids)

    def reset(self) -> None:
        """Makes the next tokens a prompt, even if they look like more of the last output."""
        self._rows.reset()

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        barred = torch.from_numpy(self._rows.barred(input_ids.tolist(), scores.shape[-1]))
        barred = barred.to(scores.device)
        # As in the library, other processors' bans are lifted where they would leave no token.
        is_stuck = (barred | scores.isneginf()).all(dim=-1, keepdim=True)
        return scores.masked_fill(is_stuck, 0).masked_fill(barred, -torch.inf)
