namespace Ocelli.Interop;

/// <summary>A copy of messages and options, made on the caller's thread so that it may dispose of its pictures.</summary>
internal sealed class Request : IDisposable
{
    /// <summary><paramref name="constraint"/> replaces any that the options or a JSON request have.</summary>
    public Request(IEnumerable<Message> messages, GenerationOptions? options, Constraint? constraint = null, LoadOptions? loading = null)
    {
        var turns = Argument.Copy(messages);
        Settings = new(loading, options);
        Native.ocelli_messages_new(out var list).Check();
        Messages = list;
        try
        {
            Array.ForEach(turns, Add);
            if (constraint is not null)
            {
                Settings.Set(constraint);
            }
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    public MessagesHandle Messages { get; }

    public Settings Settings { get; }

    public OptionsHandle Options => Settings.Options;

    public CancelHandle Cancel => Settings.Cancel;

    public void Dispose()
    {
        Messages.Dispose();
        Settings.Dispose();
    }

    private void Add(Message message)
    {
        if (message.Json is not null)
        {
            byte[] json = Utf8.Bytes(message.Json), folder = Utf8.Bytes(message.Files.Folder);
            Native.ocelli_messages_add_json(
                Messages, json, (nuint)json.Length, message.Files.Access, folder, (nuint)folder.Length, Options).Check();
            return;
        }
        Begin(message);
        foreach (var part in message.Parts)
        {
            if (part.Image is { } image)
            {
                Native.ocelli_messages_add_image(Messages, image.Handle).Check();
            }
            else if (part.Video is { } video)
            {
                Native.ocelli_messages_add_video(Messages, video.Handle).Check();
            }
            else
            {
                byte[] text = Utf8.Bytes(part.Text!);
                Native.ocelli_messages_add_text(Messages, text, (nuint)text.Length).Check();
            }
        }
        foreach (var call in message.ToolCalls)
        {
            byte[] id = Utf8.Bytes(call.Id), name = Utf8.Bytes(call.Name), arguments = Utf8.Bytes(call.Arguments);
            Native.ocelli_messages_add_tool_call(
                Messages, id, (nuint)id.Length, name, (nuint)name.Length, arguments, (nuint)arguments.Length).Check();
        }
    }

    private void Begin(Message message)
    {
        byte[] id = Utf8.Bytes(message.CallId ?? ""), reasoning = Utf8.Bytes(message.Reasoning);
        (message.CallId is null
            ? Native.ocelli_messages_begin_turn(Messages, message.Role)
            : Native.ocelli_messages_begin_tool_result(Messages, id, (nuint)id.Length)).Check();
        if (reasoning.Length > 0)
        {
            Native.ocelli_messages_add_reasoning(Messages, reasoning, (nuint)reasoning.Length).Check();
        }
    }
}
