using Ocelli.Interop;

namespace Ocelli;

/// <summary>A prompt as the decoder reads it, with one row for each token.</summary>
public sealed class Embeddings
{
    // The arrays are copied, because nothing would stop a span from outliving the library's.
    internal unsafe Embeddings(EmbeddingsHandle handle)
    {
        var view = new EmbeddingsView { Size = (nuint)sizeof(EmbeddingsView) };
        Native.ocelli_embeddings_read(handle, &view).Check();
        checked
        {
            int tokens = (int)view.Tokens;
            (Width, Axes) = ((int)view.Width, (int)view.Axes);
            TokenIds = new ReadOnlySpan<int>(view.TokenIds, tokens).ToArray();
            Values = new ReadOnlySpan<float>(view.Values, tokens * Width).ToArray();
            Positions = new ReadOnlySpan<long>(view.Positions, tokens * Axes).ToArray();
        }
    }

    /// <summary>The prompt's tokens.</summary>
    public ReadOnlyMemory<int> TokenIds { get; }

    /// <summary>The length of a row of <see cref="Values"/>.</summary>
    public int Width { get; }

    /// <summary>The text embeddings, with the pictures' features merged in.</summary>
    public ReadOnlyMemory<float> Values { get; }

    /// <summary>The length of a row of <see cref="Positions"/>: 1, or 3 for time, row and column.</summary>
    public int Axes { get; }

    /// <summary>Rotary positions. The answer goes on from the highest of them, on every axis.</summary>
    public ReadOnlyMemory<long> Positions { get; }
}
