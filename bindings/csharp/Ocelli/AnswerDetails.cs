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
    }

    /// <summary>In the whole prompt, pictures included.</summary>
    public int PromptTokens { get; }

    /// <summary>Of those, how many the session already held.</summary>
    public int CachedTokens { get; }

    /// <summary>In the answer, without the stop token.</summary>
    public int CompletionTokens { get; }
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

internal static class JsonFields
{
    public static JsonElement? Optional(this JsonElement json, string name) =>
        json.TryGetProperty(name, out var value) && value.ValueKind != JsonValueKind.Null ? value : null;

    public static IReadOnlyList<T> List<T>(this JsonElement json, string name, Func<JsonElement, T> read) =>
        json.Optional(name) is { } list ? [.. list.EnumerateArray().Select(read)] : [];
}
