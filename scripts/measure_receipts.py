"""Counts the fields read rightly from drawn receipts, with and without the schema in the prompt.

Needs requirements-checks.txt and `cargo build`.
"""

import argparse
import datetime
import io
import json
import random
from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

import c_library
from make_pictures import Canvas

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--receipts", type=int, default=20)
    arguments = parser.parse_args()
    model = c_library.Model(arguments.model, {"backend": "onnx", "threads": 1})
    options = {
        "json_schema": Receipt.model_json_schema(),
        "max_image_tokens": 64,
        "max_new_tokens": 120,
    }
    right: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for seed in range(arguments.receipts):
        picture, truth = draw_receipt(seed)
        for shown, counts in right.items():
            answer = model.ask([picture, PROMPT], {**options, "schema_in_prompt": shown})
            fields = json.loads(answer["text"]) if answer["finish_reason"] == "stop" else {}
            counts.update({name: int(fields.get(name) == truth[name]) for name in truth})
            print(seed, shown, answer["usage"]["prompt_tokens"], repr(answer["text"]), flush=True)
    for shown, counts in right.items():
        fields = arguments.receipts * len(counts)
        print(f"schema_in_prompt={shown}: {counts.total()} of {fields} right, {dict(counts)}")


if __name__ == "__main__":
    main()
