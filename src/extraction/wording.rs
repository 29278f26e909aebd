//! How a field is named and asked for. No wording here knows any kind of document.

use crate::sampler::outline::{Kind, Outline};

/// The line that ends the questions of the data sets which most such models are trained on.
const BRIEFLY: &str = "Give a very brief answer.";

/// What a question is about.
#[derive(Clone)]
pub(super) struct Subject {
    /// The property's name, as JSON has it.
    pub(super) key: String,
    /// In words, such as "order number".
    label: String,
    /// Such as " of the vendor".
    owner: String,
    description: Option<String>,
}

impl Subject {
    pub(super) fn root(outline: &Outline) -> Self {
        let key = if matches!(outline.kind, Kind::List { .. }) { "items" } else { "value" };
        Self::new(key, outline, String::new())
    }

    pub(super) fn new(key: &str, outline: &Outline, owner: String) -> Self {
        let label = in_words(outline.title.as_deref().unwrap_or(key));
        Self { key: key.into(), label, owner, description: outline.description.clone() }
    }

    /// What makes a question about one of its fields.
    pub(super) fn as_owner(&self) -> String {
        format!(" of the {}", self.explained())
    }

    /// One type may serve two fields, as for a seller and a buyer, so a nested one says whose it is.
    fn own_question(&self) -> Option<String> {
        let question =
            self.description.as_deref().filter(|text| text.ends_with(['?', '？', '؟']))?;
        let about = self.owner.strip_prefix(" of ").map(|owner| format!("About {owner}: "));
        Some(about.unwrap_or_default() + question)
    }

    /// Its name, with a description that is no question in brackets.
    fn explained(&self) -> String {
        let Self { label, owner, .. } = self;
        match self.description.as_deref().filter(|_| self.own_question().is_none()) {
            Some(text) => format!("{label}{owner} ({})", text.trim_end_matches('.')),
            None => format!("{label}{owner}"),
        }
    }

    pub(super) fn what(&self) -> String {
        self.own_question().unwrap_or_else(|| format!("What is the {}?", self.explained()))
    }

    pub(super) fn briefly(&self) -> String {
        format!("{}\n{BRIEFLY}", self.what())
    }

    /// The start of a reply that goes on with the value.
    pub(super) fn opening(&self) -> String {
        format!("The {}{} is", self.label, self.owner)
    }

    /// For a list, or any other value with parts.
    pub(super) fn in_json(&self, outline: &Outline) -> String {
        let Kind::List { item, .. } = &outline.kind else { return self.what() };
        let question =
            self.own_question().unwrap_or_else(|| format!("What are the {}?", self.explained()));
        let Kind::Object(properties) = &item.kind else { return question };
        let names =
            properties.iter().map(|own| match Self::new(&own.name, &own.outline, String::new()) {
                Self { label, description: Some(text), .. } => {
                    format!("{label} ({})", text.trim_end_matches('.'))
                }
                Self { label, .. } => label,
            });
        format!("{question} Give the {} of each, as JSON.", Vec::from_iter(names).join(", "))
    }

    /// Ways to ask for a flag. Models lean to yes in the first, and to no in the others.
    pub(super) fn whether(&self, medium: &str) -> Vec<String> {
        if let Some(question) = self.own_question() {
            return vec![question];
        }
        let claim = self.explained().replacen(&self.owner, "", 1);
        let it = self.owner.strip_prefix(" of ").unwrap_or("it");
        let plainly = match claim.split_once(' ') {
            Some(("has", rest)) => format!("Does {it} have {rest}?"),
            Some(("is", rest)) => format!("Is {it} {rest}?"),
            _ => format!("Is {it} {claim}?"),
        };
        let claim = format!("that \"{claim}\" is true{}?", self.owner);
        vec![
            plainly,
            format!("Does the document say {claim}"),
            format!("Does the {medium} show {claim}"),
        ]
    }

    pub(super) fn whether_labelled(&self, medium: &str) -> String {
        format!("Does the text \"{}\" appear in the {medium}?", self.label)
    }

    pub(super) fn whether_there(&self, medium: &str) -> String {
        if let Some(question) = self.own_question() {
            return format!("Does the {medium} show the answer to \"{question}\"?");
        }
        let article = if self.label.starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" };
        format!("Is there {article} {} in the {medium}?", self.explained())
    }

    pub(super) fn whether_any(&self) -> String {
        format!("Does the document show any {}?", self.explained())
    }
}

/// `orderNumber`, `order_number` and `Order Number` are all "order number", and `VAT` stays.
fn in_words(name: &str) -> String {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in name.chars() {
        if last.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter == '_' { ' ' } else { letter });
        last = letter;
    }
    let in_lower_case = |word: &str| match word.chars().skip(1).any(char::is_uppercase) {
        true => word.to_owned(),
        false => word.to_lowercase(),
    };
    Vec::from_iter(spaced.split_whitespace().map(in_lower_case)).join(" ")
}
