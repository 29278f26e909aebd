using System.Diagnostics.CodeAnalysis;
using System.Text.Json;
using System.Text.Json.Serialization.Metadata;

namespace Ocelli;

/// <summary>What a request gave. It is immutable, and holds nothing of the library's.</summary>
public sealed class Answer
{
    // A beam has neither counts nor times of its own, and takes those of its search.
    internal Answer(JsonElement json, Answer? search = null)
    {
        Text = json.GetProperty("text").GetString()!;
        Reasoning = json.Optional("reasoning")?.GetString() ?? "";
        ToolCalls = json.List("tool_calls", ToolCall.Read);
        TokenIds = json.List("token_ids", id => id.GetInt32());
        FinishReason = json.Optional("finish_reason")?.GetString() switch
        {
            "stop" => FinishReason.Stop,
            "length" => FinishReason.Length,
            "cancelled" => FinishReason.Cancelled,
            _ => FinishReason.None,
        };
        StopTokenId = json.Optional("stop_token_id")?.GetInt32();
        Logprobs = json.List("logprobs", token => new TokenLogprobs(token));
        Warnings = json.List("warnings", warning => new AnswerWarning(warning));
        DroppedMessages = search?.DroppedMessages ?? json.Optional("dropped_messages")?.GetInt32() ?? 0;
        Score = json.Optional("score")?.GetDouble();
        Choice = json.Optional("choice") is { } scores ? new(scores) : null;
        Usage = search?.Usage ?? new(json.GetProperty("usage"));
        Timings = search?.Timings ?? new(json.GetProperty("timings"));
        Sequences = json.List("sequences", beam => new Answer(beam, this));
    }

    /// <summary>The text, with any values converted. It may start with a space.</summary>
    public string Text { get; }

    /// <summary>What a thinking model wrote before its answer; otherwise empty.</summary>
    public string Reasoning { get; }

    /// <summary>The calls that the model wants made. <see cref="FinishReason"/> is <c>Stop</c> after them too.</summary>
    public IReadOnlyList<ToolCall> ToolCalls { get; }

    /// <summary>The tokens that the model wrote, without the stop token.</summary>
    public IReadOnlyList<int> TokenIds { get; }

    /// <summary>Why it ended.</summary>
    public FinishReason FinishReason { get; }

    /// <summary>The stop token that ended it, if one did.</summary>
    public int? StopTokenId { get; }

    /// <summary>One entry for each token, if <see cref="GenerationOptions.Logprobs"/> was set; otherwise none.</summary>
    public IReadOnlyList<TokenLogprobs> Logprobs { get; }

    /// <summary>What was ambiguous, changed or left out, in the request or in the answer.</summary>
    public IReadOnlyList<AnswerWarning> Warnings { get; }

    /// <summary>How many messages after the system messages <see cref="GenerationOptions.DropOldestTurns"/> left out.</summary>
    public int DroppedMessages { get; }

    /// <summary>After a beam search, the best beams, best first; otherwise none.</summary>
    public IReadOnlyList<Answer> Sequences { get; }

    /// <summary>For one of <see cref="Sequences"/>, what the search ranked it by.</summary>
    public double? Score { get; }

    /// <summary>How the choices scored, if <see cref="GenerationOptions.ChoiceProbabilities"/> was set.</summary>
    public ChoiceScores? Choice { get; }

    /// <summary>The request's token counts.</summary>
    public Usage Usage { get; }

    /// <summary>Where the request's time went.</summary>
    public Timings Timings { get; }

    /// <summary>Reads an answer that had <see cref="Constraint.For{T}()"/>.</summary>
    /// <inheritdoc cref="Deserialize{T}(JsonTypeInfo{T})" path="/exception"/>
    [RequiresUnreferencedCode(Reflected.Warning)]
    [RequiresDynamicCode(Reflected.Warning)]
    public T Deserialize<T>()
        where T : notnull => Deserialize(Reflected.Contract<T>());

    /// <summary>Reads an answer that had <see cref="Constraint.For{T}(JsonTypeInfo{T})"/>.</summary>
    /// <remarks>
    /// A time without a zone becomes a <see cref="DateTime"/> of unspecified kind, or a <see cref="DateTimeOffset"/> in
    /// UTC. A <see cref="TimeOnly"/> is the clock's reading, without any zone.
    /// </remarks>
    /// <exception cref="OcelliException">
    /// <see cref="ErrorCode.IncompleteAnswer"/> or <see cref="ErrorCode.UnreadableAnswer"/>, with this answer in it.
    /// </exception>
    public T Deserialize<T>(JsonTypeInfo<T> typeInfo)
        where T : notnull
    {
        ArgumentNullException.ThrowIfNull(typeInfo);

        // Parsing would not tell: 13 is a number, also where the model was about to write 13.8.
        if (FinishReason != FinishReason.Stop)
        {
            string remedy = FinishReason == FinishReason.Length ? "; raise MaxNewTokens, or bound the type's texts and lists" : "";
            throw new OcelliException(ErrorCode.IncompleteAnswer, $"the answer was cut short after {TokenIds.Count} tokens{remedy}")
            {
                Answer = this,
            };
        }
        try
        {
            return JsonSerializer.Deserialize(Text, Times.Reading(typeInfo)) ?? throw new JsonException("It is null.");
        }
        catch (JsonException cause)
        {
            throw new OcelliException(ErrorCode.UnreadableAnswer, $"the answer is not a {typeof(T).Name}: {cause.Message}", cause)
            {
                Answer = this,
            };
        }
    }

    /// <summary>The answer as the assistant's turn in the next request, with its reasoning and calls.</summary>
    public Message ToMessage() =>
        new(Role.Assistant, Text.StartsWith(' ') ? Text[1..] : Text) { Reasoning = Reasoning, ToolCalls = ToolCalls };

    /// <summary>The text.</summary>
    public override string ToString() => Text;
}

/// <summary>Why an answer ended. Later releases may add reasons.</summary>
public enum FinishReason
{
    /// <summary>It failed, or its stream was left early.</summary>
    None = 0,

    /// <summary>At a stop token, a stop string or the end of the constraint. It fits its constraint.</summary>
    Stop = 1,

    /// <summary>At the token limit, or with the context full.</summary>
    Length = 2,

    /// <summary>The request was cancelled.</summary>
    Cancelled = 3,
}
