using System.Text.Json;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>A loaded model. Any number of threads may use it at once; each request gets a session of its own.</summary>
public sealed partial class Model : Generator, IDisposable
{
    private readonly ModelHandle handle;

    private Model(ModelHandle handle)
    {
        this.handle = handle;
        Native.ocelli_model_info(handle, out nint json, out nuint length).Check();
        Info = Utf8.ReadJson(json, length);
        GC.KeepAlive(handle);
    }

    /// <summary>The model's family, context length and stop tokens, and the engine and device that run each stage.</summary>
    public JsonElement Info { get; }

    /// <summary>Loads a model. The first load of a hub model downloads it.</summary>
    /// <param name="name">A folder, a GGUF file or a hub name.</param>
    /// <param name="options">The engine, the device and the like.</param>
    /// <param name="progress">Told of downloads and of graphs being written, on another thread. If it throws, so does the call.</param>
    /// <param name="cancellationToken">Ends a download, or the writing of graphs.</param>
    public static Model Load(
        string name, LoadOptions? options = null,
        IProgress<LoadProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        byte[] text = Utf8.Bytes(name);
        using var settings = new Settings(options);
        ModelHandle? model = null;
        try
        {
            ProgressRelay.Run(
                settings, progress, () => Native.ocelli_model_load(text, (nuint)text.Length, settings.Options, out model), cancellationToken);
            return new(model!);
        }
        catch
        {
            // The load itself may have got through before its progress threw.
            model?.Dispose();
            throw;
        }
    }

    /// <inheritdoc cref="Load"/>
    public static async Task<Model> LoadAsync(
        string name, LoadOptions? options = null,
        IProgress<LoadProgress>? progress = null, CancellationToken cancellationToken = default) =>
        await Background.Run(() => Load(name, options, progress, cancellationToken)).ConfigureAwait(false);

    /// <summary>
    /// The report of <c>ocelli inspect --json</c>: what a model is, and what it would be fed for any
    /// <paramref name="messages"/>. It needs no weights and no engine.
    /// </summary>
    public static JsonElement Inspect(
        string name, IEnumerable<Message>? messages = null, GenerationOptions? options = null,
        IProgress<LoadProgress>? progress = null, CancellationToken cancellationToken = default) =>
        InspectWith(name, null, messages, options, progress, cancellationToken);

    /// <summary>As <see cref="Inspect"/>, for the files that <paramref name="loading"/> picks.</summary>
    public static JsonElement InspectWith(
        string name, LoadOptions? loading, IEnumerable<Message>? messages = null, GenerationOptions? options = null,
        IProgress<LoadProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        byte[] text = Utf8.Bytes(name);
        using var request = new Request(messages ?? [], options, loading: loading);
        ReportHandle? report = null;
        ProgressRelay.Run(
            request.Settings, progress,
            () => Native.ocelli_inspect(text, (nuint)text.Length, request.Messages, request.Options, out report), cancellationToken);
        return report!.Take();
    }

    /// <summary>Writes a self-contained copy of a model into a new or empty folder, to ship and to load like any other.</summary>
    public static void Prepare(
        string name, string folder, LoadOptions? options = null,
        IProgress<LoadProgress>? progress = null, CancellationToken cancellationToken = default)
    {
        byte[] text = Utf8.Bytes(name), path = Utf8.Bytes(folder);
        using var settings = new Settings(options);
        ProgressRelay.Run(
            settings, progress,
            () => Native.ocelli_prepare(text, (nuint)text.Length, path, (nuint)path.Length, settings.Options), cancellationToken);
    }

    /// <summary>Makes an empty session.</summary>
    public Session CreateSession()
    {
        Native.ocelli_session_new(handle, out var session).Check();
        return new(session);
    }

    /// <summary>How many tokens the prompt would have, without running anything.</summary>
    public int CountTokens(IEnumerable<Message> messages, GenerationOptions? options = null)
    {
        using var request = new Request(messages, options);
        Native.ocelli_model_count_tokens(handle, request.Messages, request.Options, out nuint count).Check();
        return checked((int)count);
    }

    /// <summary>Encodes the pictures and embeds the prompt, for a decoder of your own.</summary>
    public Embeddings Embed(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default) =>
        Embed(new Request(messages, options), cancellationToken);

    /// <inheritdoc cref="Embed(IEnumerable{Message}, GenerationOptions, CancellationToken)"/>
    public async Task<Embeddings> EmbedAsync(
        IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default)
    {
        var request = new Request(messages, options);
        return await Background.Run(() => Embed(request, cancellationToken)).ConfigureAwait(false);
    }

    /// <summary>Frees the weights, once its sessions and running requests have gone too.</summary>
    public void Dispose() => handle.Dispose();

    private protected override ErrorHandle Start(Request request, out GenerationHandle generation) =>
        Native.ocelli_model_generate(handle, request.Messages, request.Options, out generation);

    private Embeddings Embed(Request request, CancellationToken token)
    {
        using (request)
        {
            token.ThrowIfCancellationRequested();
            using var registration = request.Cancel.Follow(token);
            Native.ocelli_model_embed(handle, request.Messages, request.Options, out var embeddings).CheckCancellable(token);
            using (embeddings)
            {
                return new(embeddings);
            }
        }
    }
}
