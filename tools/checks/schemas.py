"""Judges schemas' instances through the sampler, and compiles them with llguidance too.

Each line of FILE has a `name`, a `schema`, and any `tests` with `valid` and `data`. ocelli writes
properties in declared order, so a refused instance gets a second try with its keys in that order.
Needs tools/requirements/checks.txt and `pip install ./bindings/python`.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import jsonpointer
import llguidance
import ocelli

from tools.checks.outputs import is_whole_output
from tools.vocabularies import real as real_vocabularies


def applied(schema: Any, root: Any, seen: set[int]) -> Iterator[dict[str, Any]]:
    """The schema, and then those that it may apply to the same value."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    for keyword, value in schema.items():
        if keyword == "$ref" and value.startswith("#/"):
            yield from applied(jsonpointer.resolve_pointer(root, unquote(value[1:])), root, seen)
        elif keyword == "$ref" and value == "#":
            yield from applied(root, root, seen)
        elif keyword in ("allOf", "anyOf", "oneOf"):
            for part in value:
                yield from applied(part, root, seen)


def in_declared_order(data: Any, schemas: list[Any], root: Any) -> Any:
    """Declared names come first, then required ones, and then the others."""
    parts = list(applied({"allOf": schemas}, root, set()))
    if isinstance(data, list):
        items = [part.get("items") for part in parts]
        return [in_declared_order(item, items, root) for item in data]
    if not isinstance(data, dict):
        return data
    listed = [name for key in ("properties", "required") for p in parts for name in p.get(key, [])]
    ordered = {}
    for name in dict.fromkeys([*(name for name in listed if name in data), *data]):
        inner = [p.get("properties", {}).get(name, p.get("additionalProperties")) for p in parts]
        ordered[name] = in_declared_order(data[name], inner, root)
    return ordered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--vocabulary", choices=real_vocabularies.CLASSES, default="qwen")
    arguments = parser.parse_args()
    tokenizer = real_vocabularies.load(arguments.vocabulary)
    tokens = ocelli.Vocabulary.from_tokenizer(tokenizer)

    def allows(sampler: ocelli.Sampler, data: Any) -> bool:
        text = json.dumps(data, ensure_ascii=False)
        ids = tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        return is_whole_output(sampler, ids)

    counts: Counter[str] = Counter()
    faults = []
    for line in arguments.file.read_text(encoding="utf-8").splitlines():
        sample = json.loads(line)
        name, schema = sample["name"], sample["schema"]
        grammar = json.dumps({"grammars": [{"json_schema": schema}]})
        compiles = not llguidance.LLMatcher.validate_grammar(grammar)
        counts.update({"schemas": 1, "compiled by llguidance": int(compiles)})
        try:
            sampler = ocelli.Sampler(tokens, json_schema=schema)
        except ocelli.OcelliError as error:
            print(f"refused {name}: {error}")
            if compiles:
                faults.append(f"llguidance compiles {name}")
            continue
        counts["compiled by ocelli"] += 1
        for instance in sample.get("tests", []):
            counts["valid instances" if instance["valid"] else "invalid instances"] += 1
            data = instance["data"]
            is_allowed = allows(sampler, data)
            if not is_allowed and allows(sampler, in_declared_order(data, [schema], schema)):
                is_allowed = True
                counts["allowed only in declared order"] += 1
                print(f"reordered an instance of {name}")
            if is_allowed != instance["valid"]:
                faults.append(f"misjudged an instance of {name}: {json.dumps(data)}")
    print(dict(counts))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
