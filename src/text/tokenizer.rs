//! A model's tokenizer, with its chat template and special tokens.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::{Map, Value};
use tokenizers::{Model, OffsetType, PreTokenizer};

use super::chat::{Chat, ChatOptions};
use super::escape::Escaper;
use super::spelling::Spelling;
use super::template::ChatTemplate;
use super::tools::ToolFormat;
use super::vocabulary_files::{self, WordPatterns};
use super::{ClipPlaceholder, Content, Message, ReasoningFormat, check_sizes};
use crate::checkpoint::Checkpoint;
use crate::error::{Error, Result, bail, error};
use crate::feedback::Warning;
use crate::limits::memory::check_memory;

const FILE: &str = "tokenizer.json";
const VOCABULARY_FILES: &str = "tokenizer.json, tokenizer.model or vocab.json";
const HIGHEST_ID: u32 = 1 << 24;
/// The most memory that tokenising was seen to take for each byte of text.
const MEMORY_PER_BYTE: u64 = 330;
/// Text up to this long takes too little memory to matter.
const SHORT_TEXT_BYTES: usize = 64 << 10;

pub(crate) struct Tokenizer {
    inner: Arc<tokenizers::Tokenizer>,
    spelling: Spelling,
    escaper: Escaper,
    control_ids: Vec<u32>,
    /// The special tokens that belong to the form of a conversation, and say nothing.
    framing_ids: HashSet<u32>,
    chat: Option<Chat>,
    has_processor: bool,
    lack: Option<Error>,
    /// `bos_token` and its like, which templates use.
    named_tokens: Map<String, Value>,
}

/// What a family knows about its text that the checkpoint's files do not say.
pub(crate) struct FamilyText<'a> {
    /// Texts that users must not be able to type, beside the control tokens.
    pub(crate) reserved: &'a [&'a str],
    /// Whether a special token marks a part of a picture.
    pub(crate) is_marker: &'a dyn Fn(&str) -> bool,
    /// Takes the place of the checkpoint's template.
    pub(crate) own_template: Option<String>,
    /// A processor lets the tokenizer add its start token where the template has not. A bare
    /// tokenizer's chat prompt never gets one.
    pub(crate) has_processor: bool,
    pub(crate) content: Content,
    pub(crate) clip: Option<ClipPlaceholder<'a>>,
    pub(crate) word_patterns: WordPatterns,
}

/// A prompt as text, with its images' placeholders still in it.
pub(crate) struct PromptText {
    pub(crate) text: String,
    /// What [`Escaper`] put in. A raw prompt has none.
    pub(super) marker: Option<char>,
    /// What of the messages the model will not see.
    pub(crate) warnings: Vec<Warning>,
}

/// Told that the model is BPE, as nearly all are, the crate reads it without first making two copies
/// of the vocabulary as JSON values.
fn parse(description: &str) -> tokenizers::Result<tokenizers::Tokenizer> {
    use tokenizers::{
        DecoderWrapper, NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper,
    };
    type OfBpe = tokenizers::TokenizerImpl<
        tokenizers::models::bpe::BPE,
        NormalizerWrapper,
        PreTokenizerWrapper,
        PostProcessorWrapper,
        DecoderWrapper,
    >;
    description.parse::<OfBpe>().map(Into::into).or_else(|_| description.parse())
}

impl Tokenizer {
    /// Renders the template, so it needs the large stack.
    pub(crate) fn load(checkpoint: &Checkpoint, family: FamilyText<'_>) -> Result<Self> {
        let FamilyText { reserved, is_marker, own_template, has_processor, word_patterns, .. } =
            family;
        let parts = (family.content, family.clip);
        let config = checkpoint.config("tokenizer_config.json")?;
        let older_names = checkpoint.config("special_tokens_map.json")?;
        let named_tokens: Map<_, _> = (older_names.entries().chain(config.entries()))
            .filter(|(key, _)| key.ends_with("_token"))
            .filter_map(|(key, token)| Some((key, token.as_str().or(token["content"].as_str())?)))
            .map(|(key, token)| (key.into(), token.into()))
            .collect();

        let bos = named_tokens.get("bos_token").and_then(Value::as_str);
        let description = match checkpoint.text(FILE)? {
            None => vocabulary_files::describe(checkpoint, &config, bos, word_patterns)?,
            text => text,
        };
        let lack = description.is_none().then(|| checkpoint.lacks(VOCABULARY_FILES));
        let description = match description {
            Some(description) => description,
            None => vocabulary_files::without_vocabulary(checkpoint, &config)?,
        };
        let place = format!("the tokenizer of {}", checkpoint.name());
        let mut inner = parse(&description)
            .map_err(|cause| error!(InvalidModel, "cannot read {place}: {cause}"))?;
        // A file saved after training may still ask for these.
        inner.with_padding(None).with_truncation(None).expect("no truncation is always valid");

        // The next token would take the id after the highest.
        if let Some(id) = inner.get_added_tokens_decoder().into_keys().find(|&id| id > HIGHEST_ID) {
            bail!(LimitExceeded, "{place} has the token id {id}, and the limit is {HIGHEST_ID}");
        }
        let missing = vocabulary_files::missing_tokens(checkpoint, &config, &inner)?;
        (inner.add_tokens(missing))
            .map_err(|cause| error!(InvalidModel, "cannot add tokens to {place}: {cause}"))?;

        let template = match own_template {
            Some(source) => Some(ChatTemplate::new(source)),
            None => ChatTemplate::find(checkpoint, &config)?,
        };
        let chat = template.map(|it| Chat::new(it, parts, has_processor, named_tokens.clone()));
        // The escaper and the constraints share this one definition.
        let is_control = |token: &tokenizers::AddedToken| {
            token.special
                || named_tokens.values().any(|named| *named == token.content)
                || chat.as_ref().is_some_and(|chat| chat.is_marker(&token.content))
        };
        let mut controls = inner.get_added_tokens_decoder();
        controls.retain(|_, token| is_control(token) || reserved.contains(&token.content.as_str()));
        let control_ids = Vec::from_iter(controls.keys().copied());
        let source = chat.as_ref().map_or("", |chat| &chat.template.source);
        let is_framing = |text: &str| {
            source.contains(text)
                || reserved.contains(&text)
                || is_marker(text)
                || named_tokens.values().any(|named| named == text)
        };
        let framing = controls.iter().filter(|(_, token)| is_framing(&token.content));
        let framing_ids = framing.map(|(&id, _)| id).collect();
        let controls = controls.into_values().map(|token| token.content);
        Ok(Self {
            spelling: Spelling::of(inner.get_decoder()).map_err(|error| error.within(&place))?,
            escaper: Escaper::new(controls.chain(reserved.iter().map(ToString::to_string))),
            control_ids,
            framing_ids,
            chat,
            has_processor,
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

    /// The tokens that neither a user's text nor a constrained answer may hold.
    pub(crate) fn control_ids(&self) -> Vec<u32> {
        self.control_ids.clone()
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
        self.chat.as_ref().map_or("", |chat| &chat.template.source)
    }

    fn chat(&self) -> Result<&Chat> {
        self.chat.as_ref().ok_or_else(|| {
            error!(
                InvalidArgument,
                "this model has no chat template; use its instruction-tuned version, or write the \
                 whole prompt yourself with the raw option (--raw)"
            )
        })
    }

    /// The id of a token that only a template, or the model of its own accord, can write.
    pub(crate) fn control_id(&self, token: &str) -> Option<u32> {
        self.id(token).filter(|id| self.control_ids.contains(id))
    }

    /// Renders the template, so it needs the large stack.
    pub(crate) fn tool_format(&self) -> Result<&'static dyn ToolFormat> {
        Ok(self.chat()?.tool_format(|token| self.control_id(token).is_some()))
    }

    pub(crate) fn reasoning_format(&self) -> Option<&'static ReasoningFormat> {
        self.chat.as_ref()?.reasoning_format(|token| self.control_id(token).is_some())
    }

    /// Recurses on the template, so it needs the large stack. The messages have their
    /// [results paired](super::with_results_paired).
    pub(crate) fn chat_prompt(
        &self,
        messages: &[Message],
        options: &ChatOptions,
    ) -> Result<PromptText> {
        let warning = self.check(messages)?;
        let mut prompt = self.chat()?.prompt(messages, options, self)?;
        prompt.warnings.splice(..0, warning);
        Ok(prompt)
    }

    pub(super) fn escape(&self, text: &str, marker: char) -> String {
        self.escaper.escape(text, marker)
    }

    /// The messages' texts end to end, control tokens and all.
    pub(crate) fn raw_prompt(&self, messages: &[Message]) -> Result<PromptText> {
        let warnings = Vec::from_iter(self.check(messages)?);
        if messages.iter().any(|message| !message.tool_calls.is_empty()) {
            bail!(InvalidArgument, "a raw prompt cannot have tool calls; write them as text");
        }
        Ok(PromptText {
            text: messages.iter().flat_map(Message::texts).collect(),
            marker: None,
            warnings,
        })
    }

    fn check(&self, messages: &[Message]) -> Result<Option<Warning>> {
        if messages.is_empty() {
            bail!(InvalidArgument, "there are no messages; add at least one");
        }
        check_sizes(messages)?;
        let lost = self.unspellable(messages.iter().flat_map(Message::all_texts));
        let first = lost.iter().take(8).map(|&character| format!("U+{:04X}", u32::from(character)));
        let message = format!(
            "the model's vocabulary cannot spell {} of the prompt's characters, so the model will \
             not see them as they are: {}",
            lost.len(),
            Vec::from_iter(first).join(", ")
        );
        Ok((!lost.is_empty()).then(|| Warning::about_request("unspellable_text", message)))
    }

    /// The characters that encoding would drop, or make the unknown token.
    pub(crate) fn unspellable<'a>(&self, texts: impl Iterator<Item = &'a str>) -> BTreeSet<char> {
        let mut characters = BTreeSet::new();
        characters.extend(texts.flat_map(str::chars));
        let is_token = |piece: &str| self.inner.get_model().token_to_id(piece).is_some();
        characters.retain(|&character| !self.spelling.can_spell(character, is_token));
        characters
    }

    /// Whether a long prompt has far more than `most` tokens. It is counted in pieces, which takes
    /// little memory, and adds a few tokens at each seam.
    pub(crate) fn is_far_over(&self, prompt: &PromptText, most: usize) -> bool {
        let (mut rest, mut tokens) = (prompt.text.as_str(), 0);
        while rest.len() > SHORT_TEXT_BYTES && tokens <= 2 * most {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(SHORT_TEXT_BYTES));
            tokens += self.ids(piece, prompt.marker, false).map_or(0, |ids| ids.len());
            rest = after;
        }
        tokens > 2 * most
    }

    pub(crate) fn encode(&self, prompt: &PromptText) -> Result<Vec<u32>> {
        if prompt.text.len() > SHORT_TEXT_BYTES {
            let bytes = prompt.text.len() as u64 * MEMORY_PER_BYTE;
            check_memory(bytes, "tokenising the prompt", "shorten it")?;
        }
        let bos = self.named_tokens.get("bos_token").and_then(Value::as_str);
        let lacks_bos = !bos.is_some_and(|bos| prompt.text.starts_with(bos));
        self.ids(&prompt.text, prompt.marker, lacks_bos)
            .map_err(|cause| error!(InvalidArgument, "cannot tokenise the prompt: {cause}"))
    }

    fn ids(
        &self,
        text: &str,
        marker: Option<char>,
        lacks_bos: bool,
    ) -> tokenizers::Result<Vec<u32>> {
        match marker {
            Some(marker) => self.encode_escaped(text, marker, lacks_bos && self.has_processor),
            None => self.inner.encode_fast(text, lacks_bos).map(|all| all.get_ids().to_vec()),
        }
    }

    /// The tokenizer's own steps, with the marker taken out after the first.
    fn encode_escaped(
        &self,
        text: &str,
        marker: char,
        adds_bos: bool,
    ) -> tokenizers::Result<Vec<u32>> {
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
        Ok(self.inner.post_process(encoding, None, adds_bos)?.get_ids().to_vec())
    }

    pub(crate) fn is_special(&self, id: u32) -> bool {
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        added.get(&id).is_some_and(|token| token.special)
    }

    pub(crate) fn special_ids(&self) -> impl Iterator<Item = u32> {
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        added.iter().filter(|(_, token)| token.special).map(|(&id, _)| id)
    }

    pub(crate) fn is_framing(&self, id: u32) -> bool {
        self.framing_ids.contains(&id)
    }

    /// What a token adds to a text.
    pub(crate) fn bytes(&self, id: u32) -> Vec<u8> {
        self.token(id).map_or_else(Vec::new, |token| self.spelling.bytes(&token))
    }

    /// Whether the first token's space only marks the start of a word.
    pub(crate) fn strips_leading_space(&self) -> bool {
        self.spelling.strips_leading_space()
    }
}
