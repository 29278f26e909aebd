// llama_logits GGUF OUT PROMPT ID...: writes llama.cpp's logits, as rows of f32, for each ID of an
// answer. PROMPT is a file of the prompt's embeddings in f32, which take one step. Each later token
// takes its own.

#include <llama.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

static int fail(const char *why) {
    std::cerr << why << '\n';
    return 1;
}

int main(int argc, char **argv) {
    if (argc < 5) return fail("usage: llama_logits GGUF OUT PROMPT ID...");
    std::vector<float> prompt(std::filesystem::file_size(argv[3]) / sizeof(float));
    std::ifstream in(argv[3], std::ios::binary);
    if (!in.read(reinterpret_cast<char *>(prompt.data()), prompt.size() * sizeof(float)))
        return fail("cannot read the prompt");

    llama_backend_init();
    llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) return fail("cannot load the model");
    const size_t width = llama_model_n_embd(model);
    const int prompt_length = prompt.size() / width, length = prompt_length + argc - 4;
    llama_context_params settings = llama_context_default_params();
    settings.n_ctx = settings.n_batch = length;
    settings.n_threads = settings.n_threads_batch = 1;
    llama_context *context = llama_init_from_model(model, settings);
    if (!context) return fail("cannot make a context");
    const auto row_bytes = sizeof(float) * llama_vocab_n_tokens(llama_model_get_vocab(model));

    std::ofstream out(argv[2], std::ios::binary);
    llama_batch_ext *batch = llama_batch_ext_init(context);
    for (llama_pos position = 0; position + 1 < length; position++) {
        const int index =
            position < prompt_length
                ? llama_batch_ext_add_embd(batch, 0, {&prompt[position * width], 1, width})
                : llama_batch_ext_add_token(batch, 0,
                                            std::stoi(argv[4 + position - prompt_length]));
        if (index < 0) return fail("cannot add a token");
        llama_batch_ext_set_pos(batch, index, &position);
        if (position + 1 < prompt_length) continue;
        llama_batch_ext_set_output_logits(batch, index, true);
        if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch)) return fail("a step failed");
        out.write(reinterpret_cast<char *>(llama_get_logits_ith(context, index)), row_bytes);
        llama_batch_ext_clear(batch);
    }
    return out.flush() ? 0 : fail("cannot write the logits");
}
