using Ocelli.Interop;

namespace Ocelli;

/// <summary>
/// One conversation's KV cache. A request gives the whole conversation, and only what is new is computed.
/// It gives one answer at a time, and says <see cref="ErrorCode.Busy"/> to a second.
/// </summary>
public sealed class Session : Generator, IDisposable
{
    private readonly SessionHandle handle;

    internal Session(SessionHandle handle) => (this.handle, Continuation) = (handle, new Continuing(handle));

    /// <summary>
    /// This session, for requests that give only their new turn: the last request's messages and its answer are
    /// put before it. A request that was cancelled or that failed does not count.
    /// </summary>
    public Generator Continuation { get; }

    /// <summary>Makes an empty batch. The session is busy until that is disposed of.</summary>
    public Batch CreateBatch()
    {
        Native.ocelli_batch_new(handle, out var batch).Check();
        return new(batch);
    }

    /// <summary>Frees the cache. An answer that has started goes on.</summary>
    public void Dispose() => handle.Dispose();

    private protected override ErrorHandle Start(Request request, out GenerationHandle generation) =>
        Native.ocelli_session_generate(handle, request.Messages, request.Options, out generation);

    private sealed class Continuing(SessionHandle handle) : Generator
    {
        private protected override ErrorHandle Start(Request request, out GenerationHandle generation) =>
            Native.ocelli_session_continue(handle, request.Messages, request.Options, out generation);
    }
}
