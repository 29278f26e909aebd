//! The table of generation options.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::concurrency::Cancel;
use crate::feedback::Reporter;
use crate::limits;
use crate::options::{Kind, OptionType, kind_of_enum, option_table};
use crate::sampler::{Constraint, DateOrder};
use crate::text::Tools;

option_table! {
    /// How one answer is to be generated. A field left at `None` takes its value from the model's
    /// `generation_config.json`, and failing that from transformers' default. `docs/options.md`
    /// has the ranges and defaults.
    ///
    /// It is serialised as an object of the options by name.
    #[derive(Clone, Debug, Default, Serialize)]
    #[non_exhaustive]
    pub struct GenerationOptions {
        Length {
            /// The maximum number of tokens in the answer.
            max_new_tokens: Option<usize>, at_least(1), unset("the rest of the context"), inherited;
            /// The maximum number of tokens in the prompt and the answer together.
            max_length: Option<usize>, at_least(1), unset("the context"), inherited;
            /// Bans stop tokens until the answer has this many tokens.
            min_new_tokens: Option<usize> = 0, inherited;
            /// Token ids that end the answer, in addition to the model's own.
            stop_token_ids: Vec<u32>, inherited, flag("stop-token-id");
            /// Ignores the model's own stop tokens.
            ignore_eos: Option<bool> = false, inherited;
            /// Ends the answer before any of these strings. Cannot be combined with a constraint.
            stop_strings: Option<Vec<String>>, inherited, flag("stop");
            /// Keeps the matched stop string in the answer's text.
            include_stop_string: Option<bool> = false, inherited;
        }
        Sampling {
            /// Samples instead of decoding greedily. Setting `temperature`, `top_k`, `top_p` or
            /// `min_p` in a request turns it on.
            do_sample: Option<bool> = false, inherited;
            /// The sampling temperature, which divides the logits. 0 is greedy.
            temperature: Option<f32> = 1.0, at_least(0), inherited;
            /// Samples from this many of the likeliest tokens, plus ties. 0 keeps all.
            top_k: Option<usize> = 50, inherited;
            /// Samples from the smallest set of likeliest tokens whose probabilities add up to
            /// this.
            top_p: Option<f32> = 1.0, between(0, 1), inherited;
            /// Drops tokens whose probability is below this fraction of the highest.
            min_p: Option<f32> = 0.0, between(0, 1), inherited;
            /// The random seed for sampling.
            seed: Option<u64>, at_least(0), unset("random"), inherited;
        }
        Penalties {
            /// Values to add to the logits of these token ids.
            logit_bias: Option<BTreeMap<u32, f32>>, inherited;
            /// Above 1, penalises tokens that are already in the prompt or the answer.
            repetition_penalty: Option<f32> = 1.0, positive, inherited;
            /// Subtracted from the logit of each token that is already in the answer.
            presence_penalty: Option<f32> = 0.0, between(-2, 2), inherited;
            /// Subtracted from a token's logit once for each time it occurs in the answer.
            frequency_penalty: Option<f32> = 0.0, between(-2, 2), inherited;
            /// Bans repeating any n-gram of this length from the prompt or the answer. 0 is off.
            no_repeat_ngram_size: Option<usize> = 0, inherited;
        }
        Beams {
            /// Above 1, runs a beam search with this many beams. Cannot be combined with sampling.
            num_beams: Option<usize> = 1, between(1, limits::BEAMS), inherited;
            /// Divides a beam's log-probability by its length to this power. Higher favours longer
            /// answers.
            length_penalty: Option<f32> = 1.0, between(-10, 10), inherited;
            /// How many beams to return, up to `num_beams`.
            num_return_sequences: Option<usize> = 1, between(1, limits::BEAMS), inherited;
        }
        Output {
            /// Reports each token's log-probability, and this many of the likeliest tokens at each
            /// position.
            logprobs: Option<usize>, at_most(limits::LOGPROBS), inherited;
            /// Puts the prompt before the answer's text. Cannot be combined with a constraint.
            echo: Option<bool> = false, inherited;
            /// Whether to remove special tokens from the text. If unset, removes only chat markup
            /// and keeps tags and boxes.
            skip_special_tokens: Option<bool>, unset("unset"), inherited;
            // Not inherited: a checkpoint that turns it off has that left over from its training.
            /// Whether to use the KV cache. Without it, the answer is the same but much slower.
            use_cache: Option<bool> = true;
        }
        Prompt {
            /// Skips the chat template, so the messages' text is the whole prompt.
            raw: bool;
            /// Extra variables for the chat template, such as `{"enable_thinking": false}`.
            template_variables: Option<Map<String, Value>>, placeholder("JSON");
            /// Moves pictures that follow a user's text in front of it, which gives better answers.
            pictures_first: Option<bool>, unset("off; on in `ocelli serve`"), placeholder("BOOL");
            /// The maximum number of tokens for one picture. Fewer is faster, but loses detail.
            max_image_tokens: Option<usize>, at_least(1), unset("the model's"),
                details("See [What a picture costs](models.md#what-a-picture-costs).");
            /// The maximum number of tokens for one clip. A lower limit gives fewer or smaller
            /// frames.
            max_video_tokens: Option<usize>, at_least(1), unset("4096, or fewer to fit the context"),
                details("See [Video](video.md).");
            /// How many frames to sample from each second of a clip, within `max_video_tokens`.
            video_fps: Option<f32>, positive, unset("the model's");
            /// MiniCPM-V only: the maximum number of slices, not counting the overview. 1 turns
            /// slicing off.
            max_slice_nums: Option<usize>, between(1, limits::SLICES), unset("the model's");
            /// MiniCPM-V only: whether to number the pictures. Video frames are never numbered.
            use_image_id: Option<bool>, unset("the model's"), placeholder("BOOL");
        }
        Request {
            /// Drops the oldest turns instead of failing when the context is full. System messages
            /// are kept.
            drop_oldest_turns: bool, details("See [Sessions](conversations.md#sessions).");
            /// Fails the request if it takes longer than this many milliseconds.
            timeout_ms: Option<u64>, placeholder("MILLISECONDS");
        }
        Constraints {
            /// Adds the JSON Schema to the last user message. This makes small models less
            /// accurate.
            schema_in_prompt: bool;
            /// Whether the day or the month comes first in an ambiguous date such as `03/04/2025`.
            date_order: Option<DateOrder>, placeholder("ORDER");
            /// Allows exactly the text that the constraint describes, and converts no values.
            exact_mask: bool;
            /// Scores every `choice`, answers with the likeliest, and reports each one's
            /// probability.
            choice_probabilities: bool;
        }
        Tools {
            /// The functions that the model may call, each with a name, a description and a JSON
            /// Schema of its parameters.
            tools: Option<Tools>, reads_file, details("See [Tools and reasoning](tools.md).");
            /// `auto` lets the model decide, `required` forces a call, and `none` hides the tools.
            /// A tool's name forces one call to that tool.
            tool_choice: Option<String>, unset("`auto`"), placeholder("CHOICE");
            /// Whether an answer may contain several tool calls.
            parallel_tool_calls: Option<bool> = true;
            /// The maximum number of reasoning tokens, which count towards `max_new_tokens`. 0
            /// turns reasoning off.
            reasoning_budget: Option<usize>, unset("no limit of its own");
        }
    }
    beside {
        /// A form that the answer must have.
        #[serde(flatten)]
        pub constraint: Option<Constraint>,
        /// Ends the answer early, from any thread.
        #[serde(skip)]
        pub cancel: Cancel,
        #[serde(skip)]
        pub(crate) reporter: Reporter,
    }
}

impl OptionType for Tools {
    fn kind() -> Kind {
        Kind::Json
    }
}

impl OptionType for DateOrder {
    fn kind() -> Kind {
        kind_of_enum::<Self>()
    }
}
