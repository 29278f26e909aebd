using System.Diagnostics.CodeAnalysis;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization.Metadata;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>A form that the whole text of an answer must have. It is compiled when a request starts.</summary>
public sealed class Constraint
{
    private Constraint(string option, string source, bool isJson = false) => (Option, Source, IsJson) = (option, source, isJson);

    /// <summary>Any JSON object.</summary>
    public static Constraint JsonObject { get; } = new("json_object", "true", isJson: true);

    internal string Option { get; }

    internal string Source { get; }

    internal bool IsJson { get; }

    /// <summary>JSON that fits this JSON Schema.</summary>
    public static Constraint JsonSchema([StringSyntax(StringSyntaxAttribute.Json)] string schema) =>
        new("json_schema", schema ?? throw new ArgumentNullException(nameof(schema)));

    /// <summary>JSON for <see cref="Answer.Deserialize{T}()"/>, with names in camel case and enums by their members' names.</summary>
    [RequiresUnreferencedCode(Reflected.Warning)]
    [RequiresDynamicCode(Reflected.Warning)]
    public static Constraint For<T>()
        where T : notnull => For(Reflected.Contract<T>());

    /// <summary>JSON for <see cref="Answer.Deserialize{T}(JsonTypeInfo{T})"/>, with every property and no other.</summary>
    /// <exception cref="ArgumentException">The contract writes an enum as a number, which would mean nothing to a model.</exception>
    public static Constraint For<T>(JsonTypeInfo<T> typeInfo)
        where T : notnull => JsonSchema(TypeSchema.Of(typeInfo ?? throw new ArgumentNullException(nameof(typeInfo))));

    /// <summary>Text that matches from start to end. The syntax is that of Rust's regex crate.</summary>
    public static Constraint Regex([StringSyntax(StringSyntaxAttribute.Regex)] string pattern) =>
        new("regex", pattern ?? throw new ArgumentNullException(nameof(pattern)));

    /// <summary>Exactly one of these texts.</summary>
    public static Constraint Choice(params IEnumerable<string> choices) =>
        new("choice", Utf8.JsonText(new JsonArray([.. Argument.Copy(choices).Select(choice => (JsonNode)choice)])), isJson: true);

    /// <summary>Text that this Lark grammar derives.</summary>
    public static Constraint Grammar(string lark) => new("grammar", lark ?? throw new ArgumentNullException(nameof(lark)));

    /// <summary>The schema, the pattern or the grammar; for choices, a JSON list.</summary>
    public override string ToString() => this == JsonObject ? """{"type":"object"}""" : Source;
}
