using System.Runtime.CompilerServices;
using System.Text.Json;
using System.Text.Json.Serialization;
using System.Text.Json.Serialization.Metadata;
using System.Text.RegularExpressions;

namespace Ocelli;

/// <summary>
/// Reads the formats time and date-time. By itself, the serializer would put a time without a zone in
/// this machine's, and refuse a zone on a <see cref="TimeOnly"/>, a small "t" or a long fraction.
/// </summary>
internal static partial class Times
{
    private static readonly ConditionalWeakTable<JsonSerializerOptions, JsonSerializerOptions> Known = [];

    /// <summary>The same contract, with converters for times after the caller's own.</summary>
    public static JsonTypeInfo<T> Reading<T>(JsonTypeInfo<T> typeInfo) =>
        typeInfo.Options.TypeInfoResolver is null
            ? typeInfo
            : (JsonTypeInfo<T>)Known.GetValue(typeInfo.Options, WithConverters).GetTypeInfo(typeof(T));

    private static JsonSerializerOptions WithConverters(JsonSerializerOptions given)
    {
        var options = new JsonSerializerOptions(given)
        {
            Converters =
            {
                new Converter<DateTime>(JsonMetadataServices.DateTimeConverter, text => text),
                new Converter<DateTimeOffset>(JsonMetadataServices.DateTimeOffsetConverter, WithZone),
                new Converter<TimeOnly>(JsonMetadataServices.TimeOnlyConverter, text => Zone().Replace(text, "")),
            },
        };
        options.MakeReadOnly();
        return options;
    }

    private static string WithZone(string text) => Zone().IsMatch(text) ? text : text + (text.Contains('T') ? "Z" : "T00:00Z");

    [GeneratedRegex("(Z|[+-][0-9]{2}:[0-9]{2})$")]
    private static partial Regex Zone();

    [GeneratedRegex("(?<=[.][0-9]{7})[0-9]+")]
    private static partial Regex BelowATick();

    private sealed class Converter<T>(JsonConverter<T> usual, Func<string, string> respell) : JsonConverter<T>
        where T : struct
    {
        public override T Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options)
        {
            string text = respell(BelowATick().Replace(reader.GetString()?.ToUpperInvariant() ?? throw new JsonException(), ""));
            var respelt = new Utf8JsonReader([(byte)'"', .. JsonEncodedText.Encode(text).EncodedUtf8Bytes, (byte)'"']);
            respelt.Read();
            return usual.Read(ref respelt, typeToConvert, options);
        }

        public override void Write(Utf8JsonWriter writer, T value, JsonSerializerOptions options) => usual.Write(writer, value, options);
    }
}
