"""gguf_loss.py CHECKPOINT LLAMA_LOGITS GGUF...: prints each file's KL from f32 in llama.cpp.

A picture's features are transformers' own, so llama.cpp loses nothing by its tower or its resizing.
Needs llama.cpp's gguf-py on the path.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy
import torch
import transformers
from gguf import GGUFReader, dequantize
from PIL import Image

from processes import ROOT

# As in src/tests/published/precision.rs, which measures ocelli's.
ANSWER_TOKENS = 64
QUESTIONS = [
    "Explain how a rainbow forms.",
    "Write a Python function that reverses a list.",
    "Give me three tips for a job interview.",
    "Who was Marie Curie?",
    "Write a short poem about the sea.",
]
PICTURES = ["examples/receipt.png", "tests/pictures/landscape.jpg", "tests/pictures/window.png"]
DESCRIBE = "Describe this image in detail."


@dataclass
class Exact:
    prompt: torch.Tensor
    # The rows of the prompt that a picture fills, and what with.
    slots: torch.Tensor
    features: torch.Tensor
    answer: list[int]
    logits: torch.Tensor


def answer(model: Any, decoder: Any, inputs: Any) -> Exact:
    fed: list[torch.Tensor | None] = []
    with decoder.register_forward_pre_hook(
        lambda _module, _args, named: fed.append(named.get("inputs_embeds")), with_kwargs=True
    ):
        output = model.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=ANSWER_TOKENS,
            output_logits=True,
            return_dict_in_generate=True,
        )
    prompt = inputs["input_ids"][0]
    slots = prompt == getattr(model.config, "image_token_id", -1)
    features = torch.empty(0, decoder.config.hidden_size) if fed[0] is None else fed[0][0, slots]
    ids = output.sequences[0, len(prompt) :].tolist()
    # ocelli's answers leave out their stop token.
    if ids[-1] in numpy.atleast_1d(model.generation_config.eos_token_id):
        ids.pop()
    return Exact(prompt, slots, features, ids, torch.cat(output.logits)[: len(ids)])


def about_text(checkpoint: str) -> Iterator[Exact]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    for question in QUESTIONS:
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )
        yield answer(model, model.model, inputs)


def about_pictures(checkpoint: str) -> Iterator[Exact]:
    processor = transformers.AutoProcessor.from_pretrained(checkpoint, backend="pil")
    loader = transformers.AutoModelForImageTextToText
    model = loader.from_pretrained(checkpoint, dtype=torch.float32)
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": DESCRIBE}]}
    text = processor.apply_chat_template([turn], add_generation_prompt=True)
    for path in PICTURES:
        picture = Image.open(ROOT / path).convert("RGB")
        inputs = processor(text=text, images=[picture], return_tensors="pt")
        yield answer(model, model.model.text_model, inputs)


def divergences(program: str, gguf: str, table: torch.Tensor, exact: Exact) -> list[float]:
    embeddings = table[exact.prompt]
    embeddings[exact.slots] = exact.features
    with TemporaryDirectory() as folder:
        prompt, out = Path(folder, "prompt"), Path(folder, "logits")
        embeddings.numpy().tofile(prompt)
        subprocess.run([program, gguf, out, prompt, *map(str, exact.answer)], check=True)
        theirs = torch.from_numpy(numpy.fromfile(out, numpy.float32)).reshape(exact.logits.shape)
    p, q = (logits.double().log_softmax(-1) for logits in (exact.logits, theirs))
    return (p.exp() * (p - q)).sum(-1).tolist()


def loss(program: str, gguf: str, answers: list[Exact]) -> dict[str, float]:
    tensors = GGUFReader(gguf).tensors
    stored = next(tensor for tensor in tensors if tensor.name == "token_embd.weight")
    table = torch.from_numpy(dequantize(stored.data, stored.tensor_type))
    each = [kl for exact in answers for kl in divergences(program, gguf, table, exact)]
    return {
        "kl": sum(each) / len(each),
        "kl_tokens": len(each),
        "weight_bytes": sum(int(tensor.n_bytes) for tensor in tensors),
    }


def main() -> None:
    checkpoint, program, *files = sys.argv[1:]
    sees = hasattr(transformers.AutoConfig.from_pretrained(checkpoint), "vision_config")
    answers = list(about_pictures(checkpoint) if sees else about_text(checkpoint))
    print(json.dumps([loss(program, file, answers) for file in files]))


if __name__ == "__main__":
    main()
