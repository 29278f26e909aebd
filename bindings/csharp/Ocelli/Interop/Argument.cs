using System.Runtime.CompilerServices;

namespace Ocelli.Interop;

/// <summary>Checks what C's types cannot express.</summary>
internal static class Argument
{
    public static uint Unsigned(int value, [CallerArgumentExpression(nameof(value))] string? name = null)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(value, name);
        return (uint)value;
    }

    public static T[] Copy<T>(IEnumerable<T> items, [CallerArgumentExpression(nameof(items))] string? name = null)
        where T : class
    {
        ArgumentNullException.ThrowIfNull(items, name);
        T[] copy = [.. items];
        return copy.Any(item => item is null) ? throw new ArgumentException("An item is null.", name) : copy;
    }
}
