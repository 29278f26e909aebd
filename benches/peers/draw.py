"""draw.py PICTURE OUT: draws the pictures that the cases need. Needs the root on the path."""

import io
import json
import random
import sys
from pathlib import Path

from PIL import Image

from receipts import PROMPT, Receipt, draw_receipt
from tools.fixtures.pictures import Canvas

COUNT = 10
TABLE = (1200, 1600)


def on_a_table(receipt: bytes, seed: int) -> Image.Image:
    """A receipt that fills the picture is legible in one view, and would show no trade."""
    chance = random.Random(seed)
    paper = Image.open(io.BytesIO(receipt))
    table = Canvas(*TABLE, (168, 140, 108)).image
    left, top = (
        chance.randrange(room - side) for room, side in zip(TABLE, paper.size, strict=True)
    )
    table.paste(paper, (left, top))
    return table


def main() -> None:
    source, out = map(Path, sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    picture = Image.open(source).convert("RGB")
    picture.resize((640, 480)).save(out / "640x480.png")
    picture.resize((112, 28)).save(out / "strip.png")
    truths = {}
    for seed in range(COUNT):
        # No two may be alike, or the cache of features would do the work.
        picture.rotate(seed).save(out / f"turned-{seed}.png")
        picture.resize((1024, 512)).rotate(seed).save(out / f"wide-{seed}.jpg")
        picture.resize((1024, 768)).rotate(seed).save(out / f"1024x768-{seed}.jpeg")
        receipt, truths[f"receipt-{seed}.png"] = draw_receipt(seed)
        on_a_table(receipt, seed).save(out / f"receipt-{seed}.png")
    (out / "near-receipt-0.png").write_bytes(draw_receipt(0)[0])
    (out / "receipt.schema.json").write_text(json.dumps(Receipt.model_json_schema()))
    (out / "receipts.json").write_text(json.dumps({"prompt": PROMPT, "truths": truths}))


if __name__ == "__main__":
    main()
