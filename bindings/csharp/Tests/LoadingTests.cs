namespace Ocelli.Tests;

internal static class LoadingTests
{
    // Progress comes only from graphs that are not cached yet, so each of these tests has its own precision.
    public static async Task ALoadReportsItsProgress()
    {
        List<LoadProgress> reports = [];
        using var model = await Model.LoadAsync(LlamaFolder, new() { Precision = Precision.Int8 }, new Watcher(reports.Add));
        True(reports.Count > 1 && reports.All(report => report is { Task: LoadTask.Prepare, Name: "decoder" }));
        Equal(reports[^1].Total, reports[^1].Done);
        Equal(256, model.Info.GetProperty("context_length").GetInt32());
    }

    public static async Task ALoadEndsAtACancelOrAnExceptionOfItsProgress()
    {
        using var source = new CancellationTokenSource();
        var options = new LoadOptions { Precision = Precision.Int4 };
        var load = Model.LoadAsync(LlamaFolder, options, new Watcher(_ => source.Cancel()), source.Token);
        Equal(source.Token, (await ThrowsAsync<OperationCanceledException>(() => load)).CancellationToken);
        True(load.IsCanceled);

        var mine = new FormatException();
        Equal(mine, Throws<FormatException>(() => Model.Load(LlamaFolder, options, new Watcher(_ => throw mine))));
    }

    public static void ALimitCanBeMoved()
    {
        long usual = OcelliRuntime.GetLimit("graph_cache_bytes");
        OcelliRuntime.SetLimit("graph_cache_bytes", usual + 1);
        Equal((32L << 30) + 1, OcelliRuntime.GetLimit("graph_cache_bytes"));
        Fails(ErrorCode.InvalidArgument, "image_pixels", () => OcelliRuntime.SetLimit("pixels", 1));
    }

    public static void AMissingModelHasItsCode() => Fails(ErrorCode.ModelNotFound, "nowhere", () => Model.Load("./nowhere"));

    public static void APreparedFolderAnswersAlike()
    {
        string folder = Path.Combine(Work, "prêt 東京");
        Model.Prepare(LlamaFolder, folder, Exact);
        using var model = Model.Load(folder, new() { Layout = ModelLayout.Prepared, Backend = Backend.Onnx });
        Same(Sum.Ids, model.Generate(Sum.Messages, Twelve).TokenIds);
    }

    public static void InspectingGivesThePrompt()
    {
        var expected = Cases(IdeficsFolder)["one_image"];
        Equal("idefics3", Model.Inspect(IdeficsFolder).Text("family"));
        Same(expected.Prompt, Model.Inspect(IdeficsFolder, expected.Messages).Ids("prompt_token_ids"));
    }

    public static void InspectingTakesOptionsForLoading()
    {
        Fails(ErrorCode.InvalidArgument, "mmproj", () => Model.InspectWith(LlamaFolder, new() { Mmproj = "none" }));
        Fails(ErrorCode.ModelNotFound, "GGUF", () => Model.InspectWith(LlamaFolder, new() { Layout = ModelLayout.Gguf }));
    }

    public static void TheLogOutlivesItsExceptionsAndStops()
    {
        List<(LogSeverity Level, ErrorCode Inside)> calls = [];
        OcelliRuntime.SetLog(
            (level, message) =>
            {
                calls.Add((level, Throws<OcelliException>(() => OcelliRuntime.SetLog(null)).Code));
                throw new FormatException(message);
            },
            LogSeverity.Info);
        Fails(ErrorCode.InvalidArgument, "level 9", () => OcelliRuntime.SetLog((_, _) => { }, (LogSeverity)9));
        GC.Collect();
        Model.Load(LlamaFolder, Exact).Dispose();
        OcelliRuntime.SetLog(null);
        Same([(LogSeverity.Info, ErrorCode.Busy)], calls.Distinct());

        calls.Clear();
        Model.Load(LlamaFolder, Exact).Dispose();
        Same([], calls);
    }
}
