"""Judges schemas' instances through the C sampler, and compiles them with llguidance too.

Each line of FILE has a `name`, a `schema`, and `tests` with `valid` and `data`.
Needs requirements-checks.txt and `cargo build`.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

import llguidance

import c_library
import real_vocabularies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--vocabulary", choices=real_vocabularies.CLASSES, default="qwen")
    arguments = parser.parse_args()
    tokenizer = real_vocabularies.load(arguments.vocabulary)
    tokens = c_library.vocabulary(tokenizer.backend_tokenizer.to_str(), [tokenizer.eos_token_id])

    counts: Counter[str] = Counter()
    faults = []
    for line in arguments.file.read_text(encoding="utf-8").splitlines():
        sample = json.loads(line)
        name, schema = sample["name"], sample["schema"]
        grammar = json.dumps({"grammars": [{"json_schema": schema}]})
        compiles = not llguidance.LLMatcher.validate_grammar(grammar)
        counts.update({"schemas": 1, "compiled by llguidance": int(compiles)})
        try:
            sampler = c_library.Sampler(tokens, {"json_schema": schema})
        except c_library.OcelliError as error:
            print(f"refused {name}: {error}")
            if compiles:
                faults.append(f"llguidance compiles {name}")
            continue
        counts["compiled by ocelli"] += 1
        for instance in sample["tests"]:
            counts["valid instances" if instance["valid"] else "invalid instances"] += 1
            text = json.dumps(instance["data"], ensure_ascii=False)
            ids = tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
            if sampler.allows(ids) != instance["valid"]:
                faults.append(f"misjudged an instance of {name}: {text}")
    print(dict(counts))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
