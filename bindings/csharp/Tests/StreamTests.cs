namespace Ocelli.Tests;

internal static class StreamTests
{
    public static async Task PiecesJoinToTheAnswer()
    {
        var stream = Llama.StreamAsync(Sum.Messages, Twelve);
        Throws<InvalidOperationException>(() => _ = stream.Answer);
        var pieces = await stream.ToListAsync();
        True(pieces.Count > 1);
        Equal(Sum.Text, string.Concat(pieces));
        Same(Sum.Ids, stream.Answer.TokenIds);
        Throws<InvalidOperationException>(() => stream.GetAsyncEnumerator());
    }

    // The tiny model has only byte tokens for this character.
    public static async Task ACharacterOfFourTokensArrivesOnce()
    {
        const string Crab = "\U0001F980";
        var whole = Llama.StreamAsync(Sum.Messages, Only(Crab));
        Same([Crab], await whole.ToListAsync());
        True(whole.Answer is { TokenIds.Count: >= 4, FinishReason: FinishReason.Stop });

        var cut = Llama.StreamAsync(Sum.Messages, Only(Crab) with { MaxNewTokens = 2 });
        Same(["\uFFFD"], await cut.ToListAsync());
        Equal(FinishReason.Length, cut.Answer.FinishReason);
    }

    public static async Task EitherTokenCancelsAndKeepsTheTextSoFar()
    {
        foreach (bool late in new[] { false, true })
        {
            using var source = new CancellationTokenSource();
            var stream = Llama.StreamAsync(Sum.Messages, Twelve, late ? default : source.Token);
            string text = "";
            var error = await ThrowsAsync<OperationCanceledException>(async () =>
            {
                await foreach (string piece in stream.WithCancellation(late ? source.Token : default))
                {
                    text += piece;
                    source.Cancel();
                }
            });
            Equal(source.Token, error.CancellationToken);
            Equal(("qu", "qu", FinishReason.Cancelled), (text, stream.Answer.Text, stream.Answer.FinishReason));
        }
    }

    public static async Task LeavingTheLoopFreesTheSession()
    {
        using var session = Llama.CreateSession();
        var stream = session.StreamAsync(Sum.Messages, Twelve);
        await foreach (string _ in stream)
        {
            Fails(ErrorCode.Busy, "still answering", () => session.Generate(Sum.Messages));
            break;
        }
        Equal(("qu", FinishReason.None), (stream.Answer.Text, stream.Answer.FinishReason));
        Same(Sum.Ids, session.Generate(Sum.Messages, Twelve).TokenIds);
    }

    // Until the one place of the first stream lapses, the others can only be inside the library, waiting.
    public static async Task WaitingBlocksNeitherTheCallerNorThePoolAndEndsAtACancelOrALapse()
    {
        using var model = Model.Load(LlamaFolder, Exact with { MaxConcurrentRequests = 1 });
        using var source = new CancellationTokenSource();
        Task<List<string>>[] waiting;
        await using (var holder = model.StreamAsync(Sum.Messages, Twelve).GetAsyncEnumerator())
        {
            True(await holder.MoveNextAsync());
            var cancelled = model.GenerateAsync(Sum.Messages, Twelve, source.Token);
            source.CancelAfter(50);
            await ThrowsAsync<OperationCanceledException>(() => cancelled);
            True(cancelled.IsCanceled);
            waiting = [.. Enumerable.Range(0, 32).Select(_ => model.StreamAsync(Sum.Messages, Twelve).ToListAsync().AsTask())];
            await Task.WhenAll(waiting);
            True(await holder.MoveNextAsync());
        }
        Same([Sum.Text], (await Task.WhenAll(waiting)).Select(pieces => string.Concat(pieces)).Distinct());
    }

    public static void ADeadlineIsAnErrorWithTheAnswerSoFar()
    {
        var error = Fails(ErrorCode.DeadlineExceeded, "timeout_ms", () => Llama.Generate(Sum.Messages, new() { Timeout = TimeSpan.Zero }));
        Equal(FinishReason.None, error.Answer!.FinishReason);
    }
}
