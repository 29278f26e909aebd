using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;

namespace Ocelli.Interop;

/// <summary>Options in the library's form, with the handle that cancels the calls made with them.</summary>
internal sealed class Settings : IDisposable
{
    public Settings(LoadOptions? loading = null, GenerationOptions? generation = null)
    {
        Native.ocelli_options_new(out var options).Check();
        Native.ocelli_cancel_new(out var cancel).Check();
        (Options, Cancel) = (options, cancel);
        try
        {
            Native.ocelli_options_set_cancel(options, cancel).Check();
            if (loading is not null)
            {
                Set(JsonSerializer.SerializeToNode(loading, OptionsJson.Default.LoadOptions)!.AsObject());
                Set(loading.ByName);
            }
            if (generation is not null)
            {
                Set(generation);
            }
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    public OptionsHandle Options { get; }

    public CancelHandle Cancel { get; }

    public static string[] Names(string list) =>
        [.. JsonElement.Parse(Utf8.Read(Native.ocelli_options_names())).GetProperty(list).EnumerateArray().Select(name => name.GetString()!)];

    public void Set(Constraint constraint)
    {
        byte[] name = Utf8.Bytes(constraint.Option), value = Utf8.Bytes(constraint.Source);
        var error = constraint.IsJson
            ? Native.ocelli_options_set_json(Options, name, (nuint)name.Length, value, (nuint)value.Length)
            : Native.ocelli_options_set_string(Options, name, (nuint)name.Length, value, (nuint)value.Length);
        error.Check();
    }

    public void Dispose()
    {
        Options.Dispose();
        Cancel.Dispose();
    }

    private void Set(GenerationOptions generation)
    {
        var values = JsonSerializer.SerializeToNode(generation, OptionsJson.Default.GenerationOptions)!.AsObject();
        if (generation.Timeout is { } timeout && timeout != Timeout.InfiniteTimeSpan)
        {
            values["timeout_ms"] = (long)Math.Ceiling(timeout.TotalMilliseconds);
        }
        if (generation.Tools is { } tools)
        {
            values["tools"] = new JsonArray([.. Argument.Copy(tools).Select(tool => tool.ToJson())]);
        }
        if (generation.Constraint is { } constraint)
        {
            Set(constraint);
        }
        Set(values);
        Set(generation.ByName);
    }

    private void Set(IEnumerable<KeyValuePair<string, JsonNode?>>? values)
    {
        foreach (var (key, value) in values ?? [])
        {
            byte[] name = Utf8.Bytes(key), json = Utf8.Bytes(Utf8.JsonText(value));
            Native.ocelli_options_set_json(Options, name, (nuint)name.Length, json, (nuint)json.Length).Check();
        }
    }
}

// NaN goes through as a text, so that the library refuses it by the option's name.
[JsonSourceGenerationOptions(
    PropertyNamingPolicy = JsonKnownNamingPolicy.SnakeCaseLower,
    DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull,
    NumberHandling = JsonNumberHandling.AllowNamedFloatingPointLiterals,
    GenerationMode = JsonSourceGenerationMode.Metadata,
    Converters = [typeof(Utf8.StrictConverter)],
    UseStringEnumConverter = true)]
[JsonSerializable(typeof(LoadOptions))]
[JsonSerializable(typeof(GenerationOptions))]
internal sealed partial class OptionsJson : JsonSerializerContext;
