"""The sampler on its own, for logits from an engine of the caller's."""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterable
from ctypes import c_float, c_size_t, c_uint32
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from ._cancel import Cancel
from ._errors import InvalidArgumentError, IoError
from ._header import OUTPUT_STATES
from ._jobs import Job
from ._native import Handle, Resource, call, read, text, unsigned
from ._options import GenerationOptions
from ._request import make_options, refuse_options_of, with_schema
from ._schema import Schema

if TYPE_CHECKING:
    from typing_extensions import Unpack

OutputState = Literal["partial", "valid", "complete"]
_STATES = {code: cast(OutputState, name) for name, code in OUTPUT_STATES.items()}


def _ids(values: Iterable[int]) -> tuple[Any, int]:
    ids = [unsigned(value, "a token id") for value in values]
    return (c_uint32 * len(ids))(*ids), len(ids)


def _floats(logits: Any) -> Any:
    """The caller's own memory, if that is a writable row of float32."""
    try:
        view = memoryview(logits)
    except TypeError:
        return None
    is_row = view.ndim == 1 and view.format in ("f", "<f") and view.c_contiguous
    return (c_float * len(view)).from_buffer(view) if is_row and not view.readonly else None


class Vocabulary(Resource):
    """A model's tokens and stop ids. Keep one for all samplers: it holds compiled constraints."""

    def __init__(self, tokens: Iterable[bytes], stop_ids: Iterable[int]) -> None:
        """From each token's bytes, which are empty for a control token."""
        tokens = list(tokens)
        lengths = (c_size_t * len(tokens))(*map(len, tokens))
        self._make("vocabulary_from_tokens", stop_ids, b"".join(tokens), lengths, len(tokens))

    @classmethod
    def from_tokenizer(cls, tokenizer: Any, stop_ids: Iterable[int] | None = None) -> Vocabulary:
        """From a tokenizer of transformers or of tokenizers, or the path of a tokenizer.json.

        Without `stop_ids`, the tokenizer's `eos_token_id` ends an output.
        """
        if stop_ids is None:
            if getattr(tokenizer, "eos_token_id", None) is None:
                raise InvalidArgumentError("the tokenizer has no eos_token_id; give stop_ids")
            stop_ids = [tokenizer.eos_token_id]
        backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
        if isinstance(tokenizer, str | os.PathLike):
            try:
                written = Path(tokenizer).read_text(encoding="utf-8", errors="surrogateescape")
            except OSError as cause:
                raise IoError(f"cannot read the tokenizer: {cause}") from cause
        elif hasattr(backend, "to_str"):
            written = backend.to_str()
        else:
            raise InvalidArgumentError(
                f"a {type(tokenizer).__name__} has no tokenizer.json; give a fast tokenizer"
            )
        vocabulary = cls.__new__(cls)
        vocabulary._make("vocabulary_from_tokenizer_json", stop_ids, *text(written))
        return vocabulary

    def _make(self, maker: str, stop_ids: Iterable[int], *tokens: Any) -> None:
        self.stop_ids = tuple(stop_ids)
        self._handle = made = Handle("vocabulary")
        Job(lambda: made.make(maker, *tokens, *_ids(self.stop_ids)), made.close).run()

    def __len__(self) -> int:
        """One more than the highest id."""
        return read("vocabulary_size", c_size_t, self._handle)


class Sampler(Resource):
    """Chooses the tokens of one output under a constraint. It needs no model and no engine."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        prompt_ids: Iterable[int] = (),
        *,
        schema: Schema[Any] | None = None,
        **options: Unpack[GenerationOptions],
    ) -> None:
        """The penalties read `prompt_ids`."""
        refuse_options_of("loading", options, "a sampler loads nothing")
        self._size = len(vocabulary)
        self._handle = made = Handle("sampler")
        cancel = Cancel()

        def work() -> None:
            settings = make_options(with_schema(options, schema), cancel)
            made.make("sampler_new", vocabulary._handle, settings, *_ids(prompt_ids))

        Job(work, cancel.trigger).run()

    @property
    def state(self) -> OutputState:
        """Whether the tokens so far are "partial", "valid" as they stand, or "complete"."""
        return _STATES[read("sampler_state", c_uint32, self._handle)]

    def sample(self, logits: Any) -> int:
        """Picks a token from one row of raw logits, and does not accept it."""
        if hasattr(logits, "detach"):  # A tensor of PyTorch's.
            logits = logits.detach().float().cpu().contiguous().numpy()
        if getattr(logits, "ndim", 1) != 1:
            raise InvalidArgumentError(f"the logits have the shape {logits.shape}; give one row")
        floats = _floats(logits)
        if floats is None:
            floats = _floats(array("f", logits.tolist() if hasattr(logits, "tolist") else logits))
        return read("sampler_sample", c_uint32, self._handle, floats, len(floats))

    def accept(self, token: int) -> None:
        """Adds a token. One outside the mask raises `InvalidArgumentError`, and changes nothing."""
        call("sampler_accept", self._handle, unsigned(token, "the token"))

    def mask(self) -> array[int]:
        """Words of 32 bits: token `id` may come next if bit `id % 32` of word `id // 32` is set."""
        words = array("I", [0]) * -(-self._size // 32)
        call("sampler_mask", self._handle, (c_uint32 * len(words)).from_buffer(words), len(words))
        return words

    def allowed_tokens(self) -> list[int]:
        """The mask as ids."""
        words = ((32 * at, word) for at, word in enumerate(self.mask()) if word)
        return [first + bit for first, word in words for bit in range(32) if word >> bit & 1]

    def apply_mask(self, logits: Any) -> None:
        """Sets the logits outside the mask to minus infinity, in a writable row of float32."""
        floats = _floats(logits)
        if floats is None:
            raise InvalidArgumentError("the logits are not a writable, contiguous row of float32")
        call("sampler_apply_mask", self._handle, floats, len(floats))

    def forced_tokens(self, most: int = 64) -> list[int]:
        """The tokens that must come next, to accept and to feed in one step."""
        ids = (c_uint32 * unsigned(most, "most"))()
        return list(ids[: read("sampler_forced_tokens", c_size_t, self._handle, ids, most)])

    def rollback(self, count: int) -> None:
        """Takes back the last `count` tokens."""
        call("sampler_rollback", self._handle, unsigned(count, "count"))

    def reset(self) -> None:
        """Takes back every token. With a seed, the random numbers start again too."""
        call("sampler_reset", self._handle)

    def copy(self) -> Sampler:
        """An independent sampler, which will draw the same random numbers."""
        other = Sampler.__new__(Sampler)
        other._size = self._size
        other._handle = Handle("sampler").make("sampler_clone", self._handle)
        return other

    __copy__ = copy
