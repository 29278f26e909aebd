"""Drives the sampler with random logits on Qwen2's and Mistral's real vocabularies.

The logits are wider than the vocabulary, as wide, and narrower. The tokenizer decodes each output,
and an independent validator judges it.
Needs tools/requirements/checks.txt and `pip install ./bindings/python`.
"""

import sys
from collections import Counter

import numpy
import ocelli

from tools.checks import validators
from tools.vocabularies import real as real_vocabularies

ROUNDS = 12
MOST_TOKENS = 80
# Favoured, because a random walk seldom closes what it has opened.
CLOSERS = '"}])'


def check(name: str, constraints: list[validators.Constraint]) -> Counter[str]:
    tokenizer = real_vocabularies.load(name)
    tokens = ocelli.Vocabulary.from_tokenizer(tokenizer)
    favourites = [*tokenizer.convert_tokens_to_ids(list(CLOSERS)), tokenizer.eos_token_id]
    chance = numpy.random.default_rng(1)
    counts: Counter[str] = Counter()
    for seed, constraint in enumerate(constraints * ROUNDS):
        sampler = ocelli.Sampler(tokens, seed=seed, top_p=0.95, **constraint)
        width = len(tokenizer) + [64, 0, -5][seed // len(constraints) % 3]
        output: list[int] = []
        while sampler.state != "complete" and len(output) < MOST_TOKENS:
            logits = chance.random(width, dtype=numpy.float32)
            logits[favourites] += len(output) / 3
            logits[len(tokenizer) :] = 100
            output.append(sampler.sample(logits))
            sampler.accept(output[-1])
        text = tokenizer.decode(output, skip_special_tokens=True)
        if sampler.state != "complete":
            counts["unfinished"] += 1
        elif validators.is_valid(constraint, text):
            counts["valid"] += 1
        else:
            counts["invalid"] += 1
            print(f"invalid under {constraint}: {text!r}")
    return counts


def main() -> None:
    constraints = [constraint for _, constraint in validators.assorted()]
    results = {name: check(name, constraints) for name in real_vocabularies.CLASSES}
    print({name: dict(counts) for name, counts in results.items()})
    sys.exit(any(counts["invalid"] or not counts["valid"] for counts in results.values()))


if __name__ == "__main__":
    main()
