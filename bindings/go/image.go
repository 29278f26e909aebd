package ocelli

// #include <ocelli.h>
import "C"

import (
	"image"
	"image/draw"
	"math"
)

// An Image is a picture, with its own copy of the bytes. It is immutable, and any number of
// goroutines and messages may share it.
type Image struct {
	handle        *handle[*C.ocelli_image]
	width, height int
	pages         int
}

// A PixelFormat says how a frame's bytes are laid out. Each channel has 8 bits, and they are named
// in memory order.
type PixelFormat uint32

// The formats have the numbers of the C header's ocelli_pixel_format.
const (
	PixelsRGB  PixelFormat = 1
	PixelsBGR  PixelFormat = 2
	PixelsRGBA PixelFormat = 3 // Not premultiplied, as in [image.NRGBA]. It is composited on white.
	PixelsBGRA PixelFormat = 4
	PixelsRGBX PixelFormat = 5 // The fourth byte is ignored.
	PixelsBGRX PixelFormat = 6
	PixelsGrey PixelFormat = 7
	PixelsNV12 PixelFormat = 8  // Luma, then U and V in turn for each 2x2 pixels.
	PixelsYUYV PixelFormat = 9  // Luma, U, luma, V for each two pixels of a row. Also called YUY2.
	PixelsI420 PixelFormat = 10 // Planes of luma, U and V. U and V have a byte for 2x2 pixels.
	PixelsNV21 PixelFormat = 11 // As NV12, with V before U.
)

// A YUVMatrix names the weights by which a frame's luma and chroma were made from its colours.
type YUVMatrix uint32

// The matrices have the numbers of the C header's ocelli_yuv_matrix.
const (
	MatrixBT601 YUVMatrix = 1 // Webcams, Android's cameras, JPEG and standard-definition video.
	MatrixBT709 YUVMatrix = 2 // High-definition video.
)

// A YUVRange says which levels a frame's luma and chroma span.
type YUVRange uint32

// The ranges have the numbers of the C header's ocelli_yuv_range.
const (
	RangeLimited YUVRange = 1 // Luma from 16 to 235, as in most video.
	RangeFull    YUVRange = 2 // From 0 to 255, as in JPEG and from Android's cameras.
)

// A Plane is rows of bytes, top first, with Stride bytes from one row to the next.
type Plane struct {
	Bytes  []byte
	Stride int
}

// The library's own limit, which a conversion must check before it allocates.
const maxPixels = 256_000_000

// OpenImage reads a file now, and is otherwise as [ImageFromBytes].
func OpenImage(path string) (*Image, error) {
	var made *C.ocelli_image
	if err := check(C.ocelli_image_open(chars(path), length(path), &made)); err != nil {
		return nil, err
	}
	return ownImage(made)
}

// ImageFromBytes takes the contents of a JPEG, PNG, WebP, GIF, BMP, TIFF, PNM, HEIC, AVIF, JPEG XL
// or PDF file. Only its header is checked now; damage further on is reported by the request that
// uses it.
func ImageFromBytes(encoded []byte) (*Image, error) {
	var made *C.ocelli_image
	err := check(C.ocelli_image_from_bytes(first[C.uint8_t](encoded), count(encoded), &made))
	if err != nil {
		return nil, err
	}
	return ownImage(made)
}

// ImageFromPixels copies a frame whose top row comes first. The stride is the bytes from one row to
// the next. A second plane starts stride*height bytes in, and has the same stride. I420's second
// and third have half of it, rounded up. YUV is read as BT.601 with limited range.
func ImageFromPixels(format PixelFormat, width, height int, pixels []byte, stride int) (*Image, error) {
	if err := checkFrame(width, height, stride); err != nil {
		return nil, err
	}
	var made *C.ocelli_image
	err := check(C.ocelli_image_from_pixels(C.uint32_t(format), C.uint32_t(width), C.uint32_t(height),
		first[C.uint8_t](pixels), count(pixels), C.size_t(stride), &made))
	if err != nil {
		return nil, err
	}
	return ownImage(made)
}

// ImageFromPlanes is as [ImageFromPixels], for a frame whose two planes lie apart.
func ImageFromPlanes(
	format PixelFormat, width, height int, luma []byte, lumaStride int, chroma []byte, chromaStride int,
) (*Image, error) {
	if err := checkFrame(width, height, min(lumaStride, chromaStride)); err != nil {
		return nil, err
	}
	var made *C.ocelli_image
	err := check(C.ocelli_image_from_planes(C.uint32_t(format), C.uint32_t(width), C.uint32_t(height),
		first[C.uint8_t](luma), count(luma), C.size_t(lumaStride),
		first[C.uint8_t](chroma), count(chroma), C.size_t(chromaStride), &made))
	if err != nil {
		return nil, err
	}
	return ownImage(made)
}

// ImageFromYUV copies a YUV frame, with the matrix and range that its source states. It takes each
// of the format's planes, or one that holds them all as for [ImageFromPixels].
func ImageFromYUV(
	format PixelFormat, matrix YUVMatrix, levels YUVRange, width, height int, planes ...Plane,
) (*Image, error) {
	var p [3]Plane
	if copy(p[:], planes) < len(planes) {
		return nil, errorf(ErrInvalidArgument, "a frame has up to three planes, not %d", len(planes))
	}
	if err := checkFrame(width, height, min(p[0].Stride, p[1].Stride, p[2].Stride)); err != nil {
		return nil, err
	}
	var made *C.ocelli_image
	err := check(C.ocelli_image_from_yuv(
		C.uint32_t(format), C.uint32_t(matrix), C.uint32_t(levels), C.uint32_t(width), C.uint32_t(height),
		first[C.uint8_t](p[0].Bytes), count(p[0].Bytes), C.size_t(p[0].Stride),
		first[C.uint8_t](p[1].Bytes), count(p[1].Bytes), C.size_t(p[1].Stride),
		first[C.uint8_t](p[2].Bytes), count(p[2].Bytes), C.size_t(p[2].Stride), &made))
	if err != nil {
		return nil, err
	}
	return ownImage(made)
}

// NewImage copies what lies within the bounds of any Go image. Transparency is composited on white.
//
// For an encoded file prefer [ImageFromBytes], which turns a photo upright as Go's decoders do not.
func NewImage(source image.Image) (*Image, error) {
	if source == nil {
		return nil, errorf(ErrInvalidArgument, "the image.Image is nil")
	}
	bounds := source.Bounds()
	width, height := bounds.Dx(), bounds.Dy()
	if bounds.Empty() {
		return nil, errorf(ErrInvalidImage, "the bounds %v hold no pixels", bounds)
	}
	if width <= 0 || height <= 0 || width > maxPixels/height {
		return nil, errorf(ErrLimitExceeded, "the bounds %v hold over %d pixels", bounds, maxPixels)
	}
	// Pix starts at the corner of the bounds, also in a sub-image.
	switch source := source.(type) {
	case *image.NRGBA:
		return ImageFromPixels(PixelsRGBA, width, height, source.Pix, source.Stride)
	case *image.Gray:
		return ImageFromPixels(PixelsGrey, width, height, source.Pix, source.Stride)
	case *image.RGBA:
		// Its colours are premultiplied, so only opaque ones mean what the library takes them for.
		if source.Opaque() {
			return ImageFromPixels(PixelsRGBX, width, height, source.Pix, source.Stride)
		}
	}
	flat := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(flat, flat.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(flat, flat.Rect, source, bounds.Min, draw.Over)
	return ImageFromPixels(PixelsRGBX, width, height, flat.Pix, flat.Stride)
}

// Size returns the size in pixels, when upright.
func (i *Image) Size() (width, height int) { return i.width, i.height }

// PageCount returns the number of pages, which is 1 for all but a multi-page TIFF or PDF.
func (i *Image) PageCount() int { return i.pages }

// Page returns one page as a picture of its own, counted from 0. It shares the bytes, and either
// may be closed first.
func (i *Image) Page(index int) (*Image, error) {
	if index < 0 {
		return nil, errorf(ErrInvalidArgument, "the page index %d is negative", index)
	}
	var made *C.ocelli_image
	err := i.handle.use(func(whole *C.ocelli_image) error {
		return check(C.ocelli_image_page(whole, C.size_t(index), &made))
	})
	if err != nil {
		return nil, err
	}
	return ownImage(made)
}

// Close frees the picture. Requests that have started, and sessions, keep what they need.
func (i *Image) Close() error { return i.handle.close() }

// checkFrame refuses what C's unsigned types would turn into other numbers.
func checkFrame(width, height, stride int) error {
	if min(width, height, stride) < 0 {
		return errorf(ErrInvalidImage, "a frame of %dx%d with stride %d: none may be negative",
			width, height, stride)
	}
	if uint64(max(width, height)) > math.MaxUint32 {
		return errorf(ErrLimitExceeded, "a frame of %dx%d has over %d pixels", width, height, maxPixels)
	}
	return nil
}

func ownImage(made *C.ocelli_image) (*Image, error) {
	var width, height C.uint32_t
	var pages C.size_t
	err := check(C.ocelli_image_size(made, &width, &height))
	if err == nil {
		err = check(C.ocelli_image_page_count(made, &pages))
	}
	if err != nil {
		C.ocelli_image_free(made)
		return nil, err
	}
	// What its pixels take. A file's bytes are seldom more.
	bytes := 3 * int64(width) * int64(height) * int64(pages)
	pictureMemory.add(bytes)
	free := func(p *C.ocelli_image) {
		C.ocelli_image_free(p)
		pictureMemory.remove(bytes)
	}
	return &Image{own(made, free), int(width), int(height), int(pages)}, nil
}
