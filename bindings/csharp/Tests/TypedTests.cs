using System.ComponentModel;
using System.ComponentModel.DataAnnotations;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;
using System.Text.Json.Serialization.Metadata;
using System.Text.RegularExpressions;

namespace Ocelli.Tests;

internal static class TypedTests
{
    public static void TheSchemaLeavesNoWayOut()
    {
        const string Expected = """
            {"type":"object","properties":{
                "payment":{"enum":["Cash","Card"]},
                "count":{"type":"integer","minimum":0,"maximum":255},
                "note":{"type":["string","null"],"maxLength":3,"description":"Remarks"}},
             "required":["payment","count","note"],"additionalProperties":false}
            """;
        SchemaIs(Expected, Constraint.For<Sale>());

        // The web's defaults also take numbers as strings.
        var web = new JsonSerializerOptions(JsonSerializerOptions.Web) { Converters = { new JsonStringEnumConverter() } };
        web.MakeReadOnly();
        SchemaIs(Expected, Constraint.For((JsonTypeInfo<Sale>)web.GetTypeInfo(typeof(Sale))));
        SchemaIs("""{"type":"array","items":{"type":"string"}}""", Constraint.For<List<string>>());
    }

    public static void AnEnumWrittenAsANumberIsRefused() => Has(
        "UseStringEnumConverter",
        Throws<ArgumentException>(() => Constraint.For((JsonTypeInfo<Sale>)JsonSerializerOptions.Default.GetTypeInfo(typeof(Sale)))).Message);

    // Random weights try whatever the schema allows, and all of it must be readable.
    public static async Task WhateverTheModelWritesIsAValue()
    {
        for (int seed = 0; seed < 4; seed++)
        {
            var options = new GenerationOptions { Temperature = 2, Seed = seed, Constraint = Constraint.Regex("replaced") };
            var value = await Idefics.GenerateAsync<Assorted>(Sum.Messages, options);
            True(value.Sales.Count is 1 or 2 && value.Stars is >= 1 and <= 5 && value.Code.Length == 2 && value.Code.All(char.IsAsciiDigit));
            True(value.Sales.Append(value.Best).All(sale => Enum.IsDefined(sale.Payment) && (sale.Note ?? "").EnumerateRunes().Count() <= 3));
            True(value.Sides is > 0 and <= (Sides.Left | Sides.Right) && value.Shape is Circle or Dot);
        }
        True(Enum.IsDefined(Llama.Generate<Payment>(Sum.Messages)));
    }

    public static void DatesAndTimesAreThoseThatExist()
    {
        string pattern = JsonElement.Parse(Constraint.For<DateOnly>().ToString()).Text("pattern");
        foreach (int year in new[] { 0, 1, 1900, 2000, 2024, 2025 })
        {
            foreach (string date in Enumerable.Range(0, 14 * 33).Select(day => $"{year:D4}-{day / 33:D2}-{day % 33:D2}"))
            {
                Equal((date, DateOnly.TryParseExact(date, "O", out _)), (date, Regex.IsMatch(date, pattern)));
            }
        }

        // Any that could not be read would throw.
        var moments = Enumerable.Range(0, 4).Select(seed => Idefics.Generate<Moment>(Sum.Messages, new() { Temperature = 2, Seed = seed }));
        Equal(4, moments.Distinct().Count());
    }

    public static void ARecursiveTypeIsEnforcedAllTheWayDown()
    {
        using var vocabulary = Vocabulary.FromTokens(Enumerable.Range(0, 256).Select(value => new[] { (byte)value }), []);
        using var sampler = new Sampler(vocabulary, new() { Constraint = Constraint.For<Chain>() });
        void Write(string text) => text.ToList().ForEach(letter => sampler.Accept(letter));
        Write("""{"next":{"next":{"next":null}}}""");
        True(sampler.State != OutputState.Partial);
        sampler.Reset();
        Write("""{"next":{"next":{""");
        Fails(ErrorCode.InvalidArgument, "mask", () => Write("}"));
    }

    public static void ACutAnswerIsAnErrorThatKeepsItsText()
    {
        var error = Fails(ErrorCode.IncompleteAnswer, "MaxNewTokens", () => Llama.Generate<Sale>(Sum.Messages, new() { MaxNewTokens = 4 }));
        Equal(('{', FinishReason.Length), (error.Answer!.Text.TrimStart()[0], error.Answer.FinishReason));

        // The schema is not in the prompt.
        Equal(Sum.Prompt.Length, error.Answer.Usage.PromptTokens);

        var number = Llama.Generate(Sum.Messages, Only("[1-9]{9}") with { MaxNewTokens = 2 });
        Fails(ErrorCode.IncompleteAnswer, "2 tokens", () => number.Deserialize<int>());
    }

    public static void AnUnreadableAnswerIsAnErrorThatKeepsItsText()
    {
        var answer = Llama.Generate(Sum.Messages, Only("300"));
        Equal(300, answer.Deserialize<int>());
        var error = Fails(ErrorCode.UnreadableAnswer, "Byte", () => answer.Deserialize<byte>());
        True(error is { Answer.Text: "300", InnerException: JsonException });
        Fails(ErrorCode.UnreadableAnswer, "null", () => Llama.Generate(Sum.Messages, Only("null")).Deserialize<Sale>());
    }

    private static void SchemaIs(string expected, Constraint constraint) =>
        True(JsonNode.DeepEquals(JsonNode.Parse(expected), JsonNode.Parse(constraint.ToString())), $"{constraint} is {expected}");

    private enum Payment
    {
        Cash,
        Card,
    }

    [Flags]
    private enum Sides
    {
        Left = 1,
        Right = 2,
    }

    private sealed record Sale(Payment Payment, [property: JsonNumberHandling(JsonNumberHandling.AllowReadingFromString)] byte Count)
    {
        [MaxLength(3)]
        [Description("Remarks")]
        public string? Note { get; init; }

        public int Twice => Count * 2;
    }

    private sealed record Assorted(
        [Length(1, 2)] List<Sale> Sales, Sale Best, [Range(1, 5)] int Stars, [RegularExpression("[0-9]{2}")] string Code,
        Sides Sides, Payment? Refund, Shape Shape, Guid Id, long Large, decimal Price, bool Paid);

    [JsonDerivedType(typeof(Circle), "circle")]
    [JsonDerivedType(typeof(Dot), "dot")]
    private abstract record Shape;

    private sealed record Circle(short Radius) : Shape;

    private sealed record Dot : Shape;

    private sealed record Moment(DateTime Local, DateTimeOffset Zoned, TimeOnly Time, TimeSpan Span);

    private sealed class Chain
    {
        public Chain? Next { get; set; }
    }
}
