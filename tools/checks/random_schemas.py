"""Compares ocelli with `jsonschema` on random small schemas.

For each schema, random walks under the sampler's mask must end valid, and random instances must be
allowed exactly when they are valid. Then a tiny random model answers through the pipeline, which
converts printed values, and each answer that says `stop` must be valid.
A schema depends only on its seed: `--first SEED --schemas 1` repeats it.
Needs tools/requirements/checks.txt and `pip install ./bindings/python`.
"""

import argparse
import itertools
import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import ocelli
import tokenizers

from tools.checks import validators
from tools.checks.outputs import accepts, is_whole_output, streamed_answer
from tools.repository import ROOT

MODEL = ROOT / "tests" / "fixtures" / "llama"
WALKS, INSTANCES, ANSWERS = 4, 20, 2
MOST_TOKENS = 80
MOST_ORDERS = 48

PIECES = [
    '{"',
    '":',
    '": ',
    '",',
    '"}',
    '"]',
    '","',
    '""',
    "[]",
    "{}",
    "},",
    "]]",
    "0,",
    "1]",
    "2}",
]
PIECES += ["true", "false", "null", "10", "00", ".5", "-1", "e1", "ab", '"a"', '"b":', "é", "🦀"]
PIECES += ["\\n", '\\"', "\\u00", "2024-", "-02-", ", ", "\n  "]
TOKENS = [bytes([byte]) for byte in range(256)] + [piece.encode() for piece in PIECES] + [b""]
STOP = len(TOKENS) - 1
COMMON = set(b'abcx01259-."[]{},:')
CLOSERS = set(b'"]}')
# What the model is pushed towards, so that it writes printed forms.
LEANINGS = ["0123456789", ",", ".", '"', "$€£%", "-+()", "/:", " ", "abcABC", "yesnoYN", "kmM"]

NAMES = ["a", "b", "c", "ab", "A", "x1", "", "é", 'q"']
NUMBERS = [0, 1, 2, 3, 5, 10, 12, 100, 1000, -1, -2, -10, 0.5, 1.5, 2.25, 0.1, 0.3, -0.5, 99.99]
NUMBERS += [1.0, 1e-7, 1e21, 2**53 + 1, 2**63 - 1, -(2**63), 2**64]
STEPS = [1, 2, 3, 5, 7, 10, 1000, 0.5, 0.25, 0.1, 0.01, 1.5]
FORMATS = {
    "date": ["2024-02-29", "2023-02-29", "2024-13-01", "1999-12-31"],
    "time": ["12:30:00Z", "23:59:59.5+01:00", "24:00:00Z", "12:30:00"],
    "date-time": ["2024-02-29T12:30:00Z", "2024-04-31T12:30:00Z", "2024-02-29T12:30:00"],
    "uuid": ["123e4567-e89b-12d3-a456-426614174000", "123e4567-e89b-12d3-a456"],
    "ipv4": ["192.0.2.1", "256.0.2.1"],
    "ipv6": ["2001:db8::1", "1::2::3"],
    "duration": ["P1DT2H", "PT"],
}
STRINGS = [
    *NAMES,
    "aa",
    "ba",
    "abc",
    "abab",
    "B",
    "1",
    "12",
    "1.5",
    "a b",
    "a\n",
    "\\",
    "🦀",
    "yes",
]
STRINGS += ["true", "null", "\x01", "a/b"]
PATTERNS = [
    "a",
    "^a",
    "b$",
    "^$",
    "^[ab]+$",
    "^(a|b|ab)$",
    "^(yes|no)$",
    "^a|b$",
    "^.$",
    "^.{2,3}$",
]
PATTERNS += [r"^\d+$", "^[0-9.]+$", r"^\$[0-9.]+$", r"^-?\d{1,2}\.\d{2}$", r"^\w*$", "[^a]", r"\s"]
PATTERNS += ["^(?!a)", "^(?=.*b)a", "a(?!b)", "^(?!^a*$)[ab]*$", "(^|b)a", "a?^b", "a*(^b|c)", "é"]
PATTERNS += ['"', r"\\", "^(ab)*$", "^[A-Z]", "^2", "(a$)?b"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
# These are judged only once a value is whole, so the mask can lead to where none is valid.
LATE_KEYWORDS = ["not", "oneOf", "if", "contains", "uniqueItems"]


class Maker(random.Random):
    """Draws schemas and values from small pools, so that they often meet."""

    def some(self, pool: list[Any], most: int) -> list[Any]:
        return self.sample(pool, self.randint(1, most))

    def name(self) -> str:
        return self.choice(NAMES[:3] if self.random() < 0.8 else NAMES)

    def names(self) -> list[str]:
        return list(dict.fromkeys(self.name() for _ in range(self.randint(1, 3))))

    def document(self) -> dict[str, Any]:
        schema = self.keywords(2, ["#/$defs/d"])
        if "$ref" in json.dumps(schema):
            schema["$defs"] = {"d": self.keywords(1, [])}
        return schema

    def schema(self, depth: int, targets: list[str], kind: str | None = None) -> Any:
        if self.random() < 0.06:
            return self.random() < 0.6
        return self.keywords(depth, targets, kind)

    def keywords(self, depth: int, targets: list[str], kind: str | None = None) -> dict[str, Any]:
        """`targets` are the references that cannot loop without entering a value."""
        is_branch = kind is not None
        kind = kind or self.choice(TYPES + TYPES[2:5] + TYPES[5:] * 2 * max(depth, 0))
        schema: dict[str, Any] = {}
        if self.random() < (0.3 if is_branch else 0.85):
            schema["type"] = (
                kind if self.random() < 0.85 else list({kind: 0, self.choice(TYPES): 0})
            )
        own = self.keywords_of(kind, depth)
        for keyword in self.sample(own, min(len(own), self.randint(0, 3))):
            schema[keyword] = self.argument(keyword, kind, depth, targets)
        if "contains" in schema and self.random() < 0.5:
            schema[self.choice(["minContains", "maxContains"])] = self.randint(0, 2)
        if self.random() < 0.12:
            keyword = self.choice(["enum", "enum", "const"])
            schema[keyword] = self.argument(keyword, kind, depth, targets)
        if depth > 0 and self.random() < 0.4:
            applicators = ["allOf", "anyOf", "anyOf", "oneOf", "not", "if"]
            keyword = self.choice(applicators + ["$ref"] * bool(targets))
            consequences = self.some(["then", "else"], 2) if keyword == "if" else []
            for name in [keyword, *consequences]:
                schema[name] = self.argument(name, kind, depth, targets)
        return schema

    def keywords_of(self, kind: str, depth: int) -> list[str]:
        match kind:
            case "integer" | "number":
                return ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]
            case "string":
                return ["minLength", "maxLength", "pattern", "pattern", "format"]
            case "array":
                inner = ["items", "items", "prefixItems", "contains"] * (depth >= 0)
                return ["minItems", "maxItems", "uniqueItems", *inner]
            case "object":
                inner = ["properties"] * 3 + ["additionalProperties", "patternProperties"]
                inner += ["propertyNames", "dependentSchemas"]
                counts = ["minProperties", "maxProperties"]
                return ["required", "required", "dependentRequired", *counts, *inner * (depth >= 0)]
        return []

    def argument(self, keyword: str, kind: str, depth: int, targets: list[str]) -> Any:
        def inner() -> Any:
            return self.schema(depth - 1, ["#", "#/$defs/d"])

        def branch() -> Any:
            return self.schema(depth - 1, targets, kind if self.random() < 0.75 else None)

        match keyword:
            case "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum":
                return self.choice(NUMBERS)
            case "multipleOf":
                return self.choice(STEPS)
            case "pattern":
                return self.choice(PATTERNS)
            case "format":
                return self.choice(list(FORMATS))
            case "uniqueItems":
                return True
            case "items" | "contains":
                return inner()
            case "prefixItems":
                return [inner() for _ in range(self.randint(1, 2))]
            case "properties":
                return {name: inner() for name in self.names()}
            case "additionalProperties":
                return self.random() < 0.5 and inner()
            case "patternProperties":
                return {pattern: inner() for pattern in self.some(PATTERNS, 2)}
            case "propertyNames":
                return self.schema(depth - 1, [], "string")
            case "required":
                return self.names()
            case "dependentRequired":
                return {self.name(): self.names()}
            case "dependentSchemas":
                return {self.name(): branch()}
            case "const":
                return self.value({"type": kind}, 1)
            case "enum":
                return [self.value({"type": kind}, 1) for _ in range(self.randint(1, 4))]
            case "allOf" | "anyOf" | "oneOf":
                return [branch() for _ in range(self.randint(1, 3))]
            case "not" | "if" | "then" | "else":
                return branch()
            case "$ref":
                return self.choice(targets)
        return self.randint(0, 3) + keyword.startswith("max") * self.randint(0, 1)

    def value(self, schema: Any, depth: int) -> Any:
        """A value that follows some of the schema's hints, and so may well be valid."""
        hints = dict(schema) if isinstance(schema, dict) and self.random() < 0.9 else {}
        for keyword in ("allOf", "anyOf", "oneOf"):
            if isinstance(part := self.choice(hints.get(keyword, [None])), dict):
                hints |= part
        members = hints.get("enum", [hints["const"]] if "const" in hints else [])
        if members and self.random() < 0.7:
            return self.choice(members)
        kinds = hints.get("type", TYPES)
        count = self.randint(0, 3) if depth > 0 else 0
        match kinds if isinstance(kinds, str) else self.choice(kinds):
            case "null":
                return None
            case "boolean":
                return self.random() < 0.5
            case "integer" | "number":
                bounds = [bound for key, bound in hints.items() if key.endswith("imum")]
                return self.choice(NUMBERS + bounds * 8) + self.choice([0, 0, 0, 1, -1])
            case "string":
                return self.choice(STRINGS + FORMATS.get(hints.get("format", ""), []) * 12)
            case "array":
                items = (
                    hints.get("prefixItems", []) + [hints.get("items", hints.get("contains"))] * 3
                )
                return [self.value(item, depth - 1) for item in items[:count]]
        names = hints.get("required", []) + [self.name() for _ in range(count)]
        known, other = hints.get("properties", {}), hints.get("additionalProperties")
        return {name: self.value(known.get(name, other), depth - 1) for name in names}


def spellings(value: Any) -> Iterator[str]:
    """The value with its keys in every order. One of them is the declared order."""
    if isinstance(value, list):
        for items in itertools.product(*map(first_spellings, value)):
            yield f"[{', '.join(items)}]"
    elif isinstance(value, dict):
        for names in itertools.permutations(value):
            members = [
                [f"{next(spellings(name))}:{text}" for text in first_spellings(value[name])]
                for name in names
            ]
            yield from ("{" + ",".join(texts) + "}" for texts in itertools.product(*members))
    elif isinstance(value, float):
        # The mask allows no fraction or exponent in an integer.
        exact = validators.loads(repr(value))
        yield str(int(exact)) if value.is_integer() else f"{exact:f}"
    else:
        yield json.dumps(value, ensure_ascii=False)


def first_spellings(value: Any) -> list[str]:
    return list(itertools.islice(spellings(value), MOST_ORDERS + 1))


class Trial:
    """The checks of one schema."""

    def __init__(self, seed: int, counts: Counter[str], faults: Counter[str]) -> None:
        self.seed, self.counts, self.faults = seed, counts, faults
        self.chance = Maker(seed)
        self.schema = self.chance.document()
        self.validator = validators.schema_validator(self.schema)
        self.is_judged_late = any(f'"{word}"' in json.dumps(self.schema) for word in LATE_KEYWORDS)
        values = (self.chance.value(self.schema, 2) for _ in range(INSTANCES))
        self.instances = [
            (texts, self.validator.is_valid(validators.loads(texts[0])))
            for texts in map(first_spellings, values)
            if len(texts) <= MOST_ORDERS
        ]
        self.reported: set[str] = set()

    def report(self, kind: str, detail: object, is_fault: bool = True) -> None:
        (self.faults if is_fault else self.counts)[kind] += 1
        if kind not in self.reported:
            self.reported.add(kind)
            print(f"{kind}\t{self.seed}\t{json.dumps(self.schema)}\t{detail!r}", flush=True)

    def failed(self, where: str, error: ocelli.OcelliError) -> None:
        message = str(error)
        if error.kind == "invalid_answer" and "no text can make valid" in message:
            cause = "under a late keyword" if self.is_judged_late else "without a cause"
            self.report(f"{where}: dead end {cause}", message, is_fault=not self.is_judged_late)
        elif error.kind == "invalid_answer" and where == "pipeline":
            self.report("pipeline: not convertible", message, is_fault=False)
        elif "no value fits" in message:
            self.counts[f"{where}: no value fits"] += 1
            if valid := [texts[0] for texts, is_valid in self.instances if is_valid]:
                self.report(f"{where}: refused though a value fits", valid[0])
        elif error.kind == "invalid_constraint" and "cannot be enforced" in message:
            self.counts[f"{where}: cannot be enforced"] += 1
        elif error.kind == "limit_exceeded":
            self.report(f"{where}: over a limit", message, is_fault=False)
        else:
            self.report(f"{where}: error {error.kind}", message)

    def judge(self, where: str, text: str | bytes, needs_zone: bool) -> None:
        try:
            text = text if isinstance(text, str) else text.decode()
            is_valid = validators.is_valid({"json_schema": self.schema}, text, needs_zone)
        except UnicodeDecodeError:
            is_valid = False
        if is_valid:
            self.counts[f"{where}: valid"] += 1
        else:
            self.report(f"{where}: invalid", text)

    def check_sampler(self, vocabulary: ocelli.Vocabulary) -> None:
        def fresh() -> ocelli.Sampler:
            return ocelli.Sampler(vocabulary, json_schema=self.schema)

        try:
            sampler = fresh()
        except ocelli.OcelliError as error:
            return self.failed("sampler", error)

        def recover() -> None:
            """Goes on with a new sampler, so that one fault cannot cause others."""
            nonlocal sampler
            used, sampler = sampler, fresh()
            used.reset()
            if used.allowed_tokens() != sampler.allowed_tokens():
                self.report("sampler: not reset after an error", "")

        def allows(text: str) -> bool:
            try:
                return is_whole_output(sampler, text.encode())
            except ocelli.OcelliError as error:
                self.failed("instance", error)
                recover()
                return False

        self.counts["sampler: compiled"] += 1
        for texts, is_valid in self.instances:
            allowed = next(filter(allows, texts), None)
            self.counts[f"instance: {'valid' if is_valid else 'invalid'}"] += 1
            if is_valid and allowed is None:
                self.report("instance: valid but refused", texts[0])
            elif allowed is not None and not is_valid:
                self.report("instance: invalid but allowed", allowed)
        for _ in range(WALKS):
            try:
                self.walk(sampler)
            except ocelli.OcelliError as error:
                self.failed("walk", error)
                recover()

    def walk(self, sampler: ocelli.Sampler) -> None:
        sampler.reset()
        text = b""
        for step in range(MOST_TOKENS):
            if sampler.state == "complete":
                return self.judge("walk", text, needs_zone=True)
            allowed = sampler.allowed_tokens()
            if not allowed:
                return self.report("walk: empty mask", text)
            token = self.chance.choices(allowed, [weight(token, step) for token in allowed])[0]
            # The mask and `accept` take different paths through the parser, and must agree.
            for tried in {self.chance.choice(range(256, STOP))} - set(allowed):
                if accepts(sampler, tried):
                    return self.report("walk: accepted outside the mask", text + TOKENS[tried])
            text += TOKENS[token]
            if not accepts(sampler, token):
                return self.report("walk: refused inside the mask", text)
        self.counts["walk: unfinished"] += 1

    def check_pipeline(self, model: ocelli.Model, texts: list[str]) -> None:
        """`texts` has the text of each of the model's tokens."""
        chance = random.Random(self.seed)
        for _ in range(ANSWERS):
            bias: dict[int, float] = {}
            for letters in [*chance.sample(LEANINGS, 4), LEANINGS[0], '"]}']:
                push = chance.uniform(4, 16)
                bias |= {at: push for at, text in enumerate(texts) if text and text[0] in letters}
            options = {
                "json_schema": self.schema,
                "seed": chance.getrandbits(32),
                "temperature": chance.choice([2, 4]),
                "top_k": 0,
                # Varies the token that the model ranks first, which decides where a value ends.
                "frequency_penalty": chance.choice([0.5, 2]),
                "logit_bias": bias,
                "max_new_tokens": MOST_TOKENS,
            }
            try:
                answer = streamed_answer(model, f"{chance.random()}", options)
            except ocelli.OcelliError as error:
                self.failed("pipeline", error)
                continue
            if answer["finish_reason"] == "stop":
                self.judge("pipeline", answer["text"], needs_zone=False)
                printed = "".join(texts[token] for token in answer["token_ids"])
                self.counts["pipeline: converted"] += (
                    printed.isascii() and printed != answer["text"]
                )
            else:
                self.counts["pipeline: unfinished"] += 1


def weight(token: int, step: int) -> float:
    """Closers gain with each step, because a random walk seldom closes what it has opened."""
    if token == STOP or token in CLOSERS:
        return 1 + step * step / 8
    return 3 if token in COMMON else 1 if token >= 256 else 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schemas", type=int, default=3000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--only", choices=["sampler", "pipeline"])
    arguments = parser.parse_args()
    vocabulary = ocelli.Vocabulary(TOKENS, [STOP])
    tokenizer = tokenizers.Tokenizer.from_file(str(MODEL / "tokenizer.json"))
    texts = [tokenizer.decode([token]) for token in range(tokenizer.get_vocab_size())]
    model = None if arguments.only == "sampler" else ocelli.Model(MODEL, threads=1)

    counts: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    for seed in range(arguments.first, arguments.first + arguments.schemas):
        trial = Trial(seed, counts, faults)
        if arguments.only != "pipeline":
            trial.check_sampler(vocabulary)
        if model:
            trial.check_pipeline(model, texts)
    print("counts:", dict(sorted(counts.items())))
    print("faults:", dict(sorted(faults.items())))
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
