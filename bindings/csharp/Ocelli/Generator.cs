using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using System.Text.Json.Serialization.Metadata;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>What can be asked: a <see cref="Model"/>, a <see cref="Session"/> or its <see cref="Session.Continuation"/>.</summary>
/// <remarks>Each method copies its messages and options before it returns, so their pictures may then be disposed of.</remarks>
public abstract class Generator
{
    private protected Generator()
    {
    }

    /// <summary>Gives the assistant's whole answer to the messages.</summary>
    /// <exception cref="OcelliException">The request was refused, or failed.</exception>
    /// <exception cref="OperationCanceledException">The token ended the request.</exception>
    public Answer Generate(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default) =>
        Run(new(messages, options), cancellationToken);

    /// <inheritdoc cref="Generate"/>
    public async Task<Answer> GenerateAsync(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default) =>
        await RunAsync(new(messages, options), cancellationToken).ConfigureAwait(false);

    /// <summary>Has the model fill in a <typeparamref name="T"/>, whose schema replaces any constraint of the options or of a JSON request.</summary>
    /// <exception cref="OcelliException">
    /// The request was refused, or failed. <see cref="ErrorCode.IncompleteAnswer"/> means that the token limit cut it
    /// short; <see cref="OcelliException.Answer"/> has the text.
    /// </exception>
    /// <exception cref="OperationCanceledException">The token ended the request.</exception>
    [RequiresUnreferencedCode(Reflected.Warning)]
    [RequiresDynamicCode(Reflected.Warning)]
    [OverloadResolutionPriority(1)] // So that `new() { ... }` means the options.
    public T Generate<T>(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default)
        where T : notnull => Generate(messages, Reflected.Contract<T>(), options, cancellationToken);

    /// <inheritdoc cref="Generate{T}(IEnumerable{Message}, GenerationOptions, CancellationToken)"/>
    public T Generate<T>(
        IEnumerable<Message> messages, JsonTypeInfo<T> typeInfo,
        GenerationOptions? options = null, CancellationToken cancellationToken = default)
        where T : notnull => Run(new(messages, options, Constraint.For(typeInfo)), cancellationToken).Deserialize(typeInfo);

    /// <inheritdoc cref="Generate{T}(IEnumerable{Message}, GenerationOptions, CancellationToken)"/>
    [RequiresUnreferencedCode(Reflected.Warning)]
    [RequiresDynamicCode(Reflected.Warning)]
    [OverloadResolutionPriority(1)] // So that `new() { ... }` means the options.
    public Task<T> GenerateAsync<T>(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default)
        where T : notnull => GenerateAsync(messages, Reflected.Contract<T>(), options, cancellationToken);

    /// <inheritdoc cref="Generate{T}(IEnumerable{Message}, GenerationOptions, CancellationToken)"/>
    public async Task<T> GenerateAsync<T>(
        IEnumerable<Message> messages, JsonTypeInfo<T> typeInfo,
        GenerationOptions? options = null, CancellationToken cancellationToken = default)
        where T : notnull
    {
        var answer = await RunAsync(new(messages, options, Constraint.For(typeInfo)), cancellationToken).ConfigureAwait(false);
        return answer.Deserialize(typeInfo);
    }

    /// <summary>Gives the answer piece by piece. The request starts when the stream is enumerated.</summary>
    public AnswerStream StreamAsync(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default) =>
        new(this, new(messages, options), cancellationToken);

    /// <summary>As <see cref="StreamAsync"/>, but also gives the reasoning and the calls as they come.</summary>
    public DeltaStream StreamDeltasAsync(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default) =>
        new(this, new(messages, options), cancellationToken);

    internal Generation Start(Request request, CancellationToken token)
    {
        token.ThrowIfCancellationRequested();
        Start(request, out var generation).CheckCancellable(token);
        return new(generation);
    }

    private protected abstract ErrorHandle Start(Request request, out GenerationHandle generation);

    private Task<Answer> RunAsync(Request request, CancellationToken token) => Background.Run(() => Run(request, token));

    private Answer Run(Request request, CancellationToken token)
    {
        using (request)
        {
            using var registration = request.Cancel.Follow(token);
            using var generation = Start(request, token);
            var answer = generation.Finish();
            return answer.FinishReason == FinishReason.Cancelled ? throw new OperationCanceledException(token) : answer;
        }
    }
}
