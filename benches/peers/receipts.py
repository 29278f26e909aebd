"""Draws the receipts that are read at each picture size. Needs the root on the path."""

import datetime
import io
import random
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tools.fixtures.pictures import Canvas

PROMPT = "Read this receipt."
PLACES = ["Maple", "Harbour", "Golden", "Corner", "Willow", "Station", "Sunny"]
TRADES = ["Bakery", "Market", "Cafe", "Grocer", "Deli"]
GOODS = ["Bread", "Coffee", "Cheese", "Apples", "Tea", "Soup", "Milk"]
CLERKS = ["Anna", "Omar", "Lucy", "Pedro", "Mei"]


class Receipt(BaseModel):
    model_config = ConfigDict(extra="forbid")
    shop: str = Field(description="The shop's name, at the top", max_length=40)
    date: str = Field(description="The date of the purchase, as YYYY-MM-DD", max_length=20)
    # Its name alone does not say what it holds.
    person: str = Field(description="The cashier's name", max_length=40)
    total: float = Field(description="The amount after TOTAL")
    payment: Literal["cash", "card"] = Field(description="How it was paid")


def draw_receipt(seed: int) -> tuple[bytes, dict[str, Any]]:
    chance = random.Random(seed)
    cents = {item: chance.randrange(100, 1500, 5) for item in chance.sample(GOODS, 3)}
    truth: dict[str, Any] = {
        "shop": f"{chance.choice(PLACES)} {chance.choice(TRADES)}",
        "date": str(datetime.date(2024, 1, 1) + datetime.timedelta(chance.randrange(700))),
        "person": chance.choice(CLERKS),
        "total": sum(cents.values()) / 100,
        "payment": chance.choice(["cash", "card"]),
    }
    canvas = Canvas(512, 512, (253, 252, 247))
    canvas.write(256, 48, truth["shop"], 50)
    canvas.write(256, 108, f"Date: {truth['date']}", 32)
    canvas.write(256, 152, f"Cashier: {truth['person']}", 32)
    rows = [(item, amount / 100, 32) for item, amount in cents.items()]
    for index, (label, amount, size) in enumerate([*rows, ("TOTAL", truth["total"], 42)]):
        canvas.write(48, 220 + 54 * index, label, size, "lm")
        canvas.write(464, 220 + 54 * index, f"${amount:.2f}", size, "rm")
    canvas.write(256, 460, f"Paid by {truth['payment']}", 32)
    file = io.BytesIO()
    canvas.image.save(file, "PNG")
    return file.getvalue(), truth
