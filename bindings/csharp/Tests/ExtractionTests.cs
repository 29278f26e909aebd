namespace Ocelli.Tests;

internal static class ExtractionTests
{
    private enum Payment
    {
        Cash,
        Card,
    }

    public static async Task FieldsComeWithTheirProbabilities()
    {
        var sale = await Idefics.ExtractAsync<Sale>(Cases(IdeficsFolder)["one_image"].Messages, new() { Constraint = Constraint.Regex("replaced") });
        string Likeliest(string pointer) => sale.Fields[pointer].Probabilities.MaxBy(choice => choice.Value).Key;
        Same(["/payment", "/isPaid", "/refund"], sale.Fields.Keys);
        Same(["Cash", "Card", "null"], sale.Fields["/refund"].Probabilities.Keys);
        Near(1, sale.Fields["/payment"].Probabilities.Values.Sum());
        Equal(Likeliest("/payment"), sale.Value.Payment.ToString());
        Equal(Likeliest("/isPaid") == "true", sale.Value.IsPaid);
        Equal(Likeliest("/refund"), sale.Value.Refund?.ToString() ?? "null");
        True(sale.Fields["/payment"] is { Confidence: > 0, Printed: null } && sale.Usage.PromptTokens > 0);
    }

    public static void AFieldKeepsWhatWasPrinted()
    {
        // Under these biases the model wants to write the date, and then the stop token.
        var biases = "3/4-25".Index().ToDictionary(letter => letter.Item - 30, letter => 3000.0 - (100 * letter.Index));
        biases[96] = 1000;
        var dated = Llama.Extract<Dated>([Message.User("Well?")], new() { LogitBias = biases, RepetitionPenalty = 10, StopTokenIds = [96] });
        Equal((new DateOnly(2025, 4, 3), "3/4-25"), (dated.Value.Date, dated.Fields["/date"].Printed));
        Equal((AnswerWarning.AmbiguousDate, "/date"), (dated.Warnings[0].Code, dated.Warnings[0].Path));
    }

    public static async Task ASchemaNeedsNoTypeAndATokenCancels()
    {
        var options = new GenerationOptions { Constraint = Constraint.JsonSchema("""{"properties": {"tip": {"type": "null"}}}""") };
        Equal("""{"tip":null}""", (await Llama.ExtractAsync(Sum.Messages, options)).ToString());
        Fails(ErrorCode.InvalidArgument, "json_schema", () => Llama.Extract(Sum.Messages, Twelve));
        await ThrowsAsync<OperationCanceledException>(() => Llama.ExtractAsync<Sale>(Sum.Messages, cancellationToken: new(canceled: true)));
    }

    public static void ChoicesAreScoredOnRequest()
    {
        string[] names = ["one", "two", "ten"];
        var options = new GenerationOptions { Constraint = Constraint.Choice(names) };
        True(Llama.Generate(Sum.Messages, options).Choice is null);
        var answer = Llama.Generate(Sum.Messages, options with { ChoiceProbabilities = true });
        var scores = answer.Choice!;
        Equal((answer.Text, scores.Probabilities.Max()), (names[scores.Index], scores.Probabilities[scores.Index]));
        Near(1, scores.Probabilities.Sum());
    }

    private sealed record Sale(Payment Payment, bool IsPaid, Payment? Refund);

    private sealed record Dated(DateOnly Date);
}
