//! The table of generation options.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::concurrency::Cancel;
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
            /// The most tokens in the answer.
            max_new_tokens: Option<usize>, at_least(1), unset("the rest of the context"), inherited;
            /// The most tokens in the prompt and the answer together. `max_new_tokens` overrides
            /// it, unless that comes from the model and this from the request.
            max_length: Option<usize>, at_least(1), unset("the context"), inherited,
                details("A prompt that leaves no room is an error.");
            /// No stop token is chosen before the answer has this many tokens.
            min_new_tokens: Option<usize> = 0, inherited,
                details("A limit, a stop string or the end of a constraint still ends it.");
            /// Ids that end the answer, beside the model's own.
            stop_token_ids: Vec<u32>, inherited, flag("stop-token-id");
            /// Drops the model's own stop tokens.
            ignore_eos: Option<bool> = false, inherited;
            /// The answer ends before the first of these texts to be completed, even inside a
            /// token. Refused together with a constraint.
            stop_strings: Option<Vec<String>>, inherited, flag("stop"),
                details("No part of a stop string is streamed.");
            /// Keeps the stop string that ended the answer in its text.
            include_stop_string: Option<bool> = false, inherited;
        }
        Sampling {
            /// Samples rather than taking the likeliest token. A request that sets `temperature`,
            /// `top_k`, `top_p` or `min_p` turns it on.
            do_sample: Option<bool> = false, inherited;
            /// Divides the logits. 0 is greedy.
            temperature: Option<f32> = 1.0, at_least(0), inherited;
            /// Keeps this many of the likeliest tokens, and those that tie with the last. 0 keeps
            /// all.
            top_k: Option<usize> = 50, inherited;
            /// Keeps the fewest likeliest tokens that together have this probability.
            top_p: Option<f32> = 1.0, between(0, 1), inherited;
            /// Drops tokens with less than this share of the likeliest one's probability.
            min_p: Option<f32> = 0.0, between(0, 1), inherited;
            /// The same seed and logits give the same tokens on every platform.
            seed: Option<u64>, at_least(0), unset("random"), inherited,
                details("Logits themselves vary with the engine, device and precision.");
        }
        Penalties {
            /// Added to the logits of these token ids.
            logit_bias: Option<BTreeMap<u32, f32>>, inherited;
            /// Above 1, makes the tokens of the prompt and of the answer so far less likely.
            repetition_penalty: Option<f32> = 1.0, positive, inherited,
                details("It divides a positive logit and multiplies a negative one.");
            /// Taken from the logit of each token that is already in the answer.
            presence_penalty: Option<f32> = 0.0, between(-2, 2), inherited,
                details("This is OpenAI's definition.");
            /// Taken from a token's logit once for each time that it is already in the answer.
            frequency_penalty: Option<f32> = 0.0, between(-2, 2), inherited;
            /// Bans a token that would repeat a run of this many tokens of the prompt and the
            /// answer. 0 is off.
            no_repeat_ngram_size: Option<usize> = 0, inherited;
        }
        Beams {
            /// Above 1, keeps this many answers going and returns the best, as one piece. It
            /// cannot go with sampling.
            num_beams: Option<usize> = 1, between(1, limits::BEAMS), inherited;
            /// A beam's score is its log-probability divided by its length to this power. Higher
            /// favours longer answers.
            length_penalty: Option<f32> = 1.0, between(-10, 10), inherited;
            /// How many beams are reported in the answer's sequences: at most `num_beams`.
            num_return_sequences: Option<usize> = 1, between(1, limits::BEAMS), inherited;
        }
        Output {
            /// Reports each token's log-probability, and this many of the likeliest tokens at its
            /// place.
            logprobs: Option<usize>, at_most(limits::LOGPROBS), inherited,
                details("They are the model's own: before penalties, filters and constraints. \
                    `run` shows them only with `--json`.");
            /// Puts the prompt's text before the answer's. Refused together with a constraint.
            echo: Option<bool> = false, inherited,
                details("It is the prompt as the model read it, without special tokens and \
                    pictures. Ids, counts and `logprobs` still cover only the answer.");
            /// On leaves every special token out of the text, and off none. Unset, only those that
            /// conversations are made of are left out, so that tags and boxes stay.
            skip_special_tokens: Option<bool>, unset("unset"), inherited,
                details("Granite-Docling's tags and Qwen-VL's boxes carry the answer. \
                    Conversations are made of the tokenizer's named tokens, such as `pad_token`, \
                    and those of the template and of pictures.");
            // Not inherited: a checkpoint that turns it off has that left over from its training.
            /// When off, every step computes the whole sequence again. The answer is the same, and
            /// much slower.
            use_cache: Option<bool> = true;
        }
        Prompt {
            /// Applies no chat template. The messages' texts are the whole prompt, with control
            /// tokens and the family's placeholder for each picture.
            raw: bool;
            /// An object of further variables for the chat template, such as
            /// `{"enable_thinking": false}`.
            template_variables: Option<Map<String, Value>>, placeholder("JSON");
            /// Where all of a user's text comes before all of that turn's pictures, puts the
            /// pictures first. Models answer better so.
            pictures_first: Option<bool>, unset("off; on in `ocelli serve`"), placeholder("BOOL");
            /// The most feature tokens that one picture may cost. Fewer is faster, and shows less
            /// detail.
            max_image_tokens: Option<usize>, at_least(1), unset("the model's"),
                details("[What it lowers](models.md#what-a-picture-costs) depends on the family.");
            /// The most feature tokens that one whole clip may cost. Fewer gives fewer or smaller
            /// frames, still spread over all of it.
            max_video_tokens: Option<usize>, at_least(1), unset("4096, or fewer to fit the context"),
                details("See [Video](video.md).");
            /// How many frames to take from each second of a clip, as far as `max_video_tokens`
            /// allows.
            video_fps: Option<f32>, positive, unset("the model's");
            /// For MiniCPM-V: the most slices beside the overview. 1 does not slice. Other models
            /// refuse it.
            max_slice_nums: Option<usize>, between(1, limits::SLICES), unset("the model's");
            /// For MiniCPM-V: whether to number the pictures. Video frames go without. Other
            /// models refuse it.
            use_image_id: Option<bool>, unset("the model's"), placeholder("BOOL");
        }
        Request {
            /// Leaves out the oldest turns after the system messages, rather than fail on a full
            /// context.
            drop_oldest_turns: bool, details("See [Sessions](conversations.md#sessions).");
            /// Fails the request this many milliseconds after it was made, any wait for its turn
            /// included. In a batch it counts only the request's own share of the work.
            timeout_ms: Option<u64>, placeholder("MILLISECONDS");
        }
        Constraints {
            /// Adds the constraint's JSON Schema to the last user message, so that the model can
            /// read it. It makes small models worse.
            schema_in_prompt: bool, details("Refused without a schema, and together with `raw`.");
            /// How to read a date such as `03/04/2025`. Without it, the answer's earlier dates
            /// decide, and failing those the day comes first, with a warning.
            date_order: Option<DateOrder>, placeholder("ORDER");
            /// Masks exactly the constraint's own language. No value is converted, no choices are
            /// added to the prompt, and an object may have properties that its schema does not
            /// list.
            exact_mask: bool;
            /// With a `choice` constraint: scores each choice whole, answers with the likeliest,
            /// and reports each one's probability.
            choice_probabilities: bool;
        }
        Tools {
            /// A list of the functions that the model may call, each with a name, a description and
            /// the JSON Schema of its parameters.
            tools: Option<Tools>, reads_file, details("See [Tools and reasoning](tools.md).");
            /// `auto` lets the model decide, `required` makes it call a tool, `none` hides the
            /// tools from it, and a tool's name makes it call that one, once.
            tool_choice: Option<String>, unset("`auto`"), placeholder("CHOICE");
            /// Whether an answer may have several calls.
            parallel_tool_calls: Option<bool> = true;
            /// The most tokens of a thinking model's reasoning, after which it must answer. 0 turns
            /// reasoning off. They count towards `max_new_tokens`.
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
