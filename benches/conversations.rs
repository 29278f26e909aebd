//! Second questions, cancels, many callers and batches, on each engine with the default precision.

use std::thread;
use std::time::{Duration, Instant};

use ocelli::{Backend, FinishReason, GenerationOptions, Image, LoadOptions, Message, Model, Role};

const ROUNDS: usize = 3;
const TOPICS: [&str; 8] =
    ["rain", "bread", "the moon", "chess", "whales", "trains", "glass", "salt"];

fn user(text: &str) -> Message {
    Message::new(Role::User).text(text)
}

fn about_photo(text: &str) -> [Message; 1] {
    let photo = Image::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pictures/landscape.jpg"));
    [Message::new(Role::User).image(photo.unwrap()).text(text)]
}

fn exactly(tokens: usize) -> GenerationOptions {
    let mut options = GenerationOptions::default();
    (options.max_new_tokens, options.ignore_eos) = (Some(tokens), Some(true));
    options
}

fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() as f64 * share).ceil() as usize - 1]
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

fn second_question(model: &Model) {
    let round = |_| {
        let session = model.session().unwrap();
        ["Describe this picture.", "What colour is the sky?"].map(|text| {
            let generation = session.generate(&about_photo(text), &exactly(8)).unwrap();
            generation.finish().unwrap().timings.first_token_ms
        })
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    let [first, second] =
        [0, 1].map(|at| percentile(rounds.iter().map(|times| times[at]).collect(), 0.5));
    println!("  first token: {first:.0} ms, then {second:.0} ms ({:.1}%)", 100.0 * second / first);
}

/// The longest wait for a request that is cancelled at each of these moments.
fn cancels(model: &Model, phase: &str, messages: &[Message], moments_ms: [u64; 6]) {
    let wait = |moment| {
        let options = exactly(4000);
        let generation = model.generate(messages, &options).unwrap();
        let running = thread::spawn(|| generation.finish().unwrap());
        thread::sleep(Duration::from_millis(moment));
        milliseconds(|| {
            options.cancel.cancel();
            assert_eq!(running.join().unwrap().finish_reason, Some(FinishReason::Cancelled));
        })
    };
    println!("  cancel in {phase}: {:.0} ms at most", percentile(moments_ms.map(wait).into(), 1.0));
}

fn eight_callers(model: &Model) {
    let caller = |topic: &str| {
        let question = [user(&format!("Tell me about {topic}."))];
        let request = || drop(model.generate(&question, &exactly(32)).unwrap().finish().unwrap());
        [(); ROUNDS].map(|()| milliseconds(request))
    };
    let times = thread::scope(|scope| {
        let callers = TOPICS.map(|topic| scope.spawn(move || caller(topic)));
        callers.map(|caller| caller.join().unwrap()).concat()
    });
    let [median, tail] = [0.5, 0.95].map(|share| percentile(times.clone(), share));
    println!("  eight callers, 32 tokens each: {median:.0} ms, 95th percentile {tail:.0} ms");
}

fn batch_against_one_at_a_time(model: &Model) {
    const TOKENS: usize = 48;
    let questions = TOPICS.map(|topic| [user(&format!("Tell me about {topic}."))]);
    let per_second = |decode_ms: f64| (TOPICS.len() * (TOKENS - 1)) as f64 / decode_ms * 1000.0;
    let (mut alone, mut together) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let answers = questions
            .iter()
            .map(|question| model.generate(question, &exactly(TOKENS)).unwrap().finish());
        alone.push(per_second(answers.map(|answer| answer.unwrap().timings.decode_ms).sum()));
        let mut batch = model.session().unwrap().batch().unwrap();
        for question in &questions {
            batch.add(question, &exactly(TOKENS)).unwrap();
        }
        together.push(per_second(
            batch.map(|(_, answer)| answer.unwrap().timings.decode_ms).fold(0.0, f64::max),
        ));
    }
    let [alone, together] = [alone, together].map(|rates| percentile(rates, 0.5));
    println!(
        "  tokens/s: {alone:.0} alone, {together:.0} in a batch of eight ({:.1} times)",
        together / alone
    );
}

fn main() {
    for backend in [Backend::Onnx, Backend::OpenVino] {
        println!("{backend:?}");
        let mut options = LoadOptions::default();
        // Without the feature cache, each round's first question is a first one.
        (options.backend, options.feature_cache_bytes) = (backend, Some(0));
        let model = Model::load("HuggingFaceTB/SmolVLM-256M-Instruct", &options).unwrap();
        second_question(&model);
        cancels(&model, "the picture", &about_photo("Well?"), [5, 40, 150, 400, 700, 1000]);
        cancels(
            &model,
            "prefill",
            &[user(&"one more ".repeat(1000))],
            [30, 200, 450, 700, 950, 1200],
        );
        cancels(&model, "decoding", &[user("Go on.")], [100, 150, 200, 250, 300, 350]);
        eight_callers(&model);
        batch_against_one_at_a_time(&model);
    }
}
