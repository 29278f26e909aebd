using System.Text.Json.Nodes;

namespace Ocelli.Tests;

internal static class ToolTests
{
    private static Model? thinker;

    private enum Colour
    {
        Red,
    }

    private static Model Thinker => thinker ??= LoadThinker();

    private static Message[] Question => [Message.User("Well?")];

    /// <summary>The model wants nothing but "a", so it thinks "aaaa", and then writes what it must.</summary>
    private static GenerationOptions Thinking => new()
    {
        Tools = [Tool.For<Paint>("paint", "Paints the wall.")],
        ToolChoice = "required",
        LogitBias = new Dictionary<int, double> { [67] = 100 },
        ReasoningBudget = 4,
    };

    public static void ACallAndItsResultGoThroughASession()
    {
        using var session = Thinker.CreateSession();
        var answer = session.Generate(Question, Thinking);
        Equal(("aaaa", "", "paint"), (answer.Reasoning, answer.Text, answer.ToolCalls.Single().Name));
        Equal(new Paint(Colour.Red), answer.ToolCalls[0].Deserialize<Paint>());
        Equal(AnswerWarning.ReasoningCut, answer.Warnings.Single().Code);
        True(answer.Usage.ReasoningTokens > 4 && answer.Usage.ReasoningTokens < answer.Usage.CompletionTokens);

        List<Message> messages = [.. Question];
        messages.Add(answer.ToMessage());
        foreach (ToolCall call in answer.ToolCalls)
        {
            Paint wanted = call.Deserialize<Paint>();
            messages.Add(Message.ToolResult(call.Id, $"It is now {wanted.Colour}."));
        }
        var options = Thinking with { ToolChoice = "auto", Constraint = Constraint.Regex("Done") };
        var next = session.Continuation.Generate(messages[2..], options);
        Equal(("Done", 0, true), (next.Text, next.ToolCalls.Count, next.Usage.CachedTokens > 0));
        Equal(next.Usage.PromptTokens, Thinker.CountTokens(messages, options));
    }

    public static async Task DeltasHaveTheReasoningAndTheCalls()
    {
        var (stream, reasoning, calls) = (Thinker.StreamDeltasAsync(Question, Thinking), "", new List<ToolCall>());
        await foreach (var delta in stream)
        {
            Equal("", delta.Text);
            reasoning += delta.Reasoning;
            calls.AddRange(delta.ToolCalls);
        }
        Equal(("aaaa", 1), (reasoning, calls.Count));
        Same(stream.Answer.ToolCalls, calls);
    }

    public static void ABatchSaysThatACallWasCut()
    {
        using var session = Thinker.CreateSession();
        using var batch = session.CreateBatch();
        batch.KeepPrefixes(2);
        Throws<ArgumentOutOfRangeException>(() => batch.KeepPrefixes(-1));
        batch.Add(Question, Thinking with { MaxNewTokens = 15 });
        var answer = batch.Run().Single().Answer!;
        Equal((0, AnswerWarning.ToolCallCut), (answer.ToolCalls.Count, answer.Warnings[^1].Code));
    }

    public static void TheTemplateGetsItsVariables()
    {
        var options = new GenerationOptions { TemplateVariables = new Dictionary<string, JsonNode?> { ["more"] = 123 } };
        Equal(Thinker.CountTokens(Question) + 3, Thinker.CountTokens(Question, options));
    }

    public static void BadToolsAndCallsAreNamed()
    {
        static void Refuses(string words, Message turn) => Fails(ErrorCode.InvalidArgument, words, () => Llama.Generate([.. Question, turn]));
        var call = new ToolCall("", "paint", """{"colour": "Plaid"}""");
        Refuses("assistant's turn", new(Role.User) { ToolCalls = [call] });
        Refuses("has reasoning", new(Role.User) { Reasoning = "Hm." });
        Refuses("JSON object", new(Role.Assistant) { ToolCalls = [call with { Arguments = "red" }] });
        Refuses("unknown", Message.ToolResult("unknown"));
        Refuses("no call waits", new(Role.Tool));
        Fails(ErrorCode.InvalidArgument, "two words", () => Llama.Generate(Question, new() { Tools = [new("two words")] }));
        Fails(ErrorCode.InvalidArgument, "paint are not JSON", () => Llama.Generate(Question, new() { Tools = [new("paint", null, "{")] }));
        Fails(ErrorCode.UnreadableAnswer, "not a Paint", () => call.Deserialize<Paint>());
    }

    /// <summary>A copy of the llama fixture whose prompts open a thought.</summary>
    private static Model LoadThinker()
    {
        string folder = Directory.CreateDirectory($"{Work}/thinker").FullName;
        Array.ForEach(Directory.GetFiles(LlamaFolder), file => File.Copy(file, $"{folder}/{Path.GetFileName(file)}"));
        void Edit(string name, string old, string edited) =>
            File.WriteAllText($"{folder}/{name}", File.ReadAllText($"{folder}/{name}").Replace(old, edited));
        static string Token(int id, string content) =>
            $$""",{"id":{{id}},"content":"{{content}}","single_word":false,"lstrip":false,"rstrip":false,"normalized":false,"special":true}""";
        Edit("config.json", ": 256", ": 2048");
        Edit("tokenizer_config.json", "else '' -}}", "else '' -}}<think>{{ more }}");
        Edit("tokenizer.json", "],\"normalizer\"", Token(400, "<think>") + Token(401, "</think>") + "],\"normalizer\"");
        return Model.Load(folder, Exact);
    }

    private sealed record Paint(Colour Colour);
}
