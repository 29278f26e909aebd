using System.Runtime.CompilerServices;

namespace Ocelli.Interop;

/// <summary>What one kind of pull gives of an answer, to be enumerated once.</summary>
internal sealed class Pulled<T>
    where T : class
{
    private readonly IAsyncEnumerable<T> pieces;
    private bool isTaken;
    private Answer? answer;

    public Pulled(Generator generator, Request request, Func<Generation, T?> next, CancellationToken token) =>
        pieces = Pull(generator, request, next, token);

    public Answer Answer => answer ?? throw new InvalidOperationException("The answer has not ended, or never started.");

    public IAsyncEnumerator<T> Take(CancellationToken token) =>
        Interlocked.Exchange(ref isTaken, true)
            ? throw new InvalidOperationException("An answer can be enumerated only once.")
            : pieces.GetAsyncEnumerator(token);

    private async IAsyncEnumerable<T> Pull(
        Generator generator, Request request, Func<Generation, T?> next, [EnumeratorCancellation] CancellationToken token)
    {
        using var owned = request;
        using var registration = request.Cancel.Follow(token);
        Generation? generation = null;
        try
        {
            // Only the first pull waits for a place and prefills. The others are one step each, which suits the pool.
            T? piece = await Background.Run(() => next(generation = generator.Start(request, token))).ConfigureAwait(false);
            while (piece is not null)
            {
                yield return piece;

                // Also after a cancel, for the session to learn that this turn does not count.
                piece = await Task.Run(() => next(generation!), CancellationToken.None).ConfigureAwait(false);
            }
        }
        finally
        {
            using (generation)
            {
                answer = generation?.Read();
            }
        }
        if (Answer.FinishReason == FinishReason.Cancelled)
        {
            throw new OperationCanceledException(token);
        }
    }
}
