"""ocelli's constraints for llama-cpp-python."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy

from ._options import GenerationOptions
from ._rows import Rows, constraint_only
from ._sampler import Sampler, Vocabulary
from ._schema import Schema

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["LogitsProcessor", "vocabulary"]


def vocabulary(llama: Any) -> Vocabulary:
    """The tokens of a `llama_cpp.Llama`, with all those that end its answers as stop ids."""
    import llama_cpp

    native = llama_cpp.llama_model_get_vocab(llama.model)

    # `Llama.detokenize` has room for only 32 bytes a token.
    def piece(token: int, room: int = 64) -> bytes:
        buffer = ctypes.create_string_buffer(room)
        length = llama_cpp.llama_token_to_piece(native, token, buffer, room, 0, False)
        return buffer.raw[:length] if length >= 0 else piece(token, -length)

    tokens = range(llama.n_vocab())
    stop_ids = [token for token in tokens if llama_cpp.llama_vocab_is_eog(native, token)]
    return Vocabulary((b"" if token in stop_ids else piece(token) for token in tokens), stop_ids)


class LogitsProcessor:
    """Bars the tokens that a schema, `regex`, `choice` or `grammar` does not allow.

    It serves one completion after another. `llama` may be a `Vocabulary`, to share that.
    """

    def __init__(
        self, llama: Any, schema: Schema[Any] | None = None, **constraint: Unpack[GenerationOptions]
    ) -> None:
        constraint_only(constraint, schema)
        tokens = llama if isinstance(llama, Vocabulary) else vocabulary(llama)
        self._rows = Rows(Sampler(tokens, schema=schema, **constraint), tokens.stop_ids)

    def reset(self) -> None:
        """Makes the next tokens a prompt, even if they look like more of the last output."""
        self._rows.reset()

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        barred = self._rows.barred([input_ids.tolist()], len(scores))[0]
        # As in the library, other processors' bans are lifted where they would leave no token.
        is_stuck = numpy.isneginf(scores[~barred]).all()
        return numpy.where(barred, -numpy.inf, 0 if is_stuck else scores).astype(numpy.float32)
