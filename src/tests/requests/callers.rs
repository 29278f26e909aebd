//! Several callers on one model: its feature cache, its cap on requests, and deadlines.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::channel;

use ndarray::ArrayD;
use serde_json::json;

use crate::backend::Encoder;
use crate::backend::tensor::Tensor;
use crate::limits::CONCURRENT_REQUESTS;
use crate::tests::support::scripted::scripted;
use crate::tests::support::*;
use crate::{
    Backend, Cancel, ErrorKind, FinishReason, Image, LoadOptions, Model, Precision, Result,
};

on_each_engine!(
    only_views_with_new_pixels_are_encoded,
    a_short_request_ends_while_another_encodes_its_picture,
    a_request_past_the_cap_waits_and_can_be_cancelled_or_time_out,
    two_models_serve_four_threads,
);

type Hook = Arc<dyn Fn(&Cancel) -> Result<()> + Send + Sync>;

/// A tower that calls a hook before each view.
struct Watched(Box<dyn Encoder>, Hook);

impl Encoder for Watched {
    fn input_names(&self) -> Vec<&str> {
        self.0.input_names()
    }

    fn run(
        &self,
        inputs: &[(&str, Tensor)],
        cancel: &Cancel,
    ) -> Result<Vec<(String, ArrayD<f32>)>> {
        self.1(cancel).and_then(|()| self.0.run(inputs, cancel))
    }
}

fn watched(name: &str, options: &LoadOptions, hook: Hook) -> Model {
    let mut model = Model::load(fixture(name), options).unwrap();
    let encoders = &mut Arc::get_mut(&mut model.0).unwrap().networks.encoders;
    encoders.wrap_vision(|tower| Box::new(Watched(tower, Arc::clone(&hook))));
    model
}

fn drawn(width: u32, height: u32, colour: impl Fn(u32, u32) -> [u8; 3]) -> Image {
    let mut file = std::io::Cursor::new(Vec::new());
    let pixels = image::RgbImage::from_fn(width, height, |x, y| colour(x, y).into());
    pixels.write_to(&mut file, image::ImageFormat::Bmp).unwrap();
    Image::from_bytes(file.into_inner()).unwrap()
}

fn short() -> serde_json::Value {
    json!({ "max_new_tokens": 4, "logprobs": 0, "ignore_eos": true })
}

fn only_views_with_new_pixels_are_encoded(backend: Backend) {
    let exact = load_options(backend, Precision::F32);
    let runs = |name: &str, budget: Option<usize>, images: &[Image]| {
        let count = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&count);
        let hook = move |_: &Cancel| {
            counted.fetch_add(1, Ordering::SeqCst);
            Ok(())
        };
        let model = watched(
            name,
            &LoadOptions { feature_cache_bytes: budget, ..exact.clone() },
            Arc::new(hook),
        );
        let (uncached, session) = (
            LoadOptions { feature_cache_bytes: Some(0), ..exact.clone() },
            model.session().unwrap(),
        );
        let uncached = Model::load(fixture(name), &uncached).unwrap();
        let views = |image: &Image| {
            let question = [about(image.clone(), "Well?")];
            let answer = session.generate(&question, &options(short())).unwrap().finish().unwrap();
            assert_same(&answer, &ask(&uncached, &question, short()));
            count.swap(0, Ordering::SeqCst)
        };
        Vec::from_iter(images.iter().map(views))
    };
    // 4x2 tiles at their own size, and the overview. The dot changes one tile and the overview.
    let screen = |dot: u8| {
        drawn(128, 64, |x, y| if x < 9 && y < 9 { [dot; 3] } else { [x as u8, y as u8, 0] })
    };
    let screens = [screen(0), screen(255), screen(0)];
    assert_eq!(runs("idefics3", None, &screens), [9, 2, 0]);
    assert_eq!(runs("idefics3", Some(0), &screens), [9, 9, 9]);

    let (red, blue) = (|_, _| [255, 0, 0], |_, _| [0, 0, 255]);
    let same_bytes =
        [drawn(56, 56, red), drawn(56, 56, blue), drawn(28, 112, blue), drawn(56, 56, red)];
    assert_eq!(runs("qwen2_vl", None, &same_bytes), [1, 1, 1, 0]);
}

fn a_short_request_ends_while_another_encodes_its_picture(backend: Backend) {
    let (encoding, has_begun) = channel();
    let until_cancelled = move |cancel: &Cancel| {
        encoding.send(()).unwrap();
        loop {
            cancel.check()?;
            std::thread::yield_now();
        }
    };
    let model =
        watched("idefics3", &load_options(backend, Precision::F32), Arc::new(until_cancelled));
    let slow = options(json!({}));
    let generation = model.generate(&[about(picture("sign.png"), "Well?")], &slow).unwrap();
    let photo = std::thread::spawn(|| generation.finish());
    has_begun.recv().unwrap();
    assert_eq!(ask(&model, &[user("hi")], short()).token_ids.len(), 4);
    slow.cancel.cancel();
    assert_eq!(photo.join().unwrap().unwrap().finish_reason, Some(FinishReason::Cancelled));
}

fn a_request_past_the_cap_waits_and_can_be_cancelled_or_time_out(backend: Backend) {
    let one_at_a_time =
        LoadOptions { max_concurrent_requests: Some(1), ..load_options(backend, Precision::F32) };
    let model = Model::load(fixture("llama"), &one_at_a_time).unwrap();
    let mut running =
        model.generate(&[user("hi")], &options(json!({ "ignore_eos": true }))).unwrap();
    running.next().unwrap().unwrap();
    // This thread would wait for itself.
    let expected = ask(&model, &[user("so")], short());

    let session = model.session().unwrap();
    let elsewhere = |options| {
        let generation = session.generate(&[user("so")], options).unwrap();
        std::thread::spawn(|| generation.finish())
    };
    let (timed, cancelled, patient) = (
        options(json!({ "timeout_ms": 50, "max_new_tokens": 1 })),
        options(short()),
        options(short()),
    );
    assert_fails(elsewhere(&timed).join().unwrap(), ErrorKind::DeadlineExceeded, &["timeout_ms"]);
    let waiting = elsewhere(&cancelled);
    cancelled.cancel.cancel();
    let answer = waiting.join().unwrap().unwrap();
    assert_eq!((answer.finish_reason, answer.token_ids.len()), (Some(FinishReason::Cancelled), 0));
    let waiting = elsewhere(&patient);
    drop(running);
    assert_same(&waiting.join().unwrap().unwrap(), &expected);
}

fn two_models_serve_four_threads(backend: Backend) {
    let names = ["idefics3", "qwen2_vl"];
    let [serial, shared] = [(); 2].map(|()| names.map(|name| load_exact(fixture(name), backend)));
    let answers = |models: &[Model; 2], thread: u8| {
        let question = [about(drawn(60, 40, |x, _| [60 * thread, x as u8, 9]), "Which colour?")];
        let session = models[usize::from(thread % 2)].session().unwrap();
        [(); 3].map(|()| {
            session.continue_with(&question, &options(short())).unwrap().finish().unwrap()
        })
    };
    std::thread::scope(|scope| {
        let (answers, shared) = (&answers, &shared);
        let threads =
            [0, 1, 2, 3].map(|thread| (thread, scope.spawn(move || answers(shared, thread))));
        for (thread, handle) in threads {
            let pairs = handle.join().unwrap().into_iter().zip(answers(&serial, thread));
            pairs.for_each(|(got, expected)| assert_same(&got, &expected));
        }
    });
}

/// As a pool's threads do it: each pull is waited for, and each comes from another thread.
#[test]
fn one_caller_can_pull_more_answers_than_there_are_places() {
    let (model, _) = scripted(fixture("llama"), &["a"]);
    let open = |_| model.generate(&[user("hi")], &options(short())).unwrap();
    let mut answers = Vec::from_iter((0..CONCURRENT_REQUESTS + 2).map(open));
    for _ in 0..4 {
        for answer in &mut answers {
            let piece = std::thread::scope(|scope| scope.spawn(|| answer.next()).join().unwrap());
            assert_eq!(piece.unwrap().unwrap(), "a");
        }
    }
}
