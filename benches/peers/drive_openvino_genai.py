"""Times one request to OpenVINO GenAI's LLMPipeline, or with pictures to its VLMPipeline."""

import json

import numpy
import openvino
import openvino_genai as genai
from PIL import Image

from request import now_ms, receive


def main() -> None:
    folder, request, settings = receive()
    kind = genai.VLMPipeline if request.pictures else genai.LLMPipeline
    opened = now_ms()
    pipeline = kind(folder, "CPU", INFERENCE_NUM_THREADS=request.threads, **settings)
    load_ms = now_ms() - opened

    config = pipeline.get_generation_config()
    config.max_new_tokens = request.tokens
    config.do_sample = False
    config.ignore_eos = True
    config.apply_chat_template = bool(request.pictures)
    start = now_ms()
    pixels = [numpy.array(Image.open(path).convert("RGB")) for path in request.pictures]
    images = [openvino.Tensor(array[None]) for array in pixels]
    reading_ms = now_ms() - start
    if images:
        result = pipeline.generate(request.prompt, images=images, generation_config=config)
    else:
        result = pipeline.generate([request.prompt], config)

    # Its own clock, because a streamer would slow it with a detokeniser's graph for each token.
    metrics = result.perf_metrics
    tokens = metrics.get_num_generated_tokens()
    sample = {
        "load_ms": load_ms,
        "first_token_ms": reading_ms + metrics.get_ttft().mean,
        "decode_ms": metrics.get_tpot().mean * (tokens - 1),
        "whole_request_ms": now_ms() - start,
        "prompt_tokens": metrics.get_num_input_tokens(),
        "tokens": tokens,
    }
    print(json.dumps(sample))


if __name__ == "__main__":
    main()
