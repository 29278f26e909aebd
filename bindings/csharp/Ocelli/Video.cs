using System.Runtime.InteropServices;
using Ocelli.Interop;

namespace Ocelli;

/// <summary>
/// A clip: frames with their times. A model takes some of them, by its family's rule. It is immutable, and threads may share it.
/// </summary>
public sealed class Video : IDisposable
{
    private readonly double[] seconds;
    private readonly long weight;

    private Video(VideoHandle handle, long weight)
    {
        (Handle, this.weight) = (handle, weight);
        Native.ocelli_video_frame_count(handle, out nuint count).Check();
        Native.ocelli_video_times(handle, out nint lent).Check();
        seconds = new double[count];
        Marshal.Copy(lent, seconds, 0, seconds.Length);
        Native.ocelli_video_duration(handle, out double duration).Check();
        (Times, Duration) = (Array.AsReadOnly(Array.ConvertAll(seconds, Rounded)), Rounded(duration));
        handle.Weigh(Math.Clamp(weight, 1, int.MaxValue));
    }

    /// <summary>The number of frames.</summary>
    public int FrameCount => seconds.Length;

    /// <summary>The time of each frame.</summary>
    public IReadOnlyList<TimeSpan> Times { get; }

    /// <summary>When it ends. For frames, that is by default their last time plus the usual gap between them.</summary>
    public TimeSpan Duration { get; }

    internal VideoHandle Handle { get; }

    /// <summary>
    /// From at least one frame, whose times are not negative and do not decrease. The clip shares the pictures, so they may be
    /// disposed of once this has returned.
    /// </summary>
    public static Video FromFrames(IEnumerable<(Image Image, TimeSpan Time)> frames)
    {
        ArgumentNullException.ThrowIfNull(frames);
        (Image Image, TimeSpan Time)[] timed = [.. frames];
        var images = Argument.Copy(timed.Select(frame => frame.Image), nameof(frames));
        var pointers = new nint[images.Length];
        int held = 0;
        try
        {
            // The marshaller holds a handle for a call, but not those in an array.
            for (; held < images.Length; held++)
            {
                bool isHeld = false;
                images[held].Handle.DangerousAddRef(ref isHeld);
                pointers[held] = images[held].Handle.DangerousGetHandle();
            }
            double[] times = Array.ConvertAll(timed, frame => frame.Time.TotalSeconds);
            Native.ocelli_video_from_frames(pointers, times, (nuint)times.Length, out var video).Check();
            return new(video, images.Sum(image => 3L * image.Width * image.Height));
        }
        finally
        {
            Array.ForEach(images[..held], image => image.Handle.DangerousRelease());
        }
    }

    /// <summary>
    /// From the contents of an animated GIF, WebP or PNG file, with the file's own timing. A still picture is a clip of one frame.
    /// </summary>
    public static Video FromBytes(ReadOnlySpan<byte> bytes)
    {
        Native.ocelli_video_from_bytes(bytes, (nuint)bytes.Length, out var video).Check();
        return new(video, bytes.Length);
    }

    /// <summary>As <see cref="FromBytes"/>, from a file, which is read now.</summary>
    public static Video FromFile(string path)
    {
        byte[] bytes = Utf8.Bytes(path);
        Native.ocelli_video_open(bytes, (nuint)bytes.Length, out var video).Check();
        return new(video, new FileInfo(path) is { Exists: true } file ? file.Length : 0);
    }

    /// <summary>A clip of the same frames that ends at this time.</summary>
    public Video WithDuration(TimeSpan end)
    {
        Native.ocelli_video_with_duration(Handle, Unrounded(end), out var changed).Check();
        return new(changed, weight);
    }

    /// <summary>
    /// The frames from <paramref name="start"/> until before <paramref name="end"/>, or null if there are none. They keep their
    /// times, and either clip may be disposed of first.
    /// </summary>
    public Video? Window(TimeSpan start, TimeSpan end)
    {
        Native.ocelli_video_window(Handle, Unrounded(start), Unrounded(end), out var window).Check();
        return window.IsInvalid ? null : new(window, weight);
    }

    /// <summary>Frees the clip, once the requests that were made with it no longer need it.</summary>
    public void Dispose() => Handle.Dispose();

    private static TimeSpan Rounded(double seconds) => new((long)Math.Round(seconds * TimeSpan.TicksPerSecond));

    /// <summary>Lets one of <see cref="Times"/> stand for its frame, whose time may lie between ticks.</summary>
    private double Unrounded(TimeSpan time) => seconds.FirstOrDefault(own => Rounded(own) == time, time.TotalSeconds);
}
