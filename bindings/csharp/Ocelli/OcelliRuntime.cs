using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.Json;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>What the whole process shares: the native library, its engines and its log.</summary>
public static class OcelliRuntime
{
    private static readonly Lock LogLock = new();
    private static GCHandle<Action<LogSeverity, string>> logRoot;

    [ThreadStatic]
    private static bool isLogging;

    /// <summary>The version of the native library that is running, such as "0.2.0".</summary>
    public static string Version => Utf8.Read(Native.ocelli_version());

    /// <summary>Moves a limit on input, such as "image_pixels", for the whole process.</summary>
    public static void SetLimit(string name, long value)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(value);
        byte[] bytes = Utf8.Bytes(name);
        Native.ocelli_set_limit(bytes, (nuint)bytes.Length, (ulong)value).Check();
    }

    /// <summary>The present value of a limit.</summary>
    public static long GetLimit(string name)
    {
        byte[] bytes = Utf8.Bytes(name);
        Native.ocelli_limit(bytes, (nuint)bytes.Length, out ulong value).Check();
        return (long)value;
    }

    /// <summary>The report of <c>ocelli doctor --json</c>: the engines and devices that a load would find. It loads their libraries.</summary>
    public static JsonElement FindEngines(LoadOptions? options = null)
    {
        using var settings = new Settings(options);
        Native.ocelli_engines(settings.Options, out var report).Check();
        return report.Take();
    }

    /// <summary>
    /// Sends messages of <paramref name="level"/> and graver ones to <paramref name="log"/>; null turns the log off,
    /// as it is at first. Once this has returned, the callback before is not running and never will be.
    /// </summary>
    /// <remarks>Calls come from any thread, one at a time. The callback must not use ocelli, and its exceptions are dropped.</remarks>
    public static unsafe void SetLog(Action<LogSeverity, string>? log, LogSeverity level = LogSeverity.Warning)
    {
        // The library would refuse too, but the lock's holder may be waiting for this very callback.
        if (isLogging)
        {
            throw new OcelliException(ErrorCode.Busy, "the log callback cannot be changed from inside itself");
        }
        lock (LogLock)
        {
            var spare = log is null ? default : new GCHandle<Action<LogSeverity, string>>(log);
            try
            {
                nint data = GCHandle<Action<LogSeverity, string>>.ToIntPtr(spare);
                Native.ocelli_set_log_callback(level, log is null ? null : &OnLog, data).Check();
                (logRoot, spare) = (spare, logRoot);
            }
            finally
            {
                spare.Dispose();
            }
        }
    }

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
    private static void OnLog(nint root, LogSeverity level, nint message, nuint length)
    {
        try
        {
            isLogging = true;
            GCHandle<Action<LogSeverity, string>>.FromIntPtr(root).Target(level, Utf8.Read(message, length));
        }
        catch (Exception)
        {
            // It must not unwind into C, and the message may belong to no call that could throw it.
        }
        isLogging = false;
    }
}

/// <summary>How much a log message matters.</summary>
public enum LogSeverity
{
    /// <summary>A fault in ocelli itself. The call also throws.</summary>
    Error = 1,

    /// <summary>Something was ignored, retried or rebuilt.</summary>
    Warning = 2,

    /// <summary>What was chosen, and why.</summary>
    Info = 3,

    /// <summary>The engines' own messages.</summary>
    Debug = 4,
}
