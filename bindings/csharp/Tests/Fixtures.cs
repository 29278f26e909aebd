using System.Text.Json;

namespace Ocelli.Tests;

/// <summary>The tiny models, and what transformers answers with them.</summary>
internal static class Fixtures
{
    public const string LlamaFolder = "tests/fixtures/llama";
    public const string IdeficsFolder = "tests/fixtures/idefics3";

    private static Model? llama;
    private static Model? idefics;

    public static string Work { get; set; } = "";

    public static LoadOptions Exact { get; } = new() { Precision = Precision.F32, Threads = 1 };

    /// <summary>The limit that the references were made with.</summary>
    public static GenerationOptions Twelve { get; } = new() { MaxNewTokens = 12 };

    public static Model Llama => llama ??= Model.Load(LlamaFolder, Exact);

    public static Model Idefics => idefics ??= Model.Load(IdeficsFolder, Exact);

    public static Case Sum => Cases(LlamaFolder)["text"];

    public static JsonElement ReadJson(string path) => JsonElement.Parse(File.ReadAllBytes(path));

    public static Dictionary<string, Case> Cases(string folder) => ReadJson($"{folder}/expected.json").EnumerateArray()
        .ToDictionary(json => json.Text("name"), json => new Case(json));

    public static string Text(this JsonElement json, string name) => json.GetProperty(name).GetString()!;

    public static int[] Ids(this JsonElement json, string name) => json.GetProperty(name).Deserialize<int[]>()!;

    /// <summary>The mask is exact, since what random weights print may not convert.</summary>
    public static GenerationOptions Only(string pattern) => new() { Constraint = Constraint.Regex(pattern), ExactMask = true };
}

internal sealed record Case(JsonElement Json)
{
    public Message[] Messages { get; } =
    [
        .. Json.GetProperty("messages").EnumerateArray().Select(turn => new Message(
            Enum.Parse<Role>(turn.Text("role"), ignoreCase: true),
            turn.GetProperty("content").EnumerateArray().Select(part =>
                part.Text("type") == "text" ? new MessagePart(part.Text("text")) : Image.FromFile(part.Text("path"))))),
    ];

    public int[] Prompt => Json.Ids("prompt_token_ids");

    public int[] Ids => Json.Ids("token_ids");

    public string Text => Json.Text("text");
}

internal sealed class Watcher(Action<LoadProgress> report) : IProgress<LoadProgress>
{
    public void Report(LoadProgress value) => report(value);
}
