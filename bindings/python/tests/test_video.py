"""Clips, held to what transformers answers about the frames that the model takes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pytest
from PIL import ImageSequence

import ocelli
from support import FIXTURES, assert_matches, load, references

ANIMATION = FIXTURES / "animations" / "wide.png"
EACH_SECOND = [FIXTURES / "frames" / f"{second}.png" for second in range(7)]
CASE = references(FIXTURES / "videos" / "minicpmv")["one_clip"]
QUESTION = "What happens?"
OPTIONS: Any = {"max_new_tokens": 2, "logprobs": 0}


@pytest.fixture(scope="module")
def model() -> Iterator[ocelli.Model]:
    with load(FIXTURES / "minicpmv") as model:
        yield model


def assert_saw_the_clip(answer: Any) -> None:
    assert_matches(answer, CASE)
    assert answer.logprobs[0].logprob == pytest.approx(CASE["logprobs"][0], abs=1e-4)
    assert answer.warnings == []


def stack() -> Any:
    return np.stack([PIL.Image.open(path) for path in EACH_SECOND])


def asking(*parts: Any) -> list[Any]:
    return [{"role": "user", "content": [*parts, QUESTION]}]


def test_every_source_gives_the_clip(model: ocelli.Model) -> None:
    with ANIMATION.open("rb") as file, PIL.Image.open(ANIMATION) as animated:
        clips: list[Any] = [
            str(ANIMATION),
            ANIMATION.read_bytes(),
            ocelli.Video(file),
            ocelli.Video(EACH_SECOND, times=np.arange(7)),
            ocelli.Video(stack(), fps=1),
            # It yields one object again and again.
            ocelli.Video(ImageSequence.Iterator(animated), fps=4),
        ]
    for clip in clips:
        assert_saw_the_clip(model.generate(QUESTION, videos=clip, **OPTIONS))
        assert_saw_the_clip(model.generate(asking(), videos=[clip], **OPTIONS))


def test_a_clip_is_a_part_or_a_parts_source(model: ocelli.Model) -> None:
    clip = ocelli.Video(ANIMATION)
    prompts = [
        [clip, QUESTION],
        asking(clip),
        asking({"type": "video", "video": clip}),
        asking({"type": "video", "path": ANIMATION}),
        asking({"type": "video", "video": EACH_SECOND, "fps": 1}),
        asking({"type": "video", "video": stack(), "fps": 1}),
    ]
    for answer in model.generate_batch(prompts, **OPTIONS):
        assert_saw_the_clip(answer)
    assert_saw_the_clip(model.generate_batch([QUESTION], videos=[clip], **OPTIONS)[0])
    assert model.count_tokens(QUESTION, videos=clip) == len(CASE["prompt_token_ids"])


def test_a_request_keeps_a_clip_that_is_closed(model: ocelli.Model) -> None:
    with ocelli.Video(EACH_SECOND, fps=1) as clip:
        stream = model.stream(QUESTION, videos=clip, **OPTIONS)
    list(stream)
    assert_saw_the_clip(stream.answer)
    with pytest.raises(ocelli.InvalidArgumentError, match="closed"):
        model.generate([clip])


def test_windows_keep_their_times_in_any_prompt(model: ocelli.Model) -> None:
    whole = ocelli.Video(ANIMATION)
    assert (whole.frame_count, whole.duration, whole.window(7, 8)) == (28, 7, None)
    windows: list[Any] = [whole.window(2, 5), ocelli.Video(EACH_SECOND, fps=1).window(2, 5)]
    assert [window.times[:2] for window in windows] == [[2, 2.25], [2, 3]]
    assert ocelli.Video(windows[0], duration=60).duration == 60
    expected = model.embed([ocelli.Video(EACH_SECOND[2:5], times=[2, 3, 4]), QUESTION]).values
    for window in windows:
        assert window.duration == 5
        for prompt in ([window, QUESTION], asking(window)):
            np.testing.assert_allclose(model.embed(prompt).values, expected, atol=1e-5)


def test_an_extraction_sees_the_frames(model: ocelli.Model) -> None:
    clip = ocelli.Video(ANIMATION)
    moves = model.extract(bool, clip, prompt="Does it move?")
    assert moves.to_dict()["source"] == ANIMATION.as_posix()

    def confidence(clip: Any) -> float:
        return model.extract(bool, clip, prompt="Does it move?").fields[""].confidence

    assert confidence(ocelli.Video(EACH_SECOND, fps=1)) == pytest.approx(confidence(clip), abs=1e-5)
    assert confidence(clip.window(0, 2)) != pytest.approx(confidence(clip), abs=1e-4)


def test_the_manuals_sample(model: ocelli.Model) -> None:
    frames = EACH_SECOND

    clip = ocelli.Video(frames, fps=1)
    answer = model.generate("What happens?", videos=[clip], max_new_tokens=2)

    assert_matches(answer, CASE)


@pytest.mark.parametrize(
    ("source", "timing", "words"),
    [
        (b"\0\0\0\x18ftypmp42\0\0\0\0isommp42", {}, "give its frames"),
        (EACH_SECOND, {}, "a list is not a clip"),
        (ANIMATION, {"fps": 2}, "video_fps"),
        (np.zeros((4, 5, 3), np.uint8), {"fps": 2}, "list of frames"),
        ([], {"fps": 2}, "no frames"),
        (EACH_SECOND, {"fps": 0}, "above 0"),
        (EACH_SECOND, {"fps": "2"}, "give a number"),
        (EACH_SECOND, {"fps": 1, "times": range(7)}, "keep one"),
        (EACH_SECOND, {"times": range(6)}, "7 frames, and 6 times"),
        (EACH_SECOND, {"times": range(7, 0, -1)}, "order"),
        (EACH_SECOND, {"fps": 1, "duration": 5}, "duration"),
    ],
)
def test_a_bad_clip_is_refused(source: Any, timing: Any, words: str) -> None:
    with pytest.raises(ocelli.OcelliError, match=words):
        ocelli.Video(source, **timing)


def test_a_path_in_a_message_gets_a_clips_error(model: ocelli.Model, tmp_path: Path) -> None:
    path = tmp_path / "a.mp4"
    path.write_bytes(b"\0\0\0\x18ftypmp42\0\0\0\0isommp42")
    prompts: list[Any] = [
        asking({"type": "video", "path": path}),
        asking({"video": path}),
        asking({"type": "video_url", "video_url": {"url": path}}),
        [{"role": "user", "content": QUESTION, "videos": [path]}],
    ]
    for prompt in prompts:
        with pytest.raises(ocelli.InvalidImageError, match="give its frames"):
            model.count_tokens(prompt)
