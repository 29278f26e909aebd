using System.Text.Json.Nodes;

namespace Ocelli.Tests;

internal static class RequestTests
{
    private const string Limit = """ "max_tokens": 12 """;

    private static readonly GenerationOptions Two = new() { MaxNewTokens = 2 };

    private static Case Window => Cases(IdeficsFolder)["one_image"];

    public static async Task AJsonRequestGoesWhereverMessagesDo()
    {
        var (messages, expected) = (Inline(Limit), Window);
        using var session = Idefics.CreateSession();
        foreach (var generator in new[] { Idefics, session.Continuation, session })
        {
            Same(expected.Ids, (await generator.GenerateAsync(messages, Two)).TokenIds);
        }
        Equal(expected.Text, string.Concat(await Idefics.StreamAsync(messages, Two).ToListAsync()));
        Equal(expected.Prompt.Length, Idefics.CountTokens(messages));
        Same(expected.Prompt, Idefics.Embed(messages).TokenIds.ToArray());
        Same(expected.Prompt, Model.Inspect(IdeficsFolder, messages).Ids("prompt_token_ids"));

        // The first request's fields must not reach the second.
        using var batch = session.CreateBatch();
        batch.Add(messages, Two);
        batch.Add(expected.Messages, Two);
        var answers = batch.Run().ToDictionary(result => result.Index, result => result.Answer!.TokenIds);
        Same(expected.Ids, answers[0]);
        Same(expected.Ids[..2], answers[1]);
    }

    public static void JsonNamesOnlyAllowedFiles()
    {
        var (model, body) = (Idefics, Describe("window.png", Limit));
        var request = Message.FromJson(body, AllowedFiles.Within("tests/pictures"));
        Answer answer = model.Generate([request], new GenerationOptions { MaxNewTokens = 100 });
        Same(Window.Ids, answer.TokenIds);

        Answer Ask(AllowedFiles? files) => model.Generate([Message.FromJson(Describe("../pictures/window.png", Limit), files)]);
        Fails(ErrorCode.InvalidArgument, "may not name files", () => Ask(null));
        Fails(ErrorCode.InvalidArgument, "outside", () => Ask(AllowedFiles.Within("tests/fixtures")));
        Same(Window.Ids, Ask(AllowedFiles.Any("tests/fixtures")).TokenIds);
    }

    public static void JsonTurnsTakeTheirPlaceAmongOthers()
    {
        var expected = Cases(IdeficsFolder)["turns"];
        var turns = expected.Json.GetProperty("messages");
        var middle = Message.FromJson($"[{turns[1]}, {turns[2]}]");
        Same(expected.Ids, Idefics.Generate([expected.Messages[0], middle, expected.Messages[3]], Twelve).TokenIds);
        Fails(ErrorCode.InvalidArgument, "JSON", () => Idefics.Generate([Message.FromJson("")]));
        Throws<ArgumentNullException>(() => Message.FromJson(null!));
        Throws<ArgumentNullException>(() => AllowedFiles.Within(null!));
    }

    public static void ARequestsFormatGoesOverTheOptionsAndATypeOverBoth()
    {
        var messages = Inline(""" "response_format": {"type": "json_schema", "json_schema": {"schema": {"const": 7}}} """);
        var six = new GenerationOptions { Constraint = Constraint.Choice("6") };
        Equal("7", Idefics.Generate(messages, six).Text);
        Equal(Sole.Eight, Idefics.Generate<Sole>(messages, six));
    }

    public static void WhatARequestLosesIsAWarning()
    {
        var misspelt = Idefics.Generate(Inline(""" "max_tokens": 1, "temprature": 0 """));
        Same([(AnswerWarning.IgnoredField, null)], misspelt.Warnings.Select(warning => (warning.Code, warning.Path)));
        Equal(0, misspelt.DroppedMessages);

        var last = Cases(IdeficsFolder)["text"];
        var answer = Idefics.Generate(
            [Message.User(new string('7', 2100)), Message.Assistant("Yes."), .. last.Messages], Twelve with { DropOldestTurns = true });
        Same(last.Ids, answer.TokenIds);
        Equal((2, AnswerWarning.DroppedTurns), (answer.DroppedMessages, answer.Warnings.Single().Code));
    }

    public static void HalfASurrogatePairIsRefused()
    {
        string half = "🙂"[..1];
        Throws<ArgumentException>(() => Llama.CountTokens([Message.User(half)]));
        Throws<ArgumentException>(() => Llama.CountTokens(Sum.Messages, new() { StopStrings = [half] }));
        Throws<ArgumentException>(() => Llama.CountTokens(Sum.Messages, new() { ByName = new Dictionary<string, JsonNode?> { ["regex"] = half } }));
        Throws<ArgumentException>(() => Constraint.Choice(half));
        Equal("🙂", Llama.Generate(Sum.Messages, new() { Constraint = Constraint.Choice("🙂") }).Text);
    }

    /// <summary>The case one_image as OpenAI's clients write it, with more fields.</summary>
    private static string Describe(string url, string fields) => $$$"""
        {"messages": [{"role": "user", "content": [
            {"type": "image_url", "image_url": {"url": "{{{url}}}"}},
            {"type": "text", "text": "Describe this image."}]}], {{{fields}}} }
        """;

    private static Message[] Inline(string fields) =>
        [Message.FromJson(Describe($"data:image/png;base64,{Convert.ToBase64String(File.ReadAllBytes("tests/pictures/window.png"))}", fields))];

    private enum Sole
    {
        Eight = 8,
    }
}
