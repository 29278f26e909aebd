using Ocelli.Interop;

namespace Ocelli;

/// <summary>A model's tokens and stop ids, for samplers. It keeps the constraints lately compiled for it, and threads may share it.</summary>
public sealed class Vocabulary : IDisposable
{
    private Vocabulary(VocabularyHandle handle)
    {
        Handle = handle;
        Native.ocelli_vocabulary_size(handle, out nuint size).Check();
        Size = checked((int)size);
    }

    /// <summary>One more than the highest id.</summary>
    public int Size { get; }

    internal VocabularyHandle Handle { get; }

    /// <summary>From the contents of a tokenizer.json. A constraint then holds for the text that this tokenizer decodes.</summary>
    public static Vocabulary FromTokenizerJson(ReadOnlySpan<byte> utf8Json, ReadOnlySpan<int> stopIds)
    {
        Native.ocelli_vocabulary_from_tokenizer_json(
            utf8Json, (nuint)utf8Json.Length, stopIds, (nuint)stopIds.Length, out var vocabulary).Check();
        return new(vocabulary);
    }

    /// <summary>
    /// From each token's bytes, in the order of their ids. A control token has none, and no constraint allows it.
    /// A constraint then holds for the output's bytes, joined.
    /// </summary>
    public static Vocabulary FromTokens(IEnumerable<byte[]> tokens, ReadOnlySpan<int> stopIds)
    {
        byte[][] all = Argument.Copy(tokens);
        byte[] bytes = [.. all.SelectMany(token => token)];
        nuint[] lengths = Array.ConvertAll(all, token => (nuint)token.Length);
        Native.ocelli_vocabulary_from_tokens(
            bytes, lengths, (nuint)lengths.Length, stopIds, (nuint)stopIds.Length, out var vocabulary).Check();
        return new(vocabulary);
    }

    /// <summary>Frees the vocabulary. Its samplers go on.</summary>
    public void Dispose() => Handle.Dispose();
}
