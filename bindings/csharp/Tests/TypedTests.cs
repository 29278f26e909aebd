using System.ComponentModel;
using System.ComponentModel.DataAnnotations;
using System.Globalization;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;
using System.Text.Json.Serialization.Metadata;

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

    // Random weights try whatever the exact mask allows, and all of it must be readable.
    public static async Task WhateverTheModelWritesIsAValue()
    {
        for (int seed = 0; seed < 4; seed++)
        {
            var options = new GenerationOptions { Temperature = 2, Seed = seed, ExactMask = true, Constraint = Constraint.Regex("replaced") };
            var value = await Idefics.GenerateAsync<Assorted>(Sum.Messages, options);
            True(value.Sales.Count is 1 or 2 && value.Stars is >= 1 and <= 5 && value.Code.Length == 2 && value.Code.All(char.IsAsciiDigit));
            True(value.Sales.Append(value.Best).All(sale => Enum.IsDefined(sale.Payment) && (sale.Note ?? "").EnumerateRunes().Count() <= 3));
            True(value.Sides is > 0 and <= (Sides.Left | Sides.Right) && value.Shape is Circle or Dot);
        }
        True(Enum.IsDefined(Llama.Generate<Payment>(Sum.Messages)));
    }

    public static void APrintedDateIsConvertedWithAWarning()
    {
        Message[] question = [Message.User("Well?")];
        var options = Dictating("3/4-25") with { Constraint = Constraint.For<DateOnly>() };
        var answer = Idefics.Generate(question, options);
        Equal(new(2025, 4, 3), answer.Deserialize<DateOnly>());
        True(answer.Warnings is [{ Code: AnswerWarning.AmbiguousDate, Path: "" }]);
        Has("2025-03-04", answer.Warnings[0].Message);
        True(Idefics.Generate(question, options with { Constraint = Constraint.Regex(@"\d{4}-\d{2}-\d{2}") }).Warnings is [{ Path: null }]);

        True(Idefics.Generate(question, options with { DateOrder = DateOrder.MonthFirst }) is { Text: "\"2025-03-04\"", Warnings: [] });
        Equal(3425, Idefics.Generate<DateOnly>(question, options with { ExactMask = true }).Year);
        Fails(ErrorCode.InvalidAnswer, "31/2-45", () => Idefics.Generate<DateOnly>(question, Dictating("31/2-45")));
    }

    public static void TimesAreReadWithOrWithoutAZone()
    {
        SchemaIs("""{"type":"string","format":"date"}""", Constraint.For<DateOnly>());
        SchemaIs("""{"type":"string","format":"time"}""", Constraint.For<TimeOnly>());
        SchemaIs("""{"type":"string","format":"date-time"}""", Constraint.For<DateTime>());
        SchemaIs("""{"type":"string","format":"date-time"}""", Constraint.For<DateTimeOffset>());

        static string Read(string time)
        {
            var (local, zoned, clock) = Saying($$"""{"local":"2024-10-18t{{time}}","zoned":"2024-10-18T{{time}}","time":"{{time}}"}""")
                .Deserialize<Moment>();
            return string.Create(CultureInfo.InvariantCulture, $"{local.Kind} {zoned:O} {clock:O}");
        }
        Equal("Unspecified 2024-10-18T14:30:05.0000000+00:00 14:30:05.0000000", Read("14:30:05"));
        Equal("Utc 2024-10-18T14:30:05.1234567+00:00 14:30:05.1234567", Read("14:30:05.123456789z"));
        Equal("Local 2024-10-18T14:30:05.0000000+02:00 14:30:05.0000000", Read("14:30:05+02:00"));
        Fails(ErrorCode.UnreadableAnswer, "Moment", () => Read("14:30:05+23:00"));
        Fails(ErrorCode.UnreadableAnswer, "TimeOnly", () => Saying("7").Deserialize<TimeOnly>());
        True(Idefics.Generate<TimeSpan>(Sum.Messages, new() { ExactMask = true }) != TimeSpan.Zero);
    }

    public static void WideIntegersSetsAndEnumKeysHold()
    {
        SchemaIs("""{"type":"integer","minimum":0,"maximum":340282366920938463463374607431768211455}""", Constraint.For<UInt128>());
        Has("\"minimum\":0,\"maximum\":9223372036854775807", Constraint.For<Wallet>().ToString());
        for (int seed = 0; seed < 4; seed++)
        {
            // A key that is no member's name would throw.
            var wallet = Idefics.Generate<Wallet>(Sum.Messages, new() { Temperature = 2, Seed = seed, ExactMask = true });
            Equal((2, ulong.MaxValue - 1), (wallet.Ways.Count, wallet.Serial));
        }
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

    // Options under which a tiny model wants to write the text, which has no character twice, and then "~".
    private static GenerationOptions Dictating(string text) => new()
    {
        LogitBias = $"{text}~".Index().ToDictionary(letter => letter.Item - 30, letter => 3000.0 - (100 * letter.Index)),
        RepetitionPenalty = 10,
        StopTokenIds = ['~' - 30],
    };

    private static Answer Saying(string text) => Idefics.Generate(Sum.Messages, new() { Constraint = Constraint.Choice(text), ExactMask = true });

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

    private sealed record Moment(DateTime Local, DateTimeOffset? Zoned, TimeOnly Time);

    private sealed record Wallet(
        [Length(2, 9)] HashSet<Payment> Ways, Dictionary<Payment, bool> Limits, [Range(0, long.MaxValue)] long Count,
        [Range(typeof(ulong), "18446744073709551614", "18446744073709551614")] ulong Serial);

    private sealed class Chain
    {
        public Chain? Next { get; set; }
    }
}
