"""The cases that put `ocelli serve` beside llama-server, on the same GGUF files."""

import base64
import random
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import install
import models
from clients import Content, closed_loop
from processes import say
from request import Sample
from servers import Server, serving
from workloads import DESCRIBE, PASSAGE, Bench, Samples, in_turn

OURS, THEIRS = "ocelli", "llama-server"
SLOTS = 8
SLOT_CONTEXT = 1024
# Without the passage's last paragraph, which is a request.
SENTENCES = re.split(r"(?<=\.)\s+", PASSAGE.rsplit("\n\n", 1)[0])
TASKS = (
    "Write a long letter to a friend about this place.",
    "Explain in detail what these notes say about life there.",
    "Turn these notes into an article for a travel magazine.",
    "What should the council do next? Give your reasons at length.",
)
# Which is the fastest depends on the processor, so a trial picks one.
LLAMA_SETTINGS = {
    f"{attention}, {cache}": ["--flash-attn", switch, unified]
    for attention, switch in {"flash attention": "on", "no flash attention": "off"}.items()
    for cache, unified in {"a cache a slot": "--no-kv-unified", "one cache": "--kv-unified"}.items()
}

Start = Callable[[], AbstractContextManager[Server]]
# The prompt that has this number.
Prompts = Callable[[int], Content]


@dataclass(frozen=True)
class Load:
    clients: int
    requests_each: int
    tokens: int

    def of(self, server: str) -> str:
        return f"{self.clients} client{'s' * (self.clients > 1)}, {server}"


ONE, EIGHT = Load(1, 3, 128), Load(SLOTS, 3, 128)


def ocelli(bench: Bench, file: Path, *flags: object) -> Start:
    program = bench.ocelli
    command = [program.binary, "serve", file, "--threads", bench.threads, *flags, *program.flags]
    return partial(serving, command, program.variables)


def llama_server(bench: Bench, file: Path, *flags: object) -> Start:
    def start() -> AbstractContextManager[Server]:
        program = install.llama_cpp(bench.work, bench.peers.instructions, "llama-server")
        command = [
            *(program, "--model", file, "--offline", "--no-ui", *flags),
            *("--threads", bench.threads, "--threads-batch", bench.threads),
            *("--parallel", SLOTS, "--cont-batching", "--ctx-size", SLOTS * SLOT_CONTEXT),
            # These spare it work that is of no use here: copying each ended request's cache aside,
            # sorting tokens for a greedy choice, and searching the answer for tool calls.
            *("--cache-ram", 0, "--top-k", 1, "--skip-chat-parsing"),
        ]
        return serving(command)

    return start


def notes(number: int) -> Content:
    """Its number leads, so that no two begin alike."""
    chance = random.Random(number)
    sentences = chance.sample(SENTENCES, chance.randint(4, 12))
    return f"{number}. {' '.join(sentences)}\n\n{chance.choice(TASKS)}"


def measure(start: Start, prompts: Prompts, loads: list[Load], first: int = 0) -> list[Sample]:
    """In one fresh process, with the prompts from the number `first` on."""
    samples = []
    with start() as server:
        for load in loads:
            count = load.clients * load.requests_each
            taken = [prompts(number) for number in range(first, first + count)]
            shares = [taken[client :: load.clients] for client in range(load.clients)]
            samples.append(closed_loop(server, shares, load.tokens))
            first += count
    return samples


def race(
    bench: Bench, servers: dict[str, Start], prompts: Prompts, warm_up: Load, loads: list[Load]
) -> Samples:
    samples: Samples = {load.of(name): [] for load in loads for name in servers}
    names = [name for name in servers if bench.wants(name)]
    if not bench.rounds:
        for name in names:
            measure(servers[name], prompts, [warm_up])
    for turn in range(bench.rounds):
        for name in in_turn(names, turn):
            taken = measure(servers[name], prompts, [warm_up, *loads], turn * 100)
            for load, sample in zip(loads, taken[1:], strict=True):
                say(f"  round {turn + 1}, {load.of(name)}: {sample['throughput']:.1f} tokens/s")
                samples[load.of(name)].append(sample)
    return samples


def fastest_settings(bench: Bench, file: Path, warm_up: Load) -> str:
    """Two requests each, so that new prompts meet running answers."""
    rates, trial = {}, Load(SLOTS, 2, EIGHT.tokens // 2)
    for name, flags in LLAMA_SETTINGS.items():
        _, sample = measure(llama_server(bench, file, *flags), notes, [warm_up, trial])
        rates[name] = sample["throughput"]
        say(f"  trial, {THEIRS}, {name}: {rates[name]:.1f} tokens/s")
    return max(rates, key=lambda name: rates[name])


def text(bench: Bench) -> Samples:
    file, warm_up = models.gguf(bench.work, "smollm2", "q8_0"), Load(2, 1, 16)
    servers = {OURS: ocelli(bench, file, "--mmproj", "none"), THEIRS: llama_server(bench, file)}
    if bench.rounds and bench.wants(THEIRS):
        best = fastest_settings(bench, file, warm_up)
        del servers[THEIRS]
        servers[f"{THEIRS}, {best}"] = llama_server(bench, file, *LLAMA_SETTINGS[best])
    return race(bench, servers, notes, warm_up, [ONE, EIGHT])


def picture(bench: Bench) -> Samples:
    file = models.gguf(bench.work, "smolvlm", "q8_0")
    tower = ("--mmproj", models.gguf(bench.work, "smolvlm", "q8_0", tower=True))
    files = sorted(bench.drawn.glob("wide-*.jpg"))

    def prompts(number: int) -> Content:
        # A process sees fewer pictures than there are, so none twice.
        data = base64.b64encode(files[number % len(files)].read_bytes()).decode()
        return [
            {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{data}"}},
            {"type": "text", "text": DESCRIBE},
        ]

    # Both make two tiles and an overview, the fewest views that they can agree on. Only ocelli's
    # bound counts the overview. With a picture, flash attention is by far the faster.
    servers = {
        OURS: ocelli(bench, file, *tower, "--max-image-tokens", 192),
        THEIRS: llama_server(bench, file, *tower, "--image-max-tokens", 128, "--flash-attn", "on"),
    }
    return race(bench, servers, prompts, Load(1, 1, 16), [Load(4, 1, 64)])
