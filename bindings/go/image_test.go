package ocelli_test

import (
	"bytes"
	"image"
	"image/color"
	"image/color/palette"
	"image/draw"
	"image/png"
	"math"
	"os"
	"slices"
	"testing"

	"ocelli"
)

// seen is what the model makes of a picture, which a change of one pixel changes.
func seen(t *testing.T, picture *ocelli.Image) []float32 {
	defer picture.Close()
	return must(vision().Embed(t.Context(), []ocelli.Message{ocelli.User(picture)}, ocelli.WithMaxImageTokens(16))).Values
}

// onWhite is the plain way to flatten an image, through a file and so past none of the fast paths.
func onWhite(source image.Image) *ocelli.Image {
	bounds := source.Bounds()
	flat := image.NewRGBA(bounds)
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			r, g, b, a := source.At(x, y).RGBA()
			over := func(c uint32) uint8 { return uint8((c + 0xffff - a) >> 8) }
			flat.SetRGBA(x, y, color.RGBA{over(r), over(g), over(b), 255})
		}
	}
	var file bytes.Buffer
	if err := png.Encode(&file, flat); err != nil {
		panic(err)
	}
	return must(ocelli.ImageFromBytes(file.Bytes()))
}

func TestEveryWayToAPictureGivesTransformersAnswer(t *testing.T) {
	r := referenceNamed(visionFolder, "one_image")
	file := must(os.ReadFile(checkout + r.Messages[0].Content[0].Path))
	decoded := must(png.Decode(bytes.NewReader(file))).(*image.RGBA)
	width, height := decoded.Rect.Dx(), decoded.Rect.Dy()
	var bgr []byte
	for row := range slices.Chunk(decoded.Pix, decoded.Stride) {
		for pixel := range slices.Chunk(row, 4) {
			bgr = append(bgr, pixel[2], pixel[1], pixel[0])
		}
		bgr = append(bgr, 7)
	}
	pictures := []*ocelli.Image{
		must(ocelli.ImageFromBytes(file)),
		must(ocelli.NewImage(decoded)),
		must(ocelli.ImageFromPixels(ocelli.PixelsBGR, width, height, bgr, 3*width+1)),
	}
	// Each has its own copy.
	clear(file)
	clear(decoded.Pix)
	clear(bgr)
	for _, picture := range pictures {
		w, h := picture.Size()
		equal(t, image.Pt(w, h), image.Pt(480, 300))
		messages := r.messages()
		messages[0].Parts[0] = picture
		result, err := vision().Generate(t.Context(), messages, twelve)
		r.check(t, result, err)
	}
}

func TestGoImagesAreSeenAsTheirColoursOnWhite(t *testing.T) {
	bounds := image.Rect(2, 4, 26, 22)
	painted := func(canvas draw.Image, alphas ...uint8) image.Image {
		for i := range bounds.Dx() * bounds.Dy() {
			x, y := bounds.Min.X+i%bounds.Dx(), bounds.Min.Y+i/bounds.Dx()
			canvas.Set(x, y, color.NRGBA{uint8(9 * x), uint8(11 * y), uint8(x * y), alphas[i%len(alphas)]})
		}
		return canvas
	}
	video := image.NewYCbCr(bounds, image.YCbCrSubsampleRatio420)
	for i := range video.Y {
		video.Y[i], video.Cb[i/4], video.Cr[i/4] = uint8(i), uint8(i/3), uint8(255-i/2)
	}
	for name, whole := range map[string]image.Image{
		"opaque RGBA":   painted(image.NewRGBA(bounds), 255),
		"premultiplied": painted(image.NewRGBA(bounds), 255, 128, 0, 40, 200),
		"NRGBA":         painted(image.NewNRGBA(bounds), 255, 255, 0),
		"NRGBA64":       painted(image.NewNRGBA64(bounds), 255, 255, 0),
		"Gray":          painted(image.NewGray(bounds), 255),
		"CMYK":          painted(image.NewCMYK(bounds), 255),
		"Paletted":      painted(image.NewPaletted(bounds, palette.WebSafe), 255),
		"YCbCr":         video,
	} {
		// It reaches the last row, where the slice ends before a whole stride.
		corner := whole.(interface {
			SubImage(image.Rectangle) image.Image
		}).SubImage(image.Rect(7, 9, 25, 22))
		for _, source := range []image.Image{whole, corner} {
			if !slices.Equal(seen(t, must(ocelli.NewImage(source))), seen(t, onWhite(source))) {
				t.Errorf("%s in %v is seen otherwise", name, source.Bounds())
			}
		}
	}
}

func TestPlanesHaveTheirOwnStridesAndTheLimitedRange(t *testing.T) {
	luma := []byte{16, 235, 99, 235, 16, 99, 16, 16, 99, 235, 235}
	chroma := []byte{128, 128, 9, 9, 9, 128, 128}
	grey := &image.Gray{Pix: []byte{0, 255, 255, 0, 0, 0, 255, 255}, Stride: 2, Rect: image.Rect(0, 0, 2, 4)}
	planes := must(ocelli.ImageFromPlanes(ocelli.PixelsNV12, 2, 4, luma, 3, chroma, 5))
	equal(t, slices.Equal(seen(t, planes), seen(t, onWhite(grey))), true)
}

func TestYUVFramesTakeTheirMatrixAndRange(t *testing.T) {
	// By BT.709's factors for the full range, this luma, U and V are that red, green and blue.
	const y, u, v = 100, 92, 200
	expected := seen(t, must(ocelli.ImageFromPixels(ocelli.PixelsRGB, 1, 1, []byte{213, 73, 33}, 3)))
	row := func(bytes ...byte) ocelli.Plane { return ocelli.Plane{Bytes: bytes, Stride: len(bytes)} }
	frame := func(format ocelli.PixelFormat, planes ...ocelli.Plane) (*ocelli.Image, error) {
		return ocelli.ImageFromYUV(format, ocelli.MatrixBT709, ocelli.RangeFull, 1, 1, planes...)
	}
	for format, planes := range map[ocelli.PixelFormat][]ocelli.Plane{
		ocelli.PixelsYUYV: {row(y, u, y, v)},
		ocelli.PixelsNV12: {row(y), row(u, v)},
		ocelli.PixelsNV21: {row(y), row(v, u)},
		ocelli.PixelsI420: {row(y), row(u), row(v)},
	} {
		equal(t, slices.Equal(seen(t, must(frame(format, planes...))), expected), true)
	}
	fails(t, errorOf(frame(ocelli.PixelsI420, row(y), row(u))), ocelli.ErrInvalidArgument, "three")
	fails(t, errorOf(frame(ocelli.PixelsI420, make([]ocelli.Plane, 4)...)), ocelli.ErrInvalidArgument, "4")
}

func TestPagesAreCountedAndOutliveTheirFile(t *testing.T) {
	scan := must(ocelli.OpenImage(checkout + "tests/fixtures/formats/thumbnails.tiff"))
	equal(t, scan.PageCount(), 2)
	fails(t, errorOf(scan.Page(2)), ocelli.ErrInvalidArgument, "index 2")
	fails(t, errorOf(scan.Page(-1)), ocelli.ErrInvalidArgument, "negative")
	first, last := must(scan.Page(0)), must(scan.Page(1))
	scan.Close()
	width, height := last.Size()
	equal(t, [3]int{width, height, last.PageCount()}, [3]int{5, 7, 1})
	equal(t, slices.Equal(seen(t, first), seen(t, last)), false)
}

func TestBadPictures(t *testing.T) {
	pixels := make([]byte, 12)
	frame := func(format ocelli.PixelFormat, width, height, stride int) error {
		return errorOf(ocelli.ImageFromPixels(format, width, height, pixels, stride))
	}
	fails(t, errorOf(ocelli.ImageFromBytes(nil)), ocelli.ErrInvalidImage, "")
	fails(t, errorOf(ocelli.OpenImage("nowhere.png")), ocelli.ErrInvalidImage, "nowhere.png")
	fails(t, frame(ocelli.PixelsRGB, 2, 3, 6), ocelli.ErrInvalidImage, "need 18")
	fails(t, frame(ocelli.PixelsRGB, 2, 2, -6), ocelli.ErrInvalidImage, "negative")
	fails(t, frame(ocelli.PixelsRGB, math.MaxInt, 2, 6), ocelli.ErrLimitExceeded, "")
	fails(t, frame(99, 2, 2, 6), ocelli.ErrInvalidArgument, "99")
	fails(t, errorOf(ocelli.NewImage(nil)), ocelli.ErrInvalidArgument, "nil")
	fails(t, errorOf(ocelli.NewImage(&image.RGBA{})), ocelli.ErrInvalidImage, "no pixels")
	fails(t, errorOf(ocelli.NewImage(image.White)), ocelli.ErrLimitExceeded, "pixels")
}
