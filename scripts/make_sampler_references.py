"""Records what transformers' logits processors make of fixed logits.

Needs torch 2.16.0 and transformers 5.27.1.
"""

import json
import random

import torch
import transformers

from repository import REFERENCES

WIDTH = 48
PROMPT = [3, 7, 7, 11, 20, 21, 22, 40]
NEUTRAL = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}
CHANGES: list[dict[str, float]] = [
    {},
    {"temperature": 0.3},
    {"temperature": 2.5},
    {"top_k": 1},
    {"top_k": 5},
    {"top_k": 1000},
    {"top_p": 0.0},
    {"top_p": 0.5},
    {"top_p": 0.95},
    {"min_p": 0.1},
    {"min_p": 1.0},
    {"repetition_penalty": 1.8},
    {"repetition_penalty": 0.6},
    {"top_k": 8, "top_p": 0.7},
    {"top_p": 0.8, "min_p": 0.2},
    {"temperature": 1.7, "top_k": 20, "top_p": 0.9, "min_p": 0.05, "repetition_penalty": 1.3},
]


def make_logits() -> dict[str, list[float]]:
    generator = random.Random(1)
    return {
        "peaked": [round(generator.gauss(0, 3), 3) for _ in range(WIDTH)],
        "flat": [round(generator.gauss(-5, 0.4), 4) for _ in range(WIDTH)],
        "tied": [float(generator.randrange(-3, 4)) for _ in range(WIDTH)],
    }


def processors(settings: dict[str, float]) -> list[transformers.LogitsProcessor]:
    """Lets `generate`'s own code choose the processors and their order."""
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=0, n_embd=12))
    config = transformers.GenerationConfig(do_sample=True, num_beams=1, **settings)
    return list(model._get_logits_processor(config, input_ids_seq_length=len(PROMPT)))


def probabilities(logits: list[float], settings: dict[str, float]) -> dict[int, float]:
    scores = torch.tensor([logits])
    for processor in processors(settings):
        scores = processor(torch.tensor([PROMPT]), scores)
    shares = scores[0].double().softmax(-1).tolist()
    return {token: float(f"{share:.6g}") for token, share in enumerate(shares) if share > 0}


def main() -> None:
    rows = make_logits()
    cases = [
        {"logits": name, **NEUTRAL, **change, "expected": probabilities(row, NEUTRAL | change)}
        for name, row in rows.items()
        for change in CHANGES
        # Which of several equal tokens top-p keeps is up to the sort, even within transformers.
        if name != "tied" or "top_p" not in change
    ]
    logprobs = {
        name: [round(value, 6) for value in torch.tensor(row).log_softmax(-1).tolist()]
        for name, row in rows.items()
    }
    header = {
        "transformers": transformers.__version__,
        "prompt": PROMPT,
        "logits": rows,
        "logprobs": logprobs,
    }
    fields = "".join(f' "{name}": {json.dumps(value)},\n' for name, value in header.items())
    lines = ",\n".join(f"  {json.dumps(case)}" for case in cases)
    REFERENCES.mkdir(parents=True, exist_ok=True)
    (REFERENCES / "logits-processors.json").write_text(
        f'{{\n{fields} "cases": [\n{lines}\n ]\n}}\n'
    )


if __name__ == "__main__":
    main()
