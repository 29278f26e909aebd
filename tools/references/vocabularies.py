"""Records in tests/references the ids that the real vocabularies give.

Needs tools/requirements/oracle.txt and pip.
"""

import unicodedata
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tiktoken
import transformers

from tools.cases import Conversations, message, write_cases
from tools.fixtures.internvl.prompts import TEMPLATES, nvlm_image
from tools.oracles.generate import open_pictures
from tools.oracles.sentencepiece import SentencePieceTokenizer
from tools.oracles.uncached import expanded, flattened
from tools.repository import FIXTURES, PICTURES, REFERENCES
from tools.vocabularies import fetch as fetch_vocabularies
from tools.vocabularies import qwen as qwen_vocabulary

TEXTS = [
    "What is the total on this receipt?",
    "I'm sure they'LL say it's JOHN'S, won't they?",
    "Total: $1,380.25 on 2025-03-14 at 09:41",
    " one leading space",
    "two  spaces, three   spaces, and one after ",
    "tabs\tand\r\nline ends\n\n\n    indented\n",
    'fn main() {\n        println!("{:?}", vec![1, 2]);\n}',
    '{"shop": "Maple Bakery", "items": [{"price": 4.5}], "paid": true}',
    "Zürich café, and cafe\u0301 with a combining accent",
    "東京の天気はどうですか。今天有雨。서울은 맑음",
    "Привет, мир! مرحبا بالعالم नमस्ते",
    "🙂👩\u200d🔬 \U00013000 \ufb01 \u00a0x\u200by",
    "aaaaaaaaaaaaaaaaaaaaa ----------------------- ....",
    "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n",
    "[INST] Hello[/INST] Hi.</s>[INST]Again[/INST]",
    "",
]

NVLM_TILE, NVLM_MOST_TILES, NVLM_TOKENS_PER_VIEW = 448, 6, 256
SQUARE = FIXTURES / "images" / "alpha-all.png"
NVLM_CONVERSATIONS: Conversations = {
    "one_view": [message("user", SQUARE, "Describe this image.")],
    "seven_views": [message("user", PICTURES / "window.png", "Describe this image.")],
    "two_images": [message("user", "Compare:", PICTURES / "sign.png", SQUARE, "\nWhich is wider?")],
}


class Qwen:
    """tiktoken on the makers' file, checked against transformers on the converted files."""

    def __init__(self, folder: Path) -> None:
        ranks = fetch_vocabularies.fetch_qwen_ranks()
        fetch_vocabularies.write_qwen(folder, ranks)
        specials = enumerate(qwen_vocabulary.SPECIAL_TOKENS, len(ranks))
        self.original = tiktoken.Encoding(
            "qwen",
            pat_str=qwen_vocabulary.SPLIT_PATTERN,
            mergeable_ranks=ranks,
            special_tokens={token: index for index, token in specials},
        )
        self.converted = transformers.Qwen2Tokenizer.from_pretrained(folder)

    def encode(self, text: str) -> list[int]:
        composed = unicodedata.normalize("NFC", text)
        ids: list[int] = self.original.encode(composed, allowed_special="all")
        if self.converted.encode(text) != ids:
            raise ValueError(f"transformers and tiktoken disagree on {text!r}")
        return ids


def mistral_cases(folder: Path) -> Iterator[dict[str, Any]]:
    """SentencePiece's ids, and transformers' too where they differ. Neither starts with BOS.

    transformers takes a leading space for the dummy prefix, and merges runs of spaces earlier than
    their scores say.
    """
    fetch_vocabularies.write_mistral(folder)
    converted = transformers.LlamaTokenizer.from_pretrained(folder)
    original = SentencePieceTokenizer(folder)
    for text in TEXTS:
        theirs = converted.encode(text, add_special_tokens=False)
        ids = original.encode(text, add_special_tokens=False)
        case = {"vocabulary": "mistral", "text": text, "token_ids": ids}
        yield case if theirs == ids else case | {"transformers_ids": theirs}


def nvlm_cases(qwen: Qwen) -> Iterator[dict[str, Any]]:
    tiler = transformers.GotOcr2ImageProcessorPil(
        crop_to_patches=True,
        max_patches=NVLM_MOST_TILES,
        size={"height": NVLM_TILE, "width": NVLM_TILE},
    )
    for name, turns in NVLM_CONVERSATIONS.items():
        views = [len(tiler(picture)["pixel_values"]) for picture in open_pictures(turns)]
        prompt = TEMPLATES["chatml"].render(flattened(turns, image="<image>\n"))
        images = [nvlm_image(count, NVLM_TOKENS_PER_VIEW) for count in views]
        ids = qwen.encode(expanded(prompt, "<image>", images))
        yield {
            "name": name,
            "messages": turns,
            "prompt": prompt,
            "views": views,
            "prompt_token_ids": ids,
        }


def main() -> None:
    with TemporaryDirectory() as folder:
        qwen = Qwen(Path(folder) / "qwen")
        cases = [{"vocabulary": "qwen", "text": t, "token_ids": qwen.encode(t)} for t in TEXTS]
        cases += mistral_cases(Path(folder) / "mistral")
    write_cases(REFERENCES / "vocabularies.json", cases)
    write_cases(REFERENCES / "nvlm-qwen-vocabulary.json", nvlm_cases(qwen))


if __name__ == "__main__":
    main()
