using System.Text.Json.Nodes;
using System.Text.Json.Serialization;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>A request's options. One that is null has the model's default, or else the library's.</summary>
public sealed record GenerationOptions
{
    /// <summary>The names that the library takes for a request.</summary>
    public static IReadOnlyList<string> Names => Settings.Names("generation");

    /// <summary>The most tokens in the answer.</summary>
    public int? MaxNewTokens { get; init; }

    /// <summary>The most tokens in the prompt and the answer together.</summary>
    public int? MaxLength { get; init; }

    /// <summary>No stop token is chosen before the answer has this many tokens.</summary>
    public int? MinNewTokens { get; init; }

    /// <summary>Ids that end the answer, beside the model's own.</summary>
    public IReadOnlyList<int>? StopTokenIds { get; init; }

    /// <summary>Drops the model's own stop tokens.</summary>
    public bool? IgnoreEos { get; init; }

    /// <summary>The answer ends before the first of these. Refused together with a constraint.</summary>
    public IReadOnlyList<string>? StopStrings { get; init; }

    /// <summary>Keeps that stop string in the text.</summary>
    public bool? IncludeStopString { get; init; }

    /// <summary>Samples rather than taking the likeliest token. Setting a temperature or a filter turns it on.</summary>
    public bool? DoSample { get; init; }

    /// <summary>Divides the logits. 0 is greedy.</summary>
    public double? Temperature { get; init; }

    /// <summary>Keeps this many of the likeliest tokens. 0 keeps all.</summary>
    public int? TopK { get; init; }

    /// <summary>Keeps the fewest likeliest tokens that together have this probability.</summary>
    public double? TopP { get; init; }

    /// <summary>Drops tokens with less than this share of the likeliest one's probability.</summary>
    public double? MinP { get; init; }

    /// <summary>From 0. The same seed and logits give the same tokens.</summary>
    public long? Seed { get; init; }

    /// <summary>Added to those tokens' logits.</summary>
    public IReadOnlyDictionary<int, double>? LogitBias { get; init; }

    /// <summary>Above 1, discourages the tokens of the prompt and the answer.</summary>
    public double? RepetitionPenalty { get; init; }

    /// <summary>Taken from the logit of each token that is in the answer; -2 to 2.</summary>
    public double? PresencePenalty { get; init; }

    /// <summary>The same, once for each time that the token is in the answer.</summary>
    public double? FrequencyPenalty { get; init; }

    /// <summary>Bans a token that would repeat a run of this many tokens. 0 is off.</summary>
    public int? NoRepeatNgramSize { get; init; }

    /// <summary>Above 1, keeps this many answers going and returns the best.</summary>
    public int? NumBeams { get; init; }

    /// <summary>Higher favours longer beams; -10 to 10.</summary>
    public double? LengthPenalty { get; init; }

    /// <summary>How many beams <see cref="Answer.Sequences"/> reports.</summary>
    public int? NumReturnSequences { get; init; }

    /// <summary>Reports each token's log-probability, and this many of the likeliest tokens at its place.</summary>
    public int? Logprobs { get; init; }

    /// <summary>The text starts with the prompt. Refused together with a constraint.</summary>
    public bool? Echo { get; init; }

    /// <summary>
    /// Leaves every special token out of the text, or none. Unset, only those that conversations are made of are left
    /// out, so that tags and boxes stay.
    /// </summary>
    public bool? SkipSpecialTokens { get; init; }

    /// <summary>When false, every step computes the whole sequence again.</summary>
    public bool? UseCache { get; init; }

    /// <summary>Applies no chat template: the messages' texts are the whole prompt.</summary>
    public bool? Raw { get; init; }

    /// <summary>Leaves out the oldest turns, rather than fail on a full context.</summary>
    public bool? DropOldestTurns { get; init; }

    /// <summary>Fails the request after this long, with <see cref="ErrorCode.DeadlineExceeded"/>.</summary>
    [JsonIgnore]
    public TimeSpan? Timeout { get; init; }

    /// <summary>The most tokens that one picture may cost. Fewer is faster, and shows less detail.</summary>
    public int? MaxImageTokens { get; init; }

    /// <summary>For models that slice pictures: the most slices beside the overview.</summary>
    public int? MaxSliceNums { get; init; }

    /// <summary>For models that number their pictures: whether to.</summary>
    public bool? UseImageId { get; init; }

    /// <summary>A form that the whole answer must have.</summary>
    [JsonIgnore]
    public Constraint? Constraint { get; init; }

    /// <summary>Adds the constraint's schema to the last user message. It makes small models worse.</summary>
    public bool? SchemaInPrompt { get; init; }

    /// <summary>Masks exactly the constraint's own language, and converts no value from how it is printed.</summary>
    public bool? ExactMask { get; init; }

    /// <summary>Without it, the answer's earlier dates decide, and failing those the day comes first, with a warning.</summary>
    public DateOrder? DateOrder { get; init; }

    /// <summary>Options by their names in the library, which go over the properties.</summary>
    [JsonIgnore]
    public IReadOnlyDictionary<string, JsonNode?>? ByName { get; init; }
}

/// <summary>How to read a date such as 03/04/2025.</summary>
public enum DateOrder
{
    /// <summary>Day, month, year: 3 April.</summary>
    [JsonStringEnumMemberName("dmy")]
    DayFirst = 1,

    /// <summary>Month, day, year: 4 March.</summary>
    [JsonStringEnumMemberName("mdy")]
    MonthFirst = 2,
}
