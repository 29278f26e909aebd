using System.Text;

namespace Ocelli.Tests;

internal static class SamplerTests
{
    private const int End = 0, A = 1, B = 2, C = 3, AB = 4, One = 5;

    public static void ItFollowsAConstraintAfterItsVocabularyHasGone()
    {
        using var vocabulary = Letters();
        using var sampler = new Sampler(vocabulary, Only("abcab1?"));
        Equal(6, vocabulary.Size);
        vocabulary.Dispose();
        StandsAt(sampler, OutputState.Partial, A, AB);
        Fails(ErrorCode.InvalidArgument, "mask", () => sampler.Accept(End));
        Fails(ErrorCode.InvalidArgument, "mask", () => sampler.Accept(-1));

        const float No = float.NegativeInfinity;
        float[] logits = [9, 1, 9, 9, 2, 9, 9];
        Equal((A, AB), (sampler.Sample(logits.AsSpan(..AB)), sampler.Sample(logits)));
        sampler.ApplyMask(logits);
        Same([No, 1, No, No, 2, No, No], logits);

        sampler.Accept(AB);
        int[] forced = new int[4];
        Same([C, AB], forced[..sampler.GetForcedTokens(forced)]);
        sampler.Accept(C);
        sampler.Accept(AB);
        using var copy = sampler.Clone();
        sampler.Accept(End);
        StandsAt(sampler, OutputState.Complete);
        StandsAt(copy, OutputState.Valid, End, One);

        Throws<ArgumentOutOfRangeException>(() => sampler.Rollback(-1));
        sampler.Rollback(3);
        StandsAt(sampler, OutputState.Partial, C);
        sampler.Reset();
        StandsAt(sampler, OutputState.Partial, A, AB);
    }

    public static void ASeedRepeatsAndThePromptCounts()
    {
        using var vocabulary = Letters();
        using var sampler = new Sampler(vocabulary, new() { DoSample = true, Seed = 7, NoRepeatNgramSize = 1 }, [B]);
        int[] Draw() => [.. Enumerable.Range(0, 64).Select(_ => sampler.Sample(new float[6]))];
        int[] first = Draw();
        Same([End, A, C, AB, One], first.Distinct().Order());
        sampler.Reset();
        Same(first, Draw());
    }

    public static void ATokenizersVocabularySpellsAChoice()
    {
        byte[] tokenizer = File.ReadAllBytes($"{LlamaFolder}/tokenizer.json");
        float[] logits = new float[416];
        List<int> ids = [];

        using var vocabulary = Vocabulary.FromTokenizerJson(tokenizer, stopIds: [2]);
        using var sampler = new Sampler(vocabulary, new() { Constraint = Constraint.Choice("7", "8") });
        while (sampler.State != OutputState.Complete)
        {
            ids.Add(sampler.Sample(logits));
            sampler.Accept(ids[^1]);
        }

        var known = ReadJson($"{LlamaFolder}/tokenizer.json").GetProperty("model").GetProperty("vocab");
        Same([known.GetProperty("7").GetInt32()], ids);
        Fails(ErrorCode.InvalidArgument, "tokenizer.json", () => Vocabulary.FromTokenizerJson("{}"u8, []));
        Fails(ErrorCode.InvalidArgument, "no tokens", () => Vocabulary.FromTokens([], []));
    }

    private static Vocabulary Letters() => Vocabulary.FromTokens(",a,b,c,ab,1".Split(',').Select(Encoding.UTF8.GetBytes), [End]);

    private static void StandsAt(Sampler sampler, OutputState state, params int[] allowed)
    {
        uint[] words = [77, 77];
        sampler.GetMask(words);
        Same([(uint)allowed.Sum(id => 1 << id), 0u], words);
        Equal(state, sampler.State);
    }
}
