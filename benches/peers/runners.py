"""One measurement of each runtime: the first request of a fresh process."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import install
import models
from processes import HERE, Command, Failure, execute
from request import Request, Sample

Runner = Callable[[Request], Sample]


@dataclass
class Ocelli:
    binary: Path
    extra_flags: list[str]

    def ask(self, model: Path, request: Request, flags: Command) -> tuple[dict[str, Any], Sample]:
        command: list[object] = [self.binary, "run", model, request.prompt, "--json", *flags]
        command += ["--threads", request.threads, "--max-new-tokens", request.tokens]
        command += ["--temperature", 0, "--ignore-eos", *self.extra_flags]
        command += [f"--image={path}" for path in request.pictures] or ["--raw"]
        finished = execute(command)
        answer = json.loads(finished.stdout)
        return answer, {
            **answer["timings"],
            "prompt_tokens": answer["usage"]["prompt_tokens"],
            "tokens": answer["usage"]["completion_tokens"],
            "distinct_tokens": len(set(answer["token_ids"])),
            "complete": answer["finish_reason"] == "stop",
            "peak_mib": finished.peak_mib,
        }

    def runner(self, model: Path, *flags: object) -> Runner:
        return lambda request: self.ask(model, request, flags)[1]

    def prepare(self, model: Path, backend: str, out: Path) -> Path:
        """Always anew, because another build may write other graphs."""
        install.remove(out)
        execute([self.binary, "prepare", model, "--backend", backend, "--out", out])
        return out


def driver(python: Path, script: str, model: Path, settings: dict[str, str]) -> Runner:
    def run(request: Request) -> Sample:
        command = [python, HERE / script, model, request.encode(), json.dumps(settings)]
        finished = execute(command, {"OMP_NUM_THREADS": request.threads})
        return json.loads(finished.stdout.splitlines()[-1]) | {"peak_mib": finished.peak_mib}

    return run


def optimum_intel(work: Path, model: str) -> Runner:
    python = install.python(work, "export")
    return driver(python, "drive_optimum_intel.py", models.openvino(work, model), {})


def openvino_genai(work: Path, model: str, **settings: str) -> Runner:
    python = install.python(work, "genai")
    return driver(python, "drive_openvino_genai.py", models.openvino(work, model), settings)


def onnxruntime_genai(work: Path, model: str) -> Runner:
    python = install.python(work, "genai")
    return driver(python, "drive_onnxruntime_genai.py", models.onnx(work, model), {})


def llama_cpp(work: Path, model: str, *flags: object) -> Runner:
    sees = model == "smolvlm"
    start: list[object] = [
        install.llama_cpp(work, "llama-mtmd-cli" if sees else "llama-completion"),
        *("--model", models.gguf(work, model), *flags),
        *("--temp", 0, "--ignore-eos", "--perf", "--log-verbosity", 4),
        # It allocates the whole cache at once, so a longer context would count against it.
        *("--ctx-size", 1280),
    ]
    start += ["--mmproj", models.gguf(work, model, tower=True)] if sees else ["--no-conversation"]

    def run(request: Request) -> Sample:
        command = [*start, "--threads", request.threads, "--n-predict", request.tokens]
        command += ["--prompt", request.prompt]
        for path in request.pictures:
            command += ["--image", path]
        finished = execute(command)
        return read_llama_log(finished.stderr, sees) | {"peak_mib": finished.peak_mib}

    return run


def read_llama_log(log: str, sees: bool) -> Sample:
    def find(pattern: str) -> list[float]:
        found = re.search(pattern, log, re.MULTILINE)
        if not found:
            raise Failure(f"llama.cpp's log has no line like {pattern}:\n{log[-3000:]}")
        return [float(group) for group in found.groups()]

    def moment_ms(text: str) -> float:
        minutes, seconds = find(rf"^(\d+)\.(\d+\.\d+)\.\d+ .*{text}")
        return (minutes * 60 + seconds) * 1000

    prompt_ms, prompt_tokens = find(r"prompt eval time = +([\d.]+) ms / +(\d+)")
    steps_ms, steps = find(r": +eval time = +([\d.]+) ms / +(\d+)")
    ready = moment_ms("This is an experimental CLI" if sees else "generate: n_ctx")
    if sees:
        # Its own figure leaves out the picture's preprocessing. This tool also takes a step after
        # the last token, which it does not count.
        prompt_ms = moment_ms("prompt eval time") - ready - steps_ms / steps * (steps + 1)
    return {
        "load_ms": ready,
        "first_token_ms": prompt_ms,
        "decode_ms": steps_ms,
        "prompt_tokens": prompt_tokens,
        "tokens": steps + 1,
    }
