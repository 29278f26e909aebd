//! C calls in any order, on handles that are live or null, and frees in any order.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Dice, fixture};

type Handle = *mut c_void;

/// Declares one of the header's functions by the types of its arguments, and calls it. Any outcome
/// will do but a fault of our own.
macro_rules! call {
    ($function:ident($($argument:expr => $type:ty),*)) => {{
        unsafe extern "C" {
            fn $function($(_: $type),*) -> Handle;
        }
        // SAFETY: the types are the header's, and every handle is live or null.
        unsafe { accept($function($($argument),*)) }
    }};
}

unsafe extern "C" {
    fn ocelli_error_code(error: Handle) -> u32;
    fn ocelli_error_message(error: Handle) -> *const c_char;
    fn ocelli_error_free(error: Handle);
}

unsafe fn accept(error: Handle) {
    const INTERNAL: u32 = 15;
    // SAFETY: the error is live or null.
    unsafe {
        assert_ne!(
            ocelli_error_code(error),
            INTERNAL,
            "{:?}",
            CStr::from_ptr(ocelli_error_message(error))
        );
        ocelli_error_free(error);
    }
}

macro_rules! kinds {
    ($($kind:ident $free:ident),+) => {
        #[derive(Clone, Copy, PartialEq)]
        enum Kind { $($kind),+ }

        impl Drop for Live {
            fn drop(&mut self) {
                unsafe extern "C" { $(fn $free(handle: Handle);)+ }
                // SAFETY: the handle is of this kind, and is not used again.
                match self.0 { $(Kind::$kind => unsafe { $free(self.1) }),+ }
            }
        }
    };
}

kinds!(
    Options ocelli_options_free, Messages ocelli_messages_free, Image ocelli_image_free,
    Cancel ocelli_cancel_free, Model ocelli_model_free, Session ocelli_session_free,
    Generation ocelli_generation_free, Batch ocelli_batch_free, Embeddings ocelli_embeddings_free,
    Vocabulary ocelli_vocabulary_free, Sampler ocelli_sampler_free,
    Extraction ocelli_extraction_free, Video ocelli_video_free
);

struct Live(Kind, Handle);

/// Loading takes longer than all the rest, so most inputs share one model.
static SHARED_MODEL: LazyLock<usize> = LazyLock::new(|| load(null_mut()) as usize);

fn load(options: Handle) -> Handle {
    let (name, mut model) =
        (fixture("llava_next").into_os_string().into_string().unwrap(), null_mut());
    call!(ocelli_model_load(name.as_ptr() => *const u8, name.len() => usize, options => Handle, &mut model => &mut Handle));
    model
}

pub fn fuzz(dice: &mut Dice<'_>) {
    let mut live = Vec::new();
    // Enough to ask a question with.
    for step in [0, 1, 8, 2] {
        take_step(step, &mut Dice(&[]), &mut live);
    }
    while !dice.0.is_empty() {
        take_step(dice.below(46), dice, &mut live);
    }
}

/// A list of messages, or a request with some options.
fn request(dice: &mut Dice<'_>) -> String {
    let messages = Value::from(dice.some(3, |dice| {
        let images = dice.some(2, |dice| dice.pick(&["../../pictures/sign.png", "plain.jpg", ""]));
        json!({ "role": dice.pick(&["user", "assistant", "system"]), "content": dice.text(), "images": images })
    }));
    if dice.below(2) == 0 {
        return messages.to_string();
    }
    let options = Value::from_iter(dice.some(3, super::options::named_value));
    json!({ "messages": messages, "options": options }).to_string()
}

/// Room for any of the header's structs, after a size that may be that of another release.
type Struct = [usize; 32];

fn sized(dice: &mut Dice<'_>) -> Struct {
    [dice.pick(&[size_of::<Struct>(), 16, 0]); 32]
}

const SCHEMAS: [&str; 3] = [
    r#"{"properties": {"a": {"type": "boolean"}, "b/": {"enum": [1.5, "x", [2, {}], null]}}}"#,
    r#"{"properties": {"a": {"type": ["integer", "null"]}}, "required": ["a"]}"#,
    r#"{"type": "array", "items": {"const": 1e30}, "maxItems": 1}"#,
];

fn read_extraction(extraction: Handle, dice: &mut Dice<'_>) {
    let (index, pointer) = (dice.below(4), dice.pick(&["/a", "/b~1", "", "/0", "a", "/~", "//"]));
    let (mut count, mut text, mut out) = (0, null(), sized(dice));
    call!(ocelli_extraction_json(extraction => Handle, &mut text => &mut *const u8, &mut count => &mut usize));
    call!(ocelli_extraction_value(extraction => Handle, &mut text => &mut *const u8, &mut count => &mut usize));
    call!(ocelli_extraction_field_count(extraction => Handle, &mut count => &mut usize));
    call!(ocelli_extraction_field(extraction => Handle, index => usize, &mut out => &mut Struct));
    call!(ocelli_extraction_find(extraction => Handle, pointer.as_ptr() => *const u8, pointer.len() => usize, &mut out => &mut Struct));
    call!(ocelli_extraction_choice(extraction => Handle, pointer.as_ptr() => *const u8, pointer.len() => usize, index => usize, &mut out => &mut Struct));
    call!(ocelli_extraction_warning_count(extraction => Handle, &mut count => &mut usize));
    call!(ocelli_extraction_warning(extraction => Handle, index => usize, &mut out => &mut Struct));
    call!(ocelli_extraction_usage(extraction => Handle, &mut out => &mut Struct));
    call!(ocelli_extraction_timings(extraction => Handle, &mut out => &mut Struct));
}

fn take_step(step: usize, dice: &mut Dice<'_>, live: &mut Vec<Live>) {
    let which = dice.below(16);
    let of = |kind: Kind| {
        let all =
            Vec::from_iter(live.iter().rev().filter(|live| live.0 == kind).map(|live| live.1));
        all.get(which % all.len().max(1)).filter(|_| which < 15).copied().unwrap_or(null_mut())
    };
    let model =
        Some(of(Kind::Model)).filter(|model| !model.is_null()).unwrap_or(*SHARED_MODEL as Handle);
    let [options, messages, session, generation, batch, sampler] = [
        Kind::Options,
        Kind::Messages,
        Kind::Session,
        Kind::Generation,
        Kind::Batch,
        Kind::Sampler,
    ]
    .map(of);
    let (mut made, mut count, mut text): (Handle, usize, *const u8) = (null_mut(), 0, null());
    let mut number = || dice.number().as_f64().unwrap();

    macro_rules! make {
        ($kind:ident, $function:ident($($arguments:tt)*)) => {{
            call!($function($($arguments)* &mut made => &mut Handle));
            live.extend((!made.is_null()).then(|| Live(Kind::$kind, made)));
        }};
    }
    let set = |options: Handle, name: &str, json: &str| {
        call!(ocelli_options_set_json(options => Handle, name.as_ptr() => *const u8, name.len() => usize, json.as_ptr() => *const u8, json.len() => usize));
    };
    // Without a bound, an answer would fill the context.
    set(options, "max_new_tokens", "5");
    let options = if options.is_null() && matches!(step, 9..=13 | 36) { return } else { options };
    match step {
        0 => make!(Options, ocelli_options_new()),
        1 => make!(Messages, ocelli_messages_new()),
        2 => {
            let words = dice.text();
            let length = words.len().saturating_sub(dice.below(2));
            call!(ocelli_messages_add_text(messages => Handle, words.as_ptr() => *const u8, length => usize));
        }
        3 => call!(ocelli_messages_begin_turn(messages => Handle, dice.below(5) as u32 => u32)),
        4 => call!(ocelli_messages_add_image(messages => Handle, of(Kind::Image) => Handle)),
        5 => {
            let (width, height, stride, pixels) =
                (number() as u32, number() as u32, number() as usize, [7; 4096]);
            make!(Image, ocelli_image_from_pixels(dice.below(10) as u32 => u32, width => u32, height => u32, pixels.as_ptr() => *const u8, pixels.len() => usize, stride => usize,));
        }
        6 | 7 => {
            let (name, value) = super::options::named_value(dice);
            set(options, name, &value.to_string());
        }
        8 => make!(Session, ocelli_session_new(model => Handle,)),
        9 => {
            make!(Generation, ocelli_model_generate(model => Handle, messages => Handle, options => Handle,))
        }
        10 => {
            make!(Generation, ocelli_session_generate(session => Handle, messages => Handle, options => Handle,))
        }
        11 => {
            make!(Generation, ocelli_session_continue(session => Handle, messages => Handle, options => Handle,))
        }
        12 | 13 => {
            call!(ocelli_batch_add(batch => Handle, messages => Handle, options => Handle, &mut count => &mut usize))
        }
        14 => make!(Batch, ocelli_batch_new(session => Handle,)),
        15 => make!(Generation, ocelli_batch_next(batch => Handle, &mut count => &mut usize,)),
        16 | 17 => {
            call!(ocelli_generation_next(generation => Handle, &mut text => &mut *const u8, &mut count => &mut usize))
        }
        18 => {
            call!(ocelli_generation_json(generation => Handle, &mut text => &mut *const u8, &mut count => &mut usize))
        }
        19 => make!(Cancel, ocelli_cancel_new()),
        20 => call!(ocelli_options_set_cancel(options => Handle, of(Kind::Cancel) => Handle)),
        21 => call!(ocelli_cancel_trigger(of(Kind::Cancel) => Handle)),
        22 => {
            make!(Embeddings, ocelli_model_embed(model => Handle, messages => Handle, options => Handle,))
        }
        23 => {
            let (bytes, stops) = (Vec::from_iter(0..=u8::MAX), [dice.below(300) as u32]);
            let lengths = vec![1 + dice.below(2); 128];
            make!(Vocabulary, ocelli_vocabulary_from_tokens(bytes.as_ptr() => *const u8, lengths.as_ptr() => *const usize, dice.pick(&[128, 0, 1]) => usize, stops.as_ptr() => *const u32, dice.below(2) => usize,));
        }
        24 => {
            let prompt = [number() as u32, 1];
            make!(Sampler, ocelli_sampler_new(of(Kind::Vocabulary) => Handle, options => Handle, prompt.as_ptr() => *const u32, dice.below(3) => usize,));
        }
        25 | 26 => {
            let mut logits = vec![number() as f32; 200];
            logits[dice.below(200)] = dice.pick(&[9.0, f32::NAN, f32::MAX, f32::NEG_INFINITY]);
            call!(ocelli_sampler_sample(sampler => Handle, logits.as_ptr() => *const f32, dice.pick(&[128, 200, 5, 0]) => usize, &mut 0 => &mut u32));
        }
        27 => call!(ocelli_sampler_accept(sampler => Handle, dice.below(256) as u32 => u32)),
        28 => call!(ocelli_sampler_rollback(sampler => Handle, dice.below(4) => usize)),
        29 => {
            call!(ocelli_sampler_mask(sampler => Handle, [0; 8].as_mut_ptr() => *mut u32, dice.below(9) => usize));
            call!(ocelli_sampler_forced_tokens(sampler => Handle, [0; 8].as_mut_ptr() => *mut u32, dice.below(9) => usize, &mut count => &mut usize));
        }
        30 if which.is_multiple_of(2) => call!(ocelli_sampler_reset(sampler => Handle)),
        30 => make!(Sampler, ocelli_sampler_clone(sampler => Handle,)),
        31 if which == 7 && live.iter().all(|live| live.0 != Kind::Model) => {
            live.push(Live(Kind::Model, load(options)))
        }
        32 => {
            let (json, folder) = (request(dice), fixture("images"));
            let folder = folder.to_str().unwrap();
            call!(ocelli_messages_add_json(messages => Handle, json.as_ptr() => *const u8, json.len() - dice.below(8) / 7 => usize, dice.pick(&[1, 0, 3]) => u32, folder.as_ptr() => *const u8, folder.len() => usize, options => Handle));
        }
        33 => make!(Options, ocelli_options_clone(options => Handle,)),
        34 => {
            make!(Generation, ocelli_batch_next_piece(batch => Handle, &mut 0 => &mut usize, &mut text => &mut *const u8, &mut count => &mut usize,))
        }
        35 => {
            call!(ocelli_generation_choice(generation => Handle, &mut sized(dice) => &mut Struct))
        }
        36 => {
            if which.is_multiple_of(2) {
                set(options, "json_schema", dice.pick(&SCHEMAS));
            }
            make!(Extraction, ocelli_model_extract(model => Handle, messages => Handle, options => Handle,));
        }
        37 => read_extraction(of(Kind::Extraction), dice),
        38 => {
            let (id, name) = (dice.pick(&["a", "", "a\0"]), dice.pick(&["f", "", "f g"]));
            let (arguments, words) =
                (dice.pick(&["{}", r#"{"a": 1e999}"#, "[]", "{"]), dice.text());
            call!(ocelli_messages_add_reasoning(messages => Handle, words.as_ptr() => *const u8, words.len() => usize));
            call!(ocelli_messages_add_tool_call(messages => Handle, id.as_ptr() => *const u8, id.len() => usize, name.as_ptr() => *const u8, name.len() => usize, arguments.as_ptr() => *const u8, arguments.len() => usize));
            call!(ocelli_messages_begin_tool_result(messages => Handle, id.as_ptr() => *const u8, id.len() => usize));
        }
        39 => {
            call!(ocelli_batch_keep_prefixes(batch => Handle, dice.pick(&[2, 0, usize::MAX]) => usize));
            call!(ocelli_generation_next_delta(generation => Handle, &mut sized(dice) => &mut Struct));
            call!(ocelli_generation_tool_call_count(generation => Handle, &mut 0 => &mut usize));
            call!(ocelli_generation_tool_call(generation => Handle, dice.below(2) => usize, &mut sized(dice) => &mut Struct));
            call!(ocelli_generation_reasoning(generation => Handle, &mut text => &mut *const u8, &mut count => &mut usize));
        }
        40 => {
            let (frames, times) = ([of(Kind::Image); 3], [0.0, 1.0, number()]);
            make!(Video, ocelli_video_from_frames(frames.as_ptr() => *const Handle, times.as_ptr() => *const f64, dice.below(4) => usize,));
        }
        41 => {
            let path = fixture("images/animated.gif").into_os_string().into_string().unwrap();
            make!(Video, ocelli_video_open(path.as_ptr() => *const u8, path.len() => usize,));
        }
        42 => {
            let (video, start, end) = (of(Kind::Video), number(), number());
            match dice.pick(&[Some(end), Some(f64::INFINITY), Some(f64::NAN), None]) {
                Some(end) => {
                    make!(Video, ocelli_video_window(video => Handle, start => f64, end => f64,))
                }
                None => make!(Video, ocelli_video_with_duration(video => Handle, end => f64,)),
            }
        }
        43 => call!(ocelli_messages_add_video(messages => Handle, of(Kind::Video) => Handle)),
        _ if live.is_empty() => {}
        _ => drop(live.remove(dice.below(live.len()))),
    }
    if !text.is_null() {
        // SAFETY: the handle lends this many bytes.
        str::from_utf8(unsafe { std::slice::from_raw_parts(text, count) }).unwrap();
    }
}
