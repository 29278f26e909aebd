//! A model's tokenizer, with its chat template and special tokens.

use std::sync::Arc;

use serde_json::{Map, Value};
use tokenizers::{Model, OffsetType, PreTokenizer};

use super::Message;
use super::escape::{Escaper, unused_marker};
use super::spelling::Spelling;
use super::template::{ChatTemplate, Content};
use super::vocabulary_files::{self, WordPatterns};
use crate::checkpoint::Checkpoint;
use crate::error::{Error, Result, bail, error};
use crate::limits::PROMPT_BYTES;

const FILE: &str = "tokenizer.json";
const VOCABULARY_FILES: &str = "tokenizer.json, tokenizer.model or vocab.json";

pub(crate) struct Tokenizer {
    inner: Arc<tokenizers::Tokenizer>,
    spelling: Spelling,
    escaper: Escaper,
    template: Option<ChatTemplate>,
    /// A family's own template leaves that to the tokenizer, as the code that it comes from does.
    template_omits_bos: bool,
    lack: Option<Error>,
    /// `bos_token` and its like, which templates use.
    named_tokens: Map<String, Value>,
}

/// A prompt as text, with its images' placeholders still in it.
pub(crate) struct PromptText {
    pub(crate) text: String,
    /// What [`Escaper`] put in. A raw prompt has none.
    marker: Option<char>,
}

impl Tokenizer {
    /// `reserved` are texts that users must not be able to type, beside the special tokens.
    /// `own_template` takes the place of the checkpoint's.
    pub(crate) fn load(
        checkpoint: &Checkpoint,
        reserved: &[&str],
        own_template: Option<String>,
        word_patterns: WordPatterns,
    ) -> Result<Self> {
        let config = checkpoint.config("tokenizer_config.json")?;
        let older_names = checkpoint.config("special_tokens_map.json")?;
        let named_tokens: Map<_, _> = (older_names.entries().chain(config.entries()))
            .filter(|(key, _)| key.ends_with("_token"))
            .filter_map(|(key, token)| Some((key, token.as_str().or(token["content"].as_str())?)))
            .map(|(key, token)| (key.into(), token.into()))
            .collect();

        let bos = named_tokens.get("bos_token").and_then(Value::as_str);
        let description = match checkpoint.text(FILE)? {
            None => vocabulary_files::describe(checkpoint, &config, bos, word_patterns)?
                .map(|value| value.to_string()),
            text => text,
        };
        let lack = description.is_none().then(|| checkpoint.lacks(VOCABULARY_FILES));
        let description = match description {
            Some(description) => description,
            None => vocabulary_files::without_vocabulary(checkpoint, &config)?.to_string(),
        };
        let place = format!("the tokenizer of {}", checkpoint.name());
        let mut inner: tokenizers::Tokenizer = description
            .parse()
            .map_err(|cause| error!(InvalidModel, "cannot read {place}: {cause}"))?;
        // A file saved after training may still ask for these.
        inner.with_padding(None).with_truncation(None).expect("no truncation is always valid");

        let is_named = |text: &str| named_tokens.values().any(|token| token == text);
        let added = inner.get_added_tokens_decoder().into_values();
        let controls = added.filter(|t| t.special || is_named(&t.content)).map(|t| t.content);
        Ok(Self {
            spelling: Spelling::of(inner.get_decoder()).map_err(|error| error.within(&place))?,
            escaper: Escaper::new(controls.chain(reserved.iter().map(ToString::to_string))),
            template_omits_bos: own_template.is_some(),
            template: match own_template {
                Some(source) => Some(ChatTemplate { source }),
                None => ChatTemplate::find(checkpoint, &config)?,
            },
            lack,
            named_tokens,
            inner: Arc::new(inner),
        })
    }

    /// Without its vocabulary a tokenizer knows only its added tokens, and cannot encode.
    pub(crate) fn require_vocabulary(&self) -> Result<()> {
        self.lack.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn shared(&self) -> Arc<tokenizers::Tokenizer> {
        Arc::clone(&self.inner)
    }

    pub(crate) fn id(&self, token: &str) -> Option<u32> {
        self.inner.token_to_id(token)
    }

    pub(crate) fn token(&self, id: u32) -> Option<String> {
        self.inner.id_to_token(id)
    }

    pub(crate) fn eos_id(&self) -> Option<u32> {
        self.id(self.named_tokens.get("eos_token")?.as_str()?)
    }

    /// Empty when the model has no chat template.
    pub(crate) fn template_source(&self) -> &str {
        self.template.as_ref().map_or("", |template| &template.source)
    }

    /// Recurses on the template, so it needs the large stack.
    pub(crate) fn chat_prompt(&self, messages: &[Message], content: Content) -> Result<PromptText> {
        check(messages)?;
        let Some(template) = &self.template else {
            bail!(
                InvalidArgument,
                "this model has no chat template; use its instruction-tuned version, or write the \
                 whole prompt yourself with the raw option (--raw)"
            );
        };
        let marker = unused_marker(messages.iter().flat_map(Message::texts))?;
        let escape = |text: &str| self.escaper.escape(text, marker);
        let text = template.render(messages, content, escape, &self.named_tokens)?;
        Ok(PromptText { text, marker: Some(marker) })
    }

    /// The messages' texts end to end, control tokens and all.
    pub(crate) fn raw_prompt(&self, messages: &[Message]) -> Result<PromptText> {
        check(messages)?;
        Ok(PromptText { text: messages.iter().flat_map(Message::texts).collect(), marker: None })
    }

    pub(crate) fn encode(&self, prompt: &PromptText) -> Result<Vec<u32>> {
        let ids = match prompt.marker {
            Some(marker) => self.encode_escaped(&prompt.text, marker),
            None => {
                let bos = self.named_tokens.get("bos_token").and_then(Value::as_str);
                let has_bos = bos.is_some_and(|bos| prompt.text.starts_with(bos));
                self.inner.encode_fast(&*prompt.text, !has_bos).map(|all| all.get_ids().to_vec())
            }
        };
        ids.map_err(|cause| error!(InvalidArgument, "cannot tokenise the prompt: {cause}"))
    }

    /// The tokenizer's own steps, with the marker taken out after the first.
    fn encode_escaped(&self, text: &str, marker: char) -> tokenizers::Result<Vec<u32>> {
        let added = self.inner.get_added_vocabulary();
        let mut pieces = added.extract_and_normalize(self.inner.get_normalizer(), text);
        if text.contains(marker) {
            pieces.normalize(|piece| {
                piece.filter(|character| character != marker);
                Ok(())
            })?;
        }
        if let Some(pre_tokenizer) = self.inner.get_pre_tokenizer() {
            pre_tokenizer.pre_tokenize(&mut pieces)?;
        }
        pieces.tokenize(|piece| self.inner.get_model().tokenize(piece.get()))?;
        let encoding = pieces.into_encoding(None, 0, OffsetType::None)?;
        Ok(self.inner.post_process(encoding, None, self.template_omits_bos)?.get_ids().to_vec())
    }

    /// What a token adds to an answer's text. A special token adds nothing.
    pub(crate) fn bytes(&self, id: u32) -> Vec<u8> {
        let is_text = |token: &String| !self.inner.get_added_vocabulary().is_special_token(token);
        self.token(id).filter(is_text).map_or_else(Vec::new, |token| self.spelling.bytes(&token))
    }

    /// Whether the first token's space only marks the start of a word.
    pub(crate) fn strips_leading_space(&self) -> bool {
        self.spelling.strips_leading_space()
    }
}

fn check(messages: &[Message]) -> Result<()> {
    if messages.is_empty() {
        bail!(InvalidArgument, "there are no messages; add at least one");
    }
    let bytes: usize = messages.iter().flat_map(Message::texts).map(str::len).sum();
    if bytes > PROMPT_BYTES {
        bail!(
            LimitExceeded,
            "the messages hold {bytes} bytes of text, and the limit is {PROMPT_BYTES}; shorten them"
        );
    }
    Ok(())
}
