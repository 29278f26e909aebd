"""What every runtime is asked, and what comes back. The peers' drivers import this too."""

import json
import sys
import time
from dataclasses import asdict, dataclass, field

# By name: load_ms, first_token_ms, decode_ms, prompt_tokens, tokens, peak_mib and so on.
Sample = dict[str, float]


@dataclass(frozen=True)
class Request:
    """With pictures, `prompt` goes into the model's chat template; without, it is taken raw."""

    prompt: str
    tokens: int
    threads: int
    pictures: list[str] = field(default_factory=list)
    # Whether a stop token ends the answer. Only ocelli is asked so.
    stops: bool = False

    def encode(self) -> str:
        return json.dumps(asdict(self))


def now_ms() -> float:
    return time.perf_counter() * 1000


def receive() -> tuple[str, Request, dict[str, str]]:
    """A driver's arguments: the model's folder, the request, and the peer's own settings."""
    folder, request, settings = sys.argv[1:]
    return folder, Request(**json.loads(request)), json.loads(settings)


def reply(load_ms: float, start: float, token_times: list[float], prompt_tokens: int) -> None:
    sample = {
        "load_ms": load_ms,
        "first_token_ms": token_times[0] - start,
        "decode_ms": token_times[-1] - token_times[0],
        "prompt_tokens": prompt_tokens,
        "tokens": len(token_times),
    }
    print(json.dumps(sample))
