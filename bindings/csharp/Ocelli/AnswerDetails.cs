using System.Text.Json;

namespace Ocelli;

/// <summary>Token counts.</summary>
public sealed record Usage
{
    internal Usage(JsonElement json)
    {
        PromptTokens = json.GetProperty("prompt_tokens").GetInt32();
        CachedTokens = json.GetProperty("cached_tokens").GetInt32();
        CompletionTokens = json.GetProperty("completion_tokens").GetInt32();
        ReasoningTokens = json.Optional("reasoning_tokens")?.GetInt32() ?? 0;
    }

    /// <summary>In the whole prompt, pictures included.</summary>
    public int PromptTokens { get; }

    /// <summary>Of those, how many the session already held.</summary>
    public int CachedTokens { get; }

    /// <summary>In the answer, without the stop token.</summary>
    public int CompletionTokens { get; }

    /// <summary>Of those, how many are reasoning.</summary>
    public int ReasoningTokens { get; }
}

/// <summary>Where a request's time went.</summary>
public sealed record Timings
{
    internal Timings(JsonElement json)
    {
        TimeSpan Read(string name) => TimeSpan.FromMilliseconds(json.GetProperty(name).GetDouble());
        (Load, Vision, Prefill) = (Read("load_ms"), Read("vision_ms"), Read("prefill_ms"));
        (FirstToken, Decode) = (Read("first_token_ms"), Read("decode_ms"));
    }

    /// <summary>Loading the model, with any download and preparing.</summary>
    public TimeSpan Load { get; }

    /// <summary>Decoding, cutting and encoding the pictures.</summary>
    public TimeSpan Vision { get; }

    /// <summary>The decoder's pass over the prompt.</summary>
    public TimeSpan Prefill { get; }

    /// <summary>From the request to the first token.</summary>
    public TimeSpan FirstToken { get; }

    /// <summary>From the first token to the last.</summary>
    public TimeSpan Decode { get; }
}

/// <summary>How likely the model itself found a token of its answer: before penalties, filters and constraints.</summary>
public sealed class TokenLogprobs
{
    internal TokenLogprobs(JsonElement json)
    {
        // JSON has no infinity, so an impossible token has null.
        static (int, double) Read(JsonElement token) =>
            (token.GetProperty("id").GetInt32(), token.Optional("logprob")?.GetDouble() ?? double.NegativeInfinity);
        (Id, Logprob) = Read(json);
        Top = json.List("top", Read);
        var range = json.GetProperty("byte_range");
        Utf8Range = range.GetProperty("start").GetInt32()..range.GetProperty("end").GetInt32();
    }

    /// <summary>The token.</summary>
    public int Id { get; }

    /// <summary>Its natural log-probability.</summary>
    public double Logprob { get; }

    /// <summary>The likeliest tokens at its place, likeliest first.</summary>
    public IReadOnlyList<(int Id, double Logprob)> Top { get; }

    /// <summary>Its place in the UTF-8 bytes of the text. It may start or end inside a character.</summary>
    public Range Utf8Range { get; }
}

/// <summary>How likely the model finds each text of <see cref="Constraint.Choice"/> as its whole answer.</summary>
public sealed class ChoiceScores
{
    internal ChoiceScores(JsonElement json)
    {
        Index = json.GetProperty("index").GetInt32();
        Probabilities = json.List("probabilities", probability => probability.GetDouble());
    }

    /// <summary>The likeliest choice's place in the list, from 0.</summary>
    public int Index { get; }

    /// <summary>One for each choice, in their order. They sum to 1.</summary>
    public IReadOnlyList<double> Probabilities { get; }
}

/// <summary>Something in a request or its answer that was ambiguous, changed or left out.</summary>
public sealed record AnswerWarning
{
    /// <summary>The code for a date that has another reading.</summary>
    public const string AmbiguousDate = "ambiguous_date";

    /// <summary>The code for a number that has another reading.</summary>
    public const string AmbiguousNumber = "ambiguous_number";

    /// <summary>The code for where the model wanted a number that the schema bars.</summary>
    public const string OutOfRange = "out_of_range";

    /// <summary>The code for a value that cannot hold all that the model wanted.</summary>
    public const string ValueCut = "value_cut";

    /// <summary>The code for a value in which a part that the model left out was filled in.</summary>
    public const string ValueIncomplete = "value_incomplete";

    /// <summary>The code for an item that a set had already, and that was left out.</summary>
    public const string RepeatedItem = "repeated_item";

    /// <summary>The code for an extracted list that had not ended at its token limit.</summary>
    public const string ListCut = "list_cut";

    /// <summary>The code for an extracted field that was left out, or is only a guess.</summary>
    public const string UnreadableValue = "unreadable_value";

    /// <summary>The code for old turns that were left out to fit the context.</summary>
    public const string DroppedTurns = "dropped_turns";

    /// <summary>The code for a message's text that the chat template left out.</summary>
    public const string DroppedText = "dropped_text";

    /// <summary>The code for an animation of which only the first frame was shown.</summary>
    public const string DroppedFrames = "dropped_frames";

    /// <summary>The code for characters that the tokenizer cannot spell.</summary>
    public const string UnspellableText = "unspellable_text";

    /// <summary>The code for a field of JSON messages that was not understood.</summary>
    public const string IgnoredField = "ignored_field";

    /// <summary>The code for a clip in JSON messages whose frames have no times.</summary>
    public const string AssumedFrameRate = "assumed_frame_rate";

    /// <summary>The code for a setting of the model's generation_config.json that was not used.</summary>
    public const string IgnoredSetting = "ignored_setting";

    /// <summary>The code for reasoning that its budget or the token limit ended.</summary>
    public const string ReasoningCut = "reasoning_cut";

    /// <summary>The code for a call that the token limit cut, and that was left out.</summary>
    public const string ToolCallCut = "tool_call_cut";

    internal AnswerWarning(JsonElement json)
    {
        Code = json.GetProperty("code").GetString()!;
        Message = json.GetProperty("message").GetString()!;
        Path = json.Optional("path")?.GetString();
    }

    /// <summary>For programs to act on: one of this type's constants, or a code that a later release added.</summary>
    public string Code { get; }

    /// <summary>For people.</summary>
    public string Message { get; }

    /// <summary>A JSON Pointer to the value: empty for the whole answer, and null if that is not JSON or the warning is about the request.</summary>
    public string? Path { get; }

    /// <summary>The message, after any path.</summary>
    public override string ToString() => string.IsNullOrEmpty(Path) ? Message : $"{Path}: {Message}";
}

internal static class JsonFields
{
    public static JsonElement? Optional(this JsonElement json, string name) =>
        json.TryGetProperty(name, out var value) && value.ValueKind != JsonValueKind.Null ? value : null;

    public static IReadOnlyList<T> List<T>(this JsonElement json, string name, Func<JsonElement, T> read) =>
        json.Optional(name) is { } list ? [.. list.EnumerateArray().Select(read)] : [];

    public static IReadOnlyDictionary<string, T> Map<T>(this JsonElement json, string name, Func<JsonElement, T> read)
    {
        OrderedDictionary<string, T> all = [];
        if (json.Optional(name) is { } members)
        {
            foreach (var member in members.EnumerateObject())
            {
                all[member.Name] = read(member.Value);
            }
        }
        return all.AsReadOnly<string, T>();
    }
}
