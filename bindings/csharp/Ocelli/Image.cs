using Ocelli.Interop;

namespace Ocelli;

/// <summary>A picture, with its own copy of the bytes. It is immutable, and threads may share it.</summary>
public sealed class Image : IDisposable
{
    private Image(ImageHandle handle)
    {
        Handle = handle;
        Native.ocelli_image_size(handle, out uint width, out uint height).Check();
        (Width, Height) = checked(((int)width, (int)height));
    }

    /// <summary>The width in pixels, when upright.</summary>
    public int Width { get; }

    /// <summary>The height in pixels, when upright.</summary>
    public int Height { get; }

    internal ImageHandle Handle { get; }

    /// <summary>
    /// From the contents of a JPEG, PNG, WebP, GIF, BMP or TIFF file. Only its header is checked now;
    /// damage further on is reported by the request that uses it.
    /// </summary>
    public static Image FromBytes(ReadOnlySpan<byte> bytes)
    {
        Native.ocelli_image_from_bytes(bytes, (nuint)bytes.Length, out var image).Check();
        return new(image);
    }

    /// <summary>As <see cref="FromBytes"/>, from a file, which is read now.</summary>
    public static Image FromFile(string path)
    {
        byte[] bytes = Utf8.Bytes(path);
        Native.ocelli_image_open(bytes, (nuint)bytes.Length, out var image).Check();
        return new(image);
    }

    /// <summary>
    /// From a frame whose top row comes first, with <paramref name="stride"/> bytes from one row to the next.
    /// A second plane starts <c>stride * height</c> bytes in, and has the same stride.
    /// </summary>
    public static Image FromPixels(PixelFormat format, int width, int height, ReadOnlySpan<byte> pixels, int stride)
    {
        Native.ocelli_image_from_pixels(
            format, Argument.Unsigned(width), Argument.Unsigned(height),
            pixels, (nuint)pixels.Length, Argument.Unsigned(stride), out var image).Check();
        return new(image);
    }

    /// <summary>As <see cref="FromPixels"/>, for a frame whose two planes lie apart, as a video decoder's do.</summary>
    public static Image FromPlanes(
        PixelFormat format, int width, int height,
        ReadOnlySpan<byte> luma, int lumaStride, ReadOnlySpan<byte> chroma, int chromaStride)
    {
        Native.ocelli_image_from_planes(
            format, Argument.Unsigned(width), Argument.Unsigned(height),
            luma, (nuint)luma.Length, Argument.Unsigned(lumaStride),
            chroma, (nuint)chroma.Length, Argument.Unsigned(chromaStride), out var image).Check();
        return new(image);
    }

    /// <summary>Frees the picture, once the requests that were made with it no longer need it.</summary>
    public void Dispose() => Handle.Dispose();
}

/// <summary>How a frame's bytes are laid out. Each channel has 8 bits, and they are named in memory order.</summary>
public enum PixelFormat
{
    /// <summary>Red, green and blue.</summary>
    Rgb = 1,

    /// <summary>As OpenCV and 24-bit Windows bitmaps have them.</summary>
    Bgr = 2,

    /// <summary>With alpha that is not premultiplied. It is composited on white.</summary>
    Rgba = 3,

    /// <summary>The same, with blue first.</summary>
    Bgra = 4,

    /// <summary>Four bytes a pixel, of which the last is ignored.</summary>
    Rgbx = 5,

    /// <summary>The same, with blue first, as in most screenshots.</summary>
    Bgrx = 6,

    /// <summary>One byte a pixel.</summary>
    Grey = 7,

    /// <summary>A plane of luma, then one of U and V in turn for each 2x2 pixels. BT.601, limited range.</summary>
    Nv12 = 8,
}
