//! The samples of docs/rust.md, on a tiny model.

use ocelli::{
    Constraint, ErrorKind, FinishReason, GenerationOptions, Image, LoadOptions, Message, Model,
    Precision, Result, Role, Task,
};
use serde_json::{Value, json};

const MODEL: &str = "tests/fixtures/idefics3";

/// What the page's first sample defines for the others.
fn first_sample() -> Result<(Model, [Message; 1], GenerationOptions)> {
    let model = Model::load(MODEL, &LoadOptions::default())?;
    let picture = Image::open("examples/receipt.png")?;
    let messages = [Message::new(Role::User).image(picture).text("What is the total?")];
    let mut options = GenerationOptions::default();
    options.max_new_tokens = Some(40);

    let mut generation = model.generate(&messages, &options)?;
    for piece in &mut generation {
        print!("{}", piece?);
    }
    let answer = generation.answer();
    println!("\n{} tokens, {:?}", answer.usage.completion_tokens, answer.finish_reason);

    assert!(answer.finish_reason.is_some() && answer.token_ids.len() <= 40, "{answer:?}");
    assert_eq!(answer.usage.prompt_tokens, model.count_tokens(&messages, &options)?);
    Ok((model, messages, options))
}

#[test]
fn loading_follows_its_options() -> Result<()> {
    let mut loading = LoadOptions::default();
    loading.precision = Some(Precision::F32);
    loading.set("threads", 2)?;
    let model = Model::load(MODEL, &loading)?;

    assert_eq!(model.info()["stages"][0]["precision"], "f32");
    assert_eq!(loading.threads, Some(2));
    assert_eq!(loading.set("threads", 0).unwrap_err().kind(), ErrorKind::InvalidArgument);
    Ok(())
}

#[test]
fn an_answer_fits_its_schema() -> Result<()> {
    let (model, messages, _) = first_sample()?;

    let mut options = GenerationOptions::default();
    options.constraint = Some(Constraint::JsonSchema(json!({
        "type": "object",
        "properties": { "kind": { "enum": ["invoice", "receipt"] } },
        "required": ["kind"],
    })));
    let answer = model.generate(&messages, &options)?.finish()?;

    assert_eq!(answer.finish_reason, Some(FinishReason::Stop));
    let value: Value = serde_json::from_str(&answer.text).unwrap();
    assert!(value["kind"] == "invoice" || value["kind"] == "receipt", "{value}");
    Ok(())
}

#[test]
fn an_extraction_fills_a_struct() -> Result<()> {
    let model = Model::load(MODEL, &LoadOptions::default())?;

    #[derive(serde::Deserialize)]
    struct Receipt {
        shop: String,
        total: Option<f64>,
    }

    let mut options = GenerationOptions::default();
    options.constraint = Some(Constraint::JsonSchema(json!({
        "type": "object",
        "properties": {
            "shop": { "type": "string", "maxLength": 30 },
            "total": { "type": ["number", "null"] },
        },
        "required": ["shop", "total"],
    })));
    let document = Message::new(Role::User).image(Image::open("examples/receipt.png")?);
    let extraction = model.extract(&[document], &options)?;

    let receipt: Receipt = extraction.parse()?;
    println!("{}: {:?}", receipt.shop, receipt.total);
    for (pointer, field) in &extraction.fields {
        println!("{pointer}: {:.2}, printed as {:?}", field.confidence, field.printed);
    }

    assert!(receipt.shop.chars().count() <= 30, "{}", receipt.shop);
    assert!((0.0..=1.0).contains(&extraction.field("/total").unwrap().confidence));
    Ok(())
}

#[test]
fn a_second_turn_reuses_the_first() -> Result<()> {
    let (model, messages, options) = first_sample()?;

    let session = model.session()?;
    let first = session.generate(&messages, &options)?.finish()?;
    let follow_up = [Message::new(Role::User).text("And the date?")];
    let second = session.continue_with(&follow_up, &options)?.finish()?;

    assert!(second.usage.cached_tokens > first.usage.prompt_tokens / 2, "{:?}", second.usage);
    Ok(())
}

#[test]
fn a_batch_answers_each_request() -> Result<()> {
    let (model, _, options) = first_sample()?;

    let questions = ["What is a receipt?", "What is an invoice?"];
    let mut batch = model.session()?.batch()?;
    for question in questions {
        batch.add(&[Message::new(Role::User).text(question)], &options)?;
    }
    for (index, answer) in &mut batch {
        println!("{} {}", questions[index], answer?.text);
    }

    assert!(batch.is_empty());
    Ok(())
}

#[test]
fn another_thread_cancels_an_answer() -> Result<()> {
    let (model, messages, mut options) = first_sample()?;
    // Long and slow, so that it cannot end before the cancel comes.
    options.max_new_tokens = None;
    options.ignore_eos = Some(true);
    options.use_cache = Some(false);

    options.cancel = ocelli::Cancel::new();
    let generation = model.generate(&messages, &options)?;
    let worker = std::thread::spawn(move || generation.finish());
    options.cancel.cancel();
    let answer = worker.join().expect("the worker panicked")?;

    assert_eq!(answer.finish_reason, Some(FinishReason::Cancelled));
    Ok(())
}

#[test]
fn a_request_reports_its_progress() -> Result<()> {
    let (model, _, mut options) = first_sample()?;
    // The model has cached the features of the first sample's picture.
    let messages = [Message::new(Role::User).image(Image::open("examples/invoice.png")?)];

    let (sender, reports) = std::sync::mpsc::channel();
    options.on_progress(move |progress| {
        let _ = sender.send((progress.task, progress.done, progress.total));
    });

    model.generate(&messages, &options)?.finish()?;
    let reports = Vec::from_iter(reports.try_iter());
    for wanted in [Task::Encode, Task::Prefill] {
        assert!(reports.iter().any(|&(task, ..)| task == wanted), "{reports:?}");
    }
    assert!(reports.iter().all(|&(_, done, total)| done <= total), "{reports:?}");
    Ok(())
}
