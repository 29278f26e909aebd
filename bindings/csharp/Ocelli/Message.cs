using System.Diagnostics.CodeAnalysis;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>One turn of a conversation, or all those of some JSON. It is immutable, and does not own its pictures or clips.</summary>
/// <param name="role">Who speaks.</param>
/// <param name="parts">Texts, pictures and clips, in order.</param>
public sealed class Message(Role role, params IEnumerable<MessagePart> parts)
{
    /// <summary>Who speaks.</summary>
    public Role Role { get; } = role;

    /// <summary>Texts, pictures and clips, in order.</summary>
    public IReadOnlyList<MessagePart> Parts { get; } = Array.AsReadOnly(Argument.Copy(parts));

    /// <summary>In an assistant's turn, what the model thought. Its template decides whether it sees that again.</summary>
    public string Reasoning { get; init; } = "";

    /// <summary>In an assistant's turn, the calls that follow its parts.</summary>
    public IReadOnlyList<ToolCall> ToolCalls { get; init => field = Array.AsReadOnly(Argument.Copy(value)); } = [];

    /// <summary>What <see cref="ToolResult"/> was given; null for other messages.</summary>
    public string? CallId { get; private init; }

    /// <summary>What <see cref="FromJson"/> was given; null for other messages.</summary>
    public string? Json { get; private init; }

    internal AllowedFiles Files { get; private init; } = AllowedFiles.None;

    /// <summary>Instructions for the whole conversation.</summary>
    public static Message System(params IEnumerable<MessagePart> parts) => new(Role.System, parts);

    /// <summary>A turn of the user's.</summary>
    public static Message User(params IEnumerable<MessagePart> parts) => new(Role.User, parts);

    /// <summary>An earlier answer.</summary>
    public static Message Assistant(params IEnumerable<MessagePart> parts) => new(Role.Assistant, parts);

    /// <summary>A tool's result, for the call with this <see cref="ToolCall.Id"/>.</summary>
    public static Message ToolResult(string callId, params IEnumerable<MessagePart> parts) =>
        new(Role.Tool, parts) { CallId = callId ?? throw new ArgumentNullException(nameof(callId)) };

    /// <summary>
    /// Stands for all the turns of a JSON list of messages, or of a request in the style of OpenAI or Ollama. A
    /// request's own fields, such as <c>max_tokens</c>, go over the options of the call.
    /// </summary>
    /// <remarks>
    /// Each call that gets the message reads the JSON and its files, and throws if they are wrong. The message has no
    /// <see cref="Role"/> and no <see cref="Parts"/>.
    /// </remarks>
    /// <param name="json">The list or the request.</param>
    /// <param name="files">Which files it may name. By default, none.</param>
    public static Message FromJson([StringSyntax(StringSyntaxAttribute.Json)] string json, AllowedFiles? files = null) =>
        new(default) { Json = json ?? throw new ArgumentNullException(nameof(json)), Files = files ?? AllowedFiles.None };
}

/// <summary>A text, a picture or a clip. Each converts to it by itself.</summary>
public sealed class MessagePart
{
    /// <summary>A text. A control token or an image placeholder in it is only words.</summary>
    public MessagePart(string text) => Text = text ?? throw new ArgumentNullException(nameof(text));

    /// <summary>A picture, with all its pages.</summary>
    public MessagePart(Image image) => Image = image ?? throw new ArgumentNullException(nameof(image));

    /// <summary>A clip.</summary>
    public MessagePart(Video video) => Video = video ?? throw new ArgumentNullException(nameof(video));

    /// <summary>The text, if this is one.</summary>
    public string? Text { get; }

    /// <summary>The picture, if this is one.</summary>
    public Image? Image { get; }

    /// <summary>The clip, if this is one.</summary>
    public Video? Video { get; }

    /// <inheritdoc cref="MessagePart(string)"/>
    public static implicit operator MessagePart(string text) => new(text);

    /// <inheritdoc cref="MessagePart(Ocelli.Image)"/>
    public static implicit operator MessagePart(Image image) => new(image);

    /// <inheritdoc cref="MessagePart(Ocelli.Video)"/>
    public static implicit operator MessagePart(Video video) => new(video);
}

/// <summary>Who speaks in a turn.</summary>
public enum Role
{
    /// <summary>Instructions for the whole conversation.</summary>
    System = 1,

    /// <summary>The one who asks.</summary>
    User = 2,

    /// <summary>The model.</summary>
    Assistant = 3,

    /// <summary>A tool, with the result of the first call that has none yet. <see cref="Message.ToolResult"/> names one.</summary>
    Tool = 4,
}
