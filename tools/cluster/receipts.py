"""Draws receipts, of which no two pages are alike, so that no cache can help."""

import datetime
import random

from PIL import Image, ImageDraw, ImageFont

from tools.repository import EXAMPLES

SCHEMA = EXAMPLES / "receipt.schema.json"
PLACES = ["Maple", "Harbour", "Golden", "Northern", "Willow", "Summit", "Riverside", "Atlas"]
TRADES = ["Bakery", "Market", "Grocery", "Cafe", "Deli"]
GOODS = ["Bread", "Coffee", "Apples", "Cheese", "Butter", "Honey", "Tea"]


def draw_receipt(number: int) -> Image.Image:
    """An A4 page at 100 dots an inch."""
    chance = random.Random(number)
    # A tint makes even the blank parts of two pages differ, each of which may be a view.
    paper = (255 - number % 16, 255 - number // 16 % 16, 255 - number // 256 % 16)
    page = Image.new("RGB", (827, 1169), paper)
    pen = ImageDraw.Draw(page)

    def write(y: int, label: str, amount: str = "", size: int = 48) -> None:
        font = ImageFont.load_default(size)
        pen.text((70, y), label, "black", font, "lm")
        pen.text((757, y), amount, "black", font, "rm")

    date = datetime.date(2023, 1, 1) + datetime.timedelta(chance.randrange(1000))
    cents = {item: chance.randrange(100, 3000) for item in chance.sample(GOODS, 3)}
    write(130, f"{chance.choice(PLACES)} {chance.choice(TRADES)}", size=72)
    write(270, f"Date: {date}")
    write(350, f"Receipt {number:05}")
    for line, (item, price) in enumerate(cents.items()):
        write(520 + 90 * line, item, f"{price / 100:.2f}")
    pen.line((70, 790, 757, 790), "black", 3)
    write(870, "Total", f"{sum(cents.values()) / 100:.2f}", size=64)
    return page
