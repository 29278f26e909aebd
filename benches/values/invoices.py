"""Makes up invoices with a table of line items, and draws them."""

import random
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

from documents import CURRENCIES, FONTS, GOODS, PLACES, TRADES, Currency

COUNT = 12
MORE_GOODS = ["Wood glue", "Copper wire", "Door hinges", "Sand", "Roof felt", "Wall plugs"]
HEADINGS = [("Item", "Qty", "Amount"), ("Description", "Quantity", "Total")]


@dataclass(frozen=True)
class LineItem:
    description: str
    quantity: int
    cents: int

    @property
    def amount(self) -> float:
        return self.cents / 100


@dataclass(frozen=True)
class Invoice:
    vendor: str
    headings: tuple[str, str, str]
    currency: Currency
    items: list[LineItem]

    @property
    def total(self) -> float:
        return sum(item.cents for item in self.items) / 100


def make_invoices(seed: int) -> list[Invoice]:
    chance = random.Random(seed)
    return [
        Invoice(
            vendor=f"{chance.choice(PLACES)} {chance.choice(TRADES)}",
            headings=chance.choice(HEADINGS),
            currency=chance.choice(CURRENCIES),
            items=[
                LineItem(name, chance.randrange(1, 40), chance.randrange(500, 300_000))
                # Each half of the set has every length.
                for name in chance.sample(GOODS + MORE_GOODS, 1 + index // 2 % 6)
            ],
        )
        for index in range(COUNT)
    ]


def draw_invoice(invoice: Invoice) -> Image.Image:
    left, middle, right, ink = 24, 290, 488, (24, 24, 28)
    page = Image.new("RGB", (512, 512), (253, 252, 247))
    pen = ImageDraw.Draw(page)

    def write(y: int, cells: tuple[str, str, str], size: int = 22, bold: bool = False) -> None:
        font = ImageFont.truetype(FONTS / f"DejaVuSans{'-Bold' * bold}.ttf", size)
        for x, cell, anchor in zip((left, middle, right), cells, ("lm", "rm", "rm"), strict=True):
            pen.text((x, y), cell, ink, font, anchor)

    write(40, ("INVOICE", "", ""), size=38, bold=True)
    write(88, (invoice.vendor, "", ""), size=28)
    write(146, invoice.headings, size=20, bold=True)
    for index, item in enumerate(invoice.items):
        cells = (item.description, str(item.quantity), invoice.currency.write(item.cents))
        write(192 + 40 * index, cells)
    bottom = 178 + 40 * len(invoice.items)
    for y in (166, bottom):
        pen.line((left, y, right, y), ink, 2)
    total = invoice.currency.write(sum(item.cents for item in invoice.items))
    write(bottom + 34, ("Total", "", total), size=26, bold=True)
    return page
