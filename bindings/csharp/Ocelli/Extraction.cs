using System.Text.Json;
using System.Text.Json.Serialization.Metadata;

namespace Ocelli;

/// <summary>The values that a document shows, and how sure each is. It is immutable, and holds nothing of the library's.</summary>
public class Extraction
{
    internal Extraction(JsonElement json)
    {
        Json = json.GetProperty("value");
        Fields = json.Map("fields", field => new ExtractedField(field));
        Warnings = json.List("warnings", warning => new AnswerWarning(warning));
        Usage = new(json.GetProperty("usage"));
        Timings = new(json.GetProperty("timings"));
    }

    /// <summary>The value, which is valid under the schema.</summary>
    public JsonElement Json { get; }

    /// <summary>Each value that was read or found absent, under its JSON Pointer such as <c>/total</c>, in the schema's order.</summary>
    public IReadOnlyDictionary<string, ExtractedField> Fields { get; }

    /// <summary>What was ambiguous, changed or left out.</summary>
    public IReadOnlyList<AnswerWarning> Warnings { get; }

    /// <summary>Token counts, summed over all the questions.</summary>
    public Usage Usage { get; }

    /// <summary>Where the time went.</summary>
    public Timings Timings { get; }

    /// <summary>The value's JSON.</summary>
    public override string ToString() => Json.GetRawText();
}

/// <summary>An extraction with its value as a <typeparamref name="T"/>.</summary>
public sealed class Extraction<T> : Extraction
    where T : notnull
{
    internal Extraction(JsonElement json, JsonTypeInfo<T> typeInfo)
        : base(json)
    {
        try
        {
            Value = Json.Deserialize(Times.Reading(typeInfo)) ?? throw new JsonException("It is null.");
        }
        catch (JsonException cause)
        {
            throw new OcelliException(ErrorCode.UnreadableAnswer, $"the value {Json.GetRawText()} is not a {typeof(T).Name}: {cause.Message}", cause);
        }
    }

    /// <summary>The value. A nullable property is null if the document does not show it.</summary>
    public T Value { get; }
}

/// <summary>How one value of an <see cref="Extraction"/> was read.</summary>
public sealed class ExtractedField
{
    internal ExtractedField(JsonElement json)
    {
        Confidence = json.GetProperty("confidence").GetDouble();
        Printed = json.Optional("printed")?.GetString();
        Probabilities = json.Map("probabilities", probability => probability.GetDouble());
    }

    /// <summary>From 0 to 1, to rank values from doubtful to sure.</summary>
    public double Confidence { get; }

    /// <summary>What the model read, before it was converted. Choices and absent values have none.</summary>
    public string? Printed { get; }

    /// <summary>The choices of an enum or a boolean; otherwise none. One that is not a string is named by its JSON.</summary>
    public IReadOnlyDictionary<string, double> Probabilities { get; }
}
