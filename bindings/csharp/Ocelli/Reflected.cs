using System.Diagnostics.CodeAnalysis;
using System.Text.Json;
using System.Text.Json.Serialization;
using System.Text.Json.Serialization.Metadata;

namespace Ocelli;

/// <summary>Contracts for callers who bring none. All reflection over their types starts here.</summary>
internal static class Reflected
{
    public const string Warning = "This reflects over the type. When trimming or compiling ahead of time, pass a JsonTypeInfo.";

    private static JsonSerializerOptions? options;

    [RequiresUnreferencedCode(Warning)]
    [RequiresDynamicCode(Warning)]
    public static JsonTypeInfo<T> Contract<T>()
    {
        var shared = LazyInitializer.EnsureInitialized(ref options, () =>
        {
            var made = new JsonSerializerOptions
            {
                PropertyNamingPolicy = JsonNamingPolicy.CamelCase,
                Converters = { new JsonStringEnumConverter() },
                TypeInfoResolver = new DefaultJsonTypeInfoResolver(),
            };
            made.MakeReadOnly();
            return made;
        });
        return (JsonTypeInfo<T>)shared.GetTypeInfo(typeof(T));
    }
}
