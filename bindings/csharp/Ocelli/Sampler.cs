using Ocelli.Interop;

namespace Ocelli;

/// <summary>
/// Chooses the tokens of one output from logits that the caller computes. It needs no model and no engine.
/// After <see cref="ErrorCode.LimitExceeded"/> or <see cref="ErrorCode.InvalidConstraint"/>, dispose of it.
/// </summary>
public sealed class Sampler : IDisposable
{
    private readonly SamplerHandle handle;

    /// <summary>Makes a sampler, and compiles its constraint.</summary>
    /// <param name="vocabulary">The model's tokens.</param>
    /// <param name="options">Those for sampling, penalties and stop tokens apply, and the constraint.</param>
    /// <param name="promptIds">What the penalties read.</param>
    public Sampler(Vocabulary vocabulary, GenerationOptions? options = null, ReadOnlySpan<int> promptIds = default)
    {
        ArgumentNullException.ThrowIfNull(vocabulary);
        using var settings = new Settings(generation: options);
        Native.ocelli_sampler_new(vocabulary.Handle, settings.Options, promptIds, (nuint)promptIds.Length, out handle).Check();
    }

    private Sampler(SamplerHandle handle) => this.handle = handle;

    /// <summary>Whether the tokens accepted so far are a valid output, and whether it has ended.</summary>
    public OutputState State
    {
        get
        {
            Native.ocelli_sampler_state(handle, out var state).Check();
            return state;
        }
    }

    /// <summary>Fills the words with the tokens that the constraint lets come next: <c>id</c> is bit <c>id % 32</c> of word <c>id / 32</c>.</summary>
    public void GetMask(Span<uint> words) => Native.ocelli_sampler_mask(handle, words, (nuint)words.Length).Check();

    /// <summary>Sets the logits of the tokens outside the mask to minus infinity, and changes no other.</summary>
    public void ApplyMask(Span<float> logits) => Native.ocelli_sampler_apply_mask(handle, logits, (nuint)logits.Length).Check();

    /// <summary>Picks a token from a model's raw logits, with the penalties, the mask and the filters. It does not accept it.</summary>
    public int Sample(ReadOnlySpan<float> logits)
    {
        Native.ocelli_sampler_sample(handle, logits, (nuint)logits.Length, out int id).Check();
        return id;
    }

    /// <summary>Adds a token to the output. One outside the mask is refused, and changes nothing.</summary>
    public void Accept(int id) => Native.ocelli_sampler_accept(handle, id).Check();

    /// <summary>Writes the tokens that the constraint forces next, to accept and to feed in one step, and gives their number.</summary>
    public int GetForcedTokens(Span<int> ids)
    {
        Native.ocelli_sampler_forced_tokens(handle, ids, (nuint)ids.Length, out nuint count).Check();
        return (int)count;
    }

    /// <summary>Takes back the last accepted tokens, a stop token included. The random numbers go on.</summary>
    public void Rollback(int count) => Native.ocelli_sampler_rollback(handle, Argument.Unsigned(count)).Check();

    /// <summary>Takes back every token. With a seed, the random numbers start again too.</summary>
    public void Reset() => Native.ocelli_sampler_reset(handle).Check();

    /// <summary>Makes an independent copy, which will draw the same random numbers.</summary>
    public Sampler Clone()
    {
        Native.ocelli_sampler_clone(handle, out var copy).Check();
        return new(copy);
    }

    /// <summary>Frees the sampler.</summary>
    public void Dispose() => handle.Dispose();
}

/// <summary>How far a sampler's output has come.</summary>
public enum OutputState
{
    /// <summary>It does not fit the constraint yet.</summary>
    Partial = 1,

    /// <summary>It fits the constraint, if there is one, and may end or go on.</summary>
    Valid = 2,

    /// <summary>It fits, and has ended: a stop token was accepted, or no text may follow.</summary>
    Complete = 3,
}
