"""Reads two pictures with LangChain's structured output, through `ocelli serve`.

Each of LangChain's two methods must give the values that tools.fixtures.pictures drew.
Needs tools/requirements/frameworks.txt and `cargo build`.
"""

import datetime
import sys
from typing import Literal

from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, SecretStr

from tools.checks.server import data_url, serving
from tools.repository import EXAMPLES

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
METHODS: list[Literal["json_schema", "function_calling"]] = ["json_schema", "function_calling"]


class Receipt(BaseModel):
    """What a receipt says."""

    shop: str
    date: datetime.date
    total: float


class Invoice(BaseModel):
    """What an invoice says."""

    customer: str
    date: datetime.date
    total: float


DRAWN = {
    "receipt": Receipt(shop="Maple Bakery", date=datetime.date(2025, 3, 14), total=13.80),
    "invoice": Invoice(customer="Ada Brook", date=datetime.date(2024, 10, 18), total=3126.29),
}


def main() -> int:
    wrong = 0
    with serving(MODEL) as url:
        # LangChain wants a key, though a server on loopback does not.
        chat = ChatOpenAI(model=MODEL, base_url=url, api_key=SecretStr("unused"))
        for name, drawn in DRAWN.items():
            picture = {"url": data_url(EXAMPLES / f"{name}.png")}
            question = HumanMessage(
                [
                    {"type": "text", "text": f"Read this {name}."},
                    {"type": "image_url", "image_url": picture},
                ]
            )
            for method in METHODS:
                read = chat.with_structured_output(type(drawn), method=method).invoke([question])
                wrong += read != drawn
                print(f"{name} by {method}: {'right' if read == drawn else 'WRONG'}: {read!r}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
