package ocelli

import "time"

// WithMaxNewTokens limits the tokens in the answer. The default is the rest of the context.
func WithMaxNewTokens(n int) Option { return option("max_new_tokens", n) }

// WithMaxLength limits the tokens in the prompt and the answer together.
func WithMaxLength(n int) Option { return option("max_length", n) }

// WithMinNewTokens bans stop tokens until the answer has n tokens.
func WithMinNewTokens(n int) Option { return option("min_new_tokens", n) }

// WithStopTokenIDs adds tokens that end the answer, beside the model's own.
func WithStopTokenIDs(ids ...uint32) Option { return option("stop_token_ids", list(ids)) }

// WithIgnoreEOS drops the model's own stop tokens.
func WithIgnoreEOS(on bool) Option { return option("ignore_eos", on) }

// WithStopStrings ends the answer before the first of these texts. It is refused together with a
// constraint.
func WithStopStrings(texts ...string) Option { return option("stop_strings", list(texts)) }

// WithIncludeStopString keeps the stop string in the text.
func WithIncludeStopString(on bool) Option { return option("include_stop_string", on) }

// WithDoSample samples rather than taking the likeliest token. A temperature, top-k, top-p or min-p
// turns it on too.
func WithDoSample(on bool) Option { return option("do_sample", on) }

// WithTemperature divides the logits. 0 is greedy.
func WithTemperature(t float64) Option { return option("temperature", t) }

// WithTopK keeps the k likeliest tokens. 0 keeps all; the default is 50.
func WithTopK(k int) Option { return option("top_k", k) }

// WithTopP keeps the fewest likeliest tokens that together have this probability.
func WithTopP(p float64) Option { return option("top_p", p) }

// WithMinP drops tokens with less than this share of the likeliest one's probability.
func WithMinP(p float64) Option { return option("min_p", p) }

// WithSeed makes the same logits give the same tokens.
func WithSeed(seed uint64) Option { return option("seed", seed) }

// WithLogitBias adds to the logits of tokens, by id. Each bias must be finite.
func WithLogitBias(bias map[uint32]float64) Option { return option("logit_bias", table(bias)) }

// WithRepetitionPenalty above 1 weighs against tokens that are in the prompt or the answer.
func WithRepetitionPenalty(penalty float64) Option {
	return option("repetition_penalty", penalty)
}

// WithPresencePenalty is taken from the logit of each token that is in the answer.
func WithPresencePenalty(penalty float64) Option { return option("presence_penalty", penalty) }

// WithFrequencyPenalty is taken from a token's logit once for each time that it is in the answer.
func WithFrequencyPenalty(penalty float64) Option { return option("frequency_penalty", penalty) }

// WithNoRepeatNgramSize bans a token that would repeat a run of n tokens. 0 is off.
func WithNoRepeatNgramSize(n int) Option { return option("no_repeat_ngram_size", n) }

// WithNumBeams above 1 searches with n beams. The text then arrives as one piece.
func WithNumBeams(n int) Option { return option("num_beams", n) }

// WithLengthPenalty divides a beam's log-probability by its length to this power.
func WithLengthPenalty(power float64) Option { return option("length_penalty", power) }

// WithNumReturnSequences sets how many beams are in [Result.Sequences].
func WithNumReturnSequences(n int) Option { return option("num_return_sequences", n) }

// WithLogprobs fills [Result.Logprobs], with this many of the likeliest tokens at each place.
func WithLogprobs(top int) Option { return option("logprobs", top) }

// WithEcho starts the text with the prompt. It is refused together with a constraint.
func WithEcho(on bool) Option { return option("echo", on) }

// WithSkipSpecialTokens leaves every special token out of the text, or none. Without it, only those
// that conversations are made of are left out, so that tags and boxes stay.
func WithSkipSpecialTokens(on bool) Option { return option("skip_special_tokens", on) }

// WithUseCache turned off computes the whole sequence again at every step.
func WithUseCache(on bool) Option { return option("use_cache", on) }

// WithRaw applies no chat template: the messages' texts are the whole prompt.
func WithRaw(on bool) Option { return option("raw", on) }

// WithDropOldestTurns leaves out the oldest turns, rather than fail on a full context.
// [Result.DroppedMessages] says how many messages went.
func WithDropOldestTurns(on bool) Option { return option("drop_oldest_turns", on) }

// WithTimeout fails the request with [ErrDeadlineExceeded] after this long, rounded up to a
// millisecond. Unlike a context's deadline, it can differ between the requests of a batch.
func WithTimeout(limit time.Duration) Option { return option("timeout_ms", milliseconds(limit)) }

// WithMaxImageTokens limits the tokens that one picture costs. Fewer is faster, and shows less
// detail.
func WithMaxImageTokens(n int) Option { return option("max_image_tokens", n) }

// WithMaxSliceNums limits the slices beside the overview. Models that do not slice refuse it.
func WithMaxSliceNums(n int) Option { return option("max_slice_nums", n) }

// WithUseImageID sets whether pictures are numbered. Models that never number them refuse it.
func WithUseImageID(on bool) Option { return option("use_image_id", on) }

// WithJSONSchema constrains the answer to JSON that fits a schema. A request has one constraint at
// most, and a later one replaces it.
func WithJSONSchema(schema string) Option { return option("json_schema", schema) }

// WithJSONObject constrains the answer to any JSON object.
func WithJSONObject() Option { return option("json_object", true) }

// WithRegex constrains the whole answer to match a pattern, in the syntax of Rust's regex crate.
func WithRegex(pattern string) Option { return option("regex", pattern) }

// WithChoice constrains the answer to exactly one of these texts.
func WithChoice(texts ...string) Option { return option("choice", list(texts)) }

// WithGrammar constrains the answer to text that a Lark grammar derives.
func WithGrammar(grammar string) Option { return option("grammar", grammar) }

// WithSchemaInPrompt adds the JSON Schema to the last user message. It makes small models worse.
func WithSchemaInPrompt(on bool) Option { return option("schema_in_prompt", on) }

// WithExactMask masks exactly the constraint's own language: no value is converted from how it is
// printed, and an object may have properties that its schema does not list.
func WithExactMask(on bool) Option { return option("exact_mask", on) }

// A DateOrder says how to read a date such as 03/04/2025.
type DateOrder string

const (
	DayFirst   DateOrder = "dmy" // 3 April.
	MonthFirst DateOrder = "mdy" // 4 March.
)

// WithDateOrder settles dates that could be read both ways. Without it, the answer's earlier dates
// decide, and failing those the day comes first, with a [Warning].
func WithDateOrder(order DateOrder) Option { return option("date_order", string(order)) }

func milliseconds(limit time.Duration) int64 {
	whole := max(limit, 0).Milliseconds()
	if limit%time.Millisecond > 0 {
		whole++
	}
	return whole
}
