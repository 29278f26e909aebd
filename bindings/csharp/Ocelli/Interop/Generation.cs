namespace Ocelli.Interop;

/// <summary>An answer in the making.</summary>
internal sealed class Generation(GenerationHandle handle) : IDisposable
{
    /// <summary>Runs the model until there is more text; null once the answer has ended.</summary>
    public string? Next()
    {
        CheckPull(Native.ocelli_generation_next(handle, out nint piece, out nuint length));
        return piece == 0 ? null : Utf8.Read(piece, length);
    }

    /// <summary>As <see cref="Next"/>, but also returns for more reasoning and for a whole call.</summary>
    public unsafe AnswerDelta? NextDelta()
    {
        var delta = new DeltaView { Size = (nuint)sizeof(DeltaView) };
        CheckPull(Native.ocelli_generation_next_delta(handle, &delta));
        if (delta.HasEnded != 0)
        {
            return null;
        }
        var calls = new ToolCall[(int)delta.ToolCallCount];
        for (int index = 0; index < calls.Length; index++)
        {
            var call = new ToolCallView { Size = (nuint)sizeof(ToolCallView) };
            Native.ocelli_generation_tool_call(handle, delta.FirstToolCall + (nuint)index, &call).Check();
            calls[index] = new(Utf8.Read(call.Id), Utf8.Read(call.Name), Utf8.Read(call.Arguments, call.ArgumentsLength));
        }
        return new(Utf8.Read(delta.Reasoning, delta.ReasoningLength), Utf8.Read(delta.Text, delta.TextLength), Array.AsReadOnly(calls));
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

    private void CheckPull(ErrorHandle outcome)
    {
        if (outcome.Take() is { } error)
        {
            error.Answer = Read();
            throw error;
        }
    }
}
