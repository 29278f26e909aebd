"""What Qwen2's tokenizer has besides its merges, and how tiktoken's ranks turn into those."""

import base64

SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)

CHAT_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]

# In the order of their ids, which follow the last merged token's.
SPECIAL_TOKENS = [
    *CHAT_TOKENS,
    *(
        f"<|{span}_{end}|>"
        for span in ("object_ref", "box", "quad", "vision")
        for end in ("start", "end")
    ),
    *(f"<|{kind}_pad|>" for kind in ("vision", "image", "video")),
]

SETTINGS: dict[str, object] = {
    "add_prefix_space": False,
    "bos_token": None,
    "eos_token": "<|im_end|>",
    "errors": "replace",
    "pad_token": "<|endoftext|>",
    "split_special_tokens": False,
    "tokenizer_class": "Qwen2Tokenizer",
    "unk_token": None,
}

Ranks = dict[bytes, int]


def parse_ranks(tiktoken_file: bytes) -> Ranks:
    rows = (line.split() for line in tiktoken_file.splitlines())
    return {base64.b64decode(token): int(rank) for token, rank in rows}


def last_merge(token: bytes, ranks: Ranks) -> tuple[bytes, bytes]:
    """The two tokens that `token` is made of, found by replaying the merges that rank before it."""
    parts = [bytes([byte]) for byte in token]
    while len(parts) > 2:
        _, at = min(
            (ranks.get(parts[at] + parts[at + 1], len(ranks)), at) for at in range(len(parts) - 1)
        )
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts[0], parts[1]


def byte_alphabet() -> dict[int, int]:
    """The code point that spells each byte: its own if that is visible, else one from 256 up."""
    hidden = [byte for byte in range(256) if byte == 0x20 or not chr(byte).isprintable()]
    return {byte: 256 + hidden.index(byte) if byte in hidden else byte for byte in range(256)}
