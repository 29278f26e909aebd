using System.Runtime.InteropServices;
using System.Text.Json;

namespace Ocelli.Interop;

/// <summary>
/// A call holds a reference to its handles, so a free never overlaps it. The library lets handles
/// go in any order, so none needs to keep its parent alive.
/// </summary>
internal abstract class Handle() : SafeHandle(0, ownsHandle: true)
{
    public sealed override bool IsInvalid => handle == 0;

    protected abstract void Free();

    protected sealed override bool ReleaseHandle()
    {
        Free();
        return true;
    }
}

internal abstract class WeighedHandle : Handle
{
    private long weight;

    /// <summary>Tells the garbage collector of memory that it cannot see, so that undisposed pictures do not pile up.</summary>
    public void Weigh(long bytes) => GC.AddMemoryPressure(weight = bytes);

    protected abstract void FreeNative();

    protected sealed override void Free()
    {
        FreeNative();
        if (weight > 0)
        {
            GC.RemoveMemoryPressure(weight);
        }
    }
}

internal sealed class BatchHandle : Handle
{
    protected override void Free() => Native.ocelli_batch_free(handle);
}

internal sealed class CancelHandle : Handle
{
    public void Trigger() => Native.ocelli_cancel_trigger(this).Check();

    /// <summary>Dispose of the registration first: that waits for a trigger in progress.</summary>
    public CancellationTokenRegistration Follow(CancellationToken token) =>
        token.UnsafeRegister(static cancel => ((CancelHandle)cancel!).Trigger(), this);

    protected override void Free() => Native.ocelli_cancel_free(handle);
}

internal sealed class EmbeddingsHandle : Handle
{
    protected override void Free() => Native.ocelli_embeddings_free(handle);
}

internal sealed class ErrorHandle : Handle
{
    /// <summary>Frees the error, and gives what it said; null for success.</summary>
    public OcelliException? Take()
    {
        using (this)
        {
            return IsInvalid ? null : new(Native.ocelli_error_code(this), Utf8.Read(Native.ocelli_error_message(this)));
        }
    }

    public void Check() => CheckCancellable(CancellationToken.None);

    /// <summary>Frees the error and throws it. <paramref name="token"/> is what may have cancelled the call.</summary>
    public void CheckCancellable(CancellationToken token)
    {
        if (Take() is { } error)
        {
            throw error.Code == ErrorCode.Cancelled ? new OperationCanceledException(error.Message, error, token) : error;
        }
    }

    protected override void Free() => Native.ocelli_error_free(handle);
}

internal sealed class ExtractionHandle : Handle
{
    protected override void Free() => Native.ocelli_extraction_free(handle);
}

internal sealed class GenerationHandle : Handle
{
    protected override void Free() => Native.ocelli_generation_free(handle);
}

internal sealed class ImageHandle : WeighedHandle
{
    protected override void FreeNative() => Native.ocelli_image_free(handle);
}

internal sealed class MessagesHandle : Handle
{
    protected override void Free() => Native.ocelli_messages_free(handle);
}

internal sealed class ModelHandle : Handle
{
    protected override void Free() => Native.ocelli_model_free(handle);
}

internal sealed class OptionsHandle : Handle
{
    protected override void Free() => Native.ocelli_options_free(handle);
}

internal sealed class ReportHandle : Handle
{
    /// <summary>Frees the report, and gives its object.</summary>
    public JsonElement Take()
    {
        using (this)
        {
            Native.ocelli_report_json(this, out nint json, out nuint length).Check();
            return Utf8.ReadJson(json, length);
        }
    }

    protected override void Free() => Native.ocelli_report_free(handle);
}

internal sealed class SamplerHandle : Handle
{
    protected override void Free() => Native.ocelli_sampler_free(handle);
}

internal sealed class SessionHandle : Handle
{
    protected override void Free() => Native.ocelli_session_free(handle);
}

internal sealed class VideoHandle : WeighedHandle
{
    protected override void FreeNative() => Native.ocelli_video_free(handle);
}

internal sealed class VocabularyHandle : Handle
{
    protected override void Free() => Native.ocelli_vocabulary_free(handle);
}
