"""Makes the image module's test pictures, and records what Pillow 13 makes of them.

Results are stored as SHA-256 digests of the raw values, which is exact and takes little room.
"""

import hashlib
import json
import random
import struct
import zlib
from typing import Any

from PIL import ExifTags, Image, ImageOps

from repository import FIXTURES

FOLDER = FIXTURES / "images"
FILTERS = [Image.Resampling.LANCZOS, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC]
QUADRANTS = [(220, 30, 30), (30, 200, 30), (30, 30, 220), (230, 220, 40)]
# What a camera does to the upright picture when it records each EXIF orientation.
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
# Width and height before, then after.
RESIZES = [
    (37, 23, 37, 23),
    (37, 23, 80, 51),
    (37, 23, 16, 9),
    (37, 23, 80, 23),
    (37, 23, 37, 9),
    (37, 23, 80, 9),
    (37, 23, 16, 51),
    (37, 23, 1, 1),
    # Either side of the point where the vertical pass comes first.
    (40, 60, 30, 40),
    (40, 60, 30, 39),
    (3, 900, 8, 64),
    (3, 400, 8, 512),
    (1, 1, 64, 64),
    (22, 3, 64, 9),
    (3, 22, 9, 64),
    (257, 27, 512, 54),
    (5000, 1, 2048, 2),
    (1, 5000, 2, 2048),
]
NORMALIZATION = {"scale": 1 / 255, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def noise(width: int, height: int) -> Image.Image:
    """The same formula as in the tests, so that these pictures need no files."""
    levels = bytes((i * i * 2654435761 >> 13) & 255 for i in range(width * height * 3))
    return Image.frombytes("RGB", (width, height), levels)


def stripes() -> Image.Image:
    """One pixel wide: upright in red, level in green, and crossed in blue."""
    levels = (255 * (n % 2) for y in range(173) for x in range(301) for n in (x, y, x + y))
    return Image.frombytes("RGB", (301, 173), bytes(levels))


def orientation(code: int) -> Image.Exif:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = code
    return exif


def save_orientations() -> None:
    upright = Image.new("RGB", (64, 32))
    for index, colour in enumerate(QUADRANTS):
        left, top = index % 2 * 32, index // 2 * 16
        upright.paste(colour, (left, top, left + 32, top + 16))
    for code in range(1, 9):
        stored = upright.transpose(STORED_AS[code]) if code in STORED_AS else upright
        stored.save(FOLDER / f"orientation-{code}.jpg", exif=orientation(code), optimize=True)
    broken = b"Exif\0\0MM\0*\xff\xff\xff\xf0broken"
    upright.save(FOLDER / "orientation-broken.jpg", exif=broken, optimize=True)
    for suffix in ["png", "webp", "tiff"]:
        noise(6, 4).save(FOLDER / f"rotated.{suffix}", exif=orientation(6), lossless=True)


def save_transparency() -> None:
    # Every level under every opacity.
    levels = (n for y in range(256) for x in range(256) for n in (x, 255 - x, x, y))
    Image.frombytes("RGBA", (256, 256), bytes(levels)).save(FOLDER / "alpha-all.png")
    for name, hidden in [("red", (255, 0, 0)), ("blue", (0, 0, 255))]:
        picture = Image.new("RGBA", (8, 4), (*hidden, 0))
        picture.paste((90, 90, 90, 255), (0, 0, 4, 4))
        picture.save(FOLDER / f"alpha-hides-{name}.png")
    picture.convert("LA").save(FOLDER / "alpha-grey.png")
    picture.save(FOLDER / "alpha.webp", lossless=True, exact=True)
    picture.save(FOLDER / "alpha.tiff")
    palette = Image.frombytes("P", (8, 4), bytes([0] * 4 + [1] * 4) * 4)
    palette.putpalette([90, 90, 90, 0, 255, 0])
    palette.save(FOLDER / "alpha-palette.png", transparency=1)
    palette.save(FOLDER / "alpha.gif", transparency=1)


def save_interlaced_png(picture: Image.Image) -> None:
    """Pillow reads these, and does not write them."""
    # Adam7's passes: the first column and row, and the steps between them.
    passes = [
        (0, 0, 8, 8),
        (4, 0, 8, 8),
        (0, 4, 4, 8),
        (2, 0, 4, 4),
        (0, 2, 2, 4),
        (1, 0, 2, 2),
        (0, 1, 1, 2),
    ]
    rows = b"".join(
        b"\0"
        + b"".join(bytes(picture.getpixel((x, y))) for x in range(left, picture.width, across))
        for left, top, across, down in passes
        for y in range(top, picture.height, down)
    )
    header = struct.pack(">2I5B", *picture.size, 8, 2, 0, 0, 1)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    (FOLDER / "interlaced.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def save_formats() -> None:
    picture = noise(9, 7).resize((27, 21), Image.Resampling.BICUBIC)
    for suffix in ["jpg", "png", "webp", "gif", "bmp", "tiff"]:
        picture.save(FOLDER / f"plain.{suffix}")
    picture.save(FOLDER / "progressive.jpg", progressive=True)
    picture.save(FOLDER / "restarts.jpg", restart_marker_blocks=1)
    picture.convert("L").save(FOLDER / "grey.jpg")
    picture.convert("CMYK").save(FOLDER / "cmyk.jpg")
    picture.quantize(16).save(FOLDER / "palette.png")
    picture.convert("1").save(FOLDER / "one-bit.png")
    picture.save(FOLDER / "lossless.webp", lossless=True)
    picture.save(FOLDER / "lzw.tiff", compression="tiff_lzw")
    picture.convert("CMYK").save(FOLDER / "cmyk.tiff", compression="tiff_adobe_deflate")
    picture.convert("L").save(FOLDER / "grey.tiff", compression="packbits")
    picture.convert("1").save(FOLDER / "fax.tiff", compression="group4")
    picture.quantize(16).save(FOLDER / "palette.bmp")
    picture.convert("1").save(FOLDER / "one-bit.bmp")
    save_interlaced_png(picture)
    noise(6, 4).save(FOLDER / "big.tiff", big_tiff=True)
    frames = [picture.quantize(16), ImageOps.invert(picture).quantize(16)]
    frames[0].save(FOLDER / "animated.gif", save_all=True, append_images=frames[1:])
    deep = struct.pack("<6H", 0, 128, 129, 32768, 65406, 65535)
    Image.frombytes("I;16", (6, 1), deep).save(FOLDER / "sixteen-bit.png")


def as_seen(name: str) -> Image.Image:
    with Image.open(FOLDER / name) as stored:
        picture = ImageOps.exif_transpose(stored).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def describe(picture: Image.Image) -> dict[str, Any]:
    return {"size": picture.size, "sha256": digest(picture.tobytes())}


def normalized() -> dict[str, Any]:
    """transformers' values, and PyTorch's way of cutting them up for a convolution."""
    import torch
    from transformers.image_transforms import normalize, rescale

    picture = noise(23, 14)
    levels = torch.tensor(list(picture.tobytes()), dtype=torch.uint8).reshape(14, 23, 3)
    scaled = rescale(levels.numpy(), NORMALIZATION["scale"])
    values = normalize(scaled, NORMALIZATION["mean"], NORMALIZATION["std"])
    planes = torch.from_numpy(values).permute(2, 0, 1)
    patches = torch.nn.functional.unfold(planes, kernel_size=4, stride=4).T
    return {
        name: {"shape": tensor.shape, "sha256": digest(tensor.numpy().tobytes())}
        for name, tensor in [("planes", planes), ("patches", patches)]
    }


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    save_orientations()
    save_transparency()
    save_formats()
    # Pillow clips 16-bit grey where it should scale, so it is no reference for that file.
    skipped = {"expected.jsonl", "sixteen-bit.png"}
    names = sorted(path.name for path in FOLDER.iterdir() if path.name not in skipped)
    rows = [{"test": "decode", "file": name, **describe(as_seen(name))} for name in names]
    seeded = random.Random(0)
    resizes = RESIZES + [tuple(seeded.randint(1, 90) for _ in range(4)) for _ in range(6)]
    for resample in FILTERS:
        for width, height, new_width, new_height in resizes:
            resized = noise(width, height).resize((new_width, new_height), resample)
            row = {"test": "resize", "filter": resample, "from": (width, height)}
            rows.append(row | describe(resized))
        for size in [(224, 224), (128, 74), (512, 294)]:
            resized = stripes().resize(size, resample)
            rows.append({"test": "stripes", "filter": resample, **describe(resized)})
    for top in (0, 5):
        for left in (0, 7, 14):
            tile = noise(23, 14).crop((left, top, left + 7, top + 5))
            rows.append({"test": "tiles", **describe(tile)})
    rows += [{"test": name, **row} for name, row in normalized().items()]
    (FOLDER / "expected.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
