using System.Diagnostics.CodeAnalysis;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>
/// An answer in pieces of whole characters, to be enumerated once. The model runs only while a piece is awaited,
/// and never on the caller's thread. Leaving the loop ends the request.
/// </summary>
[SuppressMessage("Naming", "CA1711", Justification = "It is an asynchronous stream.")]
public sealed class AnswerStream : IAsyncEnumerable<string>
{
    private readonly Pulled<string> pieces;

    internal AnswerStream(Generator generator, Request request, CancellationToken token) =>
        pieces = new(generator, request, generation => generation.Next(), token);

    /// <summary>The answer, once the loop is over; as far as it got, if the loop was left, was cancelled or failed.</summary>
    /// <exception cref="InvalidOperationException">The loop is not over, or the request never started.</exception>
    public Answer Answer => pieces.Answer;

    /// <inheritdoc/>
    public IAsyncEnumerator<string> GetAsyncEnumerator(CancellationToken cancellationToken = default) => pieces.Take(cancellationToken);
}

/// <summary>As an <see cref="AnswerStream"/>, but with the reasoning and the calls too.</summary>
[SuppressMessage("Naming", "CA1711", Justification = "It is an asynchronous stream.")]
public sealed class DeltaStream : IAsyncEnumerable<AnswerDelta>
{
    private readonly Pulled<AnswerDelta> deltas;

    internal DeltaStream(Generator generator, Request request, CancellationToken token) =>
        deltas = new(generator, request, generation => generation.NextDelta(), token);

    /// <inheritdoc cref="AnswerStream.Answer"/>
    public Answer Answer => deltas.Answer;

    /// <inheritdoc/>
    public IAsyncEnumerator<AnswerDelta> GetAsyncEnumerator(CancellationToken cancellationToken = default) => deltas.Take(cancellationToken);
}

/// <summary>What an answer has gained: reasoning, then text, then calls. Any of them may be empty.</summary>
public sealed class AnswerDelta
{
    internal AnswerDelta(string reasoning, string text, IReadOnlyList<ToolCall> toolCalls) =>
        (Reasoning, Text, ToolCalls) = (reasoning, text, toolCalls);

    /// <summary>More of the reasoning, in whole characters.</summary>
    public string Reasoning { get; }

    /// <summary>More of the text, in whole characters.</summary>
    public string Text { get; }

    /// <summary>The calls that have become whole.</summary>
    public IReadOnlyList<ToolCall> ToolCalls { get; }
}
