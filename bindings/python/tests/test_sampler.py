"""The sampler on its own, and the rows behind both logits processors."""

import random
import re
from typing import Any

import numpy
import pytest

import ocelli
from ocelli._rows import Rows
from ocelli.llama_cpp import LogitsProcessor
from support import TEXT_MODEL

TOKENS = [b"", b"a", b"b", b"c", b"ab"]
STOP, A, B, C, AB = range(5)
WORDS = ["abc", "abcc", "ba", "cab"]


@pytest.fixture
def vocabulary() -> ocelli.Vocabulary:
    return ocelli.Vocabulary(TOKENS, [STOP])


def may_follow(output: list[int]) -> list[int]:
    """Under a choice of `WORDS`. After the end or a wrong token, only the stop token may."""
    text = b"".join(TOKENS[token] for token in output).decode()
    longer = [
        at for at in (A, B, C, AB) if any(w.startswith(text + TOKENS[at].decode()) for w in WORDS)
    ]
    if STOP in output or not longer:
        return [STOP]
    return [STOP] * (text in WORDS) + longer


def test_a_sampler_follows_its_constraint(vocabulary: ocelli.Vocabulary) -> None:
    sampler = ocelli.Sampler(vocabulary, choice=WORDS)
    assert (len(vocabulary), list(sampler.mask())) == (5, [0b11110])
    sampler.accept(AB)
    with pytest.raises(ocelli.InvalidArgumentError):
        sampler.accept(A)
    assert (sampler.state, sampler.forced_tokens()) == ("partial", [C])
    branch = sampler.copy()
    branch.accept(C)
    assert (branch.state, branch.allowed_tokens()) == ("valid", [STOP, C])
    branch.accept(STOP)
    assert (branch.state, sampler.allowed_tokens()) == ("complete", [C])
    branch.rollback(2)
    logits = numpy.ones(7, numpy.float32)
    branch.apply_mask(logits)
    assert logits.tolist() == [1 if at == C else -numpy.inf for at in range(7)]
    branch.reset()
    assert branch.allowed_tokens() == [A, B, C, AB]
    with pytest.raises(ocelli.InvalidArgumentError, match="float32"):
        branch.apply_mask(numpy.ones(5))
    with pytest.raises(ocelli.InvalidArgumentError, match="4294967297"):
        branch.accept(2**32 + A)


def test_logits_come_in_any_row(vocabulary: ocelli.Vocabulary) -> None:
    sampler = ocelli.Sampler(vocabulary, [B], regex="[ab]", repetition_penalty=10)
    row = [9.0, 1.0, 2.0, 9.0, 9.0]
    strided = numpy.repeat(numpy.array(row, "f4"), 2)[::2]
    for logits in (row, numpy.array(row, "f4"), numpy.array(row, "f2"), strided):
        assert sampler.sample(logits) == A
    with pytest.raises(ocelli.InvalidArgumentError, match="one row"):
        sampler.sample(numpy.array([row]))


def test_a_vocabulary_from_a_tokenizer() -> None:
    with ocelli.Vocabulary.from_tokenizer(TEXT_MODEL / "tokenizer.json", [2]) as vocabulary:
        assert ocelli.Sampler(vocabulary, regex="a").allowed_tokens() == [67]
    with pytest.raises(ocelli.InvalidArgumentError, match="give stop_ids"):
        ocelli.Vocabulary.from_tokenizer(TEXT_MODEL / "tokenizer.json")


@pytest.mark.parametrize("seed", range(20))
def test_rows_follow_beams_drafts_and_new_prompts(vocabulary: ocelli.Vocabulary, seed: int) -> None:
    chance, rows = random.Random(seed), Rows(ocelli.Sampler(vocabulary, choice=WORDS), [STOP])
    # Padded on the left, as long as each other or not, and the same again.
    for prompts in (
        [[0, 7], [7, 7]],
        [[0, 8], [8, 8]],
        [[0, 8], [8, 8]],
        [[8, 8, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9]],
    ):
        beams: list[tuple[list[int], list[int]]] = [(it, []) for it in prompts * 2]
        for _ in range(8):
            barred = rows.barred([prompt + output for prompt, output in beams], 7)
            assert [numpy.flatnonzero(~it).tolist() for it in barred] == [
                may_follow(output) for _, output in beams
            ]
            kept = chance.randint(0, len(beams[0][1])) if chance.random() < 0.3 else None
            parents = [(prompt, output[:kept]) for prompt, output in chance.choices(beams, k=4)]
            beams = [
                (prompt, [*output, chance.choice([*may_follow(output) * 4, B])])
                for prompt, output in parents
            ]


def test_a_prompt_may_be_the_last_and_one_token(vocabulary: ocelli.Vocabulary) -> None:
    rows = Rows(ocelli.Sampler(vocabulary, choice=WORDS), [STOP])

    def allowed(*sequences: list[int]) -> list[list[int]]:
        return [numpy.flatnonzero(~it).tolist() for it in rows.barred(sequences, 7)]

    for prompt in ([7], [7, 99], [7, 99, STOP]):
        for output in ([], [B], [B, A]):
            assert allowed(prompt + output) == [may_follow(output)]
    # The same tokens may be a wrong draft, which the engine then takes back.
    for sequence in ([8], [8, 6], [8, 6, 6]):
        allowed(sequence)
    assert allowed([8, C]) == [may_follow([C])]
    # A beam that was given up is no prompt, but one prompt of a batch shows that all are new.
    allowed([9], [9])
    assert allowed([9, B], [9, 6]) == [may_follow([B]), [STOP]]
    allowed([5], [6])
    assert allowed([5, B], [6, 6]) == [may_follow([])] * 2


def test_the_processor_for_llama_cpp(vocabulary: ocelli.Vocabulary) -> None:
    processor, chance = LogitsProcessor(vocabulary, regex="a+b?c"), numpy.random.default_rng(1)
    for _ in range(10):
        ids = [C, C]
        while ids[-1] != STOP:
            scores = chance.random(8, numpy.float32)
            scores[STOP] = -numpy.inf
            ids.append(int(processor(numpy.array(ids, numpy.intc), scores).argmax()))
        assert re.fullmatch(b"a+b?c", b"".join(TOKENS[token] for token in ids[2:]))
    options: Any
    for options, words in (({}, "no constraint"), ({"regex": "a", "top_k": 1}, "top_k")):
        with pytest.raises(ocelli.InvalidArgumentError, match=words):
            LogitsProcessor(vocabulary, **options)
