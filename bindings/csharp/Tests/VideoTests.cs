namespace Ocelli.Tests;

internal static class VideoTests
{
    private const string Animation = "tests/fixtures/animations/wide.png";

    public static void ClipsAnswerAsInTransformers()
    {
        using var model = Model.Load("tests/fixtures/minicpmv", Exact);
        var expected = ReadJson("tests/fixtures/videos/minicpmv/expected.json")[0];
        foreach (var clip in new[] { Video.FromFile(Animation), Video.FromBytes(File.ReadAllBytes(Animation)), EachSecond() })
        {
            var answer = model.Generate([Message.User(clip, "What happens?")], new() { MaxNewTokens = 2, Logprobs = 0 });
            Same(expected.Ids("token_ids"), answer.TokenIds);
            True(Math.Abs(expected.GetProperty("logprobs")[0].GetDouble() - answer.Logprobs[0].Logprob) < 1e-4);
            clip.Dispose();
            Throws<ObjectDisposedException>(() => model.Generate([Message.User(clip)]));
        }
    }

    public static void WindowsKeepTheirTimesAndOutliveTheirClip()
    {
        var whole = Video.FromFile(Animation);
        Equal((28, 7), (whole.FrameCount, whole.Duration.TotalSeconds));
        True(whole.Window(whole.Duration, TimeSpan.MaxValue) is null);
        using var window = whole.Window(TimeSpan.FromSeconds(1), TimeSpan.FromSeconds(1.5))!;
        whole.Dispose();
        using var longer = window.WithDuration(TimeSpan.FromMinutes(1));
        Same([1, 1.25], longer.Times.Select(time => time.TotalSeconds));
        Equal((1.5, 60), (window.Duration.TotalSeconds, longer.Duration.TotalSeconds));
    }

    public static void BadClipsAreRefused()
    {
        var image = ImageTests.Frame(PixelFormat.Grey, 0);
        Fails(ErrorCode.InvalidArgument, "no frames", () => Video.FromFrames([]));
        Fails(ErrorCode.InvalidArgument, "order", () => Video.FromFrames([(image, TimeSpan.FromSeconds(1)), (image, TimeSpan.Zero)]));
        Fails(ErrorCode.InvalidImage, "frames", () => Video.FromBytes("a film"u8));
        Equal("frames", Throws<ArgumentException>(() => Video.FromFrames([(null!, TimeSpan.Zero)])).ParamName);
        image.Dispose();
        Throws<ObjectDisposedException>(() => Video.FromFrames([(image, TimeSpan.Zero)]));
    }

    /// <summary>The frames that the model takes of the animation.</summary>
    private static Video EachSecond()
    {
        Image[] pictures = [.. Enumerable.Range(0, 7).Select(second => Image.FromFile($"tests/fixtures/frames/{second}.png"))];
        var clip = Video.FromFrames(pictures.Select((picture, second) => (picture, TimeSpan.FromSeconds(second))));
        Array.ForEach(pictures, picture => picture.Dispose());
        return clip;
    }
}
