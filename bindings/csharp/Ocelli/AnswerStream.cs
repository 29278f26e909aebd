using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>
/// An answer in pieces of whole characters, to be enumerated once. The model runs only while a piece is awaited,
/// and never on the caller's thread. Leaving the loop ends the request.
/// </summary>
[SuppressMessage("Naming", "CA1711", Justification = "It is an asynchronous stream.")]
public sealed class AnswerStream : IAsyncEnumerable<string>
{
    private readonly IAsyncEnumerable<string> pieces;
    private bool isTaken;
    private Answer? answer;

    internal AnswerStream(Generator generator, Request request, CancellationToken token) => pieces = Pull(generator, request, token);

    /// <summary>The answer, once the loop is over; as far as it got, if the loop was left, was cancelled or failed.</summary>
    /// <exception cref="InvalidOperationException">The loop is not over, or the request never started.</exception>
    public Answer Answer => answer ?? throw new InvalidOperationException("The answer has not ended, or never started.");

    /// <inheritdoc/>
    public IAsyncEnumerator<string> GetAsyncEnumerator(CancellationToken cancellationToken = default) =>
        Interlocked.Exchange(ref isTaken, true)
            ? throw new InvalidOperationException("An answer can be enumerated only once.")
            : pieces.GetAsyncEnumerator(cancellationToken);

    private async IAsyncEnumerable<string> Pull(Generator generator, Request request, [EnumeratorCancellation] CancellationToken token)
    {
        using var owned = request;
        using var registration = request.Cancel.Follow(token);
        Generation? generation = null;
        try
        {
            // Only the first pull waits for a place and prefills. The others are one step each, which suits the pool.
            string? piece = await Background.Run(() => (generation = generator.Start(request, token)).Next()).ConfigureAwait(false);
            while (piece is not null)
            {
                yield return piece;

                // Also after a cancel, for the session to learn that this turn does not count.
                piece = await Task.Run(generation!.Next, CancellationToken.None).ConfigureAwait(false);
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
