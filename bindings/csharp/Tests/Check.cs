using System.Runtime.CompilerServices;

namespace Ocelli.Tests;

internal static class Check
{
    public static void True(bool condition, [CallerArgumentExpression(nameof(condition))] string? what = null)
    {
        if (!condition)
        {
            throw new InvalidOperationException($"not so: {what}");
        }
    }

    public static void Equal<T>(T expected, T actual) =>
        True(EqualityComparer<T>.Default.Equals(expected, actual), $"expected {expected}, got {actual}");

    public static void Same<T>(IEnumerable<T> expected, IEnumerable<T> actual) =>
        True(expected.SequenceEqual(actual), $"expected [{string.Join(", ", expected)}], got [{string.Join(", ", actual)}]");

    public static void Near(double expected, double actual) => True(Math.Abs(expected - actual) < 2e-3, $"{actual} is near {expected}");

    public static void Has(string part, string text) => True(text.Contains(part, StringComparison.Ordinal), $"\"{text}\" has \"{part}\"");

    public static T Throws<T>(Action action)
        where T : Exception => ThrowsAsync<T>(() =>
        {
            action();
            return Task.CompletedTask;
        }).GetAwaiter().GetResult();

    public static async Task<T> ThrowsAsync<T>(Func<Task> action)
        where T : Exception
    {
        try
        {
            await action();
        }
        catch (T expected)
        {
            return expected;
        }
        throw new InvalidOperationException($"no {typeof(T).Name} was thrown");
    }

    public static OcelliException Fails(ErrorCode code, string part, Action action)
    {
        var error = Throws<OcelliException>(action);
        Has(part, error.Message);
        Equal(code, error.Code);
        return error;
    }
}
