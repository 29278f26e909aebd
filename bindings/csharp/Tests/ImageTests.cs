namespace Ocelli.Tests;

internal static class ImageTests
{
    public static void BytesAreCopiedAndAnswerAsTheirFileDoes()
    {
        byte[] bytes = File.ReadAllBytes("tests/pictures/window.png");
        using var image = Image.FromBytes(bytes);
        Array.Clear(bytes);
        Same(Cases(IdeficsFolder)["one_image"].Ids, Idefics.Generate([Message.User(image, "Describe this image.")], Twelve).TokenIds);

        using var receipt = Image.FromFile("examples/receipt.png");
        Equal((480, 640), (receipt.Width, receipt.Height));
    }

    public static void EveryLayoutGivesTheSamePicture()
    {
        float[] expected = Seen(Frame(PixelFormat.Rgb, 200, 90, 10));
        Same(expected, Seen(Frame(PixelFormat.Bgr, 10, 90, 200)));
        Same(expected, Seen(Frame(PixelFormat.Rgba, 200, 90, 10, 255)));
        Same(expected, Seen(Frame(PixelFormat.Bgra, 10, 90, 200, 255)));
        Same(expected, Seen(Frame(PixelFormat.Rgbx, 200, 90, 10, 0)));
        Same(expected, Seen(Frame(PixelFormat.Bgrx, 10, 90, 200, 0)));
        True(!expected.SequenceEqual(Seen(Frame(PixelFormat.Rgb, 10, 90, 200))));

        // Full luma without chroma is white.
        float[] white = Seen(Frame(PixelFormat.Grey, 255));
        byte[] luma = [235, 235, 0, 235, 235, 0], chroma = [128, 128];
        Same(white, Seen(Image.FromPixels(PixelFormat.Nv12, 2, 2, [.. luma, .. chroma, 0], 3)));
        Same(white, Seen(Image.FromPlanes(PixelFormat.Nv12, 2, 2, luma, 3, chroma, 2)));
    }

    public static void YuvFramesTakeTheirMatrixAndRange()
    {
        // By BT.709's factors for the full range, this luma, U and V are that red, green and blue.
        const byte y = 100, u = 92, v = 200;
        float[] expected = Seen(Image.FromPixels(PixelFormat.Rgb, 1, 1, [213, 73, 33], 3));
        var (matrix, range) = (YuvMatrix.Bt709, YuvRange.Full);
        Same(expected, Seen(Image.FromYuv(PixelFormat.Yuyv, matrix, range, 1, 1, [y, u, y, v], 4)));
        Same(expected, Seen(Image.FromYuv(PixelFormat.Nv21, matrix, range, 1, 1, [y], 1, [v, u], 2)));
        Same(expected, Seen(Image.FromYuv(PixelFormat.I420, matrix, range, 1, 1, [y], 1, [u], 1, [v], 1)));
        Fails(ErrorCode.InvalidArgument, "not YUV", () => Image.FromYuv(PixelFormat.Grey, matrix, range, 1, 1, [y], 1));
    }

    public static void PagesAreCountedAndOutliveTheirFile()
    {
        var scan = Image.FromFile("tests/fixtures/formats/thumbnails.tiff");
        Equal(2, scan.PageCount);
        Fails(ErrorCode.InvalidArgument, "index 2", () => scan.Page(2));
        Image first = scan.Page(0), last = scan.Page(1);
        scan.Dispose();
        Equal((5, 7, 1), (last.Width, last.Height, last.PageCount));
        True(!Seen(first).SequenceEqual(Seen(last)));
    }

    public static void BadPicturesAreRefused()
    {
        Fails(ErrorCode.InvalidImage, "", () => Image.FromBytes("not a picture"u8));
        Fails(ErrorCode.InvalidImage, "nowhere.png", () => Image.FromFile("nowhere.png"));
        Fails(ErrorCode.InvalidImage, "11", () => Image.FromPixels(PixelFormat.Rgb, 2, 2, new byte[11], 6));
        Fails(ErrorCode.InvalidArgument, "99", () => Image.FromPixels((PixelFormat)99, 2, 2, new byte[12], 6));
        Equal("stride", Throws<ArgumentOutOfRangeException>(() => Image.FromPixels(PixelFormat.Rgb, 2, 2, new byte[12], -6)).ParamName);
    }

    /// <summary>Two rows of two such pixels, with padding after each row.</summary>
    internal static Image Frame(PixelFormat format, params byte[] pixel)
    {
        byte[] row = [.. pixel, .. pixel, 77];
        return Image.FromPixels(format, 2, 2, [.. row, .. row], row.Length);
    }

    private static float[] Seen(Image image)
    {
        using (image)
        {
            return Idefics.Embed([Message.User(image)], new() { MaxImageTokens = 16 }).Values.ToArray();
        }
    }
}
