"""Copies of one tiny checkpoint under three templates, and what transformers answers with it."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.checks.server import data_url
from tools.repository import FIXTURES, ROOT

FIXTURE = FIXTURES / "qwen2_5_vl"
CONTEXT = 2048

# With slashes, as the hub's names have.
PLAIN, HERMES, THINKER = MODELS = ["tiny/plain", "tiny/hermes", "tiny/thinker"]

# The embedding table has no spare rows, so tokens that no template here uses give up theirs.
RENAMED = {
    "<|object_ref_start|>": "<think>",
    "<|object_ref_end|>": "</think>",
    "<|box_start|>": "<tool_call>",
    "<|box_end|>": "</tool_call>",
    "<|quad_start|>": "<tool_response>",
    "<|quad_end|>": "</tool_response>",
}

HERMES_TEMPLATE = r"""
{%- for tool in tools or [] -%}
  {{- '<|im_start|>system\n' ~ tool | tojson ~ '<|im_end|>\n' -}}
{%- endfor -%}
{%- for turn in messages -%}
  {%- set text = turn.content if turn.content is string
                 else turn.content | map(attribute='text') | join -%}
  {{- '<|im_start|>' ~ turn.role ~ '\n' -}}
  {{- '<tool_response>' ~ text ~ '</tool_response>' if turn.role == 'tool' else text -}}
  {%- for call in turn.tool_calls or [] -%}
    {{- '<tool_call>\n{"name": "' ~ call.function.name ~ '", "arguments": ' -}}
    {{- call.function.arguments | tojson ~ '}\n</tool_call>' -}}
  {%- endfor -%}
  {{- '<|im_end|>\n' -}}
{%- endfor -%}
{{- '<|im_start|>assistant\n' if add_generation_prompt else '' -}}
"""
THINKER_TEMPLATE = HERMES_TEMPLATE + r"{{- '<think>\n' if add_generation_prompt else '' -}}"


def write(folder: Path, template: str | None = None, context: int = CONTEXT) -> None:
    shutil.copytree(FIXTURE, folder)
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps({**config, "max_position_embeddings": context}))
    if template is None:
        return
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    for file in [folder / "tokenizer.json", folder / "tokenizer_config.json"]:
        text = file.read_bytes()
        for old, new in RENAMED.items():
            text = text.replace(old.encode(), new.encode())
        file.write_bytes(text)


def write_all(folder: Path) -> None:
    for name, template in zip(MODELS, [None, HERMES_TEMPLATE, THINKER_TEMPLATE], strict=True):
        write(folder / name, template)


def insisting_on(token: str) -> dict[str, int]:
    """A `logit_bias` under which the model writes only this token, wherever it is free to."""
    tokenizer = json.loads((FIXTURE / "tokenizer.json").read_bytes())
    added = {RENAMED.get(it["content"]): it["id"] for it in tokenizer["added_tokens"]}
    return {str({**tokenizer["model"]["vocab"], **added}[token]): 100}


def picture_part(file: Path) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": data_url(file)}}


@dataclass
class Case:
    """A conversation in OpenAI's spelling, and transformers' greedy answer from the plain model."""

    messages: list[Any]
    prompt_tokens: int
    text: str
    logprobs: list[float]
    # How far the second likeliest token is behind, at each place.
    gaps: list[float]

    @property
    def request(self) -> dict[str, Any]:
        limit = {"max_completion_tokens": len(self.logprobs)}
        return {"model": PLAIN, "messages": self.messages, "temperature": 0, **limit}


def case(name: str) -> Case:
    cases = json.loads((FIXTURE / "expected.json").read_bytes())
    [found] = [it for it in cases if it["name"] == name]
    for message in found["messages"]:
        message["content"] = [
            picture_part(ROOT / part["path"]) if part["type"] == "image" else part
            for part in message["content"]
        ]
    prompt_tokens = len(found["prompt_token_ids"])
    return Case(found["messages"], prompt_tokens, found["text"], found["logprobs"], found["gaps"])
