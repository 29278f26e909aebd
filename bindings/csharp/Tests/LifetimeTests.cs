using System.Runtime.CompilerServices;

namespace Ocelli.Tests;

internal static class LifetimeTests
{
    public static void UseAfterDisposeThrows()
    {
        var model = Model.Load(LlamaFolder, Exact);
        var session = model.CreateSession();
        var batch = session.CreateBatch();
        var image = Image.FromFile("tests/pictures/sign.png");
        foreach (var owner in new IDisposable[] { model, session, batch, image, model, batch })
        {
            owner.Dispose();
        }
        Throws<ObjectDisposedException>(() => model.Generate(Sum.Messages));
        Throws<ObjectDisposedException>(() => session.Continuation.Generate(Sum.Messages));
        Throws<ObjectDisposedException>(() => batch.Add(Sum.Messages));
        Throws<ObjectDisposedException>(() => Idefics.Generate([Message.User(image)]));
    }

    public static async Task AnAnswerOutlivesAllThatItCameFrom()
    {
        var model = Model.Load(IdeficsFolder, Exact);
        var session = model.CreateSession();
        var image = Image.FromFile("tests/pictures/window.png");
        var stream = session.StreamAsync([Message.User(image, "Describe this image.")], Twelve);
        image.Dispose();
        model.Dispose();
        await foreach (string _ in stream)
        {
            session.Dispose();
        }
        Same(Cases(IdeficsFolder)["one_image"].Ids, stream.Answer.TokenIds);
    }

    // Each round lets go of the objects in another order, and uses those that are left.
    public static void FinalisersMayRunInAnyOrder()
    {
        int[][] orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
        foreach (int[] order in orders)
        {
            object?[] family = new object?[3];
            InOwnFrame(() =>
            {
                var model = Model.Load(LlamaFolder, Exact);
                var session = model.CreateSession();
                (family[0], family[1], family[2]) = (model, session, session.CreateBatch());
            });
            foreach (int index in order)
            {
                WeakReference? gone = null;
                InOwnFrame(() => (gone, family[index]) = (new(family[index]), null));
                Collect();
                True(!gone!.IsAlive);
                InOwnFrame(() => UseWhatIsLeft(family));
            }
        }
    }

    public static async Task AnAbandonedStreamGivesItsSessionBack()
    {
        using var session = Llama.CreateSession();
        InOwnFrame(() => True(session.StreamAsync(Sum.Messages, Twelve).GetAsyncEnumerator().MoveNextAsync().AsTask().Result));

        // The thread that pulled may hold it for a moment longer.
        for (int tries = 0; ; tries++)
        {
            Collect();
            try
            {
                Same(Sum.Ids, session.Generate(Sum.Messages, Twelve).TokenIds);
                return;
            }
            catch (OcelliException error) when (error.Code == ErrorCode.Busy && tries < 100)
            {
                await Task.Delay(20);
            }
        }
    }

    private static void UseWhatIsLeft(object?[] family)
    {
        if (family[2] is Batch batch)
        {
            batch.Add(Sum.Messages, Twelve);
            Same(Sum.Ids, batch.Run().Single().Answer!.TokenIds);
        }

        // The session is busy until the batch's finaliser has run.
        foreach (var generator in family.OfType<Generator>().Where(one => one is Model || family[2] is null))
        {
            Same(Sum.Ids, generator.Generate(Sum.Messages, Twelve).TokenIds);
        }
    }

    /// <summary>Code that is not optimised keeps its temporaries alive until it returns.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    private static void InOwnFrame(Action action) => action();

    private static void Collect()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }
}
