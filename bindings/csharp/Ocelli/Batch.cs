using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>
/// Requests that share the decoder's steps, each with its own messages and options. Those that were added before
/// it runs start together; later ones start when those have ended. Of two calls that meet, the later says
/// <see cref="ErrorCode.Busy"/>.
/// </summary>
public sealed class Batch : IDisposable
{
    private readonly BatchHandle handle;

    // Tokens reach this from other threads, so it is used under its own lock.
    private readonly Dictionary<int, (Request Request, CancellationTokenRegistration Registration)> pending = [];

    internal Batch(BatchHandle handle) => this.handle = handle;

    /// <summary>Checks a request, adds it, and gives its index. They count from 0.</summary>
    /// <param name="messages">Its conversation.</param>
    /// <param name="options">Its options.</param>
    /// <param name="cancellationToken">Ends this request alone, whose answer then says <see cref="FinishReason.Cancelled"/>.</param>
    public int Add(IEnumerable<Message> messages, GenerationOptions? options = null, CancellationToken cancellationToken = default)
    {
        var request = new Request(messages, options);
        try
        {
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

    /// <summary>Runs the requests, and gives each as it ends. More may be added in the loop, and a loop that was left can be resumed.</summary>
    /// <param name="cancellationToken">Ends the loop and every request that has not ended.</param>
    public IEnumerable<BatchResult> Run(CancellationToken cancellationToken = default)
    {
        while (Next(cancellationToken) is { } result)
        {
            yield return result;
        }
    }

    /// <inheritdoc cref="Run"/>
    public async IAsyncEnumerable<BatchResult> RunAsync([EnumeratorCancellation] CancellationToken cancellationToken = default)
    {
        while (await Background.Run(() => Next(cancellationToken)).ConfigureAwait(false) is { } result)
        {
            yield return result;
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

    private BatchResult? Next(CancellationToken token)
    {
        using var registration = token.UnsafeRegister(static batch => ((Batch)batch!).CancelAll(), this);
        token.ThrowIfCancellationRequested();
        Native.ocelli_batch_next(handle, out nuint index, out var ended).Check();
        using var generation = new Generation(ended);
        if (ended.IsInvalid)
        {
            return null;
        }
        Forget((int)index);
        try
        {
            var answer = generation.Finish();
            return answer.FinishReason == FinishReason.Cancelled && token.IsCancellationRequested
                ? throw new OperationCanceledException(token)
                : new((int)index, answer, null);
        }
        catch (OcelliException error)
        {
            return new((int)index, null, error);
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
