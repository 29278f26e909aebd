"""Trained weights, which are downloaded."""

import datetime
from decimal import Decimal

import pydantic
import pytest

import ocelli
from support import RECEIPT


class Receipt(pydantic.BaseModel):
    shop: str
    date: datetime.date
    total: Decimal


@pytest.mark.real_weights
def test_the_receipt_becomes_a_pydantic_value() -> None:
    with ocelli.Model("HuggingFaceTB/SmolVLM-256M-Instruct") as model:
        receipt = model.extract(Receipt, RECEIPT).value
    printed = Receipt(shop="Maple Bakery", date=datetime.date(2025, 3, 14), total=Decimal("13.80"))
    assert receipt == printed
    assert str(receipt.total) == "13.80"
