"""Records what transformers' logits processors make of fixed logits.

Needs torch 2.16.0 and transformers 5.27.1.
"""

import json
import random
from typing import Any

import torch
import transformers

from tools.repository import REFERENCES

WIDTH = 48
PROMPT = [3, 7, 7, 11, 20, 21, 22, 40]
# Accepted before the logits are judged. It ends as the prompt starts, so n-grams span both.
ANSWER = [5, 9, 5, 7, 30, 5, 3, 7]
STOP_IDS = [2, 13, 19]
NEUTRAL: dict[str, Any] = {
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
}
CHANGES: list[dict[str, Any]] = [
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
    {"no_repeat_ngram_size": 1},
    {"no_repeat_ngram_size": 2},
    {"no_repeat_ngram_size": 3},
    {"no_repeat_ngram_size": 17},
    {"min_new_tokens": len(ANSWER)},
    {"min_new_tokens": len(ANSWER) + 1},
    {"logit_bias": {1: 4.5, 7: -2.0, 8: -100.0}},
    {"presence_penalty": 1.5},
    {"frequency_penalty": 0.7},
    {"presence_penalty": -0.5, "frequency_penalty": 2.0, "temperature": 0.5},
    {"logit_bias": {5: 6.0}, "repetition_penalty": 1.4, "frequency_penalty": 0.3, "top_k": 30},
    {"no_repeat_ngram_size": 2, "min_new_tokens": 20, "top_p": 0.9},
]


def make_logits() -> dict[str, list[float]]:
    generator = random.Random(1)
    return {
        "peaked": [round(generator.gauss(0, 3), 3) for _ in range(WIDTH)],
        "flat": [round(generator.gauss(-5, 0.4), 4) for _ in range(WIDTH)],
        "tied": [float(generator.randrange(-3, 4)) for _ in range(WIDTH)],
    }


def processors(settings: dict[str, Any]) -> list[Any]:
    """Lets `generate`'s own code choose the processors and their order."""
    own = dict(settings)
    presence, frequency = own.pop("presence_penalty", 0), own.pop("frequency_penalty", 0)
    bias = {(token,): value for token, value in own.pop("logit_bias", {}).items()}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=0, n_embd=12))
    config = transformers.GenerationConfig(
        do_sample=True, num_beams=1, sequence_bias=bias or None, eos_token_id=STOP_IDS, **own
    )
    model._prepare_special_tokens(config, device="cpu")

    def openai_penalties(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        counts = torch.tensor(ANSWER).bincount(minlength=WIDTH)
        return scores - counts * frequency - (counts > 0) * presence

    return list(
        model._get_logits_processor(
            config,
            input_ids_seq_length=len(PROMPT),
            logits_processor=[openai_penalties],
            device="cpu",
        )
    )


def probabilities(logits: list[float], settings: dict[str, Any]) -> dict[int, float]:
    scores = torch.tensor([logits])
    for processor in processors(settings):
        scores = processor(torch.tensor([PROMPT + ANSWER]), scores)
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
        "answer": ANSWER,
        "stop_ids": STOP_IDS,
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
