mod clips;
mod tools;

use std::fs;

use base64::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::ErrorKind::{self, InvalidArgument, InvalidImage, LimitExceeded};
use crate::image::Image;
use crate::tests::support::{assert_fails, fixture, in_repository, options};
use crate::text::{Part, Role};

/// A folder with the pictures `A` and `B`, and a folder beside it.
struct Folder(tempfile::TempDir);

const A: &str = "a b.png";
const B: &str = "b";

fn bytes(name: &str) -> Vec<u8> {
    fs::read(in_repository("tests/pictures").join(if name == A {
        "sign.png"
    } else {
        "landscape.jpg"
    }))
    .unwrap()
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.inside()).unwrap();
        for name in [A, B] {
            fs::write(folder.inside().join(name), bytes(name)).unwrap();
        }
        fs::write(folder.0.path().join("outside.png"), bytes(A)).unwrap();
        folder
    }

    fn inside(&self) -> PathBuf {
        self.0.path().join("inside")
    }

    fn parse(&self, request: Value) -> Result<ChatRequest> {
        ChatRequest::parse(
            &request.to_string(),
            &Default::default(),
            &FileAccess::Within(self.inside()),
        )
    }

    /// Each message as `Role:answered id>~reasoning~parts+id=call()`, with `A` and `B` for the pictures.
    fn read(&self, request: Value) -> String {
        let request = self.parse(request).unwrap();
        assert_eq!(request.messages.last().unwrap().warnings, []);
        let part = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Video(video) => format!("{:?}", video.times()),
            Part::Image(image) => {
                let is = |name| Image::from_bytes(bytes(name)).unwrap().hash() == image.hash();
                [(A, "A"), (B, "B")].into_iter().find(|(name, _)| is(name)).unwrap().1.into()
            }
        };
        let message = |message: &Message| {
            let answered = message.call.as_ref().map(|call| format!("{}>", call.id));
            let thought =
                Some(&message.reasoning).filter(|it| !it.is_empty()).map(|it| format!("~{it}~"));
            let calls = message
                .tool_calls
                .iter()
                .map(|it| format!("{}={}({})", it.id, it.name, it.arguments));
            let parts = Vec::from_iter(message.parts.iter().map(part).chain(calls)).join("+");
            format!("{:?}:{}{parts}", message.role, answered.or(thought).unwrap_or_default())
        };
        Vec::from_iter(request.messages.iter().map(message)).join(" ")
    }
}

fn asking(content: Value) -> Value {
    json!([{ "role": "user", "content": content }])
}

fn with_fields(mut fields: Value) -> Result<ChatRequest> {
    fields["messages"] = asking(json!("Hi"));
    let defaults = options(json!({ "regex": "flag", "seed": 5 }));
    ChatRequest::parse(&fields.to_string(), &defaults, &FileAccess::None)
}

#[test]
#[cfg(feature = "pdf")]
fn a_pdf_comes_as_a_file_a_document_or_a_picture() {
    let pdf = fs::read(fixture("pdfs/boxes.pdf")).unwrap();
    let (encoded, whole) = (BASE64_STANDARD.encode(&pdf), Image::from_bytes(pdf).unwrap());
    let uri = format!("data:application/pdf;base64,{encoded}");
    let source = json!({ "type": "base64", "media_type": "application/pdf", "data": encoded });
    let parse = |part: Value| Folder::new().parse(asking(json!([part])));
    let cases = [
        (json!({ "type": "file", "file": { "filename": "a.pdf", "file_data": uri } }), &whole),
        (json!({ "type": "input_file", "filename": "a.pdf", "file_data": encoded }), &whole),
        (json!({ "type": "document", "source": source, "title": "A" }), &whole),
        (json!({ "type": "image_url", "image_url": uri, "page": 3 }), &whole.page(2).unwrap()),
    ];
    for (part, expected) in cases {
        let message = parse(part).unwrap().messages.remove(0);
        assert!(matches!(&message.parts[..], [Part::Image(it)] if it.hash() == expected.hash()));
        assert_eq!(message.warnings, []);
    }
    let source = json!({ "type": "text", "media_type": "text/plain", "data": "Total" });
    let plain = parse(json!({ "type": "document", "source": source }));
    assert_fails(plain, InvalidArgument, &["give its text"]);
}

#[test]
fn every_spelling_of_a_part_gives_its_picture() {
    let folder = Folder::new();
    let (encoded, for_urls) =
        (BASE64_STANDARD.encode(bytes(A)), BASE64_URL_SAFE_NO_PAD.encode(bytes(A)));
    assert!(for_urls.contains(['-', '_']));
    let in_lines =
        Vec::from_iter(encoded.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()))
            .join("\r\n");
    let uri = format!("data:image/png;base64,{encoded}");
    let absolute = format!("file://{}/a%20b.png", folder.inside().display());
    let url =
        |url: &str| json!({ "type": "image_url", "image_url": { "url": url, "detail": "auto" } });
    let urls = [
        A,
        "file://a%20b.png",
        &absolute,
        &uri,
        &format!("DATA:;base64,{for_urls}"),
        &encoded,
        &in_lines,
    ];
    let others = [
        json!({ "type": "image_url", "image_url": A }),
        json!({ "type": "image_url", "content": A }),
        json!({ "type": "image_path", "content": A, "binary": null }),
        json!({ "type": "image_binary", "binary": encoded, "content": "gone.png" }),
        json!({ "type": "image", "image": A, "text": null }),
        json!({ "type": "image", "url": uri }),
        json!({ "type": "image", "path": A }),
        json!({ "type": "image", "base64": for_urls }),
        json!({ "type": "image", "image": { "bytes": encoded, "path": "gone.png" } }),
        json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": encoded } }),
        json!({ "type": "input_image", "image_url": uri, "detail": "high" }),
        json!({ "type": "file", "file": { "filename": "a.png", "file_data": uri } }),
    ];
    for part in urls.map(url).into_iter().chain(others) {
        assert_eq!(
            folder.read(asking(json!([part, { "type": "text", "text": "Hi" }]))),
            "User:A+Hi"
        );
    }
    // A JPEG's base64 starts with a slash, and this path has only the letters of base64.
    for source in [B, &BASE64_STANDARD.encode(bytes(B))] {
        assert_eq!(folder.read(asking(json!([url(source)]))), "User:B");
    }
}

#[test]
fn listed_pictures_go_where_the_content_says_or_else_first() {
    let (folder, slot) = (Folder::new(), json!({ "type": "image" }));
    let both = json!([BASE64_STANDARD.encode(bytes(A)), B]);
    for (request, expected) in [
        (json!([{ "role": "user", "content": "Hi", "images": both }]), "User:A+B+Hi"),
        (json!([{ "role": "user", "content": null, "image": A }]), "User:A"),
        (
            json!([{ "type": "human", "content": [{ "image": A, "page": 1.0 }, { "text": "Hi" }] }, { "role": "ai" }]),
            "User:A+Hi Assistant:",
        ),
        (
            json!([{ "role": "user", "content": ["x", slot, "y", slot], "images": both }]),
            "User:x+A+y+B",
        ),
        (
            json!({ "messages": asking(json!("Hi")), "images": both, "system": "S" }),
            "System:S User:A+B+Hi",
        ),
        (
            json!({ "images": both, "messages": [
                { "role": "developer", "content": [{ "type": "input_text", "text": "S" }] },
                { "role": "user", "content": [{ "type": "image", "index": 1, "text": null }] },
                { "role": "assistant", "content": null, "tool_calls": [], "refusal": null },
                { "role": "User", "content": { "type": "image", "index": 0 }, "id": "m" },
            ] }),
            "System:S User:B Assistant: User:A",
        ),
    ] {
        assert_eq!(folder.read(request), expected);
    }
}

#[test]
fn a_part_picks_a_page() {
    let (path, access) = (fixture("formats/pages.tiff"), FileAccess::Any(PathBuf::new()));
    let page = |page: usize| {
        let request = asking(json!([{ "type": "image", "path": path, "page": page }]));
        ChatRequest::parse(&request.to_string(), &Default::default(), &access)
    };
    let second = Image::open(&path).unwrap().page(1).unwrap();
    assert_eq!(
        Vec::from_iter(page(2).unwrap().messages[0].images().map(Image::hash)),
        [second.hash()]
    );
    assert_fails(page(0), InvalidArgument, &["no page 0", "count from 1"]);
}

#[test]
fn what_cannot_be_used_is_refused_with_its_place() {
    let (folder, slot, hi) =
        (Folder::new(), json!({ "type": "image" }), asking(json!("Hi"))[0].take());
    let url = |url: &str| asking(json!(["Hi", { "type": "image_url", "image_url": url }]));
    let cases: [(Value, ErrorKind, &[&str]); 14] = [
        (json!([]), InvalidArgument, &["no messages"]),
        (json!({ "mesages": [hi] }), InvalidArgument, &["\"messages\"", "\"mesages\""]),
        (
            json!([{ "role": "user", "contnet": "Hi" }]),
            InvalidArgument,
            &["messages[0]", "\"contnet\""],
        ),
        (
            json!([{ "role": "narrator", "content": "a" }]),
            InvalidArgument,
            &["narrator", "assistant"],
        ),
        (asking(json!(3)), InvalidArgument, &["messages[0].content", "expected a string"]),
        (
            asking(json!([{ "type": "audio", "audio": A }])),
            InvalidArgument,
            &["content[0]", "\"audio\""],
        ),
        (asking(json!([slot])), InvalidArgument, &["no picture", "\"images\" has 0"]),
        (asking(json!([{ "type": "image", "src": A }])), InvalidArgument, &["no picture", "url"]),
        (
            asking(json!([{ "type": "image", "url": A, "path": B }])),
            InvalidArgument,
            &["both given"],
        ),
        (
            json!([{ "role": "user", "content": [slot], "images": [A, B] }]),
            InvalidArgument,
            &["has 2", "places 1"],
        ),
        (json!({ "messages": [hi, hi], "images": [A] }), InvalidArgument, &["which message"]),
        (url("https://example.invalid/a.png"), InvalidArgument, &["content[1]", "does not fetch"]),
        (url("absent.png"), InvalidImage, &["absent.png", "no such"]),
        (url(&"AAAA".repeat(2000)), InvalidImage, &["content[1]"]),
    ];
    for (request, kind, words) in cases {
        let outcome = folder.parse(request);
        assert!(outcome.as_ref().is_err_and(|error| error.to_string().len() < 500), "{outcome:?}");
        assert_fails(outcome, kind, words);
    }
    let parse = |json: &str| ChatRequest::parse(json, &Default::default(), &FileAccess::None);
    assert_fails(
        parse(r#"[{"role": "user", "content": "a", "content": "b"}]"#),
        InvalidArgument,
        &["twice"],
    );
    assert_fails(parse("[{"), InvalidArgument, &["not a JSON"]);
    assert_fails(parse(&format!("[{}0]", "0,".repeat(200_000))), LimitExceeded, &["131072"]);
    assert_fails(
        parse(&format!("{}{}", "[".repeat(100_000), "]".repeat(100_000))),
        InvalidArgument,
        &[],
    );
}

#[test]
fn other_runtimes_fields_become_our_options() {
    let schema = json!({ "type": "integer" });
    for (fields, mut expected) in [
        (
            json!({ "model": "m", "stream": false, "n": 1, "tools": [], "tool_choice": "none" }),
            json!({ "tool_choice": "none" }),
        ),
        (
            json!({ "max_tokens": 4.0, "temperature": 0, "stop": "x" }),
            json!({ "max_new_tokens": 4, "temperature": 0, "stop_strings": ["x"] }),
        ),
        (
            json!({ "max_completion_tokens": 3, "max_tokens": 3, "top_k": 2 }),
            json!({ "max_new_tokens": 3, "top_k": 2 }),
        ),
        (
            json!({ "seed": -1, "top_k": -1, "stop": "", "tool_choice": { "type": "auto" }, "options": { "num_ctx": 4096, "num_predict": -1 } }),
            json!({ "top_k": 0, "tool_choice": "auto" }),
        ),
        (json!({ "extra_body": { "guided_json": schema } }), json!({ "json_schema": schema })),
        (
            json!({ "response_format": { "type": "json_object", "json_schema": schema } }),
            json!({ "json_schema": schema }),
        ),
        (json!({ "logprobs": true }), json!({ "logprobs": 0 })),
        (json!({ "logprobs": true, "top_logprobs": 3 }), json!({ "logprobs": 3 })),
        (json!({ "seed": -3, "stop": [""] }), json!({ "seed": u64::MAX - 2 })),
        (
            json!({ "logprobs": false, "seed": null, "options": { "regex": null, "json_schema": null } }),
            json!({}),
        ),
        (json!({ "format": "json" }), json!({ "json_object": true })),
        (json!({ "format": schema }), json!({ "json_schema": schema })),
        (
            json!({ "response_format": { "type": "json_object", "schema": schema } }),
            json!({ "json_schema": schema }),
        ),
        (json!({ "response_format": { "type": "text" } }), json!({ "regex": null })),
        (
            json!({ "seed": 1, "options": { "seed": 2, "repeat_penalty": 1.5, "stop_token_ids": [7.0] } }),
            json!({ "seed": 2, "repetition_penalty": 1.5, "stop_token_ids": [7] }),
        ),
    ] {
        let request = with_fields(fields.clone()).unwrap();
        let mut all = json!({ "regex": "flag", "seed": 5 });
        all.as_object_mut().unwrap().append(expected.as_object_mut().unwrap());
        assert_eq!(json!(request.options), json!(options(all)), "{fields}");
        assert_eq!(request.messages[0].warnings, []);
    }
    for (fields, words) in [
        (json!({ "max_tokens": 0 }), ["max_tokens", "at least 1"]),
        (json!({ "max_tokens": 4.5 }), ["max_tokens", "4.5"]),
        (json!({ "max_tokens": 1, "max_completion_tokens": 2 }), ["max_tokens", "differ"]),
        (json!({ "options": { "temprature": 1 } }), ["temprature", "did you mean \"temperature\""]),
        (
            json!({ "options": { "regex": "a", "choice": ["b"] } }),
            ["regex and choice", "constraint"],
        ),
        (json!({ "audios": ["a.wav"] }), ["audios", "not supported"]),
        (json!({ "n": 2 }), ["n must be 1", "seed"]),
        (json!({ "tools": [{}] }), ["tools[0]", "\"name\""]),
        (json!({ "format": "yaml" }), ["format", "json"]),
    ] {
        assert_fails(with_fields(fields), InvalidArgument, &words);
    }
}

#[test]
fn a_field_that_is_not_understood_is_a_warning() {
    let part =
        json!({ "type": "image_url", "image_url": { "url": A, "detail": "low" }, "max_pixels": 9 });
    let request = json!({ "messages": [{ "role": "user", "content": [part], "name": "Ann" }], "option": { "seed": 1 } });
    let message = Folder::new().parse(request).unwrap().messages.remove(0);
    assert_eq!(message.role, Role::User);
    assert!(message.warnings.iter().all(|warning| warning.code == "ignored_field"));
    assert_eq!(
        Vec::from_iter(message.warnings.iter().map(|warning| &warning.message)),
        [
            "\"name\" in messages[0] is ignored",
            "\"detail\" in messages[0].content[0] is ignored",
            "\"max_pixels\" in messages[0].content[0] is ignored",
            "\"option\" in the request is ignored; did you mean \"options\"?",
        ]
    );
}

#[test]
fn a_message_names_only_the_files_that_it_may() {
    let folder = Folder::new();
    let outside = folder.0.path().join("outside.png").display().to_string();
    let open = |name: &str, access: &FileAccess| {
        let request = asking(json!([{ "type": "image", "image": name }]));
        ChatRequest::parse(&request.to_string(), &Default::default(), access)
    };
    assert_fails(open(&outside, &FileAccess::default()), InvalidArgument, &["may not name files"]);
    let mut names = vec![&*outside, "../outside.png", "file://%2E%2E/outside.png"];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(folder.0.path(), folder.inside().join("link")).unwrap();
        names.push("link/outside.png");
    }
    for name in names {
        open(name, &FileAccess::Any(folder.inside())).unwrap();
        // The same, whether or not the file is there.
        for name in [name, &name.replace("outside", "absent")] {
            assert_fails(
                open(name, &FileAccess::Within(folder.inside())),
                InvalidArgument,
                &["is outside the folder"],
            );
        }
    }
}

#[test]
fn a_file_is_listed_once_however_often_it_is_named() {
    let request = Folder::new().parse(json!([{ "role": "user", "images": [A, B, A, A] }])).unwrap();
    assert_eq!(
        (request.files, request.messages[0].parts.len()),
        ([A, B].map(PathBuf::from).into(), 4)
    );
}
