"""Records in tests/references what transformers answers about a drawn clip with SmolVLM2-256M.

Needs tools/requirements/oracle.txt, and downloads the model if it is not cached.
"""

from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download

from tools.cases import Message, message, write_cases
from tools.fixtures.videos.animations import ROLLING
from tools.fixtures.videos.oracles import open_clips, process
from tools.oracles.generate import Oracle
from tools.repository import REFERENCES

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
MAX_NEW_TOKENS = 24


class ClipOracle(Oracle):
    def encode(self, messages: list[Message]) -> Any:
        inputs = process(self.processor, messages, open_clips(messages))
        inputs.pop("video_metadata", None)
        return inputs

    def _views(self, messages: list[Message]) -> torch.Tensor:
        return torch.empty(0)


def main() -> None:
    folder = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    question = [message("user", ROLLING, "Describe this video in detail.")]
    case = ClipOracle(Path(folder)).answer("rolling", question, MAX_NEW_TOKENS).case
    write_cases(REFERENCES / "smolvlm2-256m-clip.json", [{"model": MODEL, **case}])


if __name__ == "__main__":
    main()
