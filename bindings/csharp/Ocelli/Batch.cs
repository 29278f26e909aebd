using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>
/// Requests that share the decoder's steps, each with its own messages and options. One may be added at any time,
/// and joins those that run as soon as there is room. Of two runs that meet, the later says <see cref="ErrorCode.Busy"/>.
/// </summary>
public sealed class Batch : IDisposable
{
    private readonly BatchHandle handle;

    // Tokens reach this from other threads, so it is used under its own lock.
    private readonly Dictionary<int, (Request Request, CancellationTokenRegistration Registration)> pending = [];

    // Held for each call into the batch, so that an Add from another thread waits for a step to end.
    private readonly Lock turn = new();

    private bool isStepping;

    internal Batch(BatchHandle handle) => this.handle = handle;

    /// <summary>Checks a request, adds it, and gives its index. They count from 0. On another thread than a run's, it waits for that run's next item.</summary>
    /// <param name="messages">Its conversation.</param>
    /// <param name="options">Its options.</param>
    /// <param name="cancellationToken">Ends this request alone, whose answer then says <see cref="FinishReason.Cancelled"/>.</param>
    public int Add(IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default)
    {
        var request = new Request(messages, options);
        try
        {
            using var scope = turn.EnterScope();
            lock (pending)
            {
                Native.ocelli_batch_add(handle, request.Messages, request.Options, out nuint added).Check();
                int index = checked((int)added);
                pending.Add(index, (request, request.Cancel.Follow(cancellationToken)));
                return index;
            }
        }
        catch
        {
            request.Dispose();
            throw;
        }
    }

    /// <summary>
    /// Keeps the KV cache of up to this many ended requests, for later ones that begin as they do. It needs ocelli's own
    /// attention kernel; elsewhere, and by default, only the last request's is kept.
    /// </summary>
    public void KeepPrefixes(int requests)
    {
        using var scope = turn.EnterScope();
        Native.ocelli_batch_keep_prefixes(handle, Argument.Unsigned(requests)).Check();
    }

    /// <summary>Runs the requests, and gives each as it ends. More may be added in the loop, and a loop that was left can be resumed.</summary>
    /// <param name="cancellationToken">Ends the loop and every request that has not ended.</param>
    public IEnumerable<BatchResult> Run(CancellationToken cancellationToken = default)
    {
        while (Next(withPieces: false, cancellationToken)?.Result is { } result)
        {
            yield return result;
        }
    }

    /// <inheritdoc cref="Run"/>
    public async IAsyncEnumerable<BatchResult> RunAsync([EnumeratorCancellation] CancellationToken cancellationToken = default)
    {
        while (await Background.Run(() => Next(withPieces: false, cancellationToken)?.Result).ConfigureAwait(false) is { } result)
        {
            yield return result;
        }
    }

    /// <summary>As <see cref="Run"/>, but gives each request's text piece by piece before its result.</summary>
    /// <param name="cancellationToken">Ends the loop and every request that has not ended.</param>
    public IEnumerable<BatchUpdate> Stream(CancellationToken cancellationToken = default)
    {
        while (Next(withPieces: true, cancellationToken) is { } update)
        {
            yield return update;
        }
    }

    /// <inheritdoc cref="Stream"/>
    public async IAsyncEnumerable<BatchUpdate> StreamAsync([EnumeratorCancellation] CancellationToken cancellationToken = default)
    {
        // Any step may prefill a request that has joined, which does not suit the pool.
        while (await Background.Run(() => Next(withPieces: true, cancellationToken)).ConfigureAwait(false) is { } update)
        {
            yield return update;
        }
    }

    /// <summary>Ends any requests that are left, and frees the session for others.</summary>
    public void Dispose()
    {
        lock (pending)
        {
            CancelAll();
            handle.Dispose();
            Array.ForEach([.. pending.Keys], Forget);
        }
    }

    private BatchUpdate? Next(bool withPieces, CancellationToken token)
    {
        using var registration = token.UnsafeRegister(static batch => ((Batch)batch!).CancelAll(), this);
        token.ThrowIfCancellationRequested();
        if (Interlocked.Exchange(ref isStepping, true))
        {
            throw new OcelliException(ErrorCode.Busy, "another call is running the batch");
        }
        try
        {
            using var scope = turn.EnterScope();
            return Step(withPieces, token);
        }
        finally
        {
            Volatile.Write(ref isStepping, false);
        }
    }

    private BatchUpdate? Step(bool withPieces, CancellationToken token)
    {
        // A Dispose on another thread must not free a piece before it has been copied.
        bool isHeld = false;
        try
        {
            handle.DangerousAddRef(ref isHeld);
            (nint piece, nuint length) = (0, 0);
            (withPieces
                ? Native.ocelli_batch_next_piece(handle, out nuint index, out piece, out length, out var ended)
                : Native.ocelli_batch_next(handle, out index, out ended)).Check();
            using var generation = new Generation(ended);
            if (piece != 0)
            {
                return new((int)index, Utf8.Read(piece, length), null);
            }
            return ended.IsInvalid ? null : new((int)index, "", Conclude((int)index, generation, token));
        }
        finally
        {
            if (isHeld)
            {
                handle.DangerousRelease();
            }
        }
    }

    private BatchResult Conclude(int index, Generation generation, CancellationToken token)
    {
        Forget(index);
        try
        {
            var answer = generation.Finish();
            return answer.FinishReason == FinishReason.Cancelled && token.IsCancellationRequested
                ? throw new OperationCanceledException(token)
                : new(index, answer, null);
        }
        catch (OcelliException error)
        {
            return new(index, null, error);
        }
    }

    private void CancelAll()
    {
        lock (pending)
        {
            foreach (var (request, _) in pending.Values)
            {
                request.Cancel.Trigger();
            }
        }
    }

    private void Forget(int index)
    {
        lock (pending)
        {
            if (pending.Remove(index, out var entry))
            {
                entry.Registration.Dispose();
                entry.Request.Dispose();
            }
        }
    }
}

/// <summary>A piece of one request's text or, after all its pieces, its result.</summary>
public sealed class BatchUpdate
{
    internal BatchUpdate(int index, string text, BatchResult? result) => (Index, Text, Result) = (index, text, result);

    /// <summary>What <see cref="Batch.Add"/> gave for the request.</summary>
    public int Index { get; }

    /// <summary>One or more whole characters; empty with a result.</summary>
    public string Text { get; }

    /// <summary>How the request ended, if it has.</summary>
    public BatchResult? Result { get; }
}

/// <summary>How one request of a batch ended. Its failure does not affect the others.</summary>
public sealed class BatchResult
{
    internal BatchResult(int index, Answer? answer, OcelliException? error) => (Index, Answer, Error) = (index, answer, error);

    /// <summary>What <see cref="Batch.Add"/> gave for it.</summary>
    public int Index { get; }

    /// <summary>Whether it has an answer, rather than an error.</summary>
    [MemberNotNullWhen(true, nameof(Answer))]
    [MemberNotNullWhen(false, nameof(Error))]
    public bool HasAnswer => Answer is not null;

    /// <summary>Its answer, unless it failed.</summary>
    public Answer? Answer { get; }

    /// <summary>Why it failed, if it did.</summary>
    public OcelliException? Error { get; }
}
