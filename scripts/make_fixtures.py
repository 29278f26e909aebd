"""Writes the tiny checkpoints in tests/fixtures, each with what PyTorch makes of it.

Needs requirements-oracle.txt. The exports are made from these, so run
`make_exports.py --fixtures` after any change.
"""

import argparse
import itertools
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from safetensors.torch import save_file

from cases import Conversations, Options, message, write_cases
from oracle import Answer, Oracle
from oracle_decoders import DecoderOracle
from oracle_internvl import InternVlChatOracle, NativeInternVlOracle, NvlmOracle, write_prompts
from oracle_minicpmv import MiniCpmVOracle
from oracle_qwen_vl import QwenVlOracle
from oracle_uncached import UncachedOracle
from oracle_whole import LlavaNextOracle, WholeOracle
from repository import EXAMPLES, FIXTURES, PICTURES
from tiny_checkpoints import write_idefics3, write_llama, write_mistral, write_smolvlm2
from tiny_decoders import write_phi3, write_qwen2
from tiny_gemma3 import write_gemma3, write_gemma3_text
from tiny_internvl import (
    write_internvl_internlm2,
    write_internvl_native,
    write_internvl_phi3,
    write_internvl_qwen2,
    write_nvlm_d,
)
from tiny_later_qwen_vl import write_qwen2_5_vl, write_qwen3_vl
from tiny_llava import write_llava, write_llava_next
from tiny_minicpmv import write_minicpmv
from tiny_qwen2_vl import write_qwen2_vl, write_qwen2_vl_resaved

# The least lead that a greedy choice may have: far more than two f32 engines differ by.
CLEAR_GAP = 0.05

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

EVERY_KIND = TEXT_ONLY | WITH_PICTURES
ONE_IMAGE = WITH_PICTURES["one_image"]

SMALL_IMAGE: Conversations = {
    "small_image": [message("user", FIXTURES / "images" / "plain.png", "What is this?")]
}

TALL_IMAGE: Conversations = {
    "tall_image": [message("user", EXAMPLES / "receipt.png", "The total?")]
}

FEW_TOKENS: dict[str, Options] = {"few_tokens": {"max_image_tokens": 8}}

LATER_TURN: Conversations = {
    "later_turn": [
        message("user", PICTURES / "shapes.png", "What is in it?"),
        message("assistant", "A red circle."),
        message("user", "And in this?", PICTURES / "sign.png"),
    ]
}

# The prompt fits Phi-3's short rotary factors, and the answer outgrows them.
CROSSING: Conversations = {
    "crossing": [message("user", "Compare the first picture with the second. Which one is wider?")]
}


@dataclass
class Fixture:
    write_checkpoint: Callable[[Path, int], None]
    seed: int
    conversations: Conversations
    # None is for transformers' cached decoding.
    oracle: Callable[[Path], UncachedOracle] | None = None
    # Further cases: `one_image` again, with these options.
    variants: dict[str, Options] = field(default_factory=dict)
    max_new_tokens: int = 8
    # An InternVL conversation template with no checkpoint of its own, to record prompts for.
    other_template: str | None = None

    def answers(self, folder: Path) -> Iterator[Answer]:
        if self.oracle is None:
            cached = Oracle(folder)
            for name, turns in self.conversations.items():
                yield cached.answer(name, turns, self.max_new_tokens)
            return
        oracle = self.oracle(folder)
        for name, turns in self.conversations.items():
            yield oracle.answer(name, turns, self.max_new_tokens, {})
        for name, options in self.variants.items():
            yield oracle.answer(name, ONE_IMAGE, self.max_new_tokens, options)


# The seeds give varied answers with clear greedy choices. With them, one idefics3 answer ends on a
# stop token, and a padding row of llama has the highest logit once.
CHECKPOINTS = {
    "idefics3": Fixture(write_idefics3, 252, EVERY_KIND, max_new_tokens=12),
    "llama": Fixture(write_llama, 202, TEXT_ONLY, max_new_tokens=12),
    "mistral": Fixture(write_mistral, 160, TEXT_ONLY, max_new_tokens=12),
    "qwen2": Fixture(write_qwen2, 0, TEXT_ONLY, DecoderOracle),
    "phi3": Fixture(write_phi3, 1, TEXT_ONLY | CROSSING, DecoderOracle),
    "qwen2_vl": Fixture(
        write_qwen2_vl,
        69,
        EVERY_KIND | SMALL_IMAGE | LATER_TURN,
        QwenVlOracle,
        FEW_TOKENS,
    ),
    "qwen2_vl_resaved": Fixture(
        write_qwen2_vl_resaved,
        0,
        {"text": TEXT_ONLY["text"], "one_image": ONE_IMAGE},
        QwenVlOracle,
    ),
    "qwen2_5_vl": Fixture(write_qwen2_5_vl, 84, EVERY_KIND | LATER_TURN, QwenVlOracle, FEW_TOKENS),
    "qwen3_vl": Fixture(write_qwen3_vl, 129, EVERY_KIND | LATER_TURN, QwenVlOracle, FEW_TOKENS),
    "gemma3": Fixture(write_gemma3, 83, EVERY_KIND | LATER_TURN, WholeOracle),
    "gemma3_text": Fixture(write_gemma3_text, 6, TEXT_ONLY, DecoderOracle),
    "llava": Fixture(write_llava, 16, EVERY_KIND | TALL_IMAGE, WholeOracle),
    "llava_next": Fixture(
        write_llava_next, 57, EVERY_KIND | SMALL_IMAGE | TALL_IMAGE, LlavaNextOracle
    ),
    "smolvlm": Fixture(write_smolvlm2, 2, EVERY_KIND, WholeOracle),
    "internvl_qwen2": Fixture(
        write_internvl_qwen2,
        44,
        EVERY_KIND,
        InternVlChatOracle,
        {"few_tokens": {"max_image_tokens": 27}, "one_view": {"max_image_tokens": 9}},
        other_template="internvl2_5",
    ),
    "internvl_internlm2": Fixture(write_internvl_internlm2, 15, EVERY_KIND, InternVlChatOracle),
    "internvl_phi3": Fixture(write_internvl_phi3, 30, EVERY_KIND, InternVlChatOracle),
    "internvl_native": Fixture(write_internvl_native, 3, EVERY_KIND, NativeInternVlOracle),
    "minicpmv": Fixture(
        write_minicpmv,
        3,
        EVERY_KIND | SMALL_IMAGE,
        MiniCpmVOracle,
        {
            "no_slices": {"max_slice_nums": 1},
            "no_image_id": {"max_slice_nums": 4, "use_image_id": False},
        },
    ),
    "nvlm_d": Fixture(
        write_nvlm_d, 4, EVERY_KIND, NvlmOracle, {"one_view": {"max_image_tokens": 9}}
    ),
}


def write_fixture(name: str) -> None:
    fixture, folder = CHECKPOINTS[name], FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    fixture.write_checkpoint(folder, fixture.seed)
    answers = list(fixture.answers(folder))
    if any(gap < CLEAR_GAP for answer in answers for gap in answer.case["gaps"]):
        raise ValueError(f"a greedy choice of {name} is a near tie: try --find-seeds")
    write_cases(folder / "expected.json", (answer.case for answer in answers))
    tensors = {
        f"{answer.case['name']}.{kind}": tensor.contiguous()
        for answer in answers
        for kind, tensor in answer.tensors.items()
    }
    save_file(tensors, folder / "expected.safetensors")
    if fixture.other_template:
        write_prompts(folder, fixture.other_template, fixture.conversations)


def find_seed(fixture: Fixture) -> int:
    """The first seed whose answers are all varied, clear and of full length."""

    def is_good(answer: Answer) -> bool:
        case = answer.case
        varied = len(set(case["token_ids"])) > fixture.max_new_tokens // 2
        return varied and case["stop_token_id"] is None and min(case["gaps"]) >= CLEAR_GAP

    def suits(seed: int) -> bool:
        with TemporaryDirectory() as folder:
            fixture.write_checkpoint(Path(folder), seed)
            try:
                return all(map(is_good, fixture.answers(Path(folder))))
            except ValueError as refusal:
                # A random answer may hold the image token, for which there are no features.
                if "image tokens do not match" not in str(refusal):
                    raise
                return False

    return next(filter(suits, itertools.count()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKPOINTS, default=list(CHECKPOINTS))
    parser.add_argument("--find-seeds", action="store_true", help="print seeds, and write nothing")
    args = parser.parse_args()
    # Sums then come out the same whatever the number of cores.
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    for name in args.only:
        if args.find_seeds:
            print(name, find_seed(CHECKPOINTS[name]), flush=True)
        else:
            write_fixture(name)


if __name__ == "__main__":
    main()
