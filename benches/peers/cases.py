"""Every case by its name, in the report's order."""

from collections.abc import Callable

import hybrid
import serving
import workloads
from workloads import Bench, Samples

CASES: dict[str, Callable[[Bench], Samples]] = {
    "picture": workloads.picture,
    "models": workloads.each_model,
    "json": workloads.json_answer,
    "load": workloads.load,
    "warm": workloads.warm,
    "text": workloads.text,
    "int4": workloads.int4,
    "gguf-text": workloads.gguf_text,
    "gguf-picture": workloads.gguf_picture,
    "gguf-kl": workloads.gguf_kl,
    "serve": serving.text,
    "serve-picture": serving.picture,
    "drafts": workloads.drafts,
    "large": workloads.large,
    "hybrid-text": hybrid.text,
    "hybrid-picture": hybrid.picture,
    "hybrid-second": hybrid.second_question,
    "scaling": workloads.scaling,
    "receipts": workloads.receipts,
    "kl": workloads.kl,
}
