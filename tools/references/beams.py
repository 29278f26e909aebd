"""Records in tests/references what transformers' beam search finds.

Needs tools/requirements/oracle.txt, and downloads the models that are not cached.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download

from tools.cases import Message, message, read_cases, write_cases
from tools.oracles.generate import Oracle
from tools.repository import FIXTURES, PICTURES, REFERENCES

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"

Record = dict[str, Any]


def search(model: Any, inputs: Any, stop_ids: set[int], known_ids: int, options: Record) -> Record:
    settings = {name: value for name, value in options.items() if name != "max_image_tokens"}
    stop_ids = stop_ids | set(settings.pop("stop_token_ids", []))
    # An embedding table may be padded with rows that no token stands for.
    padding = list(range(known_ids, model.config.get_text_config().vocab_size))
    output = model.generate(
        **inputs,
        **settings,
        do_sample=False,
        eos_token_id=sorted(stop_ids),
        suppress_tokens=padding or None,
        # With a cache, keys from before LongRoPE's switch would keep their old frequencies.
        use_cache=model.config.model_type != "phi3",
        output_scores=True,
        return_dict_in_generate=True,
    )
    prompt = inputs["input_ids"][0].tolist()
    sequences = []
    for row, score in zip(output.sequences.tolist(), output.sequences_scores, strict=True):
        ids = row[len(prompt) :]
        end = next((at for at, token in enumerate(ids) if token in stop_ids), None)
        stop = None if end is None else ids[end]
        sequences.append({"token_ids": ids[:end], "stop_token_id": stop, "score": float(score)})
    return {"options": options, "prompt_token_ids": prompt, "sequences": sequences}


def ask(oracle: Oracle, messages: list[Message], options: Record) -> Record:
    known_ids = oracle.published_tokenizer.get_vocab_size()
    found = search(oracle.model, oracle.encode(messages), oracle.stop_ids, known_ids, options)
    return {"messages": messages, **found}


def beams(count: int, tokens: int, **others: object) -> Record:
    return {"num_beams": count, "num_return_sequences": count, "max_new_tokens": tokens, **others}


def tiny_cases() -> Iterator[Record]:
    oracle, case = Oracle(FIXTURES / "llama"), read_cases(FIXTURES / "llama/expected.json")[0]
    # Random weights seldom reach their own stop tokens.
    stops = list(range(40, 400, 9))
    for options in [
        beams(4, 12),
        beams(3, 24, stop_token_ids=stops),
        beams(3, 24, stop_token_ids=stops, length_penalty=0.0),
        beams(5, 24, stop_token_ids=stops, length_penalty=2.0, num_return_sequences=2),
        beams(3, 24, stop_token_ids=stops, length_penalty=-1.0, min_new_tokens=5),
        beams(2, 24, repetition_penalty=1.5, no_repeat_ngram_size=2),
    ]:
        yield {"model": "llama", **ask(oracle, case["messages"], options)}

    question = [message("user", PICTURES / "sign.png", "What is it?")]
    yield {"model": "idefics3", **ask(Oracle(FIXTURES / "idefics3"), question, beams(3, 8))}

    folder = FIXTURES / "phi3"
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for case in read_cases(folder / "expected.json"):
        inputs = {"input_ids": torch.tensor([case["prompt_token_ids"]])}
        stop_ids = set(model.generation_config.eos_token_id)
        found = search(model, inputs, stop_ids, model.config.vocab_size, beams(3, 20))
        yield {"model": "phi3", "messages": case["messages"], **found}


def real_oracle(name: str) -> Oracle:
    return Oracle(
        Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    )


def real_cases() -> Iterator[Record]:
    oracle = real_oracle(SMOLLM2)
    for question, options in [
        ("What is the capital of France?", beams(4, 16)),
        ("Name one fruit.", beams(3, 16, length_penalty=0.0, no_repeat_ngram_size=3)),
    ]:
        yield {"model": SMOLLM2, **ask(oracle, [message("user", question)], options)}

    oracle = real_oracle(SMOLVLM)
    # What `max_image_tokens` 64 stands for: a picture scaled to fit one tile.
    oracle.processor.image_processor.size = {"longest_edge": 512}
    messages = [message("user", PICTURES / "sign.png", "What does the sign say?")]
    yield {"model": SMOLVLM, **ask(oracle, messages, beams(3, 12, max_image_tokens=64))}


def main() -> None:
    write_cases(REFERENCES / "beams-tiny.json", tiny_cases())
    write_cases(REFERENCES / "beams-real.json", real_cases())


if __name__ == "__main__":
    main()
