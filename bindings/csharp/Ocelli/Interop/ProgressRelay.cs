using System.Runtime.CompilerServices;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;

namespace Ocelli.Interop;

/// <summary>Carries progress out of a call that fetches or prepares a model, and cancellation into it.</summary>
internal sealed unsafe class ProgressRelay(IProgress<LoadProgress>? progress, CancelHandle cancel)
{
    private volatile ExceptionDispatchInfo? failure;

    /// <summary>An exception of <paramref name="progress"/> cancels the call, and is thrown when that has returned.</summary>
    public static void Run(Settings settings, IProgress<LoadProgress>? progress, Func<ErrorHandle> call, CancellationToken token)
    {
        token.ThrowIfCancellationRequested();
        var relay = new ProgressRelay(progress, settings.Cancel);
        using var root = new GCHandle<ProgressRelay>(relay);
        using var registration = settings.Cancel.Follow(token);
        if (progress is not null)
        {
            Native.ocelli_options_set_progress_callback(settings.Options, &OnProgress, GCHandle<ProgressRelay>.ToIntPtr(root)).Check();
        }
        using var error = call();
        relay.failure?.Throw();
        error.CheckCancellable(token);
    }

    [UnmanagedCallersOnly(CallConvs = [typeof(CallConvCdecl)])]
    private static void OnProgress(nint root, LoadTask task, nint name, nuint length, ulong done, ulong total) =>
        GCHandle<ProgressRelay>.FromIntPtr(root).Target.Report(task, name, length, done, total);

    private void Report(LoadTask task, nint name, nuint length, ulong done, ulong total)
    {
        try
        {
            if (failure is null)
            {
                progress?.Report(new(task, Utf8.Read(name, length), long.CreateSaturating(done), long.CreateSaturating(total)));
            }
        }
        catch (Exception exception)
        {
            failure = ExceptionDispatchInfo.Capture(exception);
            Native.ocelli_cancel_trigger(cancel).Dispose();
        }
    }
}
