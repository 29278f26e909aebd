using System.Collections.Immutable;
using System.ComponentModel;
using System.ComponentModel.DataAnnotations;
using System.Globalization;
using System.Numerics;
using System.Runtime.CompilerServices;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Schema;
using System.Text.Json.Serialization;
using System.Text.Json.Serialization.Metadata;
using System.Text.RegularExpressions;

namespace Ocelli;

/// <summary>
/// A type's schema. The exporter describes all that the serializer tolerates, such as null or an empty
/// object, and a model would take those ways out; this narrows it to what the model should write.
/// </summary>
internal static class TypeSchema
{
    // The exporter's own pattern allows any number of days, and hours and minutes up to 99.
    private const string TimeSpanPattern = "^-?([0-9]{1,7}[.])?([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,7})?$";

    private static readonly Dictionary<Type, (string Least, string Most)> Ranges = new(
    [
        RangeOf<sbyte>(), RangeOf<byte>(), RangeOf<short>(), RangeOf<ushort>(), RangeOf<int>(), RangeOf<uint>(),
        RangeOf<long>(), RangeOf<ulong>(), RangeOf<Int128>(), RangeOf<UInt128>(), RangeOf<decimal>(),
    ]);

    private static readonly Type[] Sets =
    [
        typeof(ISet<>), typeof(HashSet<>), typeof(SortedSet<>),
        typeof(IImmutableSet<>), typeof(ImmutableHashSet<>), typeof(ImmutableSortedSet<>),
    ];

    private static readonly ConditionalWeakTable<JsonTypeInfo, string> Known = [];
    private static readonly JsonSchemaExporterOptions Exporting = new()
    {
        TreatNullObliviousAsNonNullable = true,
        TransformSchemaNode = Narrow,
    };

    public static string Of(JsonTypeInfo typeInfo) => Known.GetValue(typeInfo, Export);

    private static string Export(JsonTypeInfo typeInfo)
    {
        var strict = new JsonSerializerOptions(typeInfo.Options)
        {
            NumberHandling = JsonNumberHandling.Strict,
            TypeInfoResolver = typeInfo.Options.TypeInfoResolver?.WithAddedModifier(KeepWhatIsRead),
        };
        var root = Nullable.GetUnderlyingType(typeInfo.Type) ?? typeInfo.Type;
        return strict.GetJsonSchemaAsNode(root, Exporting).ToJsonString();
    }

    private static void KeepWhatIsRead(JsonTypeInfo type)
    {
        type.NumberHandling = null;
        foreach (var property in type.Properties.ToArray())
        {
            property.NumberHandling = null;
            var creation = property.ObjectCreationHandling ?? type.PreferredPropertyObjectCreationHandling
                ?? type.Options.PreferredObjectCreationHandling;
            if (property.Set is null && property.AssociatedParameter is null && creation != JsonObjectCreationHandling.Populate)
            {
                type.Properties.Remove(property);
            }
        }
    }

    private static JsonNode Narrow(JsonSchemaExporterContext context, JsonNode node)
    {
        if (node is not JsonObject schema || schema.ContainsKey("$ref"))
        {
            return node;
        }
        var type = Nullable.GetUnderlyingType(context.TypeInfo.Type) ?? context.TypeInfo.Type;
        if (schema["properties"] is JsonObject properties)
        {
            schema["required"] = new JsonArray([.. properties.Select(property => (JsonNode)property.Key)]);
            schema["additionalProperties"] = false;
        }
        else if (context.TypeInfo.Kind == JsonTypeInfoKind.Object && !schema.ContainsKey("anyOf"))
        {
            schema["additionalProperties"] = false;
        }
        else if (type.IsEnum)
        {
            NarrowEnum(schema, type, context.TypeInfo);
        }
        else if (type == typeof(TimeSpan))
        {
            schema["pattern"] = TimeSpanPattern;
        }
        else if (Ranges.TryGetValue(type, out var range))
        {
            (schema["minimum"], schema["maximum"]) = (JsonNode.Parse(range.Least), JsonNode.Parse(range.Most));
        }
        else if (type.IsGenericType && Sets.Contains(type.GetGenericTypeDefinition()))
        {
            schema["uniqueItems"] = true;
        }
        else if (context.TypeInfo.KeyType is { IsEnum: true } key)
        {
            var names = NamesOf(key, context.TypeInfo.Options.GetTypeInfo(key));
            schema["propertyNames"] = new JsonObject { ["enum"] = new JsonArray([.. names.Select(name => (JsonNode)name)]) };
        }

        // A record's attributes are on its constructor's parameters.
        object[] attributes =
        [
            .. context.PropertyInfo?.AssociatedParameter?.AttributeProvider?.GetCustomAttributes(inherit: true) ?? [],
            .. context.PropertyInfo?.AttributeProvider?.GetCustomAttributes(inherit: true) ?? [],
        ];
        foreach (object attribute in attributes)
        {
            Annotate(schema, attribute);
        }
        return schema;
    }

    private static void NarrowEnum(JsonObject schema, Type type, JsonTypeInfo contract)
    {
        if (Allows(schema, "integer"))
        {
            throw new ArgumentException(
                $"{type} is written as a number, which means nothing to a model. Set UseStringEnumConverter in the "
                + "context's JsonSourceGenerationOptions, or add a JsonStringEnumConverter.");
        }
        if (Allows(schema, "string") && !schema.ContainsKey("enum"))
        {
            // Flags, which the exporter leaves as any text.
            string[] names = [.. NamesOf(type, contract).Select(Regex.Escape)];
            string name = $"({string.Join('|', names)})";
            schema["pattern"] = $"^{name}(, {name}){{0,{Math.Max(names.Length - 1, 0)}}}$";
        }
    }

    // An enum that is written as a number still has its names as a dictionary's keys.
    private static IEnumerable<string> NamesOf(Type type, JsonTypeInfo contract) =>
        from object number in Enum.GetValuesAsUnderlyingType(type)
        let member = Enum.ToObject(type, number)
        let written = JsonSerializer.SerializeToElement(member, contract)
        select written.ValueKind == JsonValueKind.String ? written.ToString() : member.ToString();

    private static KeyValuePair<Type, (string, string)> RangeOf<T>()
        where T : IMinMaxValue<T>, IFormattable =>
        new(typeof(T), (T.MinValue.ToString(null, CultureInfo.InvariantCulture), T.MaxValue.ToString(null, CultureInfo.InvariantCulture)));

    private static void Annotate(JsonObject schema, object attribute)
    {
        switch (attribute)
        {
            case DescriptionAttribute description:
                schema["description"] = description.Description;
                break;
            case RegularExpressionAttribute expression:
                schema["pattern"] = $"^(?:{expression.Pattern})$";
                break;
            case RangeAttribute range:
                Bound(schema, range.MinimumIsExclusive ? "exclusiveMinimum" : "minimum", range.Minimum);
                Bound(schema, range.MaximumIsExclusive ? "exclusiveMaximum" : "maximum", range.Maximum);
                break;
            case MinLengthAttribute length:
                Lengths(schema, length.Length, -1);
                break;
            case MaxLengthAttribute length:
                Lengths(schema, 0, length.Length);
                break;
            case LengthAttribute length:
                Lengths(schema, length.MinimumLength, length.MaximumLength);
                break;
            case StringLengthAttribute length:
                Lengths(schema, length.MinimumLength, length.MaximumLength);
                break;
        }
    }

    private static void Bound(JsonObject schema, string keyword, object limit)
    {
        static decimal? Read(string? text) =>
            decimal.TryParse(text, NumberStyles.Float, CultureInfo.InvariantCulture, out decimal number) ? number : null;

        // double.MaxValue and the like stand for no bound, and long.MaxValue as a double is past the type's own.
        decimal? value = Read(Convert.ToString(limit, CultureInfo.InvariantCulture)), own = Read(schema[keyword]?.ToJsonString());
        if (value is not null && !(keyword == "minimum" ? value < own : value > own))
        {
            schema[keyword] = limit is double real ? (JsonNode)real : value;
        }
    }

    private static void Lengths(JsonObject schema, int least, int most)
    {
        string unit = Allows(schema, "array") ? "Items" : Allows(schema, "object") ? "Properties" : "Length";
        if (least > 0)
        {
            schema["min" + unit] = least;
        }
        if (most is >= 0 and < int.MaxValue)
        {
            schema["max" + unit] = most;
        }
    }

    private static bool Allows(JsonObject schema, string type) =>
        schema["type"] is JsonArray types ? types.Any(one => (string?)one == type) : (string?)schema["type"] == type;
}
