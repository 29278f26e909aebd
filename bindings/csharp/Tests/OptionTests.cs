using System.Reflection;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.RegularExpressions;

namespace Ocelli.Tests;

internal static class OptionTests
{
    public static void EveryOptionHasAProperty()
    {
        static string Bare(string name) => name.Replace("_", "").ToUpperInvariant();
        static IEnumerable<string> Typed<T>() => Properties<T>().SelectMany(property => property.Name switch
        {
            "Timeout" => ["TimeoutMs"],
            "Constraint" => ["JsonSchema", "JsonObject", "Regex", "Choice", "Grammar"],
            var name => new[] { name },
        });
        Same(LoadOptions.Names.Select(Bare).Order(), Typed<LoadOptions>().Select(Bare).Order());
        Same(GenerationOptions.Names.Select(Bare).Order(), Typed<GenerationOptions>().Select(Bare).Order());
    }

    public static void TheLibraryTakesEveryPropertysNameAndType()
    {
        object[] samples =
        [
            1, 1L, 1.0, false, "cpu", TimeSpan.FromHours(1), Constraint.JsonObject, new List<int> { 1 }, new List<string> { "a" },
            new Dictionary<int, double> { [1] = 1 }, new Dictionary<string, string> { ["a"] = "b" },
            new List<Tool> { new("a") }, new Dictionary<string, JsonNode?> { ["a"] = 1 },
            .. Enum.GetValues<Backend>(), .. Enum.GetValues<Precision>(), .. Enum.GetValues<ModelLayout>(), .. Enum.GetValues<DateOrder>(),
        ];
        void Try<T>(Action<T> use)
            where T : new()
        {
            foreach (var property in Properties<T>())
            {
                object[] values = Array.FindAll(samples, property.PropertyType.IsInstanceOfType);
                True(values.Length > 0, $"{property.Name} has a sample");
                foreach (object value in values)
                {
                    var options = new T();
                    property.SetValue(options, value);
                    use(options);
                }
            }
        }

        // These are set last, so they are reached only if the property was taken.
        var last = new Dictionary<string, JsonNode?> { ["last"] = 1 };
        const string Reached = "no option \"last\"";
        Try<LoadOptions>(options => Fails(ErrorCode.InvalidArgument, Reached, () => Model.Load(LlamaFolder, options with { ByName = last })));
        Try<GenerationOptions>(options => Fails(ErrorCode.InvalidArgument, Reached, () => Llama.Generate(Sum.Messages, options with { ByName = last })));
    }

    public static void BadValuesAreRefusedByName()
    {
        Fails(ErrorCode.InvalidArgument, "top_k", () => Llama.Generate(Sum.Messages, new() { TopK = -1 }));
        Fails(ErrorCode.InvalidArgument, "top_p", () => Llama.Generate(Sum.Messages, new() { TopP = double.NaN }));
        Fails(ErrorCode.InvalidArgument, "timeout_ms", () => Llama.Generate(Sum.Messages, new() { Timeout = TimeSpan.FromSeconds(-1) }));
        Fails(ErrorCode.InvalidArgument, "precision", () => Model.Load(LlamaFolder, new() { Precision = (Precision)9 }));
    }

    public static void NamesGoOverProperties()
    {
        var options = new GenerationOptions { MaxNewTokens = 12, Timeout = Timeout.InfiniteTimeSpan };
        options = options with { ByName = new Dictionary<string, JsonNode?> { ["max_new_tokens"] = 3 } };
        Same(Sum.Ids[..3], Llama.Generate(Sum.Messages, options).TokenIds);
    }

    public static void ListsMapsAndSeedsTakeEffect()
    {
        IReadOnlyList<int> Ask(GenerationOptions options) => Llama.Generate(Sum.Messages, options).TokenIds;
        Same(Sum.Ids[..2], Ask(Twelve with { StopTokenIds = [Sum.Ids[2]] }));
        Same([42, 42], Ask(new() { MaxNewTokens = 2, LogitBias = new Dictionary<int, double> { [42] = 99.5 } }));
        Equal(Sum.Text.Split(" sho")[0], Llama.Generate(Sum.Messages, Twelve with { StopStrings = [" sho"] }).Text);
        var seeded = Twelve with { Temperature = 2, Seed = 7, IgnoreEos = true };
        Same(Ask(seeded), Ask(seeded));
        True(!Ask(seeded).SequenceEqual(Ask(seeded with { Seed = 8 })));
    }

    public static void EachKindOfConstraintHolds()
    {
        string Ask(Constraint constraint) => Llama.Generate(Sum.Messages, Twelve with { Constraint = constraint, ExactMask = true }).Text;
        True(Ask(Constraint.Choice("\"é\"", "no")) is "\"é\"" or "no");
        True(Regex.IsMatch(Ask(Constraint.Regex("[0-9]{3}")), "^[0-9]{3}$"));
        True(Ask(Constraint.Grammar("""start: "a" ("b" | "c")""")) is "ab" or "ac");
        Equal(7, JsonElement.Parse(Ask(Constraint.JsonSchema("""{"const": 7}"""))).GetInt32());
        Equal('{', Ask(Constraint.JsonObject).TrimStart()[0]);
    }

    private static IEnumerable<PropertyInfo> Properties<T>() =>
        typeof(T).GetProperties(BindingFlags.Public | BindingFlags.Instance).Where(property => property.Name != "ByName");
}
