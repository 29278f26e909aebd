"""Samples constrained answers from a real model, and validates each one that says `stop`.

With `--engine transformers` the logits are PyTorch's, and only the sampler is ocelli's.
Needs requirements-checks.txt and `cargo build`.
"""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import c_library
import validators
from c_library import State

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_NEW_TOKENS = 40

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

# From a prompt and options to the text and the finish reason.
Asker = Callable[[str, dict[str, Any]], tuple[str, str]]


def through_the_pipeline(backend: str) -> Asker:
    model = c_library.Model(MODEL, {"backend": backend, "threads": 1})

    def ask(prompt: str, options: dict[str, Any]) -> tuple[str, str]:
        answer = model.ask([prompt], {**options, "max_new_tokens": MAX_NEW_TOKENS})
        return answer["text"], answer["finish_reason"]

    return ask


def through_the_sampler() -> Asker:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokens = c_library.vocabulary(tokenizer.backend_tokenizer.to_str(), [tokenizer.eos_token_id])

    @torch.inference_mode()
    def ask(prompt: str, options: dict[str, Any]) -> tuple[str, str]:
        turn = {"role": "user", "content": prompt}
        new = tokenizer.apply_chat_template([turn], add_generation_prompt=True, return_dict=False)
        sampler, cache = c_library.Sampler(tokens, options, new), None
        answer: list[int] = []
        while sampler.state() != State.COMPLETE and len(answer) < MAX_NEW_TOKENS:
            output = model(input_ids=torch.tensor([new]), cache=cache, use_cache=True)
            logits, cache = output.logits[0, -1].contiguous(), output.cache
            new = [sampler.sample(logits.data_ptr(), len(logits))]
            sampler.accept(new[0])
            for token in sampler.forced_tokens():
                sampler.accept(token)
                new.append(token)
            answer += new
        text = tokenizer.decode(
            answer, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return text, "stop" if sampler.state() == State.COMPLETE else "length"

    return ask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["onnx", "openvino", "transformers"], default="onnx")
    parser.add_argument("--answers", type=int, default=200)
    arguments = parser.parse_args()
    engine = arguments.engine
    ask = through_the_sampler() if engine == "transformers" else through_the_pipeline(engine)

    tasks = validators.assorted()
    counts: Counter[str] = Counter()
    for seed in range(arguments.answers):
        prompt, constraint = tasks[seed % len(tasks)]
        temperature = random.Random(seed).choice([0.7, 1.0, 1.3])
        options = {"seed": seed, "temperature": temperature, **PRESSURES[seed % len(PRESSURES)]}
        text, reason = ask(prompt, options | constraint)
        if reason == "stop":
            reason = "valid" if validators.is_valid(constraint, text) else "invalid"
        counts[reason] += 1
        print(seed, *constraint, reason, repr(text), flush=True)
    print({name: counts[name] for name in ("valid", "invalid", "length")})
    sys.exit(counts["invalid"] > 0 or counts["valid"] == 0)


if __name__ == "__main__":
    main()
