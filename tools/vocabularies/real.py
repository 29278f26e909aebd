"""Qwen2's and Mistral's real tokenizers, as transformers loads them."""

from typing import Any

import transformers

from tools.repository import ROOT
from tools.vocabularies import fetch as fetch_vocabularies

FOLDER = ROOT / "target" / "vocabularies"
CLASSES = {"qwen": "Qwen2Tokenizer", "mistral": "LlamaTokenizer"}


def load(name: str) -> Any:
    if not (FOLDER / "mistral" / "tokenizer_config.json").exists():
        fetch_vocabularies.write_qwen(FOLDER / "qwen", fetch_vocabularies.fetch_qwen_ranks())
        fetch_vocabularies.write_mistral(FOLDER / "mistral")
    return getattr(transformers, CLASSES[name]).from_pretrained(FOLDER / name)
