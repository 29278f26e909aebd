"""The cases: who is asked what.

Each gives its contenders' samples, by name. A contender that was left out has none.
"""

import json
import re
import shlex
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import install
import models
from arithmetic import cost
from processes import HERE, ROOT, Failure, build, execute, say
from request import Request, Sample
from runners import Ocelli, Peers, Runner

Samples = dict[str, list[Sample]]

DESCRIBE = "Describe this image in detail."
PASSAGE = (HERE / "passage.txt").read_text().strip()
ON_OPENVINO, INT4 = "ocelli, OpenVINO", "ocelli, int4"
BACKENDS = {"ocelli": "auto", "ocelli, ONNX Runtime": "onnx", ON_OPENVINO: "openvino"}
SMALL, LARGE = "ocelli, SmolVLM-256M", "ocelli, Qwen2-VL-2B's shapes"
DRAFT_TASKS = ("ocelli, description", "ocelli, transcription", "ocelli, extraction")
DRAFTS = ("--onnx-property", "ocelli.drafts=on")
# For answers that repeat as no real one does, and to show what drafts add to the others.
NO_DRAFTS = ("--onnx-property", "ocelli.drafts=off")
TRANSCRIBE = "Transcribe all the text in this image."
PAGE = ROOT / "tests/pictures/page.png"
INVOICE = ROOT / "examples/invoice.png"
PAGE_PHRASES = ["Harbour Report", "412 crossings in March", "none was late", "opens in the autumn"]
RACED = ("q4_k_m", "q8_0")
# These give a 3:4 picture 1, 5, 10 and 13 views; the last is all that the model would take.
IMAGE_TOKENS = (64, 320, 640, 832)


def in_turn(names: list[str], turn: int) -> list[str]:
    """Each round starts with another, so that none always has the same place."""
    shift = turn % max(len(names), 1)
    return names[shift:] + names[:shift]


@dataclass
class Bench:
    work: Path
    picture: Path
    ocelli: Ocelli
    peers: Peers
    without: tuple[str, ...]
    # With none, a case only installs, converts and warms up.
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
        if model == models.QWEN:
            return models.random_qwen(self.work, self.qwen_settings)
        return models.checkpoint(self.work, model)

    def request(self, prompt: str, *pictures: Path) -> Request:
        return Request(prompt, self.tokens, self.threads, [str(path) for path in pictures])

    def wants(self, contender: str) -> bool:
        return not contender.startswith(self.without)

    def rehearse(self, run: Runner, request: Request) -> None:
        """A short request, not counted, fills the caches of files and of compiled graphs."""
        pictures = [str(self.drawn / "strip.png")] if request.pictures else []
        # An answer that ends by itself may be under a schema, where being cut off is an error.
        run(request if request.stops else Request("Hello there", 2, self.threads, pictures))

    def interleave(self, entries: dict[str, tuple[Runner, Request]]) -> Samples:
        names = [name for name in entries if self.wants(name)]
        for name in names:
            self.rehearse(*entries[name])
        samples: Samples = {name: [] for name in entries}
        for turn in range(self.rounds):
            for name in in_turn(names, turn):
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
    model, peers = bench.checkpoint("smolvlm"), bench.peers
    contenders = {
        "ocelli": bench.ocelli.runner(model),
        ON_OPENVINO: bench.ocelli.runner(model, "--backend", "openvino"),
        "llama.cpp, f16 encoder": peers.llama_cpp("smolvlm", tower="f16"),
        "llama.cpp, Q8_0 encoder": peers.llama_cpp("smolvlm", tower="q8_0"),
        "optimum-intel": peers.optimum_intel("smolvlm"),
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
    peers, model, contenders = bench.peers, bench.checkpoint("smollm2"), {}
    for name, backend in BACKENDS.items():
        folder = bench.work / "models" / f"prepared-{backend}"
        if bench.wants(name):
            bench.ocelli.prepare(model, backend, folder)
        contenders[name] = bench.ocelli.runner(folder)
    # ocelli keeps OpenVINO's compiled models, so the peer may too.
    cache = str(bench.work / f"openvino-cache{peers.instructions.suffix}")
    contenders |= {
        "ONNX Runtime GenAI": peers.onnxruntime_genai("smollm2"),
        "OpenVINO GenAI": peers.openvino_genai("smollm2"),
        "OpenVINO GenAI, cached": peers.openvino_genai("smollm2", CACHE_DIR=cache),
        "OpenVINO GenAI, stateful, cached": peers.openvino_genai(
            "smollm2", CACHE_DIR=cache, ATTENTION_BACKEND="SDPA"
        ),
    }
    return bench.race(contenders, Request(chat("Hello"), 2, bench.threads))


def weighed(bench: Bench, model: str) -> Runner:
    """ocelli with its default options. Each sample has the size of the checkpoint's weights."""

    def run(request: Request) -> Sample:
        folder = bench.checkpoint(model)
        weights = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        return bench.ocelli.runner(folder)(request) | {"weight_bytes": weights}

    return run


def warm(bench: Bench) -> Samples:
    """The request that is not counted writes the graphs."""
    contenders = {SMALL: weighed(bench, "smolvlm"), LARGE: weighed(bench, models.QWEN)}
    return bench.race(contenders, Request("Hello", 2, bench.threads))


def each_model(bench: Bench) -> Samples:
    page, passage = bench.request(DESCRIBE, INVOICE), bench.request(chat(PASSAGE))
    requests = {
        "smolvlm": page,
        "smolvlm-500m": page,
        "smolvlm2": page,
        "docling": replace(page, prompt="Convert this page to docling."),
        "smollm2": passage,
        "smollm2-360m": passage,
    }
    return bench.interleave(
        {
            models.HUB_NAMES[model]: (weighed(bench, model), request)
            for model, request in requests.items()
        }
    )


def llama_cpp_on_text(bench: Bench, weights: str) -> dict[str, Runner]:
    settings = {"llama.cpp": [], "llama.cpp, no flash attention": ["--flash-attn", "off"]}
    return {
        name: bench.peers.llama_cpp("smollm2", *flags, weights=weights)
        for name, flags in settings.items()
    }


def text(bench: Bench) -> Samples:
    model, peers = bench.checkpoint("smollm2"), bench.peers
    contenders = {
        "ocelli": bench.ocelli.runner(model),
        "ocelli, ONNX Runtime": bench.ocelli.runner(model, "--backend", "onnx", *NO_DRAFTS),
        ON_OPENVINO: bench.ocelli.runner(model, "--backend", "openvino"),
        "ONNX Runtime GenAI": peers.onnxruntime_genai("smollm2"),
        "OpenVINO GenAI": peers.openvino_genai("smollm2"),
        "OpenVINO GenAI, stateful": peers.openvino_genai("smollm2", ATTENTION_BACKEND="SDPA"),
    }
    return bench.race(contenders | llama_cpp_on_text(bench, "q8_0"), bench.request(chat(PASSAGE)))


def int4(bench: Bench) -> Samples:
    # The command line does not name the graph that it runs, so that is to be the cache's only one.
    cache = bench.work / "ocelli-cache-int4"
    ocelli, theirs = bench.ocelli.with_empty_cache(cache), llama_cpp_on_text(bench, "q4_k_m")
    ours = ocelli.runner(bench.checkpoint("smollm2"), "--precision", "int4", *NO_DRAFTS)
    samples = bench.race({INT4: ours} | theirs, bench.request(chat(PASSAGE)))
    for sample in samples[INT4]:
        files = list(cache.glob("graphs/*/decoder.onnx_data"))
        if len(files) != 1:
            raise Failure(f"{cache} has {len(files)} files of a decoder's weights, and not one")
        # What a step reads. The embedding table stays on disk, where llama.cpp's is its head.
        sample["weight_bytes"] = files[0].stat().st_size
    for name in theirs:
        for sample in samples[name]:
            sample |= models.gguf_losses(bench.work, bench.peers.instructions, "smollm2")["q4_k_m"]
    return samples


def on_the_same_files(bench: Bench, model: str, request: Request, tower: str | None) -> Samples:
    work, contenders = bench.work, {}
    mmproj = models.gguf(work, model, tower, tower=True) if tower else "none"
    for weights in RACED:
        file = models.quantised(work, bench.peers.instructions, model, weights)
        contenders[f"ocelli, {weights}"] = bench.ocelli.runner(file, "--mmproj", mmproj, *NO_DRAFTS)
        # With a picture, flash attention is by far the faster.
        settings = {"": []} if tower else {"": [], ", no flash attention": ["--flash-attn", "off"]}
        for title, flags in settings.items():
            theirs = bench.peers.llama_cpp(model, *flags, weights=weights, tower=tower)
            contenders[f"llama.cpp, {weights}{title}"] = theirs
    return bench.race(contenders, request)


def gguf_text(bench: Bench) -> Samples:
    return on_the_same_files(bench, "smollm2", bench.request(chat(PASSAGE)), None)


def gguf_picture(bench: Bench) -> Samples:
    return on_the_same_files(bench, "smolvlm", bench.request(DESCRIBE, bench.picture), "q8_0")


def gguf_kl(bench: Bench) -> Samples:
    samples: Samples = {}
    for model in ("smolvlm", "smollm2"):
        losses = models.gguf_losses(bench.work, bench.peers.instructions, model)
        samples |= {f"{model}-{weights}, llama.cpp": [loss] for weights, loss in losses.items()}
    tower = models.gguf(bench.work, "smolvlm", "f16", tower=True)
    return samples | divergences(bench, "divergence_of_gguf_files", {"OCELLI_GGUF": tower.parent})


def drafts(bench: Bench) -> Samples:
    """Answers end by themselves here: past its end a model repeats, which would flatter drafts."""
    model, drawn = bench.checkpoint("smolvlm"), bench.drawn
    task = json.loads((drawn / "receipts.json").read_text())
    fields = [str(value) for value in task["truths"]["receipt-0.png"].values()]
    schema = ["--json-schema", drawn / "receipt.schema.json"]
    tasks: list[tuple[str, Path, list[str], list[object]]] = [
        (DESCRIBE, bench.picture, [], []),
        (TRANSCRIBE, PAGE, PAGE_PHRASES, []),
        (task["prompt"], drawn / "near-receipt-0.png", fields, schema),
    ]
    entries = {}
    for name, (prompt, file, phrases, flags) in zip(DRAFT_TASKS, tasks, strict=True):
        request = Request(prompt, 120, bench.threads, [str(file)], stops=True)
        flags += ["--max-image-tokens", IMAGE_TOKENS[0]]
        for title, setting in {name: DRAFTS, f"{name}, no drafts": NO_DRAFTS}.items():
            entries[title] = (bench.ocelli.reader(model, phrases, *flags, *setting), request)
    return bench.interleave(entries)


def large(bench: Bench) -> Samples:
    contenders = {
        "ocelli": bench.ocelli.runner(bench.checkpoint(models.QWEN), *NO_DRAFTS),
        "OpenVINO GenAI": bench.peers.openvino_genai(models.QWEN),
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
    return divergences(bench, "divergence_for_the_benchmark", {"OCELLI_KL_PICTURE": bench.picture})


def divergences(bench: Bench, test: str, variables: dict[str, Path]) -> Samples:
    """The command line cannot force an answer, so a test of the library measures these."""
    if not bench.rounds:
        return {}
    finished = execute([*shlex.split(bench.kl_command), test], variables)
    lines = [json.loads(line) for line in re.findall(r'\{.*"kl".*\}', finished.stdout)]
    if not lines:
        raise Failure(f"no divergence was printed by: {bench.kl_command}")
    return {f"{line['model']}, {line['backend']}": [{"kl": line["kl"]}] for line in lines}
