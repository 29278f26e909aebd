"""Makes up business documents, and draws them."""

import datetime
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, get_args

import matplotlib
from PIL import Image, ImageDraw, ImageFont

T = TypeVar("T")
Kind = Literal["invoice", "receipt", "quotation", "delivery note"]

COUNT = 24
KINDS: tuple[Kind, ...] = get_args(Kind)
PLACES = ["Maple", "Harbour", "Golden", "Northern", "Willow", "Summit", "Riverside", "Atlas"]
TRADES = ["Supplies", "Trading", "Hardware", "Timber", "Metals", "Wholesale"]
GOODS = ["Steel pipe", "Cement", "Oak boards", "Paint", "Floor tiles", "Cable", "Bricks"]
MONTH_FIRST = "%m/%d/%Y"
DATE_FORMS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    MONTH_FIRST,
    "%d.%m.%Y",
    "%d/%m/%y",
    "%d %b %Y",
    "%B %d, %Y",
    "%d-%b-%Y",
]
TIME_FORMS = ["%H:%M:%S", "%H:%M", "%I:%M %p"]
# The cents that one item may cost: totals come without thousands, with them, and with tens of them.
PRICES = [(500, 45_000), (60_000, 480_000), (500_000, 4_000_000)]
# Pillow's own font has no euro or pound sign.
FONTS = Path(matplotlib.get_data_path()) / "fonts/ttf"


@dataclass(frozen=True)
class Currency:
    form: str
    thousands: str
    decimal: str

    def write(self, cents: int) -> str:
        whole = f"{cents // 100:,}".replace(",", self.thousands)
        return self.form.format(f"{whole}{self.decimal}{cents % 100:02}")


CURRENCIES = [
    Currency("${}", ",", "."),
    Currency("£{}", ",", "."),
    Currency("{} €", ".", ","),
    Currency("{} kr", " ", ","),
]


@dataclass(frozen=True)
class Document:
    kind: Kind
    vendor: str
    date: datetime.date
    date_form: str
    time: datetime.time
    time_form: str
    order_number: int | None
    kilograms: int
    cents: dict[str, int]
    currency: Currency
    paid: bool

    @property
    def total(self) -> float:
        return sum(self.cents.values()) / 100

    @property
    def printed_total(self) -> str:
        return self.currency.write(sum(self.cents.values()))

    @property
    def printed_date(self) -> str:
        return self.date.strftime(self.date_form)

    @property
    def printed_time(self) -> str:
        text = self.time.strftime(self.time_form)
        return text.removeprefix("0") if "%p" in self.time_form else text

    @property
    def printed_weight(self) -> str:
        return f"{self.kilograms} kg"


def dealt(chance: random.Random, cards: Sequence[T]) -> list[T]:
    """One for each document: all equally often, and unrelated to the document's other traits."""
    deck = [cards[index % len(cards)] for index in range(COUNT)]
    chance.shuffle(deck)
    return deck


def pick_date(chance: random.Random, form: str) -> datetime.date:
    while True:
        date = datetime.date(2023, 1, 1) + datetime.timedelta(chance.randrange(3 * 365))
        # Nothing else on the page would tell a reader that the month comes first.
        if form != MONTH_FIRST or date.day > 12:
            return date


def pick_time(chance: random.Random, form: str) -> datetime.time:
    second = chance.randrange(60) if "%S" in form else 0
    return datetime.time(chance.randrange(7, 21), chance.randrange(60), second)


def make_documents(seed: int) -> list[Document]:
    chance = random.Random(seed)
    traits = zip(
        dealt(chance, KINDS),
        dealt(chance, DATE_FORMS),
        dealt(chance, TIME_FORMS),
        dealt(chance, [(currency, prices) for currency in CURRENCIES for prices in PRICES]),
        dealt(chance, [True, False]),
        dealt(chance, [True, False]),
        strict=True,
    )
    return [
        Document(
            kind=kind,
            vendor=f"{chance.choice(PLACES)} {chance.choice(TRADES)}",
            date=pick_date(chance, date_form),
            date_form=date_form,
            time=pick_time(chance, time_form),
            time_form=time_form,
            order_number=chance.randrange(1000, 100_000) if ordered else None,
            kilograms=chance.randrange(2, 1000),
            cents={item: chance.randrange(*prices) for item in chance.sample(GOODS, 2)},
            currency=currency,
            paid=paid,
        )
        for kind, date_form, time_form, (currency, prices), ordered, paid in traits
    ]


def draw(document: Document) -> Image.Image:
    left, right, ink = 36, 476, (24, 24, 28)
    page = Image.new("RGB", (512, 512), (253, 252, 247))
    pen = ImageDraw.Draw(page)

    def write(y: int, label: str, amount: str = "", size: int = 26, bold: bool = False) -> None:
        font = ImageFont.truetype(FONTS / f"DejaVuSans{'-Bold' * bold}.ttf", size)
        pen.text((left, y), label, ink, font, "lm")
        pen.text((right, y), amount, ink, font, "rm")

    write(44, document.kind.upper(), size=40, bold=True)
    write(94, document.vendor, size=30)
    details = [f"Date: {document.printed_date}", f"Time: {document.printed_time}"]
    if document.order_number is not None:
        details.append(f"Order number: {document.order_number}")
    details.append(f"Weight: {document.printed_weight}")
    for index, detail in enumerate(details):
        write(146 + 36 * index, detail)
    for index, (item, cents) in enumerate(document.cents.items()):
        write(316 + 36 * index, item, document.currency.write(cents))
    for y in (286, 382):
        pen.line((left, y, right, y), ink, 2)
    write(416, "Total", document.printed_total, size=32, bold=True)
    write(470, f"Status: {'PAID' if document.paid else 'UNPAID'}")
    return page
