"""Records in tests/references how Jinja2 renders chat templates that have tools or reasoning.

Takes the folder of the published models' configs, and LLAMA_CPP names llama.cpp's source, which has
two more templates. They are not ours, so only digests of their renderings are kept. Needs
tools/requirements/oracle.txt.
"""

import argparse
import hashlib
import json
from pathlib import Path
from typing import Any

import jinja2
from transformers.utils.chat_template_utils import render_jinja_template

from tools.cases import write_cases
from tools.fixtures.gguf import converter
from tools.references.tool_conversations import AWKWARD, REQUESTS, Request
from tools.repository import REFERENCES

IN_LLAMA_CPP = ["Qwen3-Coder", "Qwen3.5-4B"]
WITH_TOOLS = [
    "InternVL3-tokenizer",
    "Llama-3.2-3B-Instruct",
    "Mistral-7B-Instruct-v0.3",
    "Qwen2.5-Instruct",
    "Qwen3-VL-4B-Instruct",
    "Qwen3-text",
    *IN_LLAMA_CPP,
]
# These never show the tools that are offered, so ocelli writes tools and calls as text for them.
WITHOUT_TOOLS = ["DeepSeek-R1-Distill-Llama-8B", "Mistral-Nemo-tokenizer", "Phi-4-mini-instruct"]
WITH_PICTURES = ["Qwen3-VL-4B-Instruct", "Qwen3.5-4B"]
NAMED_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
# Llama's template would otherwise write today's.
DATE = {"date_string": "01 Feb 2003"}

# Ours, for what other models' templates ask of `tojson` and `string`.
EXPRESSIONS = [
    "value | tojson",
    "value | tojson(indent=2)",
    "value | tojson(indent=0)",
    "value | tojson(indent='\t')",
    "value | tojson(indent=none, ensure_ascii=false, sort_keys=false, separators=none)",
    "value | tojson(ensure_ascii=true)",
    "value | tojson(true)",
    "value | tojson(sort_keys=true)",
    "value | tojson(separators=(',', ':'))",
    "value | tojson(indent=1, separators=[' ,', ' = '])",
    "[1 / 3, 2 ** 62, 1e22 * 10, {1: none}] | tojson",
    "(value.small + value.large + value.digits + value.whole) | map('string') | join(' ')",
    "[true, false, none, value.words] | map('string') | join(' ')",
    "['string', 'null'] | string",
    "[none is iterable, missing is iterable, '' is iterable, 1 is iterable] | tojson",
]


def template_in(folder: Path) -> str:
    if folder.name in IN_LLAMA_CPP:
        file = converter.source() / "models/templates" / f"{folder.name}.jinja"
        return file.read_text(encoding="utf-8")
    if (folder / "chat_template.jinja").exists():
        return (folder / "chat_template.jinja").read_text(encoding="utf-8")
    name = "chat_template" if (folder / "chat_template.json").exists() else "tokenizer_config"
    template: str = json.loads((folder / f"{name}.json").read_bytes())["chat_template"]
    return template


def in_call_order(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """As a caller of transformers must give results, since many templates show no ids."""
    ids = [call.get("id") for message in messages for call in message.get("tool_calls", [])]
    results = [message for message in messages if "tool_call_id" in message]
    results.sort(key=lambda result: ids.index(result["tool_call_id"]))
    return [results.pop(0) if "tool_call_id" in message else message for message in messages]


def render(template: str, request: Request) -> str:
    variables: dict[str, Any] = NAMED_TOKENS | request["chat_template_kwargs"]
    rendered, _ = render_jinja_template(
        [in_call_order(request["messages"])],
        tools=request.get("tools"),
        chat_template=template,
        add_generation_prompt=True,
        **variables,
    )
    return str(rendered[0])


def digest(template: str, request: Request) -> str | None:
    """None where the template refuses the request."""
    try:
        return hashlib.sha256(render(template, request).encode()).hexdigest()[:16]
    except jinja2.TemplateError as error:
        if type(error) is not jinja2.TemplateError:
            raise
        return None


def models_for(request: Request) -> list[str]:
    messages = request["messages"]
    if any(isinstance(message["content"], list) for message in messages):
        return WITH_PICTURES
    if "tools" in request or any("tool_calls" in message for message in messages):
        return WITH_TOOLS
    return WITH_TOOLS + WITHOUT_TOOLS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path)
    configs: Path = parser.parse_args().configs

    cases: list[dict[str, object]] = []
    for name, given in REQUESTS.items():
        request = given | {"chat_template_kwargs": DATE | given.get("chat_template_kwargs", {})}
        digests = {
            model: digest(template_in(configs / model), request) for model in models_for(request)
        }
        cases.append({"name": name, "request": request, "digests": digests})
    write_cases(REFERENCES / "templates.json", cases)

    request = {
        "messages": [{"role": "user", "content": "Hi"}],
        "chat_template_kwargs": {"value": AWKWARD},
    }
    template = "".join(f"{{{{ {expression} }}}}\n-\n" for expression in EXPRESSIONS)
    case = {"template": template, "request": request, "text": render(template, request)}
    write_cases(REFERENCES / "tojson.json", [case])


if __name__ == "__main__":
    main()
