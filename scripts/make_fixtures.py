"""Writes the tiny checkpoints in tests/fixtures, each with what transformers makes of it.

Needs requirements-oracle.txt. The exports are made from these, so run
`make_exports.py --fixtures` after any change.
"""

import shutil
from pathlib import Path

from safetensors.torch import save_file

from cases import Conversations, message, write_cases
from oracle import Oracle
from repository import FIXTURES, PICTURES
from tiny_checkpoints import write_idefics3, write_llama, write_mistral

MAX_NEW_TOKENS = 12

TEXT_ONLY: Conversations = {
    "text": [message("user", "What is the total of 12 and 30?")],
    "turns": [
        message("system", "Answer in one short sentence."),
        message("user", "Where is the café in Zürich?"),
        message("assistant", "On the corner, naïve friend."),
        message("user", "And in 東京? 🙂"),
    ],
}

WITH_PICTURES: Conversations = {
    "one_image": [message("user", PICTURES / "window.png", "Describe this image.")],
    "two_images": [
        message(
            "user",
            PICTURES / "sign.png",
            "Compare this with",
            PICTURES / "shapes.png",
            "Which one is wider?",
        )
    ],
}

# The seeds give varied answers with clear greedy choices. With them, one idefics3 answer ends on a
# stop token, and a padding row of llama has the highest logit once.
CHECKPOINTS = [
    ("idefics3", write_idefics3, 252, TEXT_ONLY | WITH_PICTURES),
    ("llama", write_llama, 202, TEXT_ONLY),
    ("mistral", write_mistral, 160, TEXT_ONLY),
]


def write_expectations(folder: Path, conversations: Conversations) -> None:
    oracle = Oracle(folder)
    answers = [oracle.answer(name, turns, MAX_NEW_TOKENS) for name, turns in conversations.items()]
    write_cases(folder / "expected.json", (answer.case for answer in answers))
    tensors = {
        f"{answer.case['name']}.{kind}": tensor.contiguous()
        for answer in answers
        for kind, tensor in answer.tensors.items()
    }
    save_file(tensors, folder / "expected.safetensors")


def main() -> None:
    for name, write_checkpoint, seed, conversations in CHECKPOINTS:
        folder = FIXTURES / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write_checkpoint(folder, seed)
        write_expectations(folder, conversations)


if __name__ == "__main__":
    main()
