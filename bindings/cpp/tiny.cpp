// The whole header on the tiny checkpoints, from the repository's root.
//
//   tiny BACKEND EMPTY_FOLDER

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <sstream>
#include <thread>

#include "expect.hpp"

using namespace ocelli;
namespace fs = std::filesystem;
using Ids = std::vector<std::uint32_t>;

namespace {

constexpr const char *LLAMA = "tests/fixtures/llama", *IDEFICS = "tests/fixtures/idefics3";
constexpr const char *SUM = "What is the total of 12 and 30?",
                     *WINDOW = "tests/pictures/window.png";

std::string read(const fs::path &path) {
    std::ostringstream contents;
    REQUIRE(!(contents << std::ifstream(path, std::ios::binary).rdbuf()).fail());
    return contents.str();
}

// The first list of numbers under `key`.
Ids ids(const std::string &json, const std::string &key) {
    const std::string opening = '"' + key + "\":[";
    std::istringstream list(json.substr(json.find(opening)).substr(opening.size()));
    Ids found;
    for (char after = ','; after == ',';) REQUIRE(!(list >> found.emplace_back() >> after).fail());
    return found;
}

// From transformers.
Ids expected(const fs::path &fixture, const std::string &name, const char *key = "token_ids") {
    const auto cases = read(fixture / "expected.json");
    return ids(cases.substr(cases.find(R"("name":")" + name + '"')), key);
}

Ids answer(Generation generation) {
    generation.finish();
    return ids(generation.json(), "token_ids");
}

Options twelve() { return {{"max_new_tokens", 12}}; }

void streaming(const Model &model) {
    auto generation = model.generate({Image::open(WINDOW), "Describe this image."}, twelve());
    REQUIRE(generation.finish_reason() == FinishReason::none && generation.text().empty());
    auto at = generation.begin();
    std::string joined = *at++;
    joined += *at;
    REQUIRE(joined == generation.text());
    for (const std::string &piece : generation) joined += piece;
    REQUIRE(joined == generation.finish() && !generation.next());
    REQUIRE(ids(generation.json(), "token_ids") == expected(IDEFICS, "one_image"));
    REQUIRE(generation.finish_reason() == FinishReason::length);

    const auto [prompt, cached, completion] = generation.usage();
    REQUIRE(prompt == expected(IDEFICS, "one_image", "prompt_token_ids").size());
    REQUIRE(cached == 0 && completion == 12);
    const Timings times = generation.timings();
    REQUIRE(times.vision.count() > 0 && times.first_token > times.prefill);
}

void conversations(const Model &model) {
    const Session session(model);
    Messages turns{Role::system, "Answer in one short sentence."};
    turns.begin_turn(Role::user);
    turns.add_text("Where is the café in Zürich?");
    turns.begin_turn(Role::assistant);
    turns.add_text("On the corner, naïve friend.");
    turns.begin_turn(Role::user);
    turns.add_text("And in 東京? 🙂");
    auto first = session.generate(turns, twelve());
    THROWS(busy, "still answering", session.generate(turns));
    REQUIRE(answer(std::move(first)) == expected(IDEFICS, "turns"));

    auto second = session.continue_with({"Why?"}, twelve());
    second.finish();
    REQUIRE(second.usage().cached_tokens >= model.count_tokens(turns));
}

void batches(const Model &model) {
    Batch batch{Session(model)};
    const auto sign = read("tests/pictures/sign.png");
    const Messages two{Image::from_bytes(sign.data(), sign.size()), "Compare this with",
                       Image::open("tests/pictures/shapes.png"), "Which one is wider?"};
    REQUIRE(batch.add({SUM}, twelve()) == 0 && batch.add(two, twelve()) == 1);
    THROWS(invalid_constraint, "unclosed", batch.add({SUM}, {{"regex", "[a-"}}));
    REQUIRE(batch.add({SUM}, {{"timeout_ms", 0}}) == 2);
    std::array<Ids, 2> answers;
    std::size_t ended = 0;
    for (auto &[index, generation] : batch) {
        Generation own = std::move(generation);
        if (index == 2) THROWS(deadline_exceeded, "timeout_ms", own.finish());
        if (index < 2) answers.at(index) = answer(std::move(own));
        ended++;
    }
    REQUIRE(answers[0] == expected(IDEFICS, "text"));
    REQUIRE(answers[1] == expected(IDEFICS, "two_images") && ended == 3 && !batch.next());
}

// On the default precision, for which there is no reference but the same request alone.
void a_batch_streams_and_takes_requests(const std::string &backend) {
    const Model model(LLAMA, {{"backend", backend}, {"threads", 1}});
    const Options options = twelve();
    const Messages first{SUM}, second{"Why?"};
    std::array<std::string, 2> texts;
    std::size_t ended = 0;
    ocelli::Batch batch{ocelli::Session(model)};
    batch.add(first, options);
    while (auto step = batch.next_piece()) {
        if (texts[0].empty()) batch.add(second, options);
        texts.at(step->index) += step->piece;
        if (!step->ended) continue;
        REQUIRE(step->ended->finish() == texts.at(step->index));
        // On OpenVINO, requests start in waves.
        REQUIRE(texts[1].empty() == (backend == "openvino" && ended == 0));
        ended++;
    }
    REQUIRE(ended == 2);
    // Only our own operators quantise each row by itself.
    if (backend == "onnx") REQUIRE(texts[1] == model.generate(second, options).finish());
}

void scored_choices(const Model &model) {
    const std::vector<std::string> names{"one", "two", "ten"};
    auto generation = model.generate({SUM}, {{"choice", names}, {"choice_probabilities", true}});
    REQUIRE(!generation.choice());
    const std::string text = generation.finish();
    const auto [index, each] = generation.choice().value_or(ChoiceScores{});
    REQUIRE(each.size() == 3 && std::abs(each[0] + each[1] + each[2] - 1) < 1e-4F);
    REQUIRE(text == names.at(index) && each[index] == *std::max_element(each.begin(), each.end()));
}

// The case one_image as Ollama's clients write it.
std::string asking_about(const std::string &picture) {
    return R"({"messages": [{"role": "user", "content": "Describe this image.", "images": [")" +
           picture + R"("]}], "options": {"num_predict": 12}, "temprature": 0})";
}

void json_requests(const Model &model) {
    const std::string body = asking_about("window.png");
    const Ids window = expected(IDEFICS, "one_image");
    const ocelli::Options defaults{{"max_new_tokens", 2}};
    const auto files = ocelli::AllowedFiles::within("tests/pictures");
    ocelli::Messages messages;
    const ocelli::Options options = messages.add_request(body, defaults, files);
    auto generation = model.generate(messages, options);
    generation.finish();
    REQUIRE(ids(generation.json(), "token_ids") == window);
    const auto warnings = generation.warnings();
    REQUIRE(warnings.size() == 1 && warnings[0].code == "ignored_field" && !warnings[0].path);
    REQUIRE(answer(model.generate(messages, defaults)) == Ids{window[0], window[1]});

    const std::string outside = asking_about("../pictures/window.png");
    Messages later;
    THROWS(invalid_argument, "may not name files", later.add_request(asking_about(WINDOW)));
    THROWS(invalid_argument, "outside",
           later.add_request(outside, {}, AllowedFiles::within("tests/fixtures")));
    THROWS(invalid_argument, "would be lost", later.add_json(body, files));
    const Options own = later.add_request(outside, {}, AllowedFiles::any("tests/fixtures"));
    REQUIRE(answer(Session(model).continue_with(later, own)) == window);

    Messages turns{Role::system, "Answer in one short sentence."};
    turns.add_json(R"([{"role": "user", "content": "Where is the café in Zürich?"},
                       {"role": "assistant", "content": "On the corner, naïve friend."},
                       {"role": "user", "content": "And in 東京? 🙂"}])");
    REQUIRE(answer(model.generate(turns, twelve().clone())) == expected(IDEFICS, "turns"));
}

void option_values(const Model &model) {
    const auto text = [&](const Options &options) {
        return model.generate({SUM}, options).finish();
    };
    const std::string awkward("\"a\\\n\x1f\0é", 8);
    REQUIRE(text({{"choice", {awkward}}}) == awkward);
    REQUIRE(text({{"choice", std::vector<std::string>{"no", "no"}}}) == "no");
    REQUIRE(text({{"choice", {"yes", "yes"}}}) == "yes" && text({{"regex", "true"}}) == "true");
    REQUIRE(text({{"json_schema", R"({"const": 7})"}}) == "7");
    REQUIRE(text({{"json_schema", Json{R"({"const": 8})"}}}) == "8");

    const Ids greedy = expected(IDEFICS, "text");
    Options options{{"stop_token_ids", {0}}, {"seed", UINT64_MAX}, {"ignore_eos", true}};
    options.set("temperature", 0);
    options.set("top_p", 0.5F);
    options.set("stop_token_ids", Ids{greedy[1]});
    REQUIRE(answer(model.generate({SUM}, options)) == Ids{greedy[0]});
    options.set("logit_bias", Json{R"({"42": 100})"});
    options.set("max_new_tokens", 9);
    options.set("max_new_tokens", std::nullopt);
    options.set("max_length", model.count_tokens({SUM}) + 2);
    REQUIRE(answer(model.generate({SUM}, options)) == Ids{42, 42});

    THROWS(invalid_argument, "ignore_eos", options.set("ignore_eos", "false"));
    THROWS(invalid_argument, "top_k", options.set("top_k", 1.5));
    THROWS(invalid_argument, "finite", options.set("top_p", NAN));
    THROWS(invalid_argument, "UTF-8", options.set("regex", "\xff"));
    THROWS(invalid_argument, "null", options.set("regex", static_cast<const char *>(nullptr)));
    THROWS(invalid_argument, "tokens", Options{{"tokens", 1}});
    REQUIRE(has(Options::names(), "\"top_k\""));
}

// Options under which the model wants to write `text`, which has no character twice, and then "~".
Options dictating(const std::string &text) {
    std::string biases = R"({"96": 1000)";
    for (std::size_t at = 0; at < text.size(); at++)
        biases += ",\"" + std::to_string(text[at] - 30) + "\":" + std::to_string(3000 - 100 * at);
    return {{"logit_bias", Json{biases + '}'}},
            {"repetition_penalty", 10},
            {"stop_token_ids", Ids{96}},
            {"json_schema", R"({"type": "string", "format": "date"})"}};
}

void printed_values(const Model &model) {
    Options options = dictating("3/4-25");
    auto date = model.generate({"Well?"}, options);
    REQUIRE(date.finish() == R"("2025-04-03")");
    const auto warnings = date.warnings();
    REQUIRE(warnings.size() == 1 && warnings[0].code == "ambiguous_date");
    REQUIRE(has(warnings[0].message, "2025-03-04") && warnings[0].path == "");

    options.set("regex", R"(\d{4}-\d{2}-\d{2})");
    auto bare = model.generate({"Well?"}, options);
    REQUIRE(bare.finish() == "2025-04-03" && !bare.warnings().at(0).path);
    options.set("date_order", "mdy");
    auto settled = model.generate({"Well?"}, options);
    REQUIRE(settled.finish() == "2025-03-04" && settled.warnings().empty());
    options.set("exact_mask", true);
    REQUIRE(has(model.generate({"Well?"}, options).finish(), "3425-"));
    THROWS(invalid_answer, "31/2-45", model.generate({"Well?"}, dictating("31/2-45")).finish());

    const std::string number = "123456789012345678901234567890";
    const Options exact{{"json_schema", Json{R"({"const": )" + number + '}'}}};
    REQUIRE(model.generate({"Well?"}, exact).finish() == number);
}

enum class Payment { cash, card };

Choices<Payment> describe(Type<Payment>) {
    return {{"cash", Payment::cash}, {"card", Payment::card}};
}

struct Sale {
    Payment payment = Payment::cash;
    bool is_paid = false;
    std::uint64_t count = 0;
    std::optional<double> tip = 1;
    std::vector<Payment> earlier;
};

// Constants, so that random weights cannot change what is expected.
auto describe(Type<Sale>) {
    return std::tuple{Member{"payment", &Sale::payment}, Member{"is/paid", &Sale::is_paid, "{}"},
                      Member{"count", &Sale::count, R"({"const": 18446744073709551615})"},
                      Member{"tip", &Sale::tip, R"({"const": null})"},
                      Member{"earlier", &Sale::earlier, R"({"const": ["card", "cash"]})"}};
}

struct Tree {
    std::vector<Tree> branches;
};

auto describe(Type<Tree>) { return std::tuple{Member{"branches", &Tree::branches}}; }

void extracting(const Model &model) {
    const auto sale = model.extract<Sale>({Image::open(WINDOW)}, {{"regex", "replaced"}});
    REQUIRE(sale.value.count == UINT64_MAX && !sale.value.tip);
    REQUIRE(sale.value.earlier == std::vector{Payment::card, Payment::cash});
    const auto payments = sale.field("/payment").probabilities,
               paid = sale.fields().at(1).probabilities;
    REQUIRE(payments.size() == 2 && payments[0].first == "cash" && paid.at(0).first == "true");
    REQUIRE((sale.value.payment == Payment::cash) == (payments[0].second >= payments[1].second));
    REQUIRE(sale.value.is_paid == (paid[0].second >= paid.at(1).second));
    REQUIRE(sale.fields().at(1).pointer == "/is~1paid" && sale.field("/earlier").length == 2);
    REQUIRE(sale.field("/tip").kind == Kind::null && sale.field("/other").kind == Kind::absent);
    REQUIRE(!sale.get<std::optional<int>>("/other") && sale.get<std::vector<int>>("/tip").empty());
    REQUIRE(has(sale.json(), sale.value_json()) && sale.usage().prompt_tokens > 0);
    REQUIRE(sale.timings().vision.count() >= 0 && sale.timings().first_token.count() > 0);
    THROWS(invalid_argument, "std::optional", sale.get<double>("/tip"));
    THROWS(invalid_argument, "does not fit", sale.get<std::int64_t>("/count"));
    THROWS(invalid_argument, "does not fit", sale.get<Payment>("/count"));
    THROWS(invalid_constraint, "holds itself", schema_for<Tree>());

    const Extraction date = model.extract({"Well?"}, dictating("3/4-25"));
    REQUIRE(date.get<std::string>() == "2025-04-03" && date.field("").printed == "3/4-25");
    REQUIRE(date.warnings().at(0).code == "ambiguous_date");
}

void clips(const Options &loading) {
    using namespace std::chrono_literals;
    constexpr const char *animation = "tests/fixtures/animations/wide.png";
    const Model model("tests/fixtures/minicpmv", loading);
    std::vector<Image> frames;
    std::vector<Video::Seconds> times;
    for (int second = 0; second < 7; second++) {
        frames.push_back(Image::open("tests/fixtures/frames/" + std::to_string(second) + ".png"));
        times.emplace_back(second);
    }
    const auto clip = Video::from_frames(frames, times);
    auto generation = model.generate({clip, "What happens?"}, {{"max_new_tokens", 2}});
    REQUIRE(answer(std::move(generation)) ==
            expected("tests/fixtures/videos/minicpmv", "one_clip"));

    // The model takes the same frames of the file.
    const auto bytes = read(animation);
    const auto seen = model.embed({clip}).values;
    REQUIRE(seen == model.embed({Video::open(animation)}).values);
    REQUIRE(seen == model.embed({Video::from_bytes(bytes.data(), bytes.size())}).values);

    const auto window = Video::open(animation).window(1s, 1500ms);
    REQUIRE(window && window->times() == std::vector<Video::Seconds>{1s, 1250ms});
    REQUIRE(clip.frame_count() == 7 && clip.duration() == 7s && !clip.window(7s, 1h));
    REQUIRE(clip.with_duration(1min).duration() == 60s);
    THROWS(invalid_argument, "one time for each", Video::from_frames(frames, {0s}));
    THROWS(invalid_argument, "no frames", Video::from_frames({}, {}));
    THROWS(invalid_image, "frames", Video::from_bytes("a film", 6));
}

void cancelling(const Model &model) {
    const Cancel cancel;
    Options options = twelve();
    options.set_cancel(cancel);
    auto generation = model.generate({SUM}, options);
    REQUIRE(generation.next().has_value());
    std::thread([&] { cancel.trigger(); }).join();
    generation.finish();
    REQUIRE(generation.finish_reason() == FinishReason::cancelled);
    options.set_cancel(std::nullopt);
    REQUIRE(answer(model.generate({SUM}, options)) == expected(IDEFICS, "text"));
}

// As much of cv::Mat as the header reads.
struct Mat {
    int rows, cols, type;
    const unsigned char *data;
    std::array<std::size_t, 2> step;
    int depth() const { return type % 8; }
    int channels() const { return type / 8 + 1; }
};

void pictures(const Model &model) {
    const Embeddings window = model.embed({Image::open(WINDOW), "Describe this image."});
    REQUIRE(window.token_ids == expected(IDEFICS, "one_image", "prompt_token_ids"));
    REQUIRE(window.width == 64 && window.axes == 1 && window.positions.back() == 261);
    // These are the first tensor of the file, which follows a header and its length.
    const auto file = read(fs::path(IDEFICS) / "expected.safetensors");
    std::uint64_t header = 0;
    std::vector<float> values(window.values.size());
    file.copy(reinterpret_cast<char *>(&header), sizeof header);
    file.copy(reinterpret_cast<char *>(values.data()), values.size() * 4, sizeof header + header);
    const auto near = [](float a, float b) { return std::abs(a - b) < 1e-3F; };
    REQUIRE(values.size() == 16768 &&
            std::equal(values.begin(), values.end(), window.values.begin(), near));

    const auto seen = [&](const Image &image) { return model.embed({image}).values; };
    const std::vector<unsigned char> rgb{9, 99, 199, 250, 0, 50}, grey{255, 77, 0};
    const std::vector<unsigned char> bgr{199, 99, 9, 77, 50, 0, 250};
    const std::vector<unsigned char> bgra{199, 99, 9, 255, 77, 50, 0, 250, 255};
    const auto column = Image::from_pixels(PixelFormat::rgb, 1, 2, {rgb.data(), rgb.size(), 3});
    REQUIRE(column.size().width == 1 && column.size().height == 2);
    REQUIRE(seen(Image::from_mat(Mat{2, 1, 16, bgr.data(), {4, 3}})) == seen(column));
    REQUIRE(seen(Image::from_mat(Mat{2, 1, 24, bgra.data(), {5, 4}})) == seen(column));
    const std::vector<unsigned char> luma{235, 77, 16}, chroma{128, 128};
    const auto planes = seen(
        Image::from_planes(PixelFormat::nv12, 1, 2, {luma.data(), 3, 2}, {chroma.data(), 2, 2}));
    REQUIRE(seen(Image::from_mat(Mat{2, 1, 0, grey.data(), {2, 1}})) == planes &&
            planes != seen(column));
    THROWS(invalid_image, "CV_8UC1", Image::from_mat(Mat{1, 1, 5, bgr.data(), {4, 4}}));
    THROWS(invalid_image, "empty", Image::from_mat(Mat{}));
    THROWS(invalid_image, "stride", Image::from_pixels(PixelFormat::rgb, 2, 1, {rgb.data(), 6, 5}));

    // By BT.709's factors for the full range, this luma, U and V are that red, green and blue.
    const std::array<unsigned char, 4> yuyv{100, 92, 100, 200}, rust{213, 73, 33};
    const auto expected = seen(Image::from_pixels(PixelFormat::rgb, 1, 1, {rust.data(), 3, 3}));
    const auto yuv = [&](PixelFormat format, auto... parts) {
        return seen(Image::from_yuv(format, YuvMatrix::bt709, YuvRange::full, 1, 1, parts...));
    };
    REQUIRE(yuv(PixelFormat::yuyv, Plane{yuyv.data(), 4, 4}) == expected);
    REQUIRE(yuv(PixelFormat::i420, Plane{&yuyv[0], 1, 1}, Plane{&yuyv[1], 1, 1},
                Plane{&yuyv[3], 1, 1}) == expected);

    const auto scan = Image::open("tests/fixtures/formats/thumbnails.tiff");
    REQUIRE(scan.page_count() == 2 && scan.page(1).page_count() == 1);
    REQUIRE(scan.page(1).size().width == 5 && scan.page(1).size().height == 7);
    THROWS(invalid_argument, "index 2", scan.page(2));
}

void sampling() {
    const auto letters = Vocabulary::from_tokens({"", "a", "b", "c"}, {0});
    Sampler sampler(letters, {{"regex", "[ab]cca?"}});
    std::vector<float> logits{9, 1, 2, 9};
    std::array<std::uint32_t, 1> words{};
    sampler.mask(words);
    REQUIRE(letters.size() == 4 && words[0] == 0b0110);
    REQUIRE(sampler.sample({logits.data(), 2}) == 1 && sampler.sample(logits) == 2);
    sampler.apply_mask(logits);
    REQUIRE(logits == std::vector<float>{-INFINITY, 1, 2, -INFINITY});
    THROWS(invalid_argument, "mask", sampler.accept(3));
    sampler.accept(2);
    REQUIRE(sampler.forced_tokens() == Ids{3, 3} && sampler.forced_tokens(1) == Ids{3});
    for (const auto id : sampler.forced_tokens()) sampler.accept(id);
    Sampler branch = sampler.clone();
    branch.accept(0);
    REQUIRE(branch.state() == OutputState::complete && sampler.state() == OutputState::valid);
    branch.rollback(2);
    REQUIRE(branch.state() == OutputState::partial && branch.forced_tokens() == Ids{3});
    branch.reset();
    REQUIRE(branch.sample(logits) == 2);
    REQUIRE(Sampler(letters, {{"no_repeat_ngram_size", 1}}, {2}).sample(logits) == 1);
    const auto tokenizer = read(fs::path(IDEFICS) / "tokenizer.json");
    REQUIRE(Vocabulary::from_tokenizer_json(tokenizer, {399}).size() == 400);
}

void preparing(Options &options, const fs::path &work) {
    Progress last{Task::download, "", 0, 1};
    const auto folder = work / fs::u8path("modèle 東京");
    options.on_progress([&](const Progress &progress) { last = progress; });
    // A copy keeps the callback alive.
    options = options.clone();
    prepare(LLAMA, folder, options);
    REQUIRE(last.task == Task::prepare && last.done == last.total && !last.name.empty());
    // The model is gone before the answer begins.
    auto generation = Model(folder, options).generate({SUM}, twelve());
    REQUIRE(answer(std::move(generation)) == expected(LLAMA, "text"));

    int calls = 0;
    options.on_progress([&](const Progress &) { throw std::range_error(std::to_string(++calls)); });
    std::string caught;
    try {
        prepare(LLAMA, work / "thrown", options);
    } catch (const std::range_error &thrown) {
        caught = thrown.what();
    }
    REQUIRE(caught == "1" && calls == 1);

    const Cancel cancel;
    Options moved = std::exchange(options, {});
    moved.set_cancel(cancel);
    moved.on_progress([&](const Progress &) { cancel.trigger(); });
    THROWS(cancelled, "", prepare(LLAMA, work / "cancelled", moved));
    moved.set_cancel(std::nullopt);
    moved.on_progress(nullptr);
    prepare(LLAMA, work / "cancelled", moved);
}

Model load_with_a_log(const Options &options) {
    const auto log = std::make_shared<std::string>();
    set_log_callback(LogLevel::info, [log](LogLevel level, const std::string &message) {
        if (level == LogLevel::info) *log += message;
        throw std::runtime_error("this must not reach the library");
    });
    THROWS(invalid_argument, "level", set_log_callback(LogLevel{9}, [](auto, const auto &) {}));
    Model model(IDEFICS, options);
    set_log_callback(LogLevel::info, nullptr);
    REQUIRE(has(*log, "decoder stage") && has(*log, "vision stage") && log.use_count() == 1);
    return model;
}

void reports(const Model &model, const std::string &backend) {
    REQUIRE(has(model.info(), backend) && has(engines(), backend) && has(engines(), version()));
    REQUIRE(version_number() == OCELLI_VERSION_NUMBER && has(inspect(LLAMA), "\"llama\""));
    REQUIRE(ids(inspect(LLAMA, {SUM}), "prompt_token_ids") ==
            expected(LLAMA, "text", "prompt_token_ids"));
    THROWS(model_not_found, "nowhere", Model("./nowhere"));

    const auto usual = limit("prompt_bytes");
    set_limit("prompt_bytes", 3);
    THROWS(limit_exceeded, "prompt_bytes", inspect(LLAMA, {SUM}));
    set_limit("prompt_bytes", usual);
}

} // namespace

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    Options options{{"backend", argv[1]}, {"precision", "f32"}, {"threads", 1}};
    const Model model = load_with_a_log(options);
    for (auto *test : {streaming, conversations, batches, option_values, cancelling, pictures})
        test(model);
    printed_values(model);
    json_requests(model);
    scored_choices(model);
    extracting(model);
    a_batch_streams_and_takes_requests(argv[1]);
    clips(options);
    reports(model, argv[1]);
    sampling();
    preparing(options, argv[2]);
}
