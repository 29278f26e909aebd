"""Times one request to ONNX Runtime GenAI."""

import json

import onnxruntime_genai as genai

from request import now_ms, receive, reply


def main() -> None:
    folder, request, _ = receive()
    opened = now_ms()
    config = genai.Config(folder)
    session = {"intra_op_num_threads": request.threads}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": session}}}))
    model = genai.Model(config)
    tokenizer = genai.Tokenizer(model)

    start = now_ms()
    prompt = tokenizer.encode(request.prompt)
    length = len(prompt) + request.tokens
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(do_sample=False, min_length=length, max_length=length)
    generator = genai.Generator(model, parameters)
    generator.append_tokens(prompt)
    token_times = []
    while not generator.is_done():
        generator.generate_next_token()
        token_times.append(now_ms())
    reply(start - opened, start, token_times, len(prompt))


if __name__ == "__main__":
    main()
