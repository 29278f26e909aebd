"""Holds the medians against the targets."""

from collections.abc import Iterator
from dataclasses import dataclass

from figures import Results, middle, values
from workloads import BACKENDS, Samples

KL_BOUND = 0.01
NAMES = {"first_token_ms": "first token", "rate": "decoding", "load_ms": "loading"}
LIBRARIES = {"ocelli, ONNX Runtime": "ONNX Runtime GenAI", "ocelli, OpenVINO": "OpenVINO GenAI"}


@dataclass
class Target:
    title: str
    reached: float
    goal: float
    at_most: bool = False
    unit: str = "x"
    by_round: list[float] | None = None

    @property
    def met(self) -> bool:
        return self.reached <= self.goal if self.at_most else self.reached >= self.goal


def ratio(samples: Samples, top: str, bottom: str, figure: str) -> tuple[float, list[float]]:
    pairs = zip(values(samples[top], figure), values(samples[bottom], figure), strict=True)
    return middle(samples[top], figure) / middle(samples[bottom], figure), [a / b for a, b in pairs]


def speed(samples: Samples, ours: str, peer: str, figure: str, goal: float) -> Target:
    """Against the fastest of the other contenders whose names start with `peer`."""
    pool = [name for name in samples if name.startswith(peer) and name != ours]
    pool = [name for name in pool if peer == "ocelli" or name not in BACKENDS]
    if figure == "rate":
        best = max(pool, key=lambda name: middle(samples[name], figure))
        reached, by_round = ratio(samples, ours, best, figure)
    else:
        best = min(pool, key=lambda name: middle(samples[name], figure))
        reached, by_round = ratio(samples, best, ours, figure)
    return Target(f"{ours}: {NAMES[figure]} against {best}", reached, goal, by_round=by_round)


def picture(samples: Samples) -> Iterator[Target]:
    yield speed(samples, "ocelli", "optimum-intel", "first_token_ms", 1.6)
    yield speed(samples, "ocelli", "llama.cpp", "first_token_ms", 3.5)
    yield speed(samples, "ocelli", "", "rate", 1.5)
    yield Target("ocelli: peak memory", middle(samples["ocelli"], "peak_mib"), 700, True, " MiB")
    for ours in LIBRARIES:
        reached, by_round = ratio(samples, ours, "llama.cpp", "peak_mib")
        yield Target(f"{ours}: peak memory against llama.cpp", reached, 1.2, True, "x", by_round)


def json_answer(samples: Samples) -> Iterator[Target]:
    yield speed(samples, "ocelli, JSON", "ocelli", "rate", 1.3)


def load(samples: Samples) -> Iterator[Target]:
    for ours, peer in {"ocelli": "", **LIBRARIES}.items():
        yield speed(samples, ours, peer, "load_ms", 1)


def text(samples: Samples) -> Iterator[Target]:
    # The GenAI libraries cannot run SmolVLM, so only here can they be the fastest peer.
    yield speed(samples, "ocelli", "", "rate", 1.5)
    for ours, peer in LIBRARIES.items():
        for figure in ("first_token_ms", "rate"):
            yield speed(samples, ours, peer, figure, 1)


def large(samples: Samples) -> Iterator[Target]:
    for figure in ("first_token_ms", "rate"):
        yield speed(samples, "ocelli", "OpenVINO GenAI", figure, 1.2)


def scaling(samples: Samples) -> Iterator[Target]:
    for what in ("pictures", "prompt"):
        one, ten = f"1x {what}", f"10x {what}"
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
        yield Target(f"{name}: KL divergence", middle(taken, "kl"), KL_BOUND, True, "")


def targets(results: Results, case: str) -> list[Target]:
    judges = {
        "picture": picture,
        "json": json_answer,
        "load": load,
        "text": text,
        "large": large,
        "scaling": scaling,
        "kl": kl,
    }
    return list(judges[case](results[case]["samples"])) if case in judges else []
