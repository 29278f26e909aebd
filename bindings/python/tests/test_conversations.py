"""Streams, sessions and batches, with threads and with asyncio."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

import ocelli
from support import (
    PATIENCE_SECONDS,
    QUESTION,
    RECEIPT,
    ROOT,
    TEXT_CASE,
    TEXT_MODEL,
    VISION_MODEL,
    assert_matches,
    references,
)

CASES = list(references(VISION_MODEL).values())
TOO_LONG = "word " * 5000


def test_a_streams_pieces_join_to_its_answer(llama: ocelli.Model) -> None:
    stream = llama.stream(QUESTION, max_new_tokens=12)
    first = next(stream)
    assert (stream.answer.text, stream.answer.finish_reason) == (first, None)
    assert first + "".join(stream) == TEXT_CASE["text"]
    assert_matches(stream.answer, TEXT_CASE)
    assert list(stream) == []


def test_a_session_reuses_its_cache_and_keeps_history(llama: ocelli.Model) -> None:
    with llama.session(keep_history=True) as session:
        first = session.generate(QUESTION, max_new_tokens=12)
        second = session.generate("More?", max_new_tokens=4)
        session.keep_history = False
        again = session.generate(QUESTION, max_new_tokens=12)
    assert_matches(first, TEXT_CASE)
    assert_matches(again, TEXT_CASE)
    assert again.usage.cached_tokens > 0
    whole: Any = [*TEXT_CASE["messages"], first, {"role": "user", "content": "More?"}]
    assert second.token_ids == llama.generate(whole, max_new_tokens=4).token_ids


def test_leaving_a_stream_frees_its_session(llama: ocelli.Model) -> None:
    session = llama.session()
    with session.stream(QUESTION, max_new_tokens=12) as stream:
        piece = next(stream)
        with pytest.raises(ocelli.BusyError):
            session.generate("Hm?")
    assert stream.answer.text == piece
    for _ in session.stream(QUESTION, max_new_tokens=12):
        break
    assert_matches(session.generate(QUESTION, max_new_tokens=12), TEXT_CASE)


def test_an_interrupted_block_leaves_no_history(llama: ocelli.Model) -> None:
    session = llama.session(keep_history=True)
    with pytest.raises(KeyboardInterrupt), session.stream("Hm?", ignore_eos=True) as stream:
        next(stream)
        raise KeyboardInterrupt
    assert stream.answer.finish_reason == "cancelled"
    assert_matches(session.generate(QUESTION, max_new_tokens=12), TEXT_CASE)


def test_a_batch_gives_an_iterator_to_every_prompt(llama: ocelli.Model) -> None:
    once: Any = iter(["a"])
    answers = llama.generate_batch(
        ["Hm?"] * 2, stop_strings=once, logit_bias={67: 100}, max_new_tokens=3
    )
    assert [(it.text, it.finish_reason) for it in answers] == [("", "stop")] * 2


def test_a_batch_refuses_a_history(llama: ocelli.Model) -> None:
    session = llama.session(keep_history=True)
    for ask in (session.batch, lambda: session.generate_batch(["Hm?"])):
        with pytest.raises(ocelli.InvalidArgumentError, match="keep_history"):
            ask()


def test_another_thread_cancels(endless: ocelli.Model) -> None:
    stream = endless.stream("Hm?", ignore_eos=True)
    threading.Timer(0.05, stream.cancel).start()
    assert "".join(stream) == stream.answer.text
    assert stream.answer.finish_reason == "cancelled"

    cancel = ocelli.Cancel()
    threading.Timer(0.05, cancel.trigger).start()
    assert endless.generate("Hm?", ignore_eos=True, cancel=cancel).finish_reason == "cancelled"
    with pytest.raises(ocelli.CancelledError):
        endless.extract(int, RECEIPT, cancel=cancel)


def test_threads_share_a_model_and_a_session(llama: ocelli.Model) -> None:
    def ask(asked: ocelli.Model | ocelli.Session) -> ocelli.Answer:
        return asked.generate(QUESTION, max_new_tokens=12)

    both: list[ocelli.Model | ocelli.Session] = [llama, llama.session()]
    with ThreadPoolExecutor(6) as pool:
        for answer in pool.map(ask, both * 6):
            assert_matches(answer, TEXT_CASE)


def test_a_batch_answers_in_order(vision: ocelli.Model) -> None:
    prompts = [TOO_LONG, *(case["messages"] for case in CASES)]
    failure, *answers = vision.generate_batch(
        prompts, files=ROOT, max_new_tokens=12, return_exceptions=True
    )
    assert isinstance(failure, ocelli.ContextOverflowError)
    for answer, case in zip(answers, CASES, strict=True):
        assert_matches(answer, case)
    with vision.session() as session:
        with pytest.raises(ocelli.InvalidImageError, match=r"prompts\[1\]: "):
            session.generate_batch(["a", "b"], [RECEIPT, RECEIPT.read_bytes()[:2000]])
        assert [it.value for it in session.generate_batch(["a"], schema={"const": 3})] == [3]
    with pytest.raises(ocelli.InvalidArgumentError, match="2 prompts, and images for 1"):
        vision.generate_batch(["a", "b"], [RECEIPT])


def test_a_request_joins_a_running_batch(llama: ocelli.Model) -> None:
    session = llama.session()
    texts, answers = {0: "", 1: ""}, {}
    with session.batch(keep_prefixes=2) as batch:
        with pytest.raises(ocelli.InvalidConstraintError) as refusal:
            batch.add("Hm?", regex="(")
        assert batch.add(QUESTION, max_new_tokens=12) == 0
        for index, step in batch.stream():
            if not texts[0]:
                assert batch.add(QUESTION, max_new_tokens=12) == 1
            if isinstance(step, str):
                texts[index] += step
            else:
                answers[index] = step
        batch.add("Hm?", timeout_ms=0)
        assert [(at, type(it)) for at, it in batch] == [(2, ocelli.DeadlineExceededError)]
    for index in (0, 1):
        assert texts[index] == TEXT_CASE["text"]
        assert_matches(answers[index], TEXT_CASE)
    # The traceback that is still held does not keep the batch.
    assert refusal.tb
    assert_matches(session.generate(QUESTION, max_new_tokens=12), TEXT_CASE)


def test_the_asyncio_forms_answer_alike() -> None:
    async def main() -> None:
        async with await ocelli.Model.aload(TEXT_MODEL, precision="f32", threads=1) as model:
            asked = (model.agenerate(QUESTION, max_new_tokens=12) for _ in range(8))
            answers: list[Any] = await asyncio.gather(*asked)
            answers += await model.agenerate_batch([QUESTION], max_new_tokens=12)
            async with model.batch() as batch:
                await batch.aadd(QUESTION, max_new_tokens=12)
                answers += [answer async for _, answer in batch]
            stream = model.astream(QUESTION, max_new_tokens=12)
            assert "".join([piece async for piece in stream]) == TEXT_CASE["text"]
            async with model.astream(QUESTION, max_new_tokens=12) as stream:
                assert "".join([it.text async for it in stream.deltas()]) == TEXT_CASE["text"]
            assert len(answers) == 10
            for answer in [*answers, stream.answer]:
                assert_matches(answer, TEXT_CASE)
            assert (await model.aembed(QUESTION)).token_ids == TEXT_CASE["prompt_token_ids"]
            extraction = await model.aextract(bool, None, prompt="Yes.")
            assert extraction == model.extract(bool, None, prompt="Yes.")

    asyncio.run(main())


@pytest.mark.parametrize("way", ["generate", "stream", "body", "generate_batch", "batch"])
def test_cancelling_a_task_ends_its_request(endless: ocelli.Model, way: str) -> None:
    # The cancelled turn must not be in the history.
    session = endless.session(keep_history="batch" not in way)
    case = references(VISION_MODEL)["text"]

    async def ask_for_ever() -> None:
        if way == "generate":
            await session.agenerate("Hm?", ignore_eos=True)
        elif way == "generate_batch":
            await session.agenerate_batch(["Hm?"], ignore_eos=True)
        elif way == "stream":
            _ = [piece async for piece in session.astream("Hm?", ignore_eos=True)]
        elif way == "body":
            async with session.astream("Hm?", ignore_eos=True) as stream:
                async for _piece in stream:
                    await asyncio.Event().wait()
        else:
            batch = session.batch()
            await batch.aadd("Hm?", ignore_eos=True)
            _ = [outcome async for outcome in batch]

    async def main() -> ocelli.Answer:
        task = asyncio.create_task(ask_for_ever())
        await asyncio.sleep(0.1)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        asked = session.agenerate(case["messages"], max_new_tokens=12)
        return await asyncio.wait_for(asked, PATIENCE_SECONDS)

    assert_matches(asyncio.run(main()), case)
