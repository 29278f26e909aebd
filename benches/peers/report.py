"""Writes the results as Markdown."""

import json
from collections.abc import Iterator

from cases import CASES
from figures import Results, middle, present, share_right, values
from request import Sample
from targets import Target, measured, targets
from workloads import BACKENDS, DRAFT_TASKS, INT4, Samples

HEADINGS = {
    "prompt_tokens": "Prompt tokens",
    "cached_tokens": "Of them cached",
    "tokens": "Answer tokens",
    "first_token_ms": "First token, ms",
    "rate": "Decoding, tokens/s",
    "peak_mib": "Peak memory, MiB",
    "load_ms": "Loading, ms",
    "ready_ms": "Loading and first token, ms",
    "answer_ms": "Whole answer, ms",
    "weight_mb": "Weights, MB",
    "read_mb": "Read, MB",
    "requests": "Requests",
    "throughput": "Output, tokens/s",
    "first_token_p95_ms": "Its 95th percentile, ms",
    "clients_cpu": "Clients' share of a core, %",
}
SPEEDS = ["prompt_tokens", "first_token_ms", "rate", "peak_mib", "load_ms"]
REUSED = ["prompt_tokens", "cached_tokens", "first_token_ms"]
SERVED = ["requests", "prompt_tokens", "tokens", "throughput"]
SERVED += ["first_token_ms", "first_token_p95_ms", "peak_mib", "clients_cpu"]
# Each case's title, columns, and the model whose divergence stands beside its speeds.
LAYOUTS = {
    "picture": ("SmolVLM-256M with one picture", SPEEDS, "SmolVLM-256M"),
    "models": ("Each model, with default options", ["weight_mb", *SPEEDS[:-1]], None),
    "json": ("JSON with a dozen fields", ["tokens", "first_token_ms", "rate"], "SmolVLM-256M"),
    "load": ("Loading a prepared SmolLM2-135M", ["load_ms", "ready_ms"], None),
    "warm": ("A warm load from safetensors", ["weight_mb", "read_mb", "load_ms"], None),
    "text": ("SmolLM2-135M with a long prompt", SPEEDS, "SmolLM2-135M"),
    "int4": ("SmolLM2-135M in `int4` and Q4_K_M", [*SPEEDS[:-1], "weight_mb"], "SmolLM2-135M"),
    "gguf-text": ("SmolLM2-135M from the same GGUF files", SPEEDS, None),
    "gguf-picture": ("SmolVLM-256M from the same GGUF files, with a Q8_0 encoder", SPEEDS, None),
    "gguf-kl": ("Divergence of GGUF files from the original", [], None),
    "serve": ("Serving SmolLM2-135M from the same Q8_0 file", SERVED, None),
    "serve-picture": ("Serving SmolVLM-256M in Q8_0, with three views a request", SERVED, None),
    "drafts": ("SmolVLM-256M with and without drafts, in one view", ["tokens", "rate"], None),
    "large": ("Qwen2-VL-2B's shapes, with random weights", SPEEDS, None),
    "hybrid-text": ("Qwen3.5-0.8B's shapes in Q8_0, with random weights", SPEEDS, None),
    "hybrid-picture": ("Qwen3.5-0.8B's shapes in Q8_0, with a 640x480 picture", SPEEDS, None),
    "hybrid-second": ("Qwen3.5-0.8B's shapes: two questions about a picture", REUSED, None),
    "scaling": ("SmolVLM-256M with ten times the input", SPEEDS[:-1], None),
    "receipts": ("Receipts, by `--max-image-tokens`", [*SPEEDS[:2], "answer_ms"], None),
    "kl": ("Divergence from `f32`", [], None),
}
SAME_PROMPTS = {"picture", "json", "load", "text", "int4", "gguf-text", "gguf-picture", "large"}
SAME_PROMPTS |= {"serve", "serve-picture", "hybrid-text", "hybrid-picture"}


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [heading, *rows]]
    lines.insert(1, "|---|" + "--:|" * (len(heading) - 1))
    return "\n".join(lines)


def with_spread(centre: float, every: list[float], form: str, unit: str = "") -> str:
    low, high = format(min(every), form), format(max(every), form)
    return f"{centre:{form}}{unit}" + (f" ({low}-{high})" if low != high else "")


def cell(samples: list[Sample], figure: str) -> str:
    form = ",.1f" if figure in ("rate", "throughput", "weight_mb", "clients_cpu") else ",.0f"
    return with_spread(middle(samples, figure), values(samples, figure), form)


def divergence(results: Results, model: str, contender: str, samples: list[Sample]) -> str:
    if not contender.startswith("ocelli"):
        return f"{samples[0]['kl']:.4f}" if "kl" in samples[0] else ""
    name = f"{model}, {'int4' if contender == INT4 else BACKENDS.get(contender, 'auto')}"
    kl = measured(results.get("kl", {}).get("samples", {}), name, "kl")
    return "not measured" if kl is None else f"{kl:.4f}"


def measurements(results: Results, case: str) -> str:
    _, figures, model = LAYOUTS[case]
    heading = ["", *(HEADINGS[figure] for figure in figures)]
    reads = case in ("receipts", "drafts")
    heading += ["KL"] * bool(model) + ["Read right"] * reads
    rows = []
    for name, samples in present(results[case]["samples"]).items():
        rows.append([name, *(cell(samples, figure) for figure in figures)])
        if model:
            rows[-1].append(divergence(results, model, name, samples))
        if reads:
            fields = sum(values(samples, "fields"))
            rows[-1].append(f"{share_right(samples):.0%} of {fields}" if fields else "")
    return table(heading, rows)


def verdict(target: Target) -> list[str]:
    form = {"x": ".2f", "": ".4f"}.get(target.unit, ",.0f")
    reached, goal, unit = target.reached, target.goal, target.unit
    bound = "at most" if target.at_most else "at least"
    return [
        target.title,
        "" if reached is None else with_spread(reached, target.by_round or [reached], form, unit),
        "" if goal is None else f"{bound} {goal:{form}}{unit}",
        {True: "met", False: "**missed**", None: "not measured"}[target.met],
    ]


def cautions(case: str, contenders: Samples) -> Iterator[str]:
    """Whatever makes a comparison less than even."""
    samples = present(contenders)
    if left_out := [name for name in contenders if name not in samples]:
        yield f"Left out: {'; '.join(left_out)}."
    if case in SAME_PROMPTS and samples:
        counts = {name: middle(taken, "prompt_tokens") for name, taken in samples.items()}
        # Each number of clients has prompts of its own.
        loads = {taken[0].get("requests") for taken in samples.values()}
        pairs = {(samples[name][0].get("requests"), count) for name, count in counts.items()}
        if len(pairs) == len(loads):
            yield "The prompts' token counts agree."
        else:
            listed = "; ".join(f"{name} {count:.0f}" for name, count in counts.items())
            yield f"**The prompts' token counts differ:** {listed}."
    for name in samples if case == "models" else ("ocelli", *DRAFT_TASKS):
        if name not in samples:
            continue
        first = samples[name][0]
        if first["distinct_tokens"] < first["tokens"] / 3:
            counted = f"{first['distinct_tokens']} distinct tokens in {first['tokens']}"
            yield f"**{name}: the answer repeats itself** ({counted}), which would flatter drafts."
        plain = samples.get(f"{name}, no drafts")
        if plain and plain[0]["text_checksum"] != first["text_checksum"]:
            yield f"**{name}: drafts changed the answer.**"
    if not all(values(samples.get("ocelli, JSON", []), "complete")):
        yield "**The JSON answer was cut off.**"


def describe(conditions: dict[str, object]) -> str:
    return "; ".join(f"{name}: {setting}" for name, setting in conditions.items() if setting) + "."


def markdown(results: Results) -> str:
    cases = [case for case in CASES if case in results]
    alike = len({json.dumps(results[case]["conditions"]) for case in cases}) == 1
    parts = ["Medians, with the least and the greatest of the rounds in brackets."]
    if alike:
        parts.append(describe(results[cases[0]]["conditions"]))
    for case in cases:
        title, figures, _ = LAYOUTS[case]
        parts.append(f"### {title}")
        if not alike:
            parts.append(describe(results[case]["conditions"]))
        if figures:
            parts.append(measurements(results, case))
        parts += cautions(case, results[case]["samples"])
        if rows := [verdict(target) for target in targets(results, case)]:
            parts.append(table(["", "Reached", "Target", ""], rows))
    return "\n\n".join(parts)
