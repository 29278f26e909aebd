//! Second questions, cancels, many callers and batches, on each engine with the default precision.
//!
//! Arguments choose among the parts and the engines, as in `-- mixed streams Onnx`.

use std::thread;
use std::time::{Duration, Instant};

use ocelli::{
    Backend, FinishReason, GenerationOptions, Image, LoadOptions, Message, Model, Role, Streamed,
};

const MODEL: &str = "HuggingFaceTB/SmolVLM-256M-Instruct";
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

/// As `ocelli batch` does it, with eight rows at a time.
fn run_rows(model: &Model, lengths: &[usize]) {
    let (mut batch, mut rows) =
        (model.session().unwrap().batch().unwrap(), lengths.iter().enumerate());
    for wanted in std::iter::once(8).chain(std::iter::repeat_n(1, lengths.len() - 1)) {
        for (index, &tokens) in rows.by_ref().take(wanted) {
            let question = user(&format!("Tell me about {}, part {index}.", TOPICS[index % 8]));
            batch.add(&[question], &exactly(tokens)).unwrap();
        }
        batch.next().unwrap().1.unwrap();
    }
}

fn mixed_against_sorted(model: &Model) {
    let mixed = Vec::from_iter((0..48).map(|row| if row % 8 == 0 { 200 } else { 4 }));
    let mut sorted = mixed.clone();
    sorted.sort_unstable();
    let rounds =
        [(); ROUNDS].map(|()| [&mixed, &sorted].map(|rows| milliseconds(|| run_rows(model, rows))));
    let [mixed, sorted] = [0, 1].map(|at| percentile(rounds.map(|times| times[at]).into(), 0.5));
    println!(
        "  48 rows, every eighth 50 times as long: {mixed:.0} ms, and {sorted:.0} ms sorted ({:.2} times)",
        mixed / sorted
    );
}

fn stream_beside_a_photo(model: &Model) {
    let mut batch = model.session().unwrap().batch().unwrap();
    let mut long = exactly(4000);
    // Each token is then a piece of its own.
    long.skip_special_tokens = Some(false);
    batch.add(&[user("Go on.")], &long).unwrap();
    batch.next_piece();
    let photo = about_photo("Well?");
    batch.add(&photo, &exactly(1)).unwrap();
    let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
    let vision_ms = loop {
        match batch.next_piece().unwrap() {
            (0, _) => longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed()),
            (_, Streamed::Ended(answer)) => break answer.unwrap().timings.vision_ms,
            _ => {}
        }
    };
    let report = ocelli::inspect(MODEL, &photo, &long).unwrap();
    let views = report["images"][0]["views"].as_array().unwrap().len();
    println!(
        "  a stream beside a photo waits {} ms at most; a view takes {:.0} ms on average",
        longest.as_millis(),
        vision_ms / views as f64
    );
}

fn all_cancels(model: &Model) {
    cancels(model, "the picture", &about_photo("Well?"), [5, 40, 150, 400, 700, 1000]);
    cancels(model, "prefill", &[user(&"one more ".repeat(1000))], [30, 200, 450, 700, 950, 1200]);
    cancels(model, "decoding", &[user("Go on.")], [100, 150, 200, 250, 300, 350]);
}

/// Those that the arguments name, or all if they name none.
fn chosen<T, const N: usize>(all: [(&str, T); N]) -> impl Iterator<Item = (&str, T)> {
    let is_named = |name: &str| std::env::args().any(|argument| argument == name);
    let takes_all = !all.iter().any(|(name, _)| is_named(name));
    all.into_iter().filter(move |(name, _)| takes_all || is_named(name))
}

fn main() {
    let parts = [
        ("second", second_question as fn(&Model)),
        ("cancels", all_cancels),
        ("callers", eight_callers),
        ("batch", batch_against_one_at_a_time),
        ("mixed", mixed_against_sorted),
        ("streams", stream_beside_a_photo),
    ];
    for (name, backend) in chosen([("Onnx", Backend::Onnx), ("OpenVino", Backend::OpenVino)]) {
        println!("{name}");
        let mut options = LoadOptions::default();
        // Without the feature cache, each round's first question is a first one.
        (options.backend, options.feature_cache_bytes) = (backend, Some(0));
        let model = Model::load(MODEL, &options).unwrap();
        // On OpenVINO a photo waits until the stream has ended.
        let applies = |(part, _): &(&str, _)| *part != "streams" || backend == Backend::Onnx;
        chosen(parts).filter(applies).for_each(|(_, part)| part(&model));
    }
}
