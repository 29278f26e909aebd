using System.Text.Json.Nodes;
using System.Text.Json.Serialization;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>A request's options. One that is null has the model's default, or else the library's.</summary>
public sealed partial record GenerationOptions
{
    /// <summary>The names that the library takes for a request.</summary>
    public static IReadOnlyList<string> Names => Settings.Names("generation");

    /// <summary>A form that the whole answer must have.</summary>
    [JsonIgnore]
    public Constraint? Constraint { get; init; }

    /// <summary>Options by their names in the library, which go over the properties.</summary>
    [JsonIgnore]
    public IReadOnlyDictionary<string, JsonNode?>? ByName { get; init; }
}

/// <summary>How to read a date such as 03/04/2025.</summary>
public enum DateOrder
{
    /// <summary>Day, month, year: 3 April.</summary>
    [JsonStringEnumMemberName("dmy")]
    DayFirst = 1,

    /// <summary>Month, day, year: 4 March.</summary>
    [JsonStringEnumMemberName("mdy")]
    MonthFirst = 2,
}
