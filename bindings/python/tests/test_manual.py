"""The samples of docs/python.md, with tiny models in the place of a real one."""

import asyncio
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest

import ocelli
from support import RECEIPT, ROOT, VISION_MODEL, edited_copy


@pytest.fixture
def model(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> ocelli.Model:
    """A folder wins over a hub model of its name."""
    folder = edited_copy(VISION_MODEL, tmp_path / "HuggingFaceTB" / "SmolVLM-256M-Instruct", {})
    config = json.loads((folder / "config.json").read_text())
    config["text_config"]["max_position_embeddings"] = 4096
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text('{"max_new_tokens": 80}')
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return ocelli.Model(folder)


@pytest.mark.usefixtures("model")
def test_the_first_sample(capsys: pytest.CaptureFixture[str]) -> None:
    from dataclasses import dataclass
    from decimal import Decimal

    import ocelli

    @dataclass
    class Receipt:
        shop: str
        total: Decimal

    model = ocelli.Model("HuggingFaceTB/SmolVLM-256M-Instruct")
    answer = model.generate("What is this?", images=["examples/receipt.png"], max_new_tokens=40)
    extraction = model.extract(Receipt, "examples/receipt.png")
    print(answer.text, extraction.value.total, extraction.fields["/total"].confidence)

    assert isinstance(extraction.value.total, Decimal)
    assert capsys.readouterr().out.startswith(answer.text)


def test_conversations(model: ocelli.Model, capsys: pytest.CaptureFixture[str]) -> None:
    photo = RECEIPT

    with model.session(keep_history=True) as chat:
        chat.generate("Which shop is this from?", images=[photo])
        with chat.stream("And the total?") as stream:
            for piece in stream:
                print(piece, end="", flush=True)

    assert capsys.readouterr().out == stream.answer.text
    assert stream.answer.usage.cached_tokens > model.count_tokens([photo]) - 20

    photos = [photo, photo]

    answers = model.generate_batch(["Is it a receipt?"] * len(photos), photos, schema=bool)

    assert [type(answer.value) for answer in answers] == [bool, bool]


def test_tools(model: ocelli.Model) -> None:
    def get_weather(city: Annotated[Literal["Oslo", "Lima"], "Where"]) -> str:
        """Gives the weather now."""
        return f"Rain in {city}"

    messages: list[Any] = [{"role": "user", "content": "Is it raining in Oslo?"}]
    answer = model.generate(messages, tools=[get_weather], tool_choice="get_weather")
    messages += [answer, *(call.result(call.run()) for call in answer.tool_calls)]
    answer = model.generate(messages, tools=[get_weather])

    assert messages[2]["content"] in ("Rain in Oslo", "Rain in Lima")
    assert answer.usage.prompt_tokens > messages[1].usage.prompt_tokens


def test_asyncio(model: ocelli.Model) -> None:
    async def describe(photo: ocelli.Picture) -> str:
        return "".join([piece async for piece in model.astream("Describe it.", images=[photo])])

    assert asyncio.run(describe(RECEIPT)) == model.generate("Describe it.", RECEIPT).text


def test_the_sampler() -> None:
    vocabulary = ocelli.Vocabulary([b"", b"1", b"x"], [0])

    def run_engine(ids: list[int]) -> list[float]:
        return [0, 1, 2]

    sampler = ocelli.Sampler(vocabulary, regex=r"\d{3}", temperature=0.7)
    ids: list[int] = []
    while sampler.state != "complete":
        ids.append(sampler.sample(run_engine(ids)))
        sampler.accept(ids[-1])

    assert ids == [1, 1, 1]
