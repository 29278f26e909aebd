"""gguf_loss.py CHECKPOINT GGUF LLAMA_LOGITS: prints a GGUF file's KL from f32, and its size.

Needs llama.cpp's gguf-py on the path.
"""

import json
import subprocess
import sys
import tempfile

import numpy
import torch
from gguf import GGUFReader
from transformers import AutoModelForCausalLM, AutoTokenizer

# As in src/tests/published/precision.rs, which measures ocelli's.
ANSWER_TOKENS = 64
QUESTIONS = [
    "Explain how a rainbow forms.",
    "Write a Python function that reverses a list.",
    "Give me three tips for a job interview.",
    "Who was Marie Curie?",
    "Write a short poem about the sea.",
]


def llama_logits(program: str, gguf: str, prompt_length: int, ids: list[int]) -> torch.Tensor:
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run([program, gguf, out.name, str(prompt_length), *map(str, ids)], check=True)
        logits = numpy.fromfile(out.name, numpy.float32)
    return torch.from_numpy(logits).reshape(len(ids) - prompt_length, -1)


def main() -> None:
    checkpoint, gguf, program = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    divergences = []
    for question in QUESTIONS:
        prompt = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )
        exact = model.generate(
            **prompt,
            do_sample=False,
            max_new_tokens=ANSWER_TOKENS,
            output_logits=True,
            return_dict_in_generate=True,
        )
        length, ids = prompt["input_ids"].shape[1], exact.sequences[0].tolist()
        both = (torch.cat(exact.logits), llama_logits(program, gguf, length, ids))
        p, q = (logits.double().log_softmax(-1) for logits in both)
        divergences += (p.exp() * (p - q)).sum(-1).tolist()
    loss = {
        "kl": sum(divergences) / len(divergences),
        "kl_tokens": len(divergences),
        "weight_bytes": sum(int(tensor.n_bytes) for tensor in GGUFReader(gguf).tensors),
    }
    print(json.dumps(loss))


if __name__ == "__main__":
    main()
