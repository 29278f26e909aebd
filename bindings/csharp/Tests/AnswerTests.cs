using System.Runtime.InteropServices;
using System.Text;
using System.Text.Json;

namespace Ocelli.Tests;

internal static class AnswerTests
{
    public static async Task AnswersAreThoseOfTransformers()
    {
        foreach (var (model, folder) in new[] { (Llama, LlamaFolder), (Idefics, IdeficsFolder) })
        {
            foreach (var expected in Cases(folder).Values)
            {
                var answer = await model.GenerateAsync(expected.Messages, Twelve with { Logprobs = 2 });
                int? stop = expected.Json.GetProperty("stop_token_id").Deserialize<int?>();
                Same(expected.Ids, answer.TokenIds);
                Equal(expected.Text, answer.Text);
                Equal((stop, stop is null ? FinishReason.Length : FinishReason.Stop), (answer.StopTokenId, answer.FinishReason));
                Equal((expected.Prompt.Length, expected.Ids.Length), (answer.Usage.PromptTokens, answer.Usage.CompletionTokens));
                Equal(expected.Prompt.Length, model.CountTokens(expected.Messages));
                True(answer.Timings.Prefill > TimeSpan.Zero && answer.Timings.FirstToken >= answer.Timings.Prefill);

                Same(expected.Ids, answer.Logprobs.Select(token => token.Id));
                foreach (var (index, token) in answer.Logprobs.Index())
                {
                    Near(expected.Json.GetProperty("logprobs")[index].GetDouble(), token.Logprob);
                    Near(expected.Json.GetProperty("gaps")[index].GetDouble(), token.Top[0].Logprob - token.Top[1].Logprob);
                }
                byte[] bytes = Encoding.UTF8.GetBytes(answer.Text);
                Same(bytes, answer.Logprobs.SelectMany(token => bytes[token.Utf8Range]));
            }
        }
    }

    public static void BeamsAreThoseOfTransformers()
    {
        var reference = ReadJson("tests/references/beams-tiny.json")[0];
        var beams = Llama.Generate(new Case(reference).Messages, Twelve with { NumBeams = 4, NumReturnSequences = 4 }).Sequences;
        Equal(4, beams.Count);
        foreach (var (expected, beam) in reference.GetProperty("sequences").EnumerateArray().Zip(beams))
        {
            Same(expected.Ids("token_ids"), beam.TokenIds);
            Near(expected.GetProperty("score").GetDouble(), beam.Score!.Value);
        }
    }

    public static async Task EmbeddingsAreThoseOfTransformers()
    {
        var expected = Cases(IdeficsFolder)["one_image"];
        float[] values = Tensor($"{IdeficsFolder}/expected.safetensors", "one_image.embeddings");
        var embeddings = await Idefics.EmbedAsync(expected.Messages);
        Same(expected.Prompt, embeddings.TokenIds.ToArray());
        Equal((64, 1, values.Length), (embeddings.Width, embeddings.Axes, embeddings.Values.Length));
        Same(expected.Prompt.Select((_, index) => (long)index), embeddings.Positions.ToArray());
        Near(0, values.Zip(embeddings.Values.ToArray(), (left, right) => Math.Abs(left - right)).Max());
        Throws<OperationCanceledException>(() => Idefics.Embed(expected.Messages, null, new(canceled: true)));
    }

    public static void BadRequestsAreRefused()
    {
        Fails(ErrorCode.InvalidArgument, "no messages", () => Llama.Generate([]));
        Fails(ErrorCode.InvalidArgument, "role 9", () => Llama.Generate([new((Role)9, "Hi")]));
        Fails(ErrorCode.ContextOverflow, "256", () => Llama.Generate([Message.User(new string('§', 400))]));
        Fails(ErrorCode.InvalidConstraint, "unclosed", () => Llama.Generate(Sum.Messages, Only("[a-")));
        Equal("messages", Throws<ArgumentNullException>(() => Llama.Generate(null!)).ParamName);
        Throws<ArgumentException>(() => Llama.Generate([null!]));
        Throws<ArgumentNullException>(() => Message.User((string)null!));
    }

    public static void EmptyTextsAndNulsAreOnlyText()
    {
        int plain = Llama.CountTokens([Message.User("a")]);
        Equal(plain, Llama.CountTokens([Message.User("", "a")]));
        Equal(plain + 2, Llama.CountTokens([Message.User("a\0b")]));
    }

    private static float[] Tensor(string path, string name)
    {
        byte[] file = File.ReadAllBytes(path);
        int data = 8 + BitConverter.ToInt32(file);
        int[] offsets = JsonElement.Parse(file.AsSpan(8..data)).GetProperty(name).Ids("data_offsets");
        return MemoryMarshal.Cast<byte, float>(file.AsSpan(data)[offsets[0]..offsets[1]]).ToArray();
    }
}
