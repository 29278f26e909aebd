"""Holds the medians against the targets."""

from collections.abc import Iterator
from dataclasses import dataclass

from figures import Results, middle, values
from hybrid import ENGINES, QUESTIONS
from instructions import AVX2, AVX512_VNNI
from serving import EIGHT, OURS, THEIRS
from workloads import DRAFT_TASKS, INT4, LARGE, ON_OPENVINO, RACED, SMALL, Samples

KL_BOUND = 0.01
INT4_KL = "SmolLM2-135M, int4"
NAMES = {
    "first_token_ms": "first token",
    "rate": "decoding",
    "throughput": "output tokens a second",
    "load_ms": "loading",
    "peak_mib": "peak memory",
    "weight_bytes": "bytes of weights that a step reads",
}
RATES = ("rate", "throughput")
SIZES = ("peak_mib", "weight_bytes")
LIBRARIES = {"ocelli, ONNX Runtime": "ONNX Runtime GenAI", ON_OPENVINO: "OpenVINO GenAI"}
# Over the faster of llama.cpp and optimum-intel.
FIRST_TOKEN_GOALS = {AVX2: 2.5, AVX512_VNNI: 2.2}
OTHER_FIRST_TOKEN_GOAL = 1.6
# A larger model also has a larger tokenizer and graph, and a load must read those.
SHARE_READ_BY_A_WARM_LOAD = 0.01


@dataclass
class Target:
    """`reached` or `goal` is None if a contender that it needs was not measured."""

    title: str
    reached: float | None
    goal: float | None
    at_most: bool = False
    unit: str = "x"
    by_round: list[float] | None = None

    @property
    def met(self) -> bool | None:
        if self.reached is None or self.goal is None:
            return None
        return self.reached <= self.goal if self.at_most else self.reached >= self.goal


def measured(samples: Samples, name: str, figure: str) -> float | None:
    return middle(samples[name], figure) if samples.get(name) else None


def ratio(samples: Samples, top: str, bottom: str, figure: str) -> tuple[float, list[float]]:
    pairs = zip(values(samples[top], figure), values(samples[bottom], figure), strict=True)
    return middle(samples[top], figure) / middle(samples[bottom], figure), [a / b for a, b in pairs]


def against(samples: Samples, ours: str, figure: str, goal: float, *peers: str) -> Target:
    """Against the best of the other contenders whose names start with one of `peers`.

    All must have been measured, since one that was left out may be the best.
    """
    pool = [name for name in samples if name.startswith(peers) and name != ours]
    title, is_size = f"{ours}: {NAMES[figure]} against", figure in SIZES
    if not pool or not all(samples.get(name) for name in [ours, *pool]):
        return Target(f"{title} {' and '.join(peers)}", None, goal, is_size)
    best = (max if figure in RATES else min)(pool, key=lambda name: middle(samples[name], figure))
    top, bottom = (ours, best) if is_size or figure in RATES else (best, ours)
    reached, by_round = ratio(samples, top, bottom, figure)
    return Target(f"{title} {best}", reached, goal, is_size, by_round=by_round)


def picture(samples: Samples, instructions: str) -> Iterator[Target]:
    goal = FIRST_TOKEN_GOALS.get(instructions, OTHER_FIRST_TOKEN_GOAL)
    yield against(samples, "ocelli", "first_token_ms", goal, "llama.cpp", "optimum-intel")
    if instructions != AVX2:
        yield against(samples, "ocelli", "first_token_ms", 3.5, "llama.cpp")
    yield against(samples, "ocelli", "rate", 1.7, "llama.cpp")
    yield against(samples, "ocelli", "rate", 1.5, "optimum-intel")
    yield against(samples, "ocelli", "peak_mib", 1, "llama.cpp")
    yield against(samples, ON_OPENVINO, "first_token_ms", 1.5, "optimum-intel")
    for ours, most in {"ocelli": 700, ON_OPENVINO: 600}.items():
        peak = measured(samples, ours, "peak_mib")
        yield Target(f"{ours}: peak memory", peak, most, True, " MiB")


def json_answer(samples: Samples) -> Iterator[Target]:
    yield against(samples, "ocelli, JSON", "rate", 1.3, "ocelli")


def load(samples: Samples) -> Iterator[Target]:
    yield against(samples, "ocelli", "load_ms", 1, *LIBRARIES.values())
    for ours, peer in LIBRARIES.items():
        yield against(samples, ours, "load_ms", 1, peer)


def warm(samples: Samples) -> Iterator[Target]:
    share = None
    if samples[SMALL] and samples[LARGE]:
        read, weights = (
            middle(samples[LARGE], figure) - middle(samples[SMALL], figure)
            for figure in ("read_bytes", "weight_bytes")
        )
        share = read / weights
    title = "Further bytes read for each further byte of weights"
    yield Target(title, share, SHARE_READ_BY_A_WARM_LOAD, True, "")


def text(samples: Samples) -> Iterator[Target]:
    # The GenAI libraries cannot run SmolVLM, so only here can they be the fastest peer.
    for peer in ("llama.cpp", *LIBRARIES.values()):
        yield against(samples, "ocelli", "rate", 1.5, peer)
    for ours, peer in LIBRARIES.items():
        for figure in ("first_token_ms", "rate"):
            yield against(samples, ours, figure, 1, peer)


def int4(samples: Samples, divergences: Samples) -> Iterator[Target]:
    yield against(samples, INT4, "rate", 1.5, "llama.cpp")
    yield against(samples, INT4, "weight_bytes", 1, "llama.cpp")
    ours, theirs = measured(divergences, INT4_KL, "kl"), measured(samples, "llama.cpp", "kl")
    yield Target(f"{INT4}: KL divergence against llama.cpp's", ours, theirs, True, "")


def gguf(samples: Samples) -> Iterator[Target]:
    for weights in RACED:
        for figure, goal in {"first_token_ms": 1.3, "rate": 1.3, "peak_mib": 1}.items():
            yield against(samples, f"ocelli, {weights}", figure, goal, f"llama.cpp, {weights}")


def gguf_kl(samples: Samples) -> Iterator[Target]:
    for name, taken in samples.items():
        file, runtime = name.split(", ")
        if runtime != "llama.cpp":
            theirs = middle(samples[f"{file}, llama.cpp"], "kl")
            title = f"{name}: KL divergence, where llama.cpp's is {theirs:.4f}"
            yield Target(title, middle(taken, "kl"), theirs + KL_BOUND, True, "")


def serve(samples: Samples) -> Iterator[Target]:
    yield against(samples, EIGHT.of(OURS), "throughput", 1.5, EIGHT.of(THEIRS))


def drafts(samples: Samples) -> Iterator[Target]:
    for ours in DRAFT_TASKS:
        yield against(samples, ours, "rate", 1, f"{ours}, no drafts")


def large(samples: Samples) -> Iterator[Target]:
    for figure in ("first_token_ms", "rate"):
        yield against(samples, "ocelli", figure, 1.2, "OpenVINO GenAI")


def hybrid(samples: Samples) -> Iterator[Target]:
    for figure in ("first_token_ms", "rate"):
        yield against(samples, "ocelli", figure, 1.3, "llama.cpp")


def second_question(samples: Samples) -> Iterator[Target]:
    for ours in ENGINES:
        first, second = (f"{ours}, {which}" for which in QUESTIONS)
        share, by_round = None, None
        if samples[first]:
            share, by_round = ratio(samples, second, first, "first_token_ms")
        yield Target(f"{second}: share of the first's wait", share, 0.05, True, "", by_round)


def scaling(samples: Samples) -> Iterator[Target]:
    for what in ("pictures", "prompt"):
        one, ten = f"1x {what}", f"10x {what}"
        if not (samples[one] and samples[ten]):
            yield Target(f"{ten}: growth", None, None)
            continue
        held = middle(samples[ten], "bytes_held") - middle(samples[one], "bytes_held")
        predictions = {
            "first_token_ms": ratio(samples, ten, one, "operations_to_first_token")[0],
            "decode_ms": ratio(samples, ten, one, "bytes_for_each_token")[0],
            "peak_mib": 1 + held / 2**20 / middle(samples[one], "peak_mib"),
        }
        titles = ("time to first token", "decoding time", "peak memory")
        for title, (figure, predicted) in zip(titles, predictions.items(), strict=True):
            reached, by_round = ratio(samples, ten, one, figure)
            yield Target(f"{ten}: growth of {title}", reached, predicted, True, "x", by_round)


def kl(samples: Samples) -> Iterator[Target]:
    for name, taken in samples.items():
        # The bound is int8's. The case int4 judges that one.
        if name != INT4_KL:
            yield Target(f"{name}: KL divergence", middle(taken, "kl"), KL_BOUND, True, "")


def targets(results: Results, case: str) -> list[Target]:
    samples = results[case]["samples"]
    if case == "picture":
        return list(picture(samples, results[case]["conditions"].get("instructions")))
    if case == "int4":
        return list(int4(samples, results.get("kl", {}).get("samples", {})))
    judges = {
        "json": json_answer,
        "load": load,
        "warm": warm,
        "text": text,
        "gguf-text": gguf,
        "gguf-picture": gguf,
        "gguf-kl": gguf_kl,
        "serve": serve,
        "drafts": drafts,
        "large": large,
        "hybrid-text": hybrid,
        "hybrid-picture": hybrid,
        "hybrid-second": second_question,
        "scaling": scaling,
        "kl": kl,
    }
    return list(judges[case](samples)) if case in judges else []
