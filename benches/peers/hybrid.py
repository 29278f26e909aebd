"""The cases at the shapes of Qwen3.5-0.8B, whose layers are mostly recurrent. All read Q8_0."""

import base64
import json
from pathlib import Path

import models
import serving
from processes import Failure, say
from request import Sample, now_ms
from runners import Runner
from servers import JSON, Server
from workloads import DESCRIBE, NO_DRAFTS, ON_OPENVINO, PASSAGE, Bench, Samples, chat

WEIGHTS = "q8_0"
ENGINES = {"ocelli, ONNX Runtime": "onnx", ON_OPENVINO: "openvino"}
QUESTIONS = {"first question": DESCRIBE, "second question": "What colour is the sky?"}


def decoder(bench: Bench) -> Path:
    return models.gguf(bench.work, models.QWEN3_5, WEIGHTS)


def tower(bench: Bench) -> Path:
    return models.gguf(bench.work, models.QWEN3_5, WEIGHTS, tower=True)


def contenders(bench: Bench, *, sees: bool) -> dict[str, Runner]:
    # ocelli gets the tower for text too, so that one set of graphs serves every case.
    ours = bench.ocelli.runner(decoder(bench), "--mmproj", tower(bench), *NO_DRAFTS)
    return {"ocelli": ours} | {
        name: bench.peers.llama_cpp(
            models.QWEN3_5, "--flash-attn", switch, weights=WEIGHTS, tower=WEIGHTS if sees else None
        )
        for name, switch in {"llama.cpp": "on", "llama.cpp, no flash attention": "off"}.items()
    }


def text(bench: Bench) -> Samples:
    paragraphs = "\n\n".join(PASSAGE.split("\n\n")[:4])
    return bench.race(contenders(bench, sees=False), bench.request(chat(paragraphs)))


def picture(bench: Bench) -> Samples:
    # Its sides are whole cells of 32 pixels, so neither runtime resizes it.
    request = bench.request(DESCRIBE, bench.drawn / "640x480.png")
    return bench.race(contenders(bench, sees=True), request)


def ask(server: Server, file: Path, question: str) -> Sample:
    """For one token, so the client's whole wait is that for the first."""
    url = f"data:image/{file.suffix[1:]};base64,{base64.b64encode(file.read_bytes()).decode()}"
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": question}]
    body = {"messages": [{"role": "user", "content": parts}], "max_tokens": 1, "temperature": 0}
    started = now_ms()
    with server.connect() as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(body), JSON)
        response = connection.getresponse()
        reply = response.read()
    waited = now_ms() - started
    if response.status != 200:
        raise Failure(f"status {response.status}: {reply!r}")
    usage = json.loads(reply)["usage"]
    return {
        "first_token_ms": waited,
        "prompt_tokens": usage["prompt_tokens"],
        "cached_tokens": usage["prompt_tokens_details"]["cached_tokens"],
    }


def second_question(bench: Bench) -> Samples:
    """The second takes the place of the first, so the state must go back to the picture's end."""
    samples: Samples = {f"{name}, {which}": [] for name in ENGINES for which in QUESTIONS}
    files = sorted(bench.drawn.glob("1024x768-*.jpeg"))
    if bench.rounds > len(files):
        raise Failure(f"each round needs a picture of its own, and there are {len(files)}")
    for name in filter(bench.wants, ENGINES):
        flags = ["--mmproj", tower(bench), "--backend", ENGINES[name]]
        with serving.ocelli(bench, decoder(bench), *flags)() as server:
            ask(server, bench.drawn / "strip.png", "Hello there")
            for file in files[: bench.rounds]:
                for which, question in QUESTIONS.items():
                    sample = ask(server, file, question)
                    say(f"  {name}, {which}: first token in {sample['first_token_ms']:.0f} ms")
                    samples[f"{name}, {which}"].append(sample)
    return samples
