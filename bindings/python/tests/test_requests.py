"""Answers, their options, and what a model says of itself."""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy
import pytest

import ocelli
from support import (
    EXACT,
    QUESTION,
    RECEIPT,
    ROOT,
    TEXT_CASE,
    TEXT_MODEL,
    VISION_MODEL,
    assert_matches,
    command,
    references,
    untimed,
)


@pytest.mark.parametrize("case", references(VISION_MODEL).values(), ids=lambda case: case["name"])
def test_answers_are_transformers(vision: ocelli.Model, case: Any) -> None:
    answer = vision.generate(case["messages"], files=ROOT, max_new_tokens=12, logprobs=0)
    assert_matches(answer, case)
    assert [each.logprob for each in answer.logprobs] == pytest.approx(
        case["logprobs"][: len(answer.token_ids)], abs=1e-3
    )
    assert vision.count_tokens(case["messages"], files=ROOT) == len(case["prompt_token_ids"])


def test_the_dict_is_the_commands(vision: ocelli.Model) -> None:
    flags = "--system Brief. --max-new-tokens 6 --num-beams 2 --num-return-sequences 2 --logprobs 2"
    printed = command(
        "run", VISION_MODEL, "Hm?", "--image", RECEIPT, *flags.split(), *EXACT, "--json"
    )
    answer = vision.generate(
        "Hm?",
        RECEIPT,
        system="Brief.",
        max_new_tokens=6,
        num_beams=2,
        num_return_sequences=2,
        logprobs=2,
    )
    assert untimed(answer.to_dict()) == untimed(printed)
    assert [(beam.text, beam.score) for beam in answer.sequences] == [
        (beam["text"], beam["score"]) for beam in printed["sequences"]
    ]
    first = printed["logprobs"][0]
    assert answer.logprobs[0].top == {each["id"]: each["logprob"] for each in first["top"]}
    assert answer.logprobs[0].byte_range.stop == first["byte_range"]["end"]
    assert pickle.loads(pickle.dumps(answer)) == answer
    assert str(answer) == printed["text"]


def test_choices_are_scored(llama: ocelli.Model) -> None:
    flags = "--choice cat --choice dog --choice-probabilities --json"
    printed = command("run", TEXT_MODEL, "Pet?", *flags.split(), *EXACT)
    answer = llama.generate("Pet?", choice=["cat", "dog"], choice_probabilities=True)
    assert answer.choice == ocelli.ChoiceScores(**printed["choice"])


def test_none_and_a_switch_that_is_off_change_nothing(llama: ocelli.Model) -> None:
    assert_matches(llama.generate(QUESTION, max_new_tokens=12, seed=None, raw=None), TEXT_CASE)
    assert llama.generate("Hm?", regex="Done", json_object=False).text == "Done"


def test_maps_and_large_numbers_arrive(llama: ocelli.Model) -> None:
    answer = llama.generate("Hm?", logit_bias={67: 100}, seed=2**64 - 1, max_new_tokens=3)
    assert answer.token_ids == [67] * 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"temprature": 1}, 'did you mean "temperature"'),
        ({"temprature": None}, 'did you mean "temperature"'),
        ({"top_p": 2}, "top_p is 2"),
        ({"temperature": float("nan")}, "temperature cannot be written"),
        ({"max_new_tokens": object()}, "max_new_tokens cannot be written"),
        ({"precision": "f32"}, "give it to ocelli.Model"),
        ({"regex": "a", "choice": ["b"]}, "regex and choice"),
        ({"schema": int, "json_schema": "{}"}, "keep one constraint"),
        ({"json_schema": int}, "give a type as `schema`"),
        ({"cancel": True}, "not an ocelli.Cancel"),
        ({"system": "\udc80"}, "UTF-8"),
    ],
)
def test_a_bad_option_is_named(llama: ocelli.Model, options: Any, words: str) -> None:
    with pytest.raises(ocelli.InvalidArgumentError, match=words):
        llama.generate("Hm?", **options)


def test_failures_have_their_classes(llama: ocelli.Model, tmp_path: Path) -> None:
    with pytest.raises(ocelli.ContextOverflowError):
        llama.generate("word " * 500)
    with pytest.raises(ocelli.InvalidConstraintError):
        llama.generate("Hm?", regex="(")
    with pytest.raises(TimeoutError):
        llama.generate("Hm?", timeout_ms=0)
    with pytest.raises(ocelli.ModelNotFoundError):
        ocelli.Model(tmp_path / "absent")
    with pytest.raises(ValueError, match="give it to each request"):
        ocelli.Model(TEXT_MODEL, temperature=1)  # type: ignore[call-arg]


def test_reports_are_the_commands(vision: ocelli.Model) -> None:
    assert ocelli.inspect(VISION_MODEL) == command("inspect", VISION_MODEL, "--json")
    printed = command("inspect", VISION_MODEL, "Hm?", "--image", RECEIPT, "--json")
    assert ocelli.inspect(VISION_MODEL, "Hm?", [RECEIPT], layout="safetensors") == printed
    assert vision.info["context_length"] == printed["context_length"]
    assert ocelli.engines().keys() == command("doctor", "--json").keys()
    assert f'\nversion = "{ocelli.version()}"' in (ROOT / "Cargo.toml").read_text()


def test_embeddings_are_rows_of_the_checkpoint(llama: ocelli.Model) -> None:
    index = json.loads((TEXT_MODEL / "model.safetensors.index.json").read_text())
    file = (TEXT_MODEL / index["weight_map"]["model.embed_tokens.weight"]).read_bytes()
    length = int.from_bytes(file[:8], "little")
    entry = json.loads(file[8 : 8 + length])["model.embed_tokens.weight"]
    data = file[8 + length :][slice(*entry["data_offsets"])]
    assert entry["dtype"] == "BF16"
    table = (numpy.frombuffer(data, "<u2").astype("u4") << 16).view("f4").reshape(entry["shape"])

    embeddings, ids = llama.embed(QUESTION), TEXT_CASE["prompt_token_ids"]
    assert embeddings.token_ids == ids
    assert pickle.loads(pickle.dumps(embeddings)) == embeddings
    assert numpy.array_equal(numpy.asarray(embeddings.values), table[ids])
    assert numpy.asarray(embeddings.positions).tolist() == [[at] for at in range(len(ids))]


def test_a_limit_can_be_moved(llama: ocelli.Model) -> None:
    before = ocelli.limit("prompt_bytes")
    assert before == 2 << 20
    ocelli.set_limit("prompt_bytes", 4)
    try:
        with pytest.raises(ocelli.LimitExceededError):
            llama.count_tokens("Too long")
    finally:
        ocelli.set_limit("prompt_bytes", before)
    with pytest.raises(ocelli.InvalidArgumentError, match="is -1"):
        ocelli.set_limit("prompt_bytes", -1)
