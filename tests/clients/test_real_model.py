"""SmolVLM-256M reads what tools.fixtures drew. As in OpenAI's examples, the text comes first."""

import datetime
from collections.abc import Iterator
from typing import Any

import pytest
from openai import OpenAI
from pydantic import BaseModel

from checked_client import checked_client
from tools.checks.server import data_url, serving
from tools.repository import EXAMPLES, FIXTURES

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


class Receipt(BaseModel):
    shop: str
    date: datetime.date
    total: float


class Total(BaseModel):
    total: float


DRAWN = Receipt(shop="Maple Bakery", date=datetime.date(2025, 3, 14), total=13.80)


@pytest.fixture(scope="module")
def client() -> Iterator[OpenAI]:
    # One view of each picture, since all its tiles take ten times as long.
    with serving(MODEL, "--max-image-tokens", "64") as url, checked_client(url) as client:
        yield client


def test_parse_reads_a_picture(client: OpenAI) -> None:
    picture = data_url(EXAMPLES / "receipt.png")
    completion = client.chat.completions.parse(
        model=MODEL,
        messages=[
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Read this receipt."},
                    {"type": "image_url", "image_url": {"url": picture}},
                ],
            }
        ],
        response_format=Receipt,
    )
    assert completion.choices[0].message.parsed == DRAWN


def test_a_parsed_response_reads_a_picture(client: OpenAI) -> None:
    parts: Any = [
        {"type": "input_text", "text": "Read this receipt."},
        {"type": "input_image", "image_url": data_url(EXAMPLES / "receipt.png")},
    ]
    response = client.responses.parse(
        model=MODEL, input=[{"role": "user", "content": parts}], text_format=Receipt
    )
    assert response.output_parsed == DRAWN


def test_parse_reads_a_pdf(client: OpenAI) -> None:
    file = {"filename": "scan.pdf", "file_data": data_url(FIXTURES / "pdfs/scan-one-page.pdf")}
    parts: Any = [{"type": "text", "text": "What is the total?"}, {"type": "file", "file": file}]
    completion = client.chat.completions.parse(
        model=MODEL,
        messages=[{"role": "user", "content": parts}],
        response_format=Total,
    )
    assert completion.choices[0].message.parsed == Total(total=3126.29)
