namespace Ocelli.Interop;

/// <summary>An answer in the making.</summary>
internal sealed class Generation(GenerationHandle handle) : IDisposable
{
    /// <summary>Runs the model until there is more text; null once the answer has ended.</summary>
    public string? Next()
    {
        if (Native.ocelli_generation_next(handle, out nint piece, out nuint length).Take() is { } error)
        {
            error.Answer = Read();
            throw error;
        }
        return piece == 0 ? null : Utf8.Read(piece, length);
    }

    public Answer Finish()
    {
        while (Next() is not null)
        {
        }
        return Read();
    }

    /// <summary>The answer so far. Its JSON has all that the library's other getters give.</summary>
    public Answer Read()
    {
        Native.ocelli_generation_json(handle, out nint json, out nuint length).Check();
        var answer = new Answer(Utf8.ReadJson(json, length));
        GC.KeepAlive(handle);
        return answer;
    }

    public void Dispose() => handle.Dispose();
}
