"""Answers from text-only checkpoints, by the tokenizer class that each names."""

from pathlib import Path

import transformers

from cases import Message, Options
from oracle_sentencepiece import SentencePieceTokenizer
from oracle_uncached import Prompt, UncachedOracle, flattened, load_pretrained, read_json


class DecoderOracle(UncachedOracle):
    def __init__(self, folder: Path) -> None:
        model = load_pretrained(transformers.AutoModelForCausalLM, folder)
        # AutoTokenizer may choose by the model's type instead.
        class_name = read_json(folder / "tokenizer_config.json")["tokenizer_class"]
        tokenizer = getattr(transformers, class_name).from_pretrained(folder)
        stop_ids = {*model.generation_config.eos_token_id, tokenizer.eos_token_id}
        super().__init__(model.model, model.lm_head, tokenizer, stop_ids)
        has_pieces = (folder / "tokenizer.model").exists()
        self.pieces = SentencePieceTokenizer(folder) if has_pieces else None

    def prompt(self, messages: list[Message], options: Options) -> Prompt:
        text = self.tokenizer.apply_chat_template(
            flattened(messages), add_generation_prompt=True, tokenize=False
        )
        ids = self.tokenizer.encode(text, add_special_tokens=False)
        if self.pieces and self.pieces.encode(text, add_special_tokens=False) != ids:
            raise ValueError(f"transformers and SentencePiece disagree on {text!r}")
        return self.text_prompt(ids)
