"""Records in tests/references what transformers answers with the real models.

Needs tools/requirements/oracle.txt, and downloads the models that are not cached.
"""

import argparse
from pathlib import Path

from huggingface_hub import snapshot_download

from tools.cases import Conversations, message, write_cases
from tools.oracles.generate import Oracle
from tools.repository import EXAMPLES, PICTURES, REFERENCES

MAX_NEW_TOKENS = 24

# It writes a page in tags, which take most of its tokens.
DOCLING, DOCLING_TOKENS = "ibm-granite/granite-docling-258M", 96

SIGN, SHAPES = PICTURES / "sign.png", PICTURES / "shapes.png"

# The prompts are ones where no greedy choice is a near tie.
MODELS: dict[str, tuple[str, Conversations]] = {
    "smolvlm-256m": (
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        {
            "receipt": [
                message("user", EXAMPLES / "receipt.png", "What is the total on this receipt?")
            ],
            "two_images": [
                message(
                    "user",
                    SIGN,
                    "Here is another picture:",
                    SHAPES,
                    "Describe the two images in detail.",
                )
            ],
            "text": [message("user", "What is photosynthesis?")],
        },
    ),
    "smolvlm-500m": (
        "HuggingFaceTB/SmolVLM-500M-Instruct",
        {
            "one_image": [message("user", SIGN, "Describe this image in detail.")],
            "two_images": [
                message(
                    "user",
                    SIGN,
                    "This is the first picture.",
                    SHAPES,
                    "This is the second. Describe both pictures in detail.",
                )
            ],
        },
    ),
    "smolvlm2-256m": (
        "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
        {
            "receipt": [
                message("user", EXAMPLES / "receipt.png", "What is the total on this receipt?")
            ]
        },
    ),
    "granite-docling-258m": (
        DOCLING,
        {"page": [message("user", PICTURES / "page.png", "Convert this page to docling.")]},
    ),
    "smollm2-135m": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        {
            "text": [message("user", "What is the capital of France?")],
            "turns": [
                message("system", "You are a travel guide."),
                message("user", "I am at a café in Zürich for 12 days."),
                message("assistant", "Grüezi! How can I help?"),
                message("user", "What should I see first?"),
            ],
        },
    ),
}


def write_reference(name: str) -> None:
    model, conversations = MODELS[name]
    folder = snapshot_download(
        model, allow_patterns=["*.json", "*.jinja", "*.txt", "*.safetensors"]
    )
    oracle = Oracle(Path(folder), keeps_tags=model == DOCLING)
    tokens = DOCLING_TOKENS if model == DOCLING else MAX_NEW_TOKENS
    cases = [
        {"model": model, **oracle.answer(case, messages, tokens).case}
        for case, messages in conversations.items()
    ]
    write_cases(REFERENCES / f"{name}.json", cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MODELS, help="record just this model")
    only = parser.parse_args().only
    REFERENCES.mkdir(exist_ok=True)
    for name in [only] if only else MODELS:
        write_reference(name)


if __name__ == "__main__":
    main()
