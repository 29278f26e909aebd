//! Which of a row's keys belong to its request, and which are the user's own data.

use std::collections::BTreeSet;

use ocelli::ChatRequest;
use serde_json::{Value, json};

use super::row::{ADDED, Fields, Row, body_of, messages_of, value_of};

/// These are the request's unless a flag says otherwise.
const OURS: [&str; 3] = ["messages", "options", "response_format"];
/// Data sets have columns of these names, so they are the user's own unless a flag says otherwise.
const COLUMNS: [&str; 10] = [
    "add_generation_prompt",
    "chat_template_kwargs",
    "continue_final_message",
    "pictures_first",
    "reasoning",
    "reasoning_budget",
    "reasoning_effort",
    "template_variables",
    "think",
    "thinking",
];
/// These say something only where the request has tools.
const ABOUT_TOOLS: [&str; 3] = ["function_call", "parallel_tool_calls", "tool_choice"];

#[derive(Default)]
pub struct Keys {
    pub request: Vec<String>,
    pub own: Vec<String>,
    /// Goes before the keys that the output adds.
    pub prefix: String,
}

impl Keys {
    /// What is wrong with the flags, if anything.
    pub fn check(&self) -> Result<(), String> {
        for key in &self.request {
            match ChatRequest::field_like(key) {
                _ if self.own.contains(key) => {
                    return Err(format!("{key:?} cannot be both a --request-key and an --own-key"));
                }
                Some(field) if field == key => {}
                Some(field) => {
                    return Err(format!(
                        "--request-key {key} is no field of a request; rename that key to {field:?}"
                    ));
                }
                None => return Err(format!("--request-key {key} is no field of a request")),
            }
        }
        Ok(())
    }

    /// As each result records them.
    pub fn settings(&self) -> [(&'static str, Value); 3] {
        let listed = |keys: BTreeSet<&String>| json!(Some(keys).filter(|keys| !keys.is_empty()));
        let disowned = self.own.iter().filter(|key| OURS.contains(&key.as_str()));
        [
            ("request_key", listed(self.request.iter().collect())),
            ("own_key", listed(disowned.collect())),
            ("key_prefix", json!(Some(&self.prefix).filter(|prefix| !prefix.is_empty()))),
        ]
    }

    pub fn request_of<'a>(&self, row: &'a Row) -> Fields<'a> {
        let mut fields = row.fields();
        let body = body_of(&fields).unwrap_or_default();
        fields.retain(|(key, _)| self.is_request(key));
        [body, fields].concat()
    }

    fn is_request(&self, key: &String) -> bool {
        self.request.contains(key) || OURS.contains(&key.as_str()) && !self.own.contains(key)
    }

    /// Fails if running the row would overwrite one of its keys, or might pass over a part of its request.
    pub fn check_row(&self, row: &Row) -> Result<(), String> {
        let fields = row.fields();
        let is_added =
            |key: &str| key.strip_prefix(&self.prefix).is_some_and(|key| ADDED.contains(&key));
        if let Some((key, _)) = fields.iter().find(|(key, _)| is_added(key)) {
            return Err(format!(
                "has the key {key:?}, which the output adds. If this file is an earlier output, run that \
                 job's command again to retry its failed rows. If the key is your own, give the added keys \
                 other names with --key-prefix, such as --key-prefix ocelli_"
            ));
        }
        let Some(messages) = messages_of(&fields) else { return Ok(()) };
        let is_ours = |key: &str| !self.own.iter().any(|own| own == key);
        let body = value_of(&fields, "body").and_then(|body| ChatRequest::fields(body).ok());
        if is_ours("body")
            && body.is_some_and(|body| {
                [&fields, &body].iter().all(|level| value_of(level, "messages").is_some())
            })
        {
            return Err(
                "has \"messages\" and a \"body\" with others; remove one, or give --own-key body"
                    .into(),
            );
        }
        if is_ours("options")
            && value_of(&fields, "options").is_some_and(|options| !options.starts_with('{'))
        {
            return Err("has \"options\" that are not an object; give --own-key options if they are your own data".into());
        }
        let has_tools = fields.iter().any(|(key, json)| {
            let is_list = ["tools", "functions"].contains(&key.as_str());
            is_list && self.is_request(key) && could_be(key, json, messages)
        });
        for (key, json) in
            fields.iter().filter(|(key, _)| !self.is_request(key) && !self.own.contains(key))
        {
            let field =
                ChatRequest::field_like(key).filter(|it| has_tools || !ABOUT_TOOLS.contains(it));
            match field.filter(|field| could_be(field, json, messages)) {
                Some(field) if field == key => {
                    return Err(format!(
                        "has {key:?} beside its messages. Give --request-key {key} if that is part of the \
                         request, or --own-key {key} if it is your own data"
                    ));
                }
                Some(field) => {
                    return Err(format!(
                        "has {key:?}; did you mean {field:?}? Rename it, or give --own-key {key} if it is your own data"
                    ));
                }
                None => {}
            }
        }
        Ok(())
    }
}

/// Some fields have everyday names, and their values show when they are something else.
fn could_be(field: &str, json: &str, messages: &str) -> bool {
    match field {
        _ if ["null", "[]", "{}", "\"\""].contains(&json) => false,
        _ if COLUMNS.contains(&field) => false,
        "messages" => false,
        "choice" => json.starts_with('['),
        "format" => json == "\"json\"" || json.starts_with('{'),
        "echo" | "raw" => json == "true",
        // It then only says which picture the messages show.
        "image" | "image_path" | "image_url" => !messages.contains(json),
        _ => true,
    }
}
