using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using System.Text.Json;
using System.Text.Json.Serialization.Metadata;
using Ocelli.Interop;

namespace Ocelli;

public sealed partial class Model
{
    /// <summary>Reads the values of a JSON Schema from a document, with one question for each field.</summary>
    /// <param name="messages">The last has the pictures, PDF pages, clip or text, and may have an instruction.</param>
    /// <param name="options">Their constraint is the schema.</param>
    /// <param name="cancellationToken">Ends the request.</param>
    /// <exception cref="OcelliException">The request was refused, or failed.</exception>
    /// <exception cref="OperationCanceledException">The token ended the request.</exception>
    public Extraction Extract(IEnumerable<Message> messages, GenerationOptions options, CancellationToken cancellationToken = default) =>
        new(RunExtraction(new(messages, options), cancellationToken));

    /// <inheritdoc cref="Extract(IEnumerable{Message}, GenerationOptions, CancellationToken)"/>
    public async Task<Extraction> ExtractAsync(
        IEnumerable<Message> messages, GenerationOptions options, CancellationToken cancellationToken = default) =>
        new(await RunExtractionAsync(new(messages, options), cancellationToken).ConfigureAwait(false));

    /// <summary>
    /// Reads a <typeparamref name="T"/> from a document, with one question for each field. The last message has the pictures,
    /// PDF pages, clip or text, and may have an instruction. The type's schema replaces any other constraint, and the questions
    /// come from its names and descriptions.
    /// </summary>
    /// <exception cref="OcelliException">The request was refused, or failed.</exception>
    /// <exception cref="OperationCanceledException">The token ended the request.</exception>
    [RequiresUnreferencedCode(Reflected.Warning)]
    [RequiresDynamicCode(Reflected.Warning)]
    [OverloadResolutionPriority(1)] // So that `new() { ... }` means the options.
    public Extraction<T> Extract<T>(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default)
        where T : notnull => Extract(messages, Reflected.Contract<T>(), options, cancellationToken);

    /// <inheritdoc cref="Extract{T}(IEnumerable{Message}, GenerationOptions, CancellationToken)"/>
    public Extraction<T> Extract<T>(
        IEnumerable<Message> messages, JsonTypeInfo<T> typeInfo,
        GenerationOptions? options = null, CancellationToken cancellationToken = default)
        where T : notnull => new(RunExtraction(new(messages, options, Constraint.For(typeInfo)), cancellationToken), typeInfo);

    /// <inheritdoc cref="Extract{T}(IEnumerable{Message}, GenerationOptions, CancellationToken)"/>
    [RequiresUnreferencedCode(Reflected.Warning)]
    [RequiresDynamicCode(Reflected.Warning)]
    [OverloadResolutionPriority(1)] // So that `new() { ... }` means the options.
    public Task<Extraction<T>> ExtractAsync<T>(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default)
        where T : notnull => ExtractAsync(messages, Reflected.Contract<T>(), options, cancellationToken);

    /// <inheritdoc cref="Extract{T}(IEnumerable{Message}, GenerationOptions, CancellationToken)"/>
    public async Task<Extraction<T>> ExtractAsync<T>(
        IEnumerable<Message> messages, JsonTypeInfo<T> typeInfo,
        GenerationOptions? options = null, CancellationToken cancellationToken = default)
        where T : notnull =>
        new(await RunExtractionAsync(new(messages, options, Constraint.For(typeInfo)), cancellationToken).ConfigureAwait(false), typeInfo);

    private Task<JsonElement> RunExtractionAsync(Request request, CancellationToken token) =>
        Background.Run(() => RunExtraction(request, token));

    private JsonElement RunExtraction(Request request, CancellationToken token)
    {
        using (request)
        {
            token.ThrowIfCancellationRequested();
            using var registration = request.Cancel.Follow(token);
            Native.ocelli_model_extract(handle, request.Messages, request.Options, out var extraction).CheckCancellable(token);
            using (extraction)
            {
                Native.ocelli_extraction_json(extraction, out nint json, out nuint length).Check();
                return Utf8.ReadJson(json, length);
            }
        }
    }
}
