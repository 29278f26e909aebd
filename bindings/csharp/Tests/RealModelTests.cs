namespace Ocelli.Tests;

internal static class RealModelTests
{
    private static readonly Lazy<Model> Real = new(() => Model.Load("HuggingFaceTB/SmolVLM-256M-Instruct"));

    // The driver compares the file with the other languages' answers.
    public static async Task ItStreamsADescription()
    {
        var model = Real.Value;
        using var image = Image.FromFile("tests/pictures/shapes.png");
        using var output = new StreamWriter(Path.Combine(Work, "answer.txt"));

        var options = new GenerationOptions { MaxImageTokens = 64, MaxNewTokens = 24 };
        var stream = model.StreamAsync([Message.User(image, "What is in this picture?")], options);
        await foreach (string piece in stream)
        {
            output.Write(piece);
        }
        Answer answer = stream.Answer;

        output.Close();
        Equal(answer.Text, File.ReadAllText(Path.Combine(Work, "answer.txt")));
        True(answer.Text.Split(' ').Length > 2 && answer.FinishReason is FinishReason.Stop or FinishReason.Length, answer.Text);
    }

    public static async Task ItReadsAReceiptAndRemembersIt()
    {
        var model = Real.Value;
        using var image = Image.FromFile("examples/receipt.png");
        var options = new GenerationOptions { MaxImageTokens = 64, MaxNewTokens = 100 };

        using var session = model.CreateSession();
        var receipt = await session.GenerateAsync<Receipt>([Message.User(image, "Read this receipt.")], options);
        var more = session.Continuation.Generate(
            [Message.User("What kind of shop is it?")],
            options with { Constraint = Constraint.Choice("Bakery", "Garage", "Pharmacy") });

        Equal((new DateOnly(2025, 3, 14), 13.80m), (receipt.Date, receipt.Total));
        Equal("Bakery", more.Text);
        True(more.Usage.CachedTokens > 64);
    }

    public static async Task ItReadsAReceiptFieldByField()
    {
        var model = Real.Value;
        using var image = Image.FromFile("examples/receipt.png");

        var receipt = await model.ExtractAsync<Receipt>([Message.User(image)], new() { MaxImageTokens = 64 });
        decimal total = receipt.Value.Total;
        double confidence = receipt.Fields["/total"].Confidence;

        Equal(13.80m, total);
        True(confidence > 0);
    }

    private sealed record Receipt(string Shop, DateOnly Date, decimal Total);
}
