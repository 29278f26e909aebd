"""Tiny `tokenizer.model` files, trained by SentencePiece itself."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from tiny_checkpoints import write_json
from tiny_tokenizers import CORPUS

TRAINED_PIECES = 420
CONTROL_TOKENS = {0: "<unk>", 1: "<s>", 2: "</s>"}


def write_model(folder: Path, *, dummy_prefix: bool, user_defined: Sequence[str] = ()) -> int:
    """Writes a BPE model with byte fallback that ends in `user_defined`, and returns its size."""
    trained = BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=trained,
        model_type="bpe",
        vocab_size=TRAINED_PIECES,
        add_dummy_prefix=dummy_prefix,
        byte_fallback=True,
        character_coverage=1.0,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        split_digits=True,
        num_threads=1,
        minloglevel=2,
    )
    model = ModelProto.FromString(trained.getvalue())
    for piece in user_defined:
        model.pieces.add(piece=piece, score=0.0, type=ModelProto.SentencePiece.USER_DEFINED)
    (folder / "tokenizer.model").write_bytes(model.SerializeToString())
    return len(model.pieces)


def write_settings(
    folder: Path, added: dict[int, str], *, stripping: Sequence[str] = (), **settings: object
) -> None:
    """The tokens in `stripping` swallow the white space that follows them."""
    write_json(
        folder / "tokenizer_config.json",
        added_tokens_decoder={
            index: {
                "content": token,
                "lstrip": False,
                "normalized": False,
                "rstrip": token in stripping,
                "single_word": False,
                "special": True,
            }
            for index, token in (CONTROL_TOKENS | added).items()
        },
        bos_token="<s>",
        clean_up_tokenization_spaces=False,
        unk_token="<unk>",
        **settings,
    )
    write_json(folder / "added_tokens.json", **{token: index for index, token in added.items()})
