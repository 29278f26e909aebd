namespace Ocelli.Tests;

internal static class SessionTests
{
    public static void ASessionComputesOnlyWhatIsNew()
    {
        using var session = Llama.CreateSession();
        Equal(0, session.Generate(Sum.Messages, Twelve).Usage.CachedTokens);
        var again = session.Generate(Sum.Messages, Twelve);
        Equal(Sum.Prompt.Length - 1, again.Usage.CachedTokens);
        Same(Sum.Ids, again.TokenIds);
    }

    // The reference's conversation, with its first answer dictated.
    public static async Task AContinuationFollowsTheLastTurnThatWasNotCancelled()
    {
        var expected = Cases(LlamaFolder)["turns"];
        using var session = Llama.CreateSession();
        using var source = new CancellationTokenSource();
        session.Continuation.Generate(expected.Messages[..2], new() { Constraint = Constraint.Choice(expected.Messages[2].Parts[0].Text!) });
        await ThrowsAsync<OperationCanceledException>(async () =>
        {
            await foreach (string _ in session.Continuation.StreamAsync(Sum.Messages, Only("[a-z]{40}"), source.Token))
            {
                source.Cancel();
            }
        });
        var answer = await session.Continuation.GenerateAsync(expected.Messages[3..], Twelve);
        Equal(expected.Prompt.Length, answer.Usage.PromptTokens);
        Same(expected.Ids, answer.TokenIds);
    }

    public static async Task ABatchGivesEachRequestItsOwnOutcome()
    {
        Case[] cases = [.. Cases(IdeficsFolder).Values];
        using var session = Idefics.CreateSession();
        using var batch = session.CreateBatch();
        Fails(ErrorCode.Busy, "still", () => session.Generate(Sum.Messages));
        Fails(ErrorCode.InvalidArgument, "no messages", () => batch.Add([]));
        Same([0, 1, 2, 3], cases.Select(one => batch.Add(one.Messages, Twelve)).ToList());
        int late = batch.Add(Sum.Messages, new() { Timeout = TimeSpan.Zero });
        int cancelled = batch.Add(Sum.Messages, Twelve, new(canceled: true));

        var results = await batch.RunAsync().ToDictionaryAsync(result => result.Index);
        foreach (var (index, expected) in cases.Index())
        {
            Same(expected.Ids, results[index].Answer!.TokenIds);
        }
        Equal((false, ErrorCode.DeadlineExceeded), (results[late].HasAnswer, results[late].Error!.Code));
        Equal(FinishReason.Cancelled, results[cancelled].Answer!.FinishReason);
        batch.Dispose();
        Same(cases[0].Ids, session.Generate(cases[0].Messages, Twelve).TokenIds);
    }

    // On the default precision, for which there is no reference but the same request alone.
    public static async Task ARequestJoinsABatchThatStreams()
    {
        using var model = Model.Load(LlamaFolder, new() { Threads = 1 });
        using var session = model.CreateSession();
        using var batch = session.CreateBatch();
        Message[][] questions = [Sum.Messages, [Message.User("Why?")]];
        string[] texts = ["", ""];
        int ended = 0;
        batch.Add(questions[0], Twelve);
        await foreach (var update in batch.StreamAsync())
        {
            if (texts[0].Length == 0)
            {
                Equal(1, batch.Add(questions[1], Twelve));
            }
            texts[update.Index] += update.Text;
            if (update.Result is { } result)
            {
                True(result.Answer!.Text == texts[update.Index] && texts[1].Length > 0);
                ended++;
            }
        }
        Equal(2, ended);
        Same(questions.Select(question => model.Generate(question, Twelve).Text).ToList(), texts);
    }

    public static async Task OtherThreadsMayAddWhileABatchStreams()
    {
        using var session = Llama.CreateSession();
        using var batch = session.CreateBatch();
        batch.Add(Sum.Messages, Twelve);
        var adding = OnThreads(3, _ => batch.Add(Sum.Messages, Twelve));
        var updates = batch.Stream().ToList();
        await adding;
        updates.AddRange(batch.Stream());
        Same(Enumerable.Repeat(Sum.Text, 4), updates.GroupBy(update => update.Index, update => update.Text).Select(pieces => string.Concat(pieces)));
    }

    public static void ABatchCanBeLeftCancelledAndUsedAgain()
    {
        using var session = Llama.CreateSession();
        using var batch = session.CreateBatch();
        batch.Add(Sum.Messages, Twelve);
        batch.Add(Sum.Messages, new() { MaxNewTokens = 1 });
        Equal(1, batch.Run().First().Index);
        Throws<OperationCanceledException>(() => _ = batch.Run(new(canceled: true)).First());
        batch.Add(Sum.Messages, Twelve);
        Same([(0, FinishReason.Cancelled), (2, FinishReason.Length)], batch.Run().Select(result => (result.Index, result.Answer!.FinishReason)).ToList());
    }

    public static async Task ThreadsOnTwoModelsGetTheirOwnAnswersAndErrors()
    {
        using var second = Model.Load(IdeficsFolder, Exact);
        Model[] models = [Idefics, second];
        var options = Twelve with { MaxImageTokens = 16, Logprobs = 0 };
        byte[][] colours = [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0]];
        Message[][] questions = [.. colours.Select(colour => new[] { Message.User(ImageTests.Frame(PixelFormat.Rgb, colour), "Colour?") })];
        Answer[] serial = [.. questions.Select(question => Idefics.Generate(question, options))];
        Equal(4, serial.DistinctBy(answer => answer.Logprobs[0].Logprob).Count());

        await OnThreads(4, index =>
        {
            using var session = models[index % 2].CreateSession();
            for (int round = 0; round < 10; round++)
            {
                var answer = session.Generate(questions[index], options);
                Same(serial[index].TokenIds, answer.TokenIds);
                Near(serial[index].Logprobs[0].Logprob, answer.Logprobs[0].Logprob);
                Fails(ErrorCode.InvalidArgument, $"role {10 + index}", () => session.Generate([new((Role)(10 + index), "Hi")]));
            }
        });
    }

    public static async Task ASharedSessionAnswersRightlyOrSaysBusy()
    {
        Case[] cases = [.. Cases(LlamaFolder).Values];
        using var session = Llama.CreateSession();
        await OnThreads(2, index =>
        {
            for (int answered = 0; answered < 10;)
            {
                try
                {
                    Same(cases[index].Ids, session.Generate(cases[index].Messages, Twelve).TokenIds);
                    answered++;
                }
                catch (OcelliException error) when (error.Code == ErrorCode.Busy)
                {
                    Thread.Sleep(1);
                }
            }
        });
    }

    private static async Task OnThreads(int count, Action<int> work)
    {
        using var start = new Barrier(count);
        await Task.WhenAll(Enumerable.Range(0, count).Select(index => Task.Factory.StartNew(
            () =>
            {
                start.SignalAndWait();
                work(index);
            },
            TaskCreationOptions.LongRunning)));
    }
}
