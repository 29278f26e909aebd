"""Times one request with pictures to optimum-intel."""

import torch
from optimum.intel import OVModelForVisualCausalLM
from PIL import Image
from transformers import AutoProcessor

from request import now_ms, receive, reply


class Clock:
    """A streamer for `generate`, which gives it the prompt and then each token."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(now_ms())

    def end(self) -> None:
        pass


def main() -> None:
    folder, request, settings = receive()
    torch.set_num_threads(request.threads)
    opened = now_ms()
    properties = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": request.threads}
    model = OVModelForVisualCausalLM.from_pretrained(folder, ov_config=properties | settings)
    processor = AutoProcessor.from_pretrained(folder, use_fast=True)

    start, clock = now_ms(), Clock()
    images = [Image.open(path).convert("RGB") for path in request.pictures]
    content = [*({"type": "image"} for _ in images), {"type": "text", "text": request.prompt}]
    messages = [{"role": "user", "content": content}]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=text, images=images, return_tensors="pt")
    count = request.tokens
    model.generate(
        **inputs, do_sample=False, min_new_tokens=count, max_new_tokens=count, streamer=clock
    )
    reply(start - opened, start, clock.times[1:], inputs["input_ids"].shape[1])


if __name__ == "__main__":
    main()
