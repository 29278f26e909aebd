"""The cases: who is asked what. Each gives its contenders' samples, by name."""

import json
import re
import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import install
import models
import runners
from arithmetic import cost
from processes import HERE, ROOT, Failure, build, execute, say
from request import Request, Sample
from runners import Ocelli, Runner

Samples = dict[str, list[Sample]]

DESCRIBE = "Describe this image in detail."
PASSAGE = (HERE / "passage.txt").read_text().strip()
BACKENDS = {"ocelli": "auto", "ocelli, ONNX Runtime": "onnx", "ocelli, OpenVINO": "openvino"}
# For answers that repeat as no real one does, and to show what drafts add to the others.
NO_DRAFTS = ("--onnx-property", "ocelli.drafts=off")
# These give a 3:4 picture 1, 5, 10 and 13 views; the last is all that the model would take.
IMAGE_TOKENS = (64, 320, 640, 832)


@dataclass
class Bench:
    work: Path
    picture: Path
    ocelli: Ocelli
    rounds: int
    threads: int
    tokens: int
    receipts: int
    qwen_settings: Path | None
    kl_command: str

    @cached_property
    def drawn(self) -> Path:
        out, python = self.work / "pictures", install.python(self.work, "genai")
        build([python, HERE / "draw.py", self.picture, out], {"PYTHONPATH": ROOT})
        return out

    def checkpoint(self, model: str) -> Path:
        return models.checkpoint(self.work, model)

    def request(self, prompt: str, *pictures: Path) -> Request:
        return Request(prompt, self.tokens, self.threads, [str(path) for path in pictures])

    def on_each_backend(self, model: str) -> dict[str, Runner]:
        folder = self.checkpoint(model)
        return {
            "ocelli": self.ocelli.runner(folder),
            "ocelli, ONNX Runtime": self.ocelli.runner(folder, "--backend", "onnx", *NO_DRAFTS),
            "ocelli, OpenVINO": self.ocelli.runner(folder, "--backend", "openvino"),
        }

    def rehearse(self, run: Runner, request: Request) -> None:
        """A short request, not counted, fills the caches of files and of compiled graphs."""
        pictures = [str(self.drawn / "strip.png")] if request.pictures else []
        run(Request("Hello there", 2, self.threads, pictures))

    def interleave(self, entries: dict[str, tuple[Runner, Request]]) -> Samples:
        for run, request in entries.values():
            self.rehearse(run, request)
        names = list(entries)
        samples: Samples = {name: [] for name in names}
        for turn in range(self.rounds):
            # Each round starts with another, so that none always has the same place.
            shift = turn % len(names)
            for name in names[shift:] + names[:shift]:
                run, request = entries[name]
                sample = run(request)
                say(f"  round {turn + 1}, {name}: first token in {sample['first_token_ms']:.0f} ms")
                if sample["tokens"] != request.tokens and not sample.get("complete"):
                    raise Failure(f"{name} gave {sample['tokens']} of {request.tokens} tokens")
                samples[name].append(sample)
        return samples

    def race(self, contenders: dict[str, Runner], request: Request) -> Samples:
        return self.interleave({name: (run, request) for name, run in contenders.items()})


def chat(text: str) -> str:
    """SmolLM2's template, written out so that no runtime adds a system message of its own."""
    return f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"


def picture(bench: Bench) -> Samples:
    contenders = bench.on_each_backend("smolvlm") | {
        "llama.cpp": runners.llama_cpp(bench.work, "smolvlm"),
        "optimum-intel": runners.optimum_intel(bench.work, "smolvlm"),
    }
    return bench.race(contenders, bench.request(DESCRIBE, bench.picture))


def json_answer(bench: Bench) -> Samples:
    model, request = bench.checkpoint("smolvlm"), bench.request(DESCRIBE, bench.picture)
    constrained = bench.ocelli.runner(model, "--json-schema", HERE / "dozen.schema.json")
    return bench.interleave(
        {
            "ocelli, JSON": (constrained, replace(request, tokens=400)),
            "ocelli": (bench.ocelli.runner(model), request),
        }
    )


def load(bench: Bench) -> Samples:
    work, model, contenders = bench.work, bench.checkpoint("smollm2"), {}
    for name, backend in BACKENDS.items():
        folder = bench.ocelli.prepare(model, backend, work / "models" / f"prepared-{backend}")
        contenders[name] = bench.ocelli.runner(folder)
    # ocelli keeps OpenVINO's compiled models, so the peer may too.
    cache = str(work / "openvino-cache")
    contenders |= {
        "ONNX Runtime GenAI": runners.onnxruntime_genai(work, "smollm2"),
        "OpenVINO GenAI": runners.openvino_genai(work, "smollm2"),
        "OpenVINO GenAI, cached": runners.openvino_genai(work, "smollm2", CACHE_DIR=cache),
        "OpenVINO GenAI, stateful, cached": runners.openvino_genai(
            work, "smollm2", CACHE_DIR=cache, ATTENTION_BACKEND="SDPA"
        ),
    }
    return bench.race(contenders, Request(chat("Hello"), 2, bench.threads))


def text(bench: Bench) -> Samples:
    work = bench.work
    contenders = bench.on_each_backend("smollm2") | {
        "ONNX Runtime GenAI": runners.onnxruntime_genai(work, "smollm2"),
        "OpenVINO GenAI": runners.openvino_genai(work, "smollm2"),
        "OpenVINO GenAI, stateful": runners.openvino_genai(
            work, "smollm2", ATTENTION_BACKEND="SDPA"
        ),
        "llama.cpp": runners.llama_cpp(work, "smollm2"),
        "llama.cpp, no flash attention": runners.llama_cpp(work, "smollm2", "--flash-attn", "off"),
    }
    return bench.race(contenders, bench.request(chat(PASSAGE)))


def large(bench: Bench) -> Samples:
    contenders = {
        "ocelli": bench.ocelli.runner(
            models.random_qwen(bench.work, bench.qwen_settings), *NO_DRAFTS
        ),
        "OpenVINO GenAI": runners.openvino_genai(bench.work, models.QWEN),
    }
    return bench.race(contenders, bench.request(DESCRIBE, bench.drawn / "640x480.png"))


def scaling(bench: Bench) -> Samples:
    model = bench.checkpoint("smolvlm")
    pictures = [bench.drawn / f"turned-{index}.png" for index in range(10)]
    # A tenth of what the context holds, or less.
    paragraphs = "\n\n".join(PASSAGE.split("\n\n")[:4]) + "\n\n"
    requests = {
        "1x pictures": bench.request(DESCRIBE, pictures[0]),
        "10x pictures": bench.request(DESCRIBE, *pictures),
        "1x prompt": bench.request(paragraphs),
        "10x prompt": bench.request(paragraphs * 10),
    }
    run = bench.ocelli.runner(model, "--max-image-tokens", IMAGE_TOKENS[0], *NO_DRAFTS)
    samples = bench.interleave({name: (run, request) for name, request in requests.items()})
    for name, request in requests.items():
        for sample in samples[name]:
            sample |= asdict(cost(model, len(request.pictures), sample["prompt_tokens"]))
    return samples


def receipts(bench: Bench) -> Samples:
    """Each receipt is a round."""
    model, drawn = bench.checkpoint("smolvlm"), bench.drawn
    task = json.loads((drawn / "receipts.json").read_text())
    bench.rehearse(bench.ocelli.runner(model), bench.request(DESCRIBE, bench.picture))
    samples: Samples = {str(limit): [] for limit in IMAGE_TOKENS}
    for file, truth in list(task["truths"].items())[: bench.receipts]:
        request = Request(task["prompt"], 120, bench.threads, [str(drawn / file)])
        for limit, taken in samples.items():
            flags = ["--json-schema", drawn / "receipt.schema.json", "--max-image-tokens", limit]
            answer, sample = bench.ocelli.ask(model, request, flags)
            fields = json.loads(answer["text"]) if sample["complete"] else {}
            right = sum(fields.get(name) == value for name, value in truth.items())
            say(f"  {file}, {limit} tokens: {right} of {len(truth)} fields")
            taken.append(sample | {"right": right, "fields": len(truth)})
    return samples


def kl(bench: Bench) -> Samples:
    """The command line cannot force an answer, so a test of the library measures this."""
    finished = execute(shlex.split(bench.kl_command), {"OCELLI_KL_PICTURE": bench.picture})
    lines = [json.loads(line) for line in re.findall(r'\{.*"kl".*\}', finished.stdout)]
    if not lines:
        raise Failure(f"no divergence was printed by: {bench.kl_command}")
    return {f"{line['model']}, {line['backend']}": [{"kl": line["kl"]}] for line in lines}


CASES: dict[str, Callable[[Bench], Samples]] = {
    "picture": picture,
    "json": json_answer,
    "load": load,
    "text": text,
    "large": large,
    "scaling": scaling,
    "receipts": receipts,
    "kl": kl,
}
