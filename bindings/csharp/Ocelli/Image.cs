using Ocelli.Interop;

namespace Ocelli;

/// <summary>A picture, with its own copy of the bytes. It is immutable, and threads may share it.</summary>
public sealed class Image : IDisposable
{
    private Image(ImageHandle handle)
    {
        Handle = handle;
        Native.ocelli_image_size(handle, out uint width, out uint height).Check();
        Native.ocelli_image_page_count(handle, out nuint pages).Check();
        (Width, Height, PageCount) = checked(((int)width, (int)height, (int)pages));
        // What its pixels take. A file's bytes are seldom more.
        handle.Weigh(Math.Min(3L * Width * Height * PageCount, int.MaxValue));
    }

    /// <summary>The width in pixels, when upright.</summary>
    public int Width { get; }

    /// <summary>The height in pixels, when upright.</summary>
    public int Height { get; }

    /// <summary>The number of pages, which is 1 for all but a multi-page TIFF or PDF.</summary>
    public int PageCount { get; }

    internal ImageHandle Handle { get; }

    /// <summary>
    /// From the contents of a JPEG, PNG, WebP, GIF, BMP, TIFF, PNM, HEIC, AVIF, JPEG XL or PDF file.
    /// Only its header is checked now; damage further on is reported by the request that uses it.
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
    /// A second plane starts <c>stride * height</c> bytes in, and has the same stride. I420's second and third
    /// have half of it, rounded up. YUV is read as BT.601 with limited range.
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

    /// <summary>
    /// From a YUV frame, with the matrix and range that its source states. Give each of the format's planes,
    /// or only <paramref name="first"/>, which then holds them all as for <see cref="FromPixels"/>.
    /// </summary>
    public static Image FromYuv(
        PixelFormat format, YuvMatrix matrix, YuvRange range, int width, int height,
        ReadOnlySpan<byte> first, int firstStride,
        ReadOnlySpan<byte> second = default, int secondStride = 0,
        ReadOnlySpan<byte> third = default, int thirdStride = 0)
    {
        Native.ocelli_image_from_yuv(
            format, matrix, range, Argument.Unsigned(width), Argument.Unsigned(height),
            first, (nuint)first.Length, Argument.Unsigned(firstStride),
            second, (nuint)second.Length, Argument.Unsigned(secondStride),
            third, (nuint)third.Length, Argument.Unsigned(thirdStride), out var image).Check();
        return new(image);
    }

    /// <summary>One page as a picture of its own, counted from 0. It shares the bytes, and either may be disposed of first.</summary>
    public Image Page(int index)
    {
        Native.ocelli_image_page(Handle, Argument.Unsigned(index), out var page).Check();
        return new(page);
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

    /// <summary>A plane of luma, then one of U and V in turn for each 2x2 pixels.</summary>
    Nv12 = 8,

    /// <summary>Four bytes for each two pixels of a row: luma, U, luma, V. Also called YUY2.</summary>
    Yuyv = 9,

    /// <summary>A plane of luma, then one of U and one of V, each with a byte for 2x2 pixels.</summary>
    I420 = 10,

    /// <summary>As <see cref="Nv12"/>, with V before U.</summary>
    Nv21 = 11,
}

/// <summary>The weights by which a frame's luma and chroma were made from red, green and blue.</summary>
public enum YuvMatrix
{
    /// <summary>Webcams, Android's cameras, JPEG and standard-definition video.</summary>
    Bt601 = 1,

    /// <summary>High-definition video.</summary>
    Bt709 = 2,
}

/// <summary>The levels that a frame's luma and chroma span.</summary>
public enum YuvRange
{
    /// <summary>Luma from 16 to 235, and chroma from 16 to 240, as in most video.</summary>
    Limited = 1,

    /// <summary>From 0 to 255, as in JPEG and from Android's cameras.</summary>
    Full = 2,
}
