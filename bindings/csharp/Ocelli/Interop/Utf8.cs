using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;
using System.Text.Json;

namespace Ocelli.Interop;

/// <summary>Text to and from the library. What is read is copied, since the library only lends it.</summary>
internal static unsafe class Utf8
{
    public static byte[] Bytes(string text, [CallerArgumentExpression(nameof(text))] string? name = null) =>
        Encoding.UTF8.GetBytes(text ?? throw new ArgumentNullException(name));

    public static string Read(nint terminated) => Marshal.PtrToStringUTF8(terminated) ?? "";

    public static string Read(nint text, nuint length) => Encoding.UTF8.GetString(Span(text, length));

    public static JsonElement ReadJson(nint json, nuint length) => JsonElement.Parse(Span(json, length));

    private static ReadOnlySpan<byte> Span(nint text, nuint length) => new((void*)text, checked((int)length));
}
