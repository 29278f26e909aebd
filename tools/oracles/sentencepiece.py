"""Token ids from SentencePiece itself, used as the Python tokenizer classes around it use it."""

import re
from pathlib import Path

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from tokenizers import decoders

from tools.oracles.uncached import read_json


class SentencePieceTokenizer:
    """Cuts a text at its added tokens, and encodes each stretch between them alone."""

    def __init__(self, folder: Path) -> None:
        settings = read_json(folder / "tokenizer_config.json")
        entries = settings["added_tokens_decoder"]
        self.added = {entry["content"]: int(index) for index, entry in entries.items()}
        self.stripping = {entry["content"] for entry in entries.values() if entry["rstrip"]}
        self.leading = [self.added["<s>"]] if settings.get("add_bos_token", True) else []
        self.eos_token_id = self.added[settings["eos_token"]]

        model = ModelProto.FromString((folder / "tokenizer.model").read_bytes())
        # Outside `legacy` mode, only the very start of a text gets the dummy prefix.
        self.prefix = " " if model.normalizer_spec.add_dummy_prefix else ""
        model.normalizer_spec.add_dummy_prefix = False
        self.model = sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        ids = list(self.leading) if add_special_tokens else []
        first, *rest = re.split(f"({'|'.join(map(re.escape, self.added))})", text)
        if first:
            ids += self.model.encode(self.prefix + first)
        for token, stretch in zip(rest[::2], rest[1::2], strict=True):
            ids.append(self.added[token])
            ids += self.model.encode(stretch.lstrip() if token in self.stripping else stretch)
        return ids

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        """As the tokenizers package does it, like the other fixtures.

        SentencePiece would keep the good characters in a run of byte tokens that is not UTF-8.
        """
        names = {index: token for token, index in self.added.items()}
        kept = [index for index in ids if not (skip_special_tokens and index in names)]
        pieces = [names.get(index) or self.model.id_to_piece(index) for index in kept]
        text: str = decoders.ByteFallback().decode(pieces)
        return text.replace("▁", " ").removeprefix(self.prefix)

    def convert_tokens_to_ids(self, token: str) -> int:
        return self.added[token]
