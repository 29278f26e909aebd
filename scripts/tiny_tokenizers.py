"""Tokenizers of a few hundred tokens, built like those of the real models."""

import json
from collections.abc import Sequence

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from qwen_vocabulary import SPLIT_PATTERN

CORPUS = """
You are a helpful assistant. The user shows a picture and asks what is in it.
User: What is the total on this receipt? Assistant: The total is in the last line.
The system tells the assistant to answer in one short sentence, and the assistant answers.
Describe this image in detail. There is a red circle, a blue square and a green triangle.
Compare the first picture with the second picture. Which one is wider, and which one is taller?
The sign points to the airport, the chart shows the rain, and the window asks a question.
What is the name of the shop? What is the date? Is that true or false? There is nothing there.
{"shop": "name", "date": "then", "total": 12.5, "items": ["this", "that"], "paid": true}
The café on the corner serves coffee, and the other café serves tea in the morning.
""".strip().splitlines()

Merges = list[tuple[str, str]]


def byte_level(leading: list[str], trailing: list[str], merge_count: int) -> Tokenizer:
    """SmolLM's kind: special tokens, all 256 bytes, merged tokens, then more special tokens."""
    splitter = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Digits(individual_digits=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    merges = learn_merges(splitter, merge_count)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE(vocabulary(leading + alphabet, merges), merges))
    tokenizer.pre_tokenizer = splitter
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(leading + trailing)
    return tokenizer


def sentencepiece(control_tokens: list[str], merge_count: int) -> Tokenizer:
    """Mistral's kind: characters outside the corpus fall back to one token a byte."""
    specials = ["<unk>", "<s>", "</s>", *control_tokens]
    tokenizer = pieces(specials, "<s>", merge_count)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    return tokenizer


def gemma(control_tokens: list[str]) -> Tokenizer:
    """Gemma's kind: no space is put before a text, and runs of newlines are tokens."""
    tokenizer = pieces(["<pad>", "<eos>", "<bos>", "<unk>", *control_tokens], "<bos>", 100)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.add_tokens([AddedToken("\n" * count, normalized=False) for count in (2, 3)])
    return tokenizer


def pieces(specials: list[str], start: str, merge_count: int) -> Tokenizer:
    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256)]
    alphabet = sorted(set("".join(CORPUS).replace(" ", "▁")))
    merges = learn_merges(pre_tokenizers.Metaspace(), merge_count)
    tokens = vocabulary(specials + byte_tokens + alphabet, merges)
    tokenizer = Tokenizer(
        models.BPE(tokens, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{start} $A",
        pair=f"{start} $A {start}:1 $B:1",
        special_tokens=[(start, tokens[start])],
    )
    tokenizer.add_special_tokens(specials)
    return tokenizer


def qwen2(
    specials: Sequence[str], *, inside: Sequence[str] = (), favoured: Sequence[str] = ()
) -> Tokenizer:
    """Qwen2's kind: all 256 bytes, merged tokens, then special tokens.

    The special tokens `inside` also have an entry in the vocabulary proper. The lines in
    `favoured` weigh enough to get merges of their own.
    """
    splitter = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(SPLIT_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    merges = learn_merges(splitter, 120, [*CORPUS, *list(favoured) * 8])
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE(vocabulary([*alphabet, *inside], merges), merges))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = splitter
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([*inside, *specials])
    return tokenizer


def learn_merges(
    splitter: pre_tokenizers.PreTokenizer, count: int, corpus: Sequence[str] = CORPUS
) -> Merges:
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = splitter
    learner.train_from_iterator(corpus, trainers.BpeTrainer(show_progress=False))
    learned = json.loads(learner.to_str())["model"]["merges"]
    return [(left, right) for left, right in learned[:count]]


def vocabulary(base: list[str], merges: Merges) -> dict[str, int]:
    tokens = dict.fromkeys(base + [left + right for left, right in merges])
    return {token: index for index, token in enumerate(tokens)}
