using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;

namespace Ocelli.Interop;

/// <summary>Text to and from the library. What is read is copied, since the library only lends it.</summary>
internal static unsafe class Utf8
{
    // Encoding.UTF8 and JSON writers silently put U+FFFD for half a surrogate pair.
    private static readonly UTF8Encoding Strict = new(encoderShouldEmitUTF8Identifier: false, throwOnInvalidBytes: true);

    public static byte[] Bytes(string text, [CallerArgumentExpression(nameof(text))] string? name = null) =>
        Strict.GetBytes(text ?? throw new ArgumentNullException(name));

    public static string JsonText(JsonNode? node)
    {
        CheckTexts(node);
        return node?.ToJsonString() ?? "null";
    }

    public static string Read(nint terminated) => Marshal.PtrToStringUTF8(terminated) ?? "";

    public static string Read(nint text, nuint length) => Encoding.UTF8.GetString(Span(text, length));

    public static JsonElement ReadJson(nint json, nuint length) => JsonElement.Parse(Span(json, length));

    private static ReadOnlySpan<byte> Span(nint text, nuint length) => new((void*)text, checked((int)length));

    private static void CheckTexts(JsonNode? node)
    {
        switch (node)
        {
            case JsonObject members:
                foreach (var (name, value) in members)
                {
                    _ = Strict.GetByteCount(name);
                    CheckTexts(value);
                }
                break;
            case JsonArray items:
                foreach (var item in items)
                {
                    CheckTexts(item);
                }
                break;
            case JsonValue value when value.TryGetValue(out string? text):
                _ = Strict.GetByteCount(text);
                break;
        }
    }

    /// <summary>Refuses half a surrogate pair in an option.</summary>
    internal sealed class StrictConverter : JsonConverter<string>
    {
        public override string? Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options) => reader.GetString();

        public override void Write(Utf8JsonWriter writer, string value, JsonSerializerOptions options) => writer.WriteStringValue(Bytes(value));

        public override void WriteAsPropertyName(Utf8JsonWriter writer, string value, JsonSerializerOptions options) =>
            writer.WritePropertyName(Bytes(value));
    }
}
