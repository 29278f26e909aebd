using System.Diagnostics.CodeAnalysis;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization.Metadata;

namespace Ocelli;

/// <summary>A function that the model may call. Offer it in <see cref="GenerationOptions.Tools"/>.</summary>
/// <param name="name">What the model calls it.</param>
/// <param name="description">What it does, for the model.</param>
/// <param name="parameters">The JSON Schema of an object. Without it, the tool takes no arguments.</param>
public sealed class Tool(string name, string? description = null, [StringSyntax(StringSyntaxAttribute.Json)] string? parameters = null)
{
    /// <summary>What the model calls it.</summary>
    public string Name { get; } = name ?? throw new ArgumentNullException(nameof(name));

    /// <summary>What it does, for the model.</summary>
    public string? Description { get; } = description;

    /// <summary>The JSON Schema of its arguments.</summary>
    public string? Parameters { get; } = parameters;

    /// <summary>A tool whose parameters are the properties of a <typeparamref name="T"/>, for <see cref="ToolCall.Deserialize{T}()"/>.</summary>
    [RequiresUnreferencedCode(Reflected.Warning)]
    [RequiresDynamicCode(Reflected.Warning)]
    public static Tool For<T>(string name, string? description = null)
        where T : notnull => For(name, description, Reflected.Contract<T>());

    /// <summary>The same for <see cref="ToolCall.Deserialize{T}(JsonTypeInfo{T})"/>.</summary>
    /// <inheritdoc cref="Constraint.For{T}(JsonTypeInfo{T})" path="/exception"/>
    public static Tool For<T>(string name, string? description, JsonTypeInfo<T> typeInfo)
        where T : notnull => new(name, description, Constraint.For(typeInfo).Source);

    internal JsonNode ToJson()
    {
        try
        {
            var schema = Parameters is null ? null : JsonNode.Parse(Parameters);
            return new JsonObject { ["name"] = Name, ["description"] = Description, ["parameters"] = schema };
        }
        catch (JsonException cause)
        {
            throw new OcelliException(ErrorCode.InvalidArgument, $"the parameters of the tool {Name} are not JSON: {cause.Message}", cause);
        }
    }
}

/// <summary>The model's request to run a tool.</summary>
/// <param name="Id">What <see cref="Message.ToolResult"/> refers to.</param>
/// <param name="Name">The tool's name.</param>
/// <param name="Arguments">The text of a JSON object. In an answer, it fits the tool's parameters.</param>
public sealed record ToolCall(string Id, string Name, [StringSyntax(StringSyntaxAttribute.Json)] string Arguments)
{
    /// <summary>Reads the arguments for a tool from <see cref="Tool.For{T}(string, string)"/>.</summary>
    /// <inheritdoc cref="Deserialize{T}(JsonTypeInfo{T})" path="/exception"/>
    [RequiresUnreferencedCode(Reflected.Warning)]
    [RequiresDynamicCode(Reflected.Warning)]
    public T Deserialize<T>()
        where T : notnull => Deserialize(Reflected.Contract<T>());

    /// <summary>Reads the arguments, as <see cref="Answer.Deserialize{T}(JsonTypeInfo{T})"/> reads an answer.</summary>
    /// <exception cref="OcelliException"><see cref="ErrorCode.UnreadableAnswer"/>.</exception>
    public T Deserialize<T>(JsonTypeInfo<T> typeInfo)
        where T : notnull
    {
        ArgumentNullException.ThrowIfNull(typeInfo);
        try
        {
            return JsonSerializer.Deserialize(Arguments, Times.Reading(typeInfo)) ?? throw new JsonException("It is null.");
        }
        catch (JsonException cause)
        {
            throw new OcelliException(ErrorCode.UnreadableAnswer, $"the arguments of {Name} are not a {typeof(T).Name}: {cause.Message}", cause);
        }
    }

    internal static ToolCall Read(JsonElement json) =>
        new(json.GetProperty("id").GetString()!, json.GetProperty("name").GetString()!, json.GetProperty("arguments").GetRawText());
}
