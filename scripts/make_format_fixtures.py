"""Draws a small file of each kind that scanners, cameras and phones write, with its right pixels.

Needs Pillow 13, pillow-heif 1.9, tifffile and imagecodecs 2026.3, and NumPy. The pixels are
Pillow's, except where it clips deep samples or cannot read the file: there they are what was drawn,
or what libjxl decodes. With a folder of public data as its argument, it records that folder's
pictures instead.
"""

import base64
import io
import json
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import Image, ImageDraw, ImageOps, PngImagePlugin

from make_image_fixtures import describe, noise, orientation
from repository import FIXTURES

FOLDER = FIXTURES / "formats"
# Decoders of these agree on the coded samples, and round their way to RGB differently.
YUV_ROUNDING = 3
# What one rounding more or less comes to.
ROUNDING = 1
XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description {}</x:xmpmeta>'

Row = dict[str, Any]
PHOTO = noise(9, 7).resize((27, 21), Image.Resampling.BICUBIC)
GREY = PHOTO.convert("L")
CLEAR = Image.merge("RGBA", (*PHOTO.split(), ImageOps.mirror(GREY)))


def on_white(picture: Image.Image) -> Image.Image:
    upright = ImageOps.exif_transpose(picture).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


def scaled(samples: Any, white: float) -> Image.Image:
    levels = np.floor(np.clip(samples.astype(float) / white, 0, 1) * 255 + 0.5)
    return on_white(Image.fromarray(levels.astype(np.uint8)))


def pages_of(path: Path) -> list[Image.Image]:
    pages = []
    with Image.open(path) as file:
        for index in range(file.n_frames if file.format == "TIFF" else 1):
            file.seek(index)
            is_thumbnail = file.format == "TIFF" and file.tag_v2.get(254, 0) & 1
            if not is_thumbnail:
                pages.append(on_white(file))
    return pages


def row(path: Path, pages: list[Image.Image], within: int, most_pixels: int) -> Row:
    """A page that need not be exact is recorded by every `step`th pixel."""

    def record(page: Image.Image) -> Row:
        if within == 0:
            return describe(page)
        step = page.width * page.height // most_pixels + 1
        pixels = np.asarray(page).reshape(-1, 3)[::step].tobytes()
        encoded = base64.b64encode(pixels).decode()
        return {"size": page.size, "within": within, "step": step, "pixels": encoded}

    return {"file": path.name, "pages": [record(page) for page in pages]}


def seen(name: str, within: int = 0, like: Image.Image | None = None) -> Row:
    return row(FOLDER / name, [like] if like else pages_of(FOLDER / name), within, 1200)


def saved(name: str, picture: Image.Image, within: int = 0, **options: Any) -> Row:
    picture.save(FOLDER / name, **options)
    return seen(name, within)


def written(name: str, samples: Any, like: Image.Image | None = None, **options: Any) -> Row:
    tifffile.imwrite(FOLDER / name, np.asarray(samples), metadata=None, **options)
    return seen(name, like=like)


def bare_tiff(name: str, size: tuple[int, int], tags: dict[int, list[int]], strip: bytes) -> str:
    """For kinds that no library here writes. Every value is a SHORT, and the strip comes first."""
    tags = {256: [size[0]], 257: [size[1]], 273: [8], 278: [size[1]], 279: [len(strip)]} | tags
    body = strip + bytes(len(strip) % 2)
    entries = b""
    for tag, values in sorted(tags.items()):
        data = struct.pack(f"<{len(values)}H", *values)
        if len(data) > 4:
            data, body = struct.pack("<I", 8 + len(body)), body + data
        entries += struct.pack("<HHI4s", tag, 3, len(values), data)
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    (FOLDER / name).write_bytes(b"II*\0" + struct.pack("<I", 8 + len(body)) + body + directory)
    return name


def refused(name: str, cause: str) -> Row:
    return {"file": name, "refused": cause}


def packed(samples: Any, bits: int) -> bytes:
    each = (samples[..., None] >> np.arange(bits)[::-1]) & 1
    return bytes(np.packbits(each.reshape(len(samples), -1).astype(np.uint8), axis=1))


def letter(text: str) -> Image.Image:
    """Wide enough for runs of several codes, with lines that start and end in each colour."""
    page = Image.new("1", (2700, 24), 1)
    draw = ImageDraw.Draw(page)
    draw.text((3, 2), text)
    draw.rectangle((0, 15, 2699, 16), 0)
    draw.line((2600, 23, 2699, 0), 0)
    page.paste(PHOTO.convert("1"), (0, 17))
    return page


def orientations() -> Iterator[Row]:
    small = noise(6, 4)
    exif = orientation(6).tobytes()
    attribute, element = (
        XMP.format('tiff:Orientation="8"/>'),
        "><tiff:Orientation>3</tiff:Orientation>",
    )
    # Pillow strips one prefix as it writes.
    small.save(FOLDER / "exif-prefix.webp", exif=b"Exif\0\0" + exif, lossless=True)
    assert b"Exif\0\0" in (FOLDER / "exif-prefix.webp").read_bytes()
    yield seen("exif-prefix.webp")
    yield saved("xmp.webp", small, xmp=attribute.encode(), lossless=True)
    yield saved("xmp.jpg", small, xmp=XMP.format(element).encode(), optimize=True)
    yield saved("exif-before-xmp.jpg", small, xmp=attribute.encode(), exif=exif, optimize=True)
    for name, is_zipped in [("imagemagick.png", False), ("imagemagick-zipped.png", True)]:
        text = PngImagePlugin.PngInfo()
        profile = f"\nexif\n{len(exif):8}\n{exif[:9].hex()}\n{exif[9:].hex()}\n"
        text.add_text("Raw profile type exif", profile, zip=is_zipped)
        yield saved(name, small, pnginfo=text)
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", attribute, zip=True)
    yield saved("xmp.png", small, pnginfo=text)


def pages() -> Iterator[Row]:
    first, *more = [letter(f"Page {number}") for number in (1, 2, 3)]
    yield saved("pages.tiff", first, save_all=True, append_images=more, compression="group4")
    with tifffile.TiffWriter(FOLDER / "thumbnails.tiff", byteorder=">", bigtiff=True) as file:
        for size, kind, turn in [((3, 2), 1, 1), ((6, 4), 0, 1), ((2, 2), 1, 1), ((7, 5), 2, 6)]:
            tags = [(274, "H", 1, turn)]
            samples = np.asarray(noise(*size))
            file.write(samples, subfiletype=kind, extratags=tags, metadata=None, photometric="rgb")
    # Pillow does not read BigTIFF in this byte order.
    drawn = [noise(6, 4), noise(7, 5).transpose(Image.Transpose.ROTATE_270)]
    yield row(FOLDER / "thumbnails.tiff", drawn, 0, 0)
    with tifffile.TiffWriter(FOLDER / "beneath-thumbnail.tiff") as file:
        file.write(np.asarray(noise(3, 2)), subfiletype=1, subifds=1, photometric="rgb")
        file.write(np.asarray(noise(6, 4)), photometric="rgb")
    yield seen("beneath-thumbnail.tiff", like=noise(6, 4))
    # With no full page, the page bit or the largest size makes one.
    for kind, sizes in [(1, [(6, 4), (4, 6), (6, 4)]), (3, [(6, 4), (7, 5), (5, 3)])]:
        drawn = [noise(*size) for size in sizes]
        with tifffile.TiffWriter(FOLDER / f"reduced-{kind}.tiff") as file:
            file.write(np.asarray(noise(3, 2)), subfiletype=1, photometric="rgb")
            for page in drawn:
                file.write(np.asarray(page), subfiletype=kind, photometric="rgb")
        stored = [tifffile.imread(FOLDER / f"reduced-{kind}.tiff", key=key) for key in (1, 2, 3)]
        yield row(FOLDER / f"reduced-{kind}.tiff", list(map(Image.fromarray, stored)), 0, 0)
    # Neither a thumbnail nor a gain map is a frame.
    gain_map = noise(3, 2)
    gain_map.encoderinfo = {"xmp": b'<x xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/"/>'}
    yield saved("gain-map.mpo", noise(6, 4), save_all=True, append_images=[gain_map])
    noise(6, 4).save(FOLDER / "thumbnail.mpo", save_all=True, append_images=[noise(3, 2)])
    both = bytearray((FOLDER / "thumbnail.mpo").read_bytes())
    struct.pack_into("<I", both, both.index(struct.pack("<I", 0x030000), 50) + 16, 0x010001)
    (FOLDER / "thumbnail.mpo").write_bytes(both)
    with Image.open(FOLDER / "thumbnail.mpo") as listed:
        assert "Thumbnail" in listed.mpinfo[0xB002][1]["Attribute"]["MPType"]
    yield seen("thumbnail.mpo")


def loose_ends() -> Iterator[Row]:
    for name, total in [("minus-one", 1), ("end", 1), ("promised", 2)]:
        tags = {258: [8], 262: [1], 297: [0, total]}
        path = FOLDER / bare_tiff(f"next-{name}.tiff", (6, 4), tags, noise(4, 2).tobytes())
        expected, whole = seen(path.name), path.read_bytes()
        pointer = 0xFFFFFFFF if name == "minus-one" else len(whole)
        path.write_bytes(whole[:-4] + struct.pack("<I", pointer))
        if name != "promised":
            yield expected | ({"warns": "after page 1"} if name == "end" else {})


def noisy_faxes() -> Iterator[Row]:
    """Eight lines in a row are alike, so the line above is the right one for a lost line."""
    page = noise(40, 5).convert("1").resize((203, 40), Image.Resampling.NEAREST)
    for name, flags, lines, lost in [
        ("bad-line", 0, [12], 1),
        ("bad-last-line", 0, [39], 1),
        ("bad-reference", 1, [12], 2),
        ("ruined", 0, list(range(1, 40, 2)), 0),
    ]:
        path = FOLDER / f"fax-3-{name}.tiff"
        expected = saved(path.name, page, compression="group3", tiffinfo={292: flags})
        bits = np.unpackbits(np.frombuffer(path.read_bytes(), np.uint8))
        marks = list(re.finditer("0{11}1", "".join(map(str, bits[64:]))))
        for line in lines:
            # No code starts with nine zeros.
            start = 64 + marks[line].end() + flags
            bits[start : start + 11] = [0] * 9 + [1, 1]
        path.write_bytes(np.packbits(bits).tobytes())
        if lost:
            yield expected | {"warns": f"lost {lost} of the lines of page 1"}


def animations() -> Iterator[Row]:
    first, more = noise(6, 4), [ImageOps.invert(noise(6, 4))]
    for suffix in ["gif", "png", "webp"]:
        yield saved(f"frames.{suffix}", first, save_all=True, append_images=more, lossless=True)
    for suffix in ["avif", "heic"]:
        frames = {"save_all": True, "append_images": [ImageOps.invert(GREY)]}
        yield saved(f"frames.{suffix}", GREY, YUV_ROUNDING, **frames)
    yield saved("frames.mpo", first, save_all=True, append_images=more)
    stack = np.stack([picture.convert("L") for picture in [first, *more]])
    tifffile.imwrite(FOLDER / "frames.tiff", stack, imagej=True, truncate=True)
    yield seen("frames.tiff")
    (FOLDER / "frames.pgm").write_bytes(b"P5 2 1 255\nabP5 2 1 255\ncd")
    yield seen("frames.pgm")
    both = np.stack([first, *more])
    (FOLDER / "frames.jxl").write_bytes(imagecodecs.jpegxl_encode(both, lossless=True))
    yield seen("frames.jxl", like=first)


def alpha_and_fill_order() -> Iterator[Row]:
    multiplied = np.frombuffer(CLEAR.convert("RGBa").tobytes(), np.uint8).reshape(21, 27, 4)
    written("premultiplied.tiff", multiplied, photometric="rgb", extrasamples=["assocalpha"])
    yield seen("premultiplied.tiff", ROUNDING)
    yield saved("grey-alpha.tiff", CLEAR.convert("LA"))
    yield written("spare-sample.tiff", CLEAR, photometric="rgb", extrasamples=["unspecified"])
    for coding in ["group3", "group4", "tiff_lzw", "packbits"]:
        options = {"compression": coding, "tiffinfo": {266: 2}}
        yield saved(f"reversed-{coding}.tiff", letter("Fill order"), 0, **options)
    # The test of whole answers draws the same stripes in other formats.
    stripes = np.zeros((24, 40, 4), np.uint16)
    stripes[:, :20] = [[[9 * y] * 3 + [255]] for y in range(24)]
    stripes[:, 20:, 0] = 255
    for bits, samples in [(8, stripes.astype(np.uint8)), (16, stripes * 257)]:
        options = {"photometric": "rgb", "extrasamples": ["unassalpha"], "compression": "zlib"}
        yield written(f"stripes-{bits}.tiff", samples, None, **options)


def tiffs() -> Iterator[Row]:
    fax = letter("Total 3,126.29")
    yield saved("fax-huffman.tiff", fax, compression="tiff_ccitt")
    for flags in [0, 1, 4, 5]:
        yield saved(f"fax-3-options-{flags}.tiff", fax, compression="group3", tiffinfo={292: flags})
    yield saved("fax-4-strips.tiff", fax, compression="group4", tiffinfo={262: 0, 278: 7})
    yield saved("palette.tiff", PHOTO.quantize(16), compression="tiff_lzw")
    for mode in ["L", "RGB", "CMYK", "YCbCr"]:
        name = f"jpeg-{mode.lower()}.tiff"
        yield saved(name, PHOTO.convert(mode), compression="jpeg", tiffinfo={278: 16})
    yield written("jpeg-tiles.tiff", PHOTO, compression="jpeg", tile=(16, 16), subsampling=(2, 2))
    planes = np.moveaxis(np.asarray(PHOTO), 2, 0)
    planar = {"photometric": "rgb", "planarconfig": "separate"}
    yield written("planar-tiles.tiff", planes, None, tile=(16, 16), compression="lzw", **planar)
    yield written("planar-strips.tiff", planes, None, rowsperstrip=8, **planar)
    yield written("predictor.tiff", PHOTO, compression="zlib", predictor=True, tile=(16, 16))
    # Pillow does not undo this predictor.
    path = FOLDER / "packbits-predictor.tiff"
    tifffile.imwrite(path, np.asarray(PHOTO), compression="packbits", predictor=True)
    yield seen(path.name, like=Image.fromarray(tifffile.imread(path)))
    yield written("bilevel-tiles.tiff", PHOTO.convert("1"), tile=(16, 16))
    yield written("large-tile.tiff", PHOTO.convert("1"), tile=(4096, 4096), compression="zlib")
    wide = {256: 1_000_000, 257: 1, 258: 64, 262: 2, 277: 8, 322: 8_000_000, 323: 1, 324: 8, 339: 3}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in wide.items())
    header = b"II*\0" + struct.pack("<IH", 8, len(wide))
    (FOLDER / "wide-tile.tiff").write_bytes(header + entries + bytes(4))
    yield refused("wide-tile.tiff", "tiles of 8000000x1")
    grey = np.asarray(GREY).astype(int)
    for bits, zero_is_black in [(2, 1), (4, 1), (4, 0)]:
        tags = {258: [bits], 262: [zero_is_black]}
        name = f"grey-{bits}-photometric-{zero_is_black}.tiff"
        yield seen(bare_tiff(name, GREY.size, tags, packed(grey >> (8 - bits), bits)))
    colours = {258: [4], 262: [3], 320: [level * 257 for level in noise(4, 4).tobytes()]}
    yield seen(bare_tiff("palette-4.tiff", GREY.size, colours, packed(grey >> 4, 4)))
    name = bare_tiff("grey-12.tiff", GREY.size, {258: [12], 262: [1]}, packed(grey * 16 + 7, 12))
    with Image.open(FOLDER / name) as file:
        yield seen(name, like=scaled(np.asarray(file), 4095))
    ycbcr = {258: [8, 8, 8], 262: [6], 277: [3], 530: [2, 2]}
    # PackBits, of 6 by 4 pixels in six blocks, makes Pillow hand the file to libtiff.
    blocks = bytes([35]) + noise(4, 3).tobytes()
    yield seen(bare_tiff("ycbcr.tiff", (6, 4), ycbcr | {259: [32773]}, blocks), ROUNDING)
    jpeg = io.BytesIO()
    PHOTO.save(jpeg, "JPEG")
    name = bare_tiff("old-jpeg.tiff", PHOTO.size, ycbcr | {259: [6], 513: [8]}, jpeg.getvalue())
    yield seen(name, like=Image.open(jpeg))
    few = np.asarray(noise(6, 4))
    for kind in [np.float16, np.float32, np.float64]:
        samples = (few / 255).astype(kind)
        options = {"photometric": "rgb", "compression": "zlib", "predictor": kind == np.float32}
        yield written(f"{kind.__name__}.tiff", samples, scaled(samples, 1), **options)
    deep = few.astype(np.uint16) * 251
    options = {"photometric": "rgb", "compression": "lzw", "predictor": True, "byteorder": ">"}
    yield written("deep-predictor.tiff", deep, scaled(deep, 65535), **options)


def sensors() -> Iterator[Row]:
    ramp = np.linspace(0, 1, 24).reshape(4, 6)
    # The brightest sample, the tag, and the value of white.
    for top, stated, white in [(1023, 1023, 1023), (3000, 3000, 4095), (60000, 255, 65535)]:
        samples = (ramp * top).astype("<u2")
        tags = {258: [16], 262: [1], 281: [stated]}
        name = bare_tiff(f"sensor-{top}.tiff", (6, 4), tags, samples.tobytes())
        yield seen(name, like=scaled(samples, white))


def ranges() -> Iterator[Row]:
    levels = np.asarray(noise(6, 4).convert("L"))
    yield written("float-levels.tiff", levels.astype(np.float32) + 0.7)
    yield written("32-bit-levels.tiff", levels.astype(np.uint32))
    full = levels.astype(np.uint32) * 0x01010101
    yield written("32-bit-full.tiff", full, scaled(full, 0xFFFFFFFF))
    bright = (levels / 255).astype(np.float32)
    bright[0, :3] = 900
    yield written("float-highlights.tiff", bright, scaled(bright, 1))
    for kind, cause in [(np.float32, "floats far over 255"), (np.uint32, "32-bit samples")]:
        name = f"{kind.__name__}-deep.tiff"
        tifffile.imwrite(FOLDER / name, levels.astype(kind) * 257, metadata=None)
        yield refused(name, cause)


def portable_maps() -> Iterator[Row]:
    for suffix, mode in [("ppm", "RGB"), ("pgm", "L"), ("pbm", "1")]:
        yield saved(f"binary.{suffix}", noise(11, 4).convert(mode))
    (FOLDER / "text.pbm").write_bytes(b"P1\n# A comment\n3 2\n1 0 1\n0 1 1\n")
    yield seen("text.pbm")
    samples = np.array([[0, 100, 512, 1023]], ">u2")
    (FOLDER / "ten-bit.pgm").write_bytes(b"P5 4 1 1023\n" + samples.tobytes())
    yield seen("ten-bit.pgm", like=scaled(samples, 1023))


def heifs() -> Iterator[Row]:
    for suffix, key in [("avif", "subsampling"), ("heic", "chroma")]:
        for chroma in ["4:2:0", "4:2:2", "4:4:4"]:
            digits = chroma.replace(":", "")
            options = {key: chroma if suffix == "avif" else int(digits)}
            yield saved(f"chroma-{digits}.{suffix}", PHOTO, YUV_ROUNDING, **options)
        yield saved(f"alpha.{suffix}", CLEAR, YUV_ROUNDING)
        for code in range(2, 9):
            exif = orientation(code).tobytes()
            yield saved(f"turned-{code}.{suffix}", GREY.resize((10, 6)), YUV_ROUNDING, exif=exif)
    yield saved("limited.avif", PHOTO, YUV_ROUNDING, range="limited")
    yield saved("premultiplied.avif", CLEAR, YUV_ROUNDING, alpha_premultiplied=True)
    colours = {"matrix_coefficients": 1, "full_range_flag": 0, "chroma": 444}
    yield saved("limited-709.heic", PHOTO, YUV_ROUNDING, **colours)
    yield saved("thumbnail.heic", PHOTO.resize((96, 64)), YUV_ROUNDING, thumbnails=[32])
    yield saved("grid.heic", PHOTO.resize((150, 100)), YUV_ROUNDING, tile_size=64, quality=30)
    assert b"grid" in (FOLDER / "grid.heic").read_bytes()
    deep = np.asarray(PHOTO).astype(np.uint16)
    pillow_heif.from_bytes("RGB;16", PHOTO.size, (deep * 257).tobytes()).save(
        FOLDER / "ten-bit.heic", chroma=444
    )
    yield seen("ten-bit.heic", YUV_ROUNDING)
    (FOLDER / "ten-bit.avif").write_bytes(imagecodecs.avif_encode(deep * 4, 60, bitspersample=10))
    yield seen("ten-bit.avif", YUV_ROUNDING)


def jpeg_xls() -> Iterator[Row]:
    for name, picture in [("lossless", PHOTO), ("grey", GREY), ("alpha", CLEAR)]:
        encoded = imagecodecs.jpegxl_encode(np.asarray(picture), lossless=True)
        (FOLDER / f"{name}.jxl").write_bytes(encoded)
        yield seen(f"{name}.jxl", like=on_white(picture))
    jpeg = io.BytesIO()
    PHOTO.save(jpeg, "JPEG", exif=orientation(6))
    lossy = imagecodecs.jpegxl_encode(np.asarray(PHOTO), distance=2.0)
    turned = imagecodecs.jpegxl_encode_jpeg(jpeg.getvalue())
    for name, encoded in [("lossy.jxl", lossy), ("turned-jpeg.jxl", turned)]:
        (FOLDER / name).write_bytes(encoded)
        yield seen(name, ROUNDING, Image.fromarray(imagecodecs.jpegxl_decode(encoded)))


def jpegs() -> Iterator[Row]:
    """Large enough to lose a middle. Zeros are the commonest code in the last two."""
    photo = noise(24, 18).resize((96, 72), Image.Resampling.BICUBIC)
    yield saved("long.jpg", photo)
    frame = (FOLDER / "long.jpg").read_bytes()
    tables, scan = frame.index(b"\xff\xc4"), frame.index(b"\xff\xda")
    (FOLDER / "long-webcam.jpg").write_bytes(frame[:tables] + frame[scan:])
    yield seen("long-webcam.jpg")
    yield saved("long-restarts.jpg", photo, restart_marker_rows=1)
    yield saved("long-progressive.jpg", photo, progressive=True)
    yield saved("long-optimised.jpg", photo, optimize=True)
    yield saved("blank.jpg", Image.new("L", (400, 400), 128), optimize=True)
    yield saved("progressive-cmyk.jpg", PHOTO.convert("CMYK"), ROUNDING, progressive=True)
    # Pillow cannot write this sampling, and the header is enough to be refused.
    (FOLDER / "sampling-3x1.jpg").write_bytes(frame.replace(b"\3\1\x22", b"\3\1\x31", 1))
    yield refused("sampling-3x1.jpg", "3x1 sampling")


def papers() -> Iterator[Row]:
    """Each width ends its codes at another place in the last byte."""
    for index in range(4):
        page = Image.new("L", (400 + 8 * index, 408), 255)
        yield saved(f"paper-blank-{index}.jpg", page, optimize=True)
        ImageDraw.Draw(page).text((9, 9), "Paid")
        yield saved(f"paper-sparse-{index}.jpg", page, optimize=True)
        yield saved(f"paper-progressive-{index}.jpg", page, progressive=True)


def short_jpegs() -> Iterator[Row]:
    photo = noise(12, 18).resize((40, 72), Image.Resampling.BICUBIC).convert("L")
    kinds: dict[str, Row] = {
        "plain": {"optimize": True},
        "progressive": {"progressive": True},
        "restarts": {"optimize": True, "restart_marker_blocks": 13},
    }
    for kind, options in kinds.items():
        for height in [16, 32, 56]:
            path = FOLDER / f"short-{kind}-{height}.jpg"
            photo.save(path, **options)
            stated = struct.pack(">BHH", 8, photo.height, photo.width)
            shorter = struct.pack(">BHH", 8, height, photo.width)
            path.write_bytes(path.read_bytes().replace(stated, shorter, 1))
            yield seen(path.name)


def public(folder: Path) -> Iterator[Row]:
    """Digests and a few dozen pixels are recorded, never the pictures."""
    causes = {"pil--hopper.Lab.tif": "Lab", "pil--test-card-lossless.jp2": "JPEG 2000"}
    for path in sorted([*folder.glob("pictures/*"), *folder.glob("faults/upside-*.webp")]):
        place = {"file": path.relative_to(folder).as_posix()}
        if path.name in causes:
            yield place | {"refused": causes[path.name]}
        elif path.suffix != ".md":
            # Pillow wants a JPEG's end marker, unless padding follows.
            end = b"\xff\xd9" if path.name.startswith("no-eoi") else b""
            with Image.open(io.BytesIO(path.read_bytes() + end)) as file:
                if file.mode.startswith("I"):
                    pages = [scaled(np.asarray(file), 4095 if "12bit" in path.name else 65535)]
                else:
                    pages = [on_white(file)] if end else pages_of(path)
            if path.name == "pil--tiff_16bit_RGBa.tiff":
                # Pillow cuts to 8 bits before it divides by alpha, which costs it two levels.
                deep = tifffile.imread(path).astype(int)
                pages = [scaled(deep[..., :3] + 65535 - deep[..., 3:], 65535)]
            within = YUV_ROUNDING if path.suffix in (".avif", ".heic") else 0
            if path.name in ("premultiplied.tif", "pil--tiff_16bit_RGBa.tiff"):
                within = ROUNDING
            yield row(path, pages, within, 97) | place


def write(name: str, rows: list[Row]) -> None:
    (FOLDER / name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def main() -> None:
    pillow_heif.register_heif_opener()
    FOLDER.mkdir(exist_ok=True)
    if sys.argv[1:]:
        write("public.jsonl", list(public(Path(sys.argv[1]))))
        return
    groups = [orientations, pages, animations, alpha_and_fill_order, tiffs, sensors]
    groups += [portable_maps, heifs, jpeg_xls, jpegs]
    groups += [loose_ends, noisy_faxes, ranges, papers, short_jpegs]
    write("expected.jsonl", [{"group": make.__name__} | row for make in groups for row in make()])


if __name__ == "__main__":
    main()
