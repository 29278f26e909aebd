"""Every way to give a picture shows the model what its file does."""

import asyncio
import io
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy
import PIL.Image
import pytest

import ocelli
from support import FIXTURES, RECEIPT, ROOT, VISION_MODEL, assert_matches, references

IMAGES = FIXTURES / "images"
PLAIN = IMAGES / "plain.png"
PDF = FIXTURES / "pdfs" / "boxes.pdf"
# Two decoders of JPEG differ by a level here and there.
LOSSLESS = sorted(path for path in IMAGES.iterdir() if path.suffix not in (".jpg", ".jsonl"))


def seen(model: ocelli.Model, prompt: Any, images: Any = None) -> bytes:
    return model.embed(prompt, images, max_image_tokens=100).values.tobytes()


def assert_shows(model: ocelli.Model, picture: Any, file: Any) -> None:
    """Both beside a prompt and inside messages, which take different routes."""
    expected = seen(model, "Hm?", [file])
    assert seen(model, "Hm?", [picture]) == expected
    assert seen(model, [{"role": "user", "content": [picture, "Hm?"]}]) == expected


def png(image: PIL.Image.Image, **settings: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", **settings)
    return file.getvalue()


def noise(*shape: int) -> Any:
    return numpy.random.default_rng(1).integers(0, 256, shape, dtype=numpy.uint8)


def test_the_comparison_notices_one_level(vision: ocelli.Model) -> None:
    pixels = noise(6, 9, 3)
    assert seen(vision, "Hm?", pixels) != seen(vision, "Hm?", pixels ^ 1)


@pytest.mark.parametrize("path", LOSSLESS, ids=lambda path: path.name)
def test_a_pillow_image_is_its_file(vision: ocelli.Model, path: Path) -> None:
    with PIL.Image.open(path) as image:
        assert_shows(vision, image, path)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_pillow_image_is_turned_upright(vision: ocelli.Model, orientation: int) -> None:
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    file = png(PIL.Image.fromarray(noise(6, 9, 3)), exif=exif)
    assert_shows(vision, PIL.Image.open(io.BytesIO(file)), file)
    path = IMAGES / f"orientation-{orientation}.jpg"
    with PIL.Image.open(path) as photo:
        assert ocelli.Image(photo).size == ocelli.Image(path).size


@pytest.mark.parametrize("mode", PIL.Image.MODES)
def test_every_mode_is_read(vision: ocelli.Model, mode: str) -> None:
    if mode.startswith("I"):
        deep = noise(6, 9).astype("u2") * 255
        kind = {"I": "=i4", "I;16B": ">u2", "I;16N": "=u2"}.get(mode, "<u2")
        image = PIL.Image.frombytes(mode, (9, 6), deep.astype(kind).tobytes())
        file = b"P5 9 6 65535\n" + deep.astype(">u2").tobytes()
    elif mode == "F":
        image = PIL.Image.fromarray(noise(6, 9).astype("f4") / 255)
        file = png(PIL.Image.fromarray(noise(6, 9)))
    else:
        image = PIL.Image.frombytes(mode, (9, 6), noise(9 * 6 * 4).tobytes())
        if mode.startswith("P"):
            image.putpalette(noise(768).tobytes())
        plain = {"La": "LA", "LA": "LA", "PA": "RGBA", "RGBA": "RGBA", "RGBa": "RGBA"}
        file = png(image.convert(plain.get(mode, "RGB")))
    assert_shows(vision, image, file)


@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_a_colour_key_is_transparent(vision: ocelli.Model, mode: str) -> None:
    image = PIL.Image.fromarray(noise(6, 9, 3)).convert(mode)
    file = png(image, transparency=image.getpixel((0, 0)))
    assert_shows(vision, PIL.Image.open(io.BytesIO(file)), file)


@pytest.mark.parametrize("shape", [(6, 9), (6, 9, 1), (6, 9, 3), (6, 9, 4), (3, 9, 3)])
def test_an_array_in_any_layout(vision: ocelli.Model, shape: tuple[int, ...]) -> None:
    whole = noise(*shape)
    for array in (whole, whole[::-1, ::2], numpy.asfortranarray(whole), whole[..., ::-1]):
        assert_shows(vision, array, png(PIL.Image.fromarray(array.squeeze().copy())))


def test_frames_in_other_formats(vision: ocelli.Model) -> None:
    padded = noise(6, 11, 4)
    for name, channels in (("bgrx", [2, 1, 0]), ("bgra", [2, 1, 0, 3])):
        frame = ocelli.Image.from_pixels(padded, name, 9, 6, stride=44)  # type: ignore[arg-type]
        assert_shows(vision, frame, png(PIL.Image.fromarray(padded[:, :9, channels].copy())))
    luma, chroma = noise(6, 8), numpy.full((3, 8), 128, numpy.uint8)
    frame = ocelli.Image.from_yuv([(luma, 8), (chroma, 8)], "nv12", 8, 6, range="full")
    assert seen(vision, "Hm?", frame) == seen(vision, "Hm?", png(PIL.Image.fromarray(luma)))
    with pytest.raises(ocelli.InvalidArgumentError, match="YUV"):
        vision.generate([{"role": "user", "content": frame}])


def test_a_crop_has_its_own_stride(vision: ocelli.Model) -> None:
    crop = noise(9, 14, 3)[1:7, 2:11]
    for stride in (None, crop.strides[0]):
        frame = ocelli.Image.from_pixels(crop, "rgb", 9, 6, stride)
        assert_shows(vision, frame, png(PIL.Image.fromarray(crop.copy())))
    luma, chroma = noise(6, 12)[:, :8], numpy.full((3, 12), 128, numpy.uint8)[:, :8]
    frame = ocelli.Image.from_yuv([(luma, 12), (chroma, 12)], "nv12", 8, 6, range="full")
    assert seen(vision, "Hm?", frame) == seen(vision, "Hm?", png(PIL.Image.fromarray(luma.copy())))


@pytest.mark.parametrize(
    ("pixels", "stride", "words"),
    [
        (numpy.zeros((6, 9, 3), "f4"), None, "float32, not uint8"),
        (noise(6, 9, 4), None, "shape"),
        (noise(6, 9, 4), 36, "shape"),
        (noise(9, 6, 3), None, "shape"),
        (noise(9, 6, 3), 27, "shape"),
        (noise(3, 6, 9), None, "shape"),
        (noise(6, 11, 3), 27, "stride is 27"),
        ([0] * 162, None, "not a buffer"),
    ],
)
def test_pixels_must_be_as_they_are_said_to_be(pixels: Any, stride: int | None, words: str) -> None:
    with pytest.raises(ocelli.InvalidImageError, match=words):
        ocelli.Image.from_pixels(pixels, "bgr", 9, 6, stride)


def test_threads_and_tasks_share_a_lazy_pillow_image(vision: ocelli.Model) -> None:
    class Slow(io.BytesIO):
        def read(self, size: int | None = -1) -> bytes:
            time.sleep(0.002)
            return super().read(size)

    file = png(PIL.Image.fromarray(noise(6, 9, 3)))
    expected, image = seen(vision, "Hm?", file), PIL.Image.open(Slow(file))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: seen(vision, "Hm?", image), range(4))) == {expected}

    async def main(image: Any) -> list[ocelli.Embeddings]:
        asked = (vision.aembed("Hm?", image, max_image_tokens=100) for _ in range(4))
        return await asyncio.gather(*asked)

    assert {it.values.tobytes() for it in asyncio.run(main(PIL.Image.open(Slow(file))))} == {
        expected
    }


@pytest.mark.parametrize("is_inside", [False, True])
def test_a_request_keeps_its_arguments_as_they_were(vision: ocelli.Model, is_inside: bool) -> None:
    frame, image = noise(6, 9, 3), PIL.Image.fromarray(noise(5, 7, 3))
    opened, file = ocelli.Image(PLAIN), io.BytesIO(PLAIN.read_bytes())
    pictures: list[Any] = [frame, image, opened, file]
    prompt: Any = [{"role": "user", "content": [*pictures, "Hm?"]}] if is_inside else ["Hm?"]
    images = None if is_inside else pictures
    options: Any = {"logit_bias": {}, "max_new_tokens": 2, "logprobs": 0, "max_image_tokens": 100}
    expected = vision.generate(prompt, images, **options)
    file.seek(0)
    stream = vision.astream(prompt, images, **options)
    frame[:] = 0
    image.paste(0, (0, 0, 7, 5))
    opened.close()
    file.close()
    prompt.clear()
    pictures.clear()
    options["logit_bias"][67] = 100

    async def main() -> str:
        return "".join([piece async for piece in stream])

    assert asyncio.run(main()) == expected.text
    logprobs = [[it.logprob for it in each.logprobs] for each in (stream.answer, expected)]
    assert logprobs[0] == pytest.approx(logprobs[1], abs=1e-5)


def test_a_bad_array_fails_only_its_prompt(vision: ocelli.Model) -> None:
    bad, good = vision.generate_batch(
        ["a", "b"], [numpy.zeros((6, 9)), None], max_new_tokens=1, return_exceptions=True
    )
    assert (type(bad), type(good)) == (ocelli.InvalidImageError, ocelli.Answer)


def test_paths_bytes_and_files(vision: ocelli.Model, tmp_path: Path) -> None:
    data = PLAIN.read_bytes()
    for picture in (data, bytearray(data), memoryview(data), PLAIN, ocelli.Image(io.BytesIO(data))):
        assert_shows(vision, picture, str(PLAIN))
    (tmp_path / "é.png").write_bytes(data)
    image = ocelli.Image(tmp_path / "é.png")
    (tmp_path / "é.png").unlink()
    assert_shows(vision, image, PLAIN)
    stack = numpy.stack([noise(6, 9, 3), noise(6, 9, 3)[::-1]])
    assert seen(vision, "Hm?", stack) == seen(vision, [*stack, "Hm?"])


def test_pictures_go_wherever_a_message_may_name_one(vision: ocelli.Model) -> None:
    case = next(
        case
        for case in references(VISION_MODEL).values()
        if [part["type"] for part in case["messages"][0]["content"]] == ["image", "text"]
    )
    picture, text = case["messages"][0]["content"]
    path = ROOT / picture["path"]
    for part in (
        path,
        {"type": "image", "image": path.read_bytes()},
        {"type": "image", "path": path},
        {"type": "image_url", "image_url": {"url": ocelli.Image(path)}},
        {"type": "image_binary", "content": path.read_bytes()},
    ):
        messages = [{"role": "user", "content": [part, text]}]
        assert_matches(vision.generate(messages, max_new_tokens=12), case)
    placed = [{"role": "user", "content": [{"type": "image"}, text]}]
    assert_matches(vision.generate(placed, [str(path)], max_new_tokens=12), case)
    ollama = {"role": "user", "content": text["text"], "images": [path]}
    assert_matches(vision.generate({"messages": [ollama], "max_tokens": 12}), case)


def test_a_text_in_messages_names_a_file_only_if_allowed(vision: ocelli.Model) -> None:
    messages = [{"role": "user", "content": [{"type": "image", "path": str(RECEIPT)}]}]
    for files in (False, FIXTURES):
        with pytest.raises(ocelli.InvalidArgumentError, match=r"messages\[0\].content\[0\]"):
            vision.count_tokens(messages, files=files)
    assert vision.count_tokens(messages, files=True) == vision.count_tokens([RECEIPT])


def test_pages(vision: ocelli.Model) -> None:
    with ocelli.Image(PDF) as document:
        pages = document.pages
    expected = [PIL.Image.open(path).size for path in sorted(PDF.parent.glob("boxes-?.png"))]
    assert [page.size for page in pages] == expected
    in_messages = [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": pages[1]}}]}
    ]
    assert seen(vision, in_messages) == seen(vision, [pages[1]]) != seen(vision, [pages[0]])
    with pytest.raises(ocelli.InvalidArgumentError, match="single page"):
        vision.count_tokens([{"role": "user", "content": "Hm?"}], pages[:1])
    with pytest.raises(ocelli.InvalidArgumentError, match="closed"):
        document.page(0)


@pytest.mark.parametrize(
    ("picture", "words"),
    [
        (numpy.zeros((6, 9, 3), "f4"), "float32, not uint8"),
        (numpy.zeros((3, 6, 9), "u1"), "channels seem to come first"),
        (numpy.zeros((6, 9, 2), "u1"), "1, 3 or 4 channels"),
        (PIL.Image.new("I", (2, 2), -1), "from -1 to -1"),
        (PIL.Image.open(io.BytesIO(RECEIPT.read_bytes()[:2000])), "Pillow"),
        (io.StringIO("text"), '"rb"'),
        ("absent.png", "absent.png"),
        (b"no picture", "format"),
        (7, "int is not a picture"),
    ],
)
def test_a_bad_picture_is_named(picture: Any, words: str) -> None:
    with pytest.raises(ocelli.InvalidImageError, match=words):
        ocelli.Image(picture)
