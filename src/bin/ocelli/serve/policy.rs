//! The options that a request starts from, and how far it may move them.

use ocelli::{ChatRequest, Constraint, GenerationOptions};

use super::fields::Fields;
use super::refusal::{Refusal, Result};
use crate::failure::{self, Failure};

/// Of one request: its choices, times the beams of each.
pub const MOST_ROWS: usize = 16;
/// As OpenAI has it. Each is kept for every token of the answer.
const MOST_TOP_LOGPROBS: usize = 20;
const NO_RAW: &str = "raw is not served, since it would let a client write control tokens";
const NO_SEQUENCES: &str = "num_return_sequences is not served; a request asks for several with n";

pub struct Policy {
    pub defaults: GenerationOptions,
    for_extraction: GenerationOptions,
}

impl Policy {
    pub fn new(mut defaults: GenerationOptions) -> failure::Result<Self> {
        if defaults.raw || defaults.num_return_sequences > Some(1) {
            return Err(Failure::Input(if defaults.raw { NO_RAW } else { NO_SEQUENCES }.into()));
        } else if defaults.num_beams > Some(MOST_ROWS) {
            return Err(Failure::Input(format!("a server's --num-beams is at most {MOST_ROWS}")));
        }
        defaults.pictures_first.get_or_insert(true);
        Ok(Self { for_extraction: for_extraction(defaults.clone()), defaults })
    }

    pub fn read(&self, fields: &Fields<'_>) -> Result<ChatRequest> {
        read(fields, &self.defaults)
    }

    pub fn read_extraction(&self, fields: &Fields<'_>) -> Result<ChatRequest> {
        read(fields, &self.for_extraction)
    }
}

fn read(fields: &Fields<'_>, defaults: &GenerationOptions) -> Result<ChatRequest> {
    let mut request = fields.to_request(defaults)?;
    refuse_excess(&request.options, defaults)?;
    let options = &mut request.options;
    options.timeout_ms = lower(options.timeout_ms, defaults.timeout_ms);
    options.max_image_tokens = lower(options.max_image_tokens, defaults.max_image_tokens);
    options.max_video_tokens = lower(options.max_video_tokens, defaults.max_video_tokens);
    options.max_slice_nums = lower(options.max_slice_nums, defaults.max_slice_nums);
    give_way(options, defaults);
    Ok(request)
}

fn refuse_excess(options: &GenerationOptions, defaults: &GenerationOptions) -> Result<()> {
    let most_logprobs = MOST_TOP_LOGPROBS.max(defaults.logprobs.unwrap_or(0));
    let (param, message) = if options.raw {
        ("raw", NO_RAW.into())
    } else if options.num_return_sequences > Some(1) {
        ("num_return_sequences", NO_SEQUENCES.into())
    } else if options.use_cache == Some(false) && defaults.use_cache != Some(false) {
        ("use_cache", "a request may not turn use_cache off, which slows every answer".into())
    } else if options.logprobs > Some(most_logprobs) {
        ("top_logprobs", format!("top_logprobs must be at most {most_logprobs}"))
    } else {
        return Ok(());
    };
    Err(Refusal::invalid(message).about(param))
}

fn lower<T: Ord>(asked: Option<T>, allowed: Option<T>) -> Option<T> {
    asked.into_iter().chain(allowed).min()
}

/// Drops the flags that cannot go with what the request asks for. Its client cannot remove them.
fn give_way(options: &mut GenerationOptions, defaults: &GenerationOptions) {
    if options.constraint.is_some() {
        options.stop_strings.take_if(|own| Some(&*own) == defaults.stop_strings.as_ref());
        options.echo.take_if(|own| Some(*own) == defaults.echo);
    }
    let filters = (options.top_p.or(options.min_p)).is_some() || options.top_k.is_some();
    if options.temperature.map_or(filters, |temperature| temperature > 0.0) {
        options.num_beams.take_if(|own| Some(*own) == defaults.num_beams);
    }
}

/// Without the flags that only apply to a chat.
fn for_extraction(mut options: GenerationOptions) -> GenerationOptions {
    options.constraint.take_if(|constraint| {
        !matches!(constraint, Constraint::JsonSchema(_) | Constraint::JsonSchemaText(_))
    });
    (options.logprobs, options.num_beams, options.num_return_sequences) = (None, None, None);
    (options.tools, options.tool_choice, options.reasoning_budget) = (None, None, None);
    (options.stop_strings, options.echo, options.ignore_eos) = (None, None, None);
    (options.drop_oldest_turns, options.schema_in_prompt) = (false, false);
    (options.exact_mask, options.choice_probabilities) = (false, false);
    options
}
