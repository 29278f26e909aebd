"""One measurement of each runtime: the first request of a fresh process."""

import json
import os
import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import install
import models
from instructions import Instructions
from processes import HERE, Command, Failure, execute
from request import Request, Sample

Runner = Callable[[Request], Sample]


@dataclass
class Ocelli:
    binary: Path
    extra_flags: list[str]
    instructions: Instructions
    cache: Path | None = None

    def with_empty_cache(self, folder: Path) -> Self:
        """The engines stay those of the user's cache."""
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        usual = Path(os.environ.get("OCELLI_CACHE") or caches / "ocelli")
        install.remove(folder)
        folder.mkdir(parents=True)
        (folder / "engines").symlink_to(usual.absolute() / "engines")
        return replace(self, cache=folder)

    @property
    def flags(self) -> list[str]:
        held = ["--onnx-property", "ocelli.kernels=avx2"] if self.instructions.held else []
        return [*self.extra_flags, *held]

    @property
    def variables(self) -> dict[str, str]:
        cache = {"OCELLI_CACHE": str(self.cache)} if self.cache else {}
        return self.instructions.variables | cache

    def ask(self, model: Path, request: Request, flags: Command) -> tuple[dict[str, Any], Sample]:
        command: list[object] = [self.binary, "run", model, request.prompt, "--json", *flags]
        command += ["--threads", request.threads, "--max-new-tokens", request.tokens]
        command += ["--temperature", 0, *self.flags]
        command += [] if request.stops else ["--ignore-eos"]
        command += [f"--image={path}" for path in request.pictures] or ["--raw"]
        # A fixed number of tokens may end inside a constraint, which is exit code 3.
        finished = execute(command, self.variables, also_success=3)
        answer = json.loads(finished.stdout)
        return answer, {
            **answer["timings"],
            "prompt_tokens": answer["usage"]["prompt_tokens"],
            "tokens": answer["usage"]["completion_tokens"],
            "distinct_tokens": len(set(answer["token_ids"])),
            "text_checksum": zlib.crc32(answer["text"].encode()),
            "complete": answer["finish_reason"] == "stop",
            "peak_mib": finished.peak_mib,
            "read_bytes": finished.read_bytes,
        }

    def runner(self, model: Path, *flags: object) -> Runner:
        return lambda request: self.ask(model, request, flags)[1]

    def reader(self, model: Path, phrases: list[str], *flags: object) -> Runner:
        """Also counts how many of `phrases` the answer has."""

        def run(request: Request) -> Sample:
            answer, sample = self.ask(model, request, flags)
            right = sum(phrase in answer["text"] for phrase in phrases)
            return sample | {"right": right, "fields": len(phrases)}

        return run

    def prepare(self, model: Path, backend: str, out: Path) -> Path:
        """Always anew, because another build may write other graphs."""
        install.remove(out)
        execute([self.binary, "prepare", model, "--backend", backend, "--out", out])
        return out


@dataclass
class Peers:
    """A runner installs and converts what it needs when it is first called."""

    work: Path
    instructions: Instructions

    def driver(
        self, environment: str, script: str, model: Callable[[], Path], settings: dict[str, str]
    ) -> Runner:
        def run(request: Request) -> Sample:
            program = [install.python(self.work, environment), HERE / script]
            variables = self.instructions.variables | {"OMP_NUM_THREADS": str(request.threads)}
            arguments = [model(), request.encode(), json.dumps(settings)]
            finished = execute([*program, *arguments], variables)
            return json.loads(finished.stdout.splitlines()[-1]) | {"peak_mib": finished.peak_mib}

        return run

    def optimum_intel(self, model: str) -> Runner:
        export = partial(models.openvino, self.work, model)
        return self.driver("export", "drive_optimum_intel.py", export, {})

    def openvino_genai(self, model: str, **settings: str) -> Runner:
        export = partial(models.openvino, self.work, model)
        return self.driver("genai", "drive_openvino_genai.py", export, settings)

    def onnxruntime_genai(self, model: str) -> Runner:
        export = partial(models.onnx, self.work, model)
        return self.driver("genai", "drive_onnxruntime_genai.py", export, {})

    def llama_cpp(
        self, model: str, *flags: object, weights: str = "q8_0", tower: str | None = None
    ) -> Runner:
        work, instructions = self.work, self.instructions

        def run(request: Request) -> Sample:
            tool = "llama-mtmd-cli" if tower else "llama-completion"
            file = models.quantised(work, instructions, model, weights)
            command: list[object] = [
                *(install.llama_cpp(work, instructions, tool), "--model", file, *flags),
                *("--temp", 0, "--ignore-eos", "--perf", "--log-verbosity", 4),
                # It allocates the whole cache at once, so a longer context would count against it.
                *("--ctx-size", 1280),
                *("--threads", request.threads, "--n-predict", request.tokens),
                *("--prompt", request.prompt),
            ]
            if tower:
                command += ["--mmproj", models.gguf(work, model, tower, tower=True)]
            else:
                command += ["--no-conversation"]
            for path in request.pictures:
                command += ["--image", path]
            finished = execute(command)
            return read_llama_log(finished.stderr, bool(tower)) | {"peak_mib": finished.peak_mib}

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
