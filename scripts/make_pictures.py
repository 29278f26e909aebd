"""Draws the sample receipt and the test pictures. Needs only Pillow.

SmolVLM cuts a 4:1 picture into 5 views and a square one into 17, so the sign, the shapes and the
page are long and thin: tests that use them stay fast.
"""

import json
import math
import random

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from repository import EXAMPLES, PICTURES

Colour = tuple[int, int, int]

INK = (24, 24, 28)
WHITE = (255, 255, 255)

RECEIPT_SCHEMA = {
    "type": "object",
    "properties": {
        "shop": {"type": "string"},
        "date": {"type": "string"},
        "total": {"type": "number"},
    },
    "required": ["shop", "date", "total"],
    "additionalProperties": False,
}


class Canvas:
    """An RGB picture with a pen."""

    def __init__(self, width: int, height: int, background: Colour) -> None:
        self.image = Image.new("RGB", (width, height), background)
        self.pen = ImageDraw.Draw(self.image)

    def write(
        self, x: float, y: float, text: str, size: int, anchor: str = "mm", colour: Colour = INK
    ) -> None:
        font = ImageFont.load_default(size)
        self.pen.text((x, y), text, font=font, fill=colour, anchor=anchor)


def receipt() -> Image.Image:
    cents = {"Rye bread": 450, "Apple pie": 625, "Coffee": 305}
    left, right, middle = 48, 432, 240
    canvas = Canvas(480, 640, (253, 252, 247))

    def rule(y: int) -> None:
        for x in range(left, right, 16):
            canvas.pen.line((x, y, x + 9, y), fill=INK, width=2)

    def row(y: int, label: str, amount: int, size: int) -> None:
        canvas.write(left, y, label, size, "lm")
        canvas.write(right, y, f"${amount / 100:.2f}", size, "rm")

    canvas.write(middle, 70, "Maple Bakery", 54)
    canvas.write(middle, 126, "27 Harbour Road", 24)
    canvas.write(middle, 182, "Date: 2025-03-14", 32)
    rule(228)
    for index, (item, amount) in enumerate(cents.items()):
        row(276 + 54 * index, item, amount, 32)
    rule(432)
    row(486, "TOTAL", sum(cents.values()), 44)
    rule(540)
    canvas.write(middle, 586, "Thank you!", 26)
    return canvas.image


def chart() -> Image.Image:
    rainfall = {"Jan": 62, "Feb": 48, "Mar": 85, "Apr": 30, "May": 17}
    baseline, pixels_per_mm = 275, 2
    canvas = Canvas(640, 320, WHITE)
    canvas.write(320, 32, "Monthly rainfall (mm)", 28)
    for level in range(0, 101, 25):
        y = baseline - level * pixels_per_mm
        canvas.pen.line((70, y, 610, y), fill=(215, 215, 220) if level else INK)
        canvas.write(60, y, str(level), 16, "rm")
    for index, (month, amount) in enumerate(rainfall.items()):
        x, top = 130 + 105 * index, baseline - amount * pixels_per_mm
        canvas.pen.rectangle((x - 32, top, x + 32, baseline - 1), fill=(52, 110, 190))
        canvas.write(x, top - 12, str(amount), 18)
        canvas.write(x, baseline + 20, month, 20)
    return canvas.image


def shapes() -> Image.Image:
    canvas = Canvas(150, 610, (244, 244, 240))
    canvas.pen.circle((75, 80), 56, fill=(215, 40, 40))
    canvas.pen.rectangle((22, 177, 128, 283), fill=(35, 85, 205))
    canvas.pen.polygon([(75, 325), (135, 432), (15, 432)], fill=(35, 155, 70))
    star = [
        (75 + radius * math.sin(step * math.pi / 5), 535 - radius * math.cos(step * math.pi / 5))
        for step, radius in enumerate([64, 26] * 5)
    ]
    canvas.pen.polygon(star, fill=(245, 190, 20))
    return canvas.image


def sign() -> Image.Image:
    canvas = Canvas(720, 176, (12, 98, 58))
    canvas.pen.rounded_rectangle((8, 8, 711, 167), radius=18, outline=WHITE, width=5)
    canvas.write(44, 88, "Airport 12 km", 76, "lm", WHITE)
    arrow = [(560, 74), (626, 74), (626, 44), (682, 88), (626, 132), (626, 102), (560, 102)]
    canvas.pen.polygon(arrow, fill=WHITE)
    return canvas.image


def page() -> Image.Image:
    canvas = Canvas(1000, 248, WHITE)
    canvas.write(60, 60, "Harbour Report", 44, "lm")
    canvas.write(60, 138, "The ferry made 412 crossings in March, and none was late.", 28, "lm")
    canvas.write(60, 180, "The new pier opens in the autumn.", 28, "lm")
    return canvas.image


def window() -> Image.Image:
    canvas = Canvas(480, 300, (88, 104, 128))
    canvas.pen.rectangle((24, 24, 455, 275), fill=(243, 243, 245), outline=INK)
    canvas.pen.rectangle((25, 25, 454, 66), fill=(218, 221, 228))
    canvas.write(40, 46, "Text Editor", 20, "lm")
    canvas.pen.line((424, 38, 440, 54), fill=INK, width=2)
    canvas.pen.line((424, 54, 440, 38), fill=INK, width=2)
    canvas.pen.polygon([(78, 100), (110, 156), (46, 156)], fill=(245, 185, 30))
    canvas.write(78, 135, "!", 34)
    canvas.write(130, 112, "Save your changes?", 28, "lm")
    canvas.write(130, 148, "notes.txt has been edited.", 19, "lm")
    buttons = [("Discard", WHITE, INK), ("Cancel", WHITE, INK), ("Save", (30, 105, 220), WHITE)]
    for index, (label, fill, colour) in enumerate(buttons):
        x = 110 + 130 * index
        canvas.pen.rounded_rectangle((x - 56, 210, x + 56, 252), 7, fill, (150, 152, 160))
        canvas.write(x, 231, label, 21, colour=colour)
    return canvas.image


def blend(start: Colour, end: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(start, end, strict=True))
    return red, green, blue


def landscape() -> Image.Image:
    width, height, shore = 512, 384, 250
    chance = random.Random(7)
    canvas = Canvas(width, height, WHITE)
    for y in range(height):
        if y < shore:
            colour = blend((58, 112, 200), (255, 196, 140), y / shore)
        else:
            colour = blend((130, 168, 200), (22, 62, 118), (y - shore) / (height - shore))
        canvas.pen.line((0, y, width, y), fill=colour)
    canvas.pen.circle((392, 96), 32, fill=(255, 238, 160))

    for base, relief, colour in [(205, 105, (112, 112, 148)), (240, 55, (62, 84, 100))]:
        phase = chance.uniform(0, math.pi)
        ridge = [
            (x, base - relief * (1 - abs(math.sin(x / 62 + phase))) + chance.uniform(-4, 4))
            for x in range(0, width + 1, 8)
        ]
        canvas.pen.polygon([(0, shore), *ridge, (width, shore)], fill=colour)

    for y in range(shore + 6, height - 30, 7):
        reach = chance.uniform(8, 36)
        canvas.pen.line((392 - reach, y, 392 + reach, y), fill=(250, 222, 165), width=2)
    canvas.pen.ellipse((-160, 316, 290, 480), fill=(58, 112, 52))
    for x, foot, size in [(44, 336, 40), (112, 330, 30), (176, 350, 35)]:
        canvas.pen.rectangle((x - 4, foot - 20, x + 4, foot), fill=(78, 52, 32))
        for tier in range(3):
            hem, reach = foot - 16 - tier * size * 0.7, size * (0.8 - 0.18 * tier)
            boughs = [(x, hem - size * 1.2), (x + reach, hem), (x - reach, hem)]
            canvas.pen.polygon(boughs, fill=(20, 72, 40))

    grain = Image.frombytes("L", (width, height), chance.randbytes(width * height))
    painted = canvas.image.filter(ImageFilter.GaussianBlur(0.8))
    return Image.blend(painted, grain.convert("RGB"), 0.06)


def main() -> None:
    EXAMPLES.mkdir(exist_ok=True)
    PICTURES.mkdir(parents=True, exist_ok=True)
    receipt().save(EXAMPLES / "receipt.png", optimize=True)
    (EXAMPLES / "receipt.schema.json").write_text(json.dumps(RECEIPT_SCHEMA, indent=2) + "\n")
    for draw in (chart, page, shapes, sign, window):
        draw().save(PICTURES / f"{draw.__name__}.png", optimize=True)
    landscape().save(PICTURES / "landscape.jpg", quality=85)


if __name__ == "__main__":
    main()
