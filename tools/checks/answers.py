"""Samples constrained answers from a real model, and validates each one that says `stop`.

Formats are checked and arithmetic is exact. The one exception is that the pipeline may leave a time
without a zone; such answers are counted apart, as are those that fail as an invalid answer.
With `--engine transformers` the logits are PyTorch's, and only the sampler is ocelli's.
Needs tools/requirements/checks.txt and `pip install ./bindings/python`.
"""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

import ocelli

from tools.checks import validators
from tools.checks.outputs import streamed_answer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_NEW_TOKENS = 64
# The run gives up after this many tries for each answer that should say `stop`.
MOST_TRIES = 3

# Options that pull against a constraint.
PRESSURES: list[dict[str, object]] = [
    {},
    {"top_k": 0, "top_p": 0.9},
    {"min_p": 0.05, "repetition_penalty": 1.3},
    {"presence_penalty": 1.0, "frequency_penalty": 1.0},
    {"no_repeat_ngram_size": 2},
    {"min_new_tokens": 12},
    {"logit_bias": {"2": 50}},
    {"ignore_eos": True},
]

# From a prompt and options to the result's `text`, `finish_reason` and `warnings`.
Asker = Callable[[str, dict[str, Any]], dict[str, Any]]


def through_the_pipeline(backend: Literal["onnx", "openvino"]) -> Asker:
    model = ocelli.Model(MODEL, backend=backend, threads=1)

    def ask(prompt: str, options: dict[str, Any]) -> dict[str, Any]:
        return streamed_answer(model, prompt, {**options, "max_new_tokens": MAX_NEW_TOKENS})

    return ask


def through_the_sampler() -> Asker:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokens = ocelli.Vocabulary.from_tokenizer(tokenizer)

    @torch.inference_mode()
    def ask(prompt: str, options: dict[str, Any]) -> dict[str, Any]:
        turn = {"role": "user", "content": prompt}
        new = tokenizer.apply_chat_template([turn], add_generation_prompt=True, return_dict=False)
        sampler, cache = ocelli.Sampler(tokens, new, **options), None
        answer: list[int] = []
        while sampler.state != "complete" and len(answer) < MAX_NEW_TOKENS:
            output = model(input_ids=torch.tensor([new]), cache=cache, use_cache=True)
            logits, cache = output.logits[0, -1], output.cache
            new = [sampler.sample(logits)]
            sampler.accept(new[0])
            for token in sampler.forced_tokens():
                sampler.accept(token)
                new.append(token)
            answer += new
        text = tokenizer.decode(
            answer, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        reason = "stop" if sampler.state == "complete" else "length"
        return {"text": text, "finish_reason": reason, "warnings": []}

    return ask


def verdict(constraint: validators.Constraint, text: str, converts: bool) -> str:
    if validators.is_valid(constraint, text):
        return "valid"
    if converts and validators.is_valid(constraint, text, needs_zone=False):
        return "valid but for a zone"
    return "invalid"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["onnx", "openvino", "transformers"], default="onnx")
    parser.add_argument("--answers", type=int, default=500, help="how many must say stop")
    arguments = parser.parse_args()
    engine = arguments.engine
    ask = through_the_sampler() if engine == "transformers" else through_the_pipeline(engine)

    tasks = validators.assorted() + validators.printed()
    counts: Counter[str] = Counter()
    warnings: Counter[str] = Counter()
    for seed in range(MOST_TRIES * arguments.answers):
        if counts["stop"] == arguments.answers:
            break
        turn, task = divmod(seed, len(tasks))
        prompt, constraint = tasks[task]
        temperature = random.Random(seed).choice([0.7, 1.0, 1.3])
        pressure = PRESSURES[(turn + task) % len(PRESSURES)]
        try:
            answer = ask(prompt, {"seed": seed, "temperature": temperature} | pressure | constraint)
        except ocelli.OcelliError as error:
            outcome = "invalid answer errors" if error.kind == "invalid_answer" else "other errors"
            counts[outcome] += 1
            print(seed, *constraint, f"error {error.kind}: {error}", flush=True)
            continue
        text, outcome = answer["text"], answer["finish_reason"]
        counts[outcome] += 1
        if outcome == "stop":
            outcome = verdict(constraint, text, converts=engine != "transformers")
            counts[outcome] += 1
        print(seed, *constraint, outcome, repr(text), flush=True)
        for warning in answer["warnings"]:
            warnings[warning["code"]] += 1
            print(f"  {warning['code']} at {warning['path']!r}: {warning['message']}")
    names = ["stop", "valid", "valid but for a zone", "invalid", "length"]
    print({name: counts[name] for name in [*names, "invalid answer errors", "other errors"]})
    print("warnings:", dict(warnings.most_common()))
    sys.exit(counts["invalid"] + counts["other errors"] > 0 or counts["stop"] < arguments.answers)


if __name__ == "__main__":
    main()
