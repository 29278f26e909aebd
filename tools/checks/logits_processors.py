"""Has a real model answer through each logits processor, and validates every answer.

One processor serves all the calls for its constraint. With `--gguf FILE`, the engine is
llama-cpp-python; otherwise it is transformers, with SmolLM2-135M-Instruct.
Needs that engine, Pydantic and `pip install ./bindings/python`.
"""

import argparse
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Literal

import ocelli
import pydantic

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# More than the longest valid answer, so that one which is cut short is a fault.
MAX_NEW_TOKENS = 100
PHONE = r"\d{3}-\d{4}"
COLOURS = ["red", "green", "dark green"]


class Pet(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, extra="forbid")

    name: str = pydantic.Field(max_length=10)
    kind: Literal["cat", "dog"]
    age: int = pydantic.Field(ge=0, le=30)


def is_pet(text: str) -> bool:
    try:
        Pet.model_validate_json(text)
    except pydantic.ValidationError:
        return False
    return True


# A question, a constraint, and a judge that does not use ocelli.
TASKS: list[tuple[str, dict[str, Any], Callable[[str], object]]] = [
    ("Describe Rex, a dog of 4, in JSON.", {"schema": Pet}, is_pet),
    ("Call 555-0199 or 555-01. Which number?", {"regex": PHONE}, re.compile(PHONE).fullmatch),
    ("What colour is grass?", {"choice": COLOURS}, COLOURS.__contains__),
]

# The task's place, the way of decoding, the text, and whether it ended at a stop token.
Answers = Iterator[tuple[int, str, str, bool]]


def from_transformers() -> Answers:
    import torch
    import transformers
    from ocelli.transformers import LogitsProcessor

    torch.manual_seed(1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    # Many checkpoints have more logits than tokens.
    model.resize_token_embeddings(len(tokenizer) + 64, mean_resizing=False)
    # Its drafts are often wrong, so that tokens are taken back.
    draft = transformers.AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32, num_hidden_layers=2
    )
    draft.resize_token_embeddings(len(tokenizer) + 64, mean_resizing=False)
    draft.generation_config.update(num_assistant_tokens=3, assistant_confidence_threshold=0)
    vocabulary = ocelli.Vocabulary.from_tokenizer(tokenizer)
    ways: dict[str, dict[str, Any]] = {
        "greedy": {},
        "sampled batch": {"do_sample": True, "temperature": 1.5, "num_return_sequences": 2},
        "beams": {"num_beams": 3, "num_return_sequences": 2},
        "assisted": {"assistant_model": draft},
        "prompt lookup": {"prompt_lookup_num_tokens": 4},
    }
    for task, (question, constraint, _) in enumerate(TASKS):
        processor = LogitsProcessor(vocabulary, **constraint)
        for way, settings in ways.items():
            questions = [question, "Well?"] if "batch" in way else [question]
            inputs = tokenizer.apply_chat_template(
                [[{"role": "user", "content": each}] for each in questions],
                add_generation_prompt=True,
                padding=True,
                return_dict=True,
                return_tensors="pt",
            )
            rows = model.generate(
                **inputs, logits_processor=[processor], max_new_tokens=MAX_NEW_TOKENS, **settings
            )
            for row in rows[:, inputs["input_ids"].shape[1] :].tolist():
                text = tokenizer.decode(row, skip_special_tokens=True)
                yield task, way, text, tokenizer.eos_token_id in row


def from_llama_cpp(file: str) -> Answers:
    import llama_cpp
    from ocelli.llama_cpp import LogitsProcessor

    llama = llama_cpp.Llama(file, verbose=False)
    for task, (question, constraint, _) in enumerate(TASKS):
        processor = LogitsProcessor(llama, **constraint)
        for seed, temperature in enumerate([0, 0, 1.5, 1.5, 1.5, 1.5]):
            (choice,) = llama.create_chat_completion(
                [{"role": "user", "content": "Well?" if seed % 3 == 2 else question}],
                logits_processor=llama_cpp.LogitsProcessorList([processor]),
                temperature=temperature,
                seed=seed,
                max_tokens=MAX_NEW_TOKENS,
            )["choices"]
            way = "sampled" if temperature else "greedy"
            yield task, way, choice["message"]["content"], choice["finish_reason"] == "stop"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gguf", metavar="FILE")
    file = parser.parse_args().gguf
    counts: Counter[str] = Counter()
    greedy: dict[int, str] = {}
    for task, way, text, has_ended in from_llama_cpp(file) if file else from_transformers():
        verdict = "valid" if has_ended and TASKS[task][2](text) else "invalid"
        # Drafts must not change a greedy answer.
        is_greedy = way in ("greedy", "assisted", "prompt lookup")
        if is_greedy and greedy.setdefault(task, text) != text:
            verdict = "not the greedy answer"
        counts[verdict] += 1
        print(f"{way}: {verdict}: {json.dumps(text)}", flush=True)
    print(dict(counts))
    sys.exit(set(counts) != {"valid"})


if __name__ == "__main__":
    main()
