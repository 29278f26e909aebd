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
	PixelsNV12 PixelFormat = 8 // Luma, then U and V in turn for each 2x2 pixels. BT.601, limited range.
)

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

// ImageFromBytes takes the contents of a JPEG, PNG, WebP, GIF, BMP or TIFF file. Only its header is
// checked now; damage further on is reported by the request that uses it.
func ImageFromBytes(encoded []byte) (*Image, error) {
	var made *C.ocelli_image
	err := check(C.ocelli_image_from_bytes(first[C.uint8_t](encoded), count(encoded), &made))
	if err != nil {
		return nil, err
	}
	return ownImage(made)
}

// ImageFromPixels copies a frame whose top row comes first. The stride is the bytes from one row to
// the next. A second plane starts stride*height bytes in, and has the same stride.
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
	// An image.YCbCr has the full range, so it is not NV12; draw has a fast path for it.
	flat := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(flat, flat.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(flat, flat.Rect, source, bounds.Min, draw.Over)
	return ImageFromPixels(PixelsRGBX, width, height, flat.Pix, flat.Stride)
}

// Size returns the size in pixels, when upright.
func (i *Image) Size() (width, height int) { return i.width, i.height }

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
	if err := check(C.ocelli_image_size(made, &width, &height)); err != nil {
		C.ocelli_image_free(made)
		return nil, err
	}
	free := func(p *C.ocelli_image) { C.ocelli_image_free(p) }
	return &Image{own(made, free), int(width), int(height)}, nil
}
