using System.ComponentModel;
using System.ComponentModel.DataAnnotations;
using System.Globalization;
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
    // A schema's bounds are read as doubles, which are exact up to here.
    private const long LargestExact = (1L << 53) - 1;

    private const string Fourth = "(0[48]|[2468][048]|[13579][26])";
    private const string LeapDay = $"([0-9]{{2}}{Fourth}|{Fourth}00)-02-29";
    private const string OtherDay = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31";
    private const string Date = $"(([1-9][0-9]{{3}}|0[1-9][0-9]{{2}}|00[1-9][0-9]|000[1-9])-({OtherDay})|{LeapDay})";
    private const string Time = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,7})?";
    private const string Offset = "(Z|[+-]((0[0-9]|1[0-3]):[0-5][0-9]|14:00))";

    // The standard formats allow what .NET refuses: a small "t", a leap second, 29 February of any year.
    private static readonly Dictionary<Type, string> Patterns = new()
    {
        [typeof(DateOnly)] = Date,
        [typeof(TimeOnly)] = Time,
        [typeof(DateTime)] = $"{Date}T{Time}{Offset}?",
        [typeof(DateTimeOffset)] = $"{Date}T{Time}{Offset}",
        [typeof(TimeSpan)] = $"-?([0-9]{{1,7}}[.])?{Time}",
    };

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
        else if (Patterns.TryGetValue(type, out string? pattern))
        {
            schema.Remove("format");
            schema["pattern"] = $"^{pattern}$";
        }
        else if (RangeOf(type) is var (least, most))
        {
            (schema["minimum"], schema["maximum"]) = (least, most);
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
            string[] names =
            [
                .. Enum.GetValuesAsUnderlyingType(type).Cast<object>().Select(value =>
                    Regex.Escape(JsonSerializer.SerializeToElement(Enum.ToObject(type, value), contract).ToString())),
            ];
            string name = $"({string.Join('|', names)})";
            schema["pattern"] = $"^{name}(, {name}){{0,{Math.Max(names.Length - 1, 0)}}}$";
        }
    }

    private static (long, long)? RangeOf(Type type) => Type.GetTypeCode(type) switch
    {
        TypeCode.SByte => (sbyte.MinValue, sbyte.MaxValue),
        TypeCode.Byte => (0, byte.MaxValue),
        TypeCode.Int16 => (short.MinValue, short.MaxValue),
        TypeCode.UInt16 => (0, ushort.MaxValue),
        TypeCode.Int32 => (int.MinValue, int.MaxValue),
        TypeCode.UInt32 => (0, uint.MaxValue),
        TypeCode.Int64 or TypeCode.Decimal => (-LargestExact, LargestExact),
        TypeCode.UInt64 => (0, LargestExact),
        _ => null,
    };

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
        // double.MaxValue and the like stand for no bound.
        string? text = Convert.ToString(limit, CultureInfo.InvariantCulture);
        if (double.TryParse(text, CultureInfo.InvariantCulture, out double value) && Math.Abs(value) <= LargestExact)
        {
            schema[keyword] = value;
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
