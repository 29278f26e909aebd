//! Pictures.

use std::ffi::c_char;

use super::arguments::{Output, array, text};
use super::error::{guard, ocelli_error};
use super::handle::{free, shared};
use crate::error::{Result, error};
use crate::{Image, PixelFormat, YuvMatrix, YuvRange};

/// How a frame's bytes are laid out. Each channel has 8 bits, and they are named in memory order.
#[repr(u32)]
pub enum ocelli_pixel_format {
    OCELLI_PIXELS_RGB = 1,
    /// As a cv::Mat of type CV_8UC3 has them.
    OCELLI_PIXELS_BGR = 2,
    /// With alpha that is not premultiplied. It is composited on white.
    OCELLI_PIXELS_RGBA = 3,
    OCELLI_PIXELS_BGRA = 4,
    /// Four bytes a pixel, of which the last is ignored, as in most screenshots.
    OCELLI_PIXELS_RGBX = 5,
    OCELLI_PIXELS_BGRX = 6,
    OCELLI_PIXELS_GREY = 7,
    /// A plane of luma, then one of U and V in turn for each 2x2 pixels.
    OCELLI_PIXELS_NV12 = 8,
    /// Four bytes for each two pixels of a row: luma, U, luma, V. Also called YUY2.
    OCELLI_PIXELS_YUYV = 9,
    /// A plane of luma, then one of U and one of V, each with a byte for 2x2 pixels.
    OCELLI_PIXELS_I420 = 10,
    /// As NV12, with V before U.
    OCELLI_PIXELS_NV21 = 11,
}

/// The weights by which a frame's luma and chroma were made from red, green and blue.
#[repr(u32)]
pub enum ocelli_yuv_matrix {
    /// Webcams, Android's cameras, JPEG and standard-definition video.
    OCELLI_MATRIX_BT601 = 1,
    /// High-definition video.
    OCELLI_MATRIX_BT709 = 2,
}

/// The levels that a frame's luma and chroma span.
#[repr(u32)]
pub enum ocelli_yuv_range {
    /// Luma from 16 to 235, and chroma from 16 to 240, as in most video.
    OCELLI_RANGE_LIMITED = 1,
    /// From 0 to 255, as in JPEG and from Android's cameras.
    OCELLI_RANGE_FULL = 2,
}

fn pixel_format(value: u32) -> Result<PixelFormat> {
    use ocelli_pixel_format::*;
    let formats = [
        (OCELLI_PIXELS_RGB, PixelFormat::Rgb),
        (OCELLI_PIXELS_BGR, PixelFormat::Bgr),
        (OCELLI_PIXELS_RGBA, PixelFormat::Rgba),
        (OCELLI_PIXELS_BGRA, PixelFormat::Bgra),
        (OCELLI_PIXELS_RGBX, PixelFormat::Rgbx),
        (OCELLI_PIXELS_BGRX, PixelFormat::Bgrx),
        (OCELLI_PIXELS_GREY, PixelFormat::Grey),
        (OCELLI_PIXELS_NV12, PixelFormat::Nv12),
        (OCELLI_PIXELS_YUYV, PixelFormat::Yuyv),
        (OCELLI_PIXELS_I420, PixelFormat::I420),
        (OCELLI_PIXELS_NV21, PixelFormat::Nv21),
    ];
    (formats.into_iter().find_map(|(code, format)| (code as u32 == value).then_some(format)))
        .ok_or_else(|| error!(InvalidArgument, "the format {value} is not an ocelli_pixel_format"))
}

fn yuv_matrix(value: u32) -> Result<YuvMatrix> {
    use ocelli_yuv_matrix::*;
    let matrices =
        [(OCELLI_MATRIX_BT601, YuvMatrix::Bt601), (OCELLI_MATRIX_BT709, YuvMatrix::Bt709)];
    (matrices.into_iter().find_map(|(code, matrix)| (code as u32 == value).then_some(matrix)))
        .ok_or_else(|| error!(InvalidArgument, "the matrix {value} is not an ocelli_yuv_matrix"))
}

fn yuv_range(value: u32) -> Result<YuvRange> {
    use ocelli_yuv_range::*;
    let ranges = [(OCELLI_RANGE_LIMITED, YuvRange::Limited), (OCELLI_RANGE_FULL, YuvRange::Full)];
    (ranges.into_iter().find_map(|(code, range)| (code as u32 == value).then_some(range)))
        .ok_or_else(|| error!(InvalidArgument, "the range {value} is not an ocelli_yuv_range"))
}

/// A picture, with its own copy of the bytes. It is immutable, and any number of threads and
/// message lists may share it.
pub struct ocelli_image(pub(super) Image);

/// Makes a picture for the caller to free, from the contents of a JPEG, PNG, WebP, GIF, BMP, TIFF,
/// PNM, HEIC, AVIF, JPEG XL or PDF file. Only its header is checked now; damage further on is
/// reported by the request that uses it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_image_from_bytes(
    bytes: *const u8,
    length: usize,
    image: *mut *mut ocelli_image,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe { make(image, || Image::copy_from(array(bytes, length, "bytes")?)) }
}

/// As ocelli_image_from_bytes, from a file, which is read now. The path is UTF-8 on every system.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_image_open(
    path: *const c_char,
    path_length: usize,
    image: *mut *mut ocelli_image,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe { make(image, || Image::open(text(path, path_length, "path")?)) }
}

/// Makes a picture for the caller to free, from a frame whose top row comes first. `format` is an
/// ocelli_pixel_format, `length` the bytes at `pixels`, and `stride` the bytes from one row to the
/// next. A second plane starts `stride * height` bytes in, and has the same stride. I420's second
/// and third have half of it, rounded up. YUV is read as BT.601 with limited range.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_image_from_pixels(
    format: u32,
    width: u32,
    height: u32,
    pixels: *const u8,
    length: usize,
    stride: usize,
    image: *mut *mut ocelli_image,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe {
        make(image, || {
            let pixels = array(pixels, length, "pixels")?;
            Image::from_pixels(pixel_format(format)?, width, height, pixels, stride)
        })
    }
}

/// As ocelli_image_from_pixels, for a frame whose two planes lie apart, as a video decoder's do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_image_from_planes(
    format: u32,
    width: u32,
    height: u32,
    luma: *const u8,
    luma_length: usize,
    luma_stride: usize,
    chroma: *const u8,
    chroma_length: usize,
    chroma_stride: usize,
    image: *mut *mut ocelli_image,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe {
        make(image, || {
            let luma = (array(luma, luma_length, "luma")?, luma_stride);
            let chroma = (array(chroma, chroma_length, "chroma")?, chroma_stride);
            Image::from_planes(pixel_format(format)?, width, height, luma, chroma)
        })
    }
}

/// As ocelli_image_from_pixels, for a YUV frame with the ocelli_yuv_matrix and ocelli_yuv_range
/// that its source states. Give each of the format's planes, and a length of 0 for the rest. Or
/// give only `first`, which then holds them all as for ocelli_image_from_pixels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_image_from_yuv(
    format: u32,
    matrix: u32,
    range: u32,
    width: u32,
    height: u32,
    first: *const u8,
    first_length: usize,
    first_stride: usize,
    second: *const u8,
    second_length: usize,
    second_stride: usize,
    third: *const u8,
    third_length: usize,
    third_stride: usize,
    image: *mut *mut ocelli_image,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    unsafe {
        make(image, || {
            let planes = [
                (array(first, first_length, "first")?, first_stride),
                (array(second, second_length, "second")?, second_stride),
                (array(third, third_length, "third")?, third_stride),
            ];
            let last = planes.iter().rposition(|(bytes, _)| !bytes.is_empty()).unwrap_or(0);
            let (matrix, range) = (yuv_matrix(matrix)?, yuv_range(range)?);
            Image::from_yuv(pixel_format(format)?, matrix, range, width, height, &planes[..=last])
        })
    }
}

/// The number of pages, which is 1 for all but a multi-page TIFF or PDF. Thumbnails are not pages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_image_page_count(
    image: *const ocelli_image,
    count: *mut usize,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let image = shared(image, "image")?;
        Output::new(count, "count")?.set(image.0.page_count())
    })
}

/// Makes a picture for the caller to free, of the page at `index`, counted from 0. It shares the
/// bytes of `image`, and either may be freed first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_image_page(
    image: *const ocelli_image,
    index: usize,
    page: *mut *mut ocelli_image,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let (image, page) = (shared(image, "image")?, Output::new(page, "page")?);
        page.hand_over(ocelli_image(image.0.page(index)?))
    })
}

/// The size in pixels, when upright. Of several pages, it is the first one's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_image_size(
    image: *const ocelli_image,
    width: *mut u32,
    height: *mut u32,
) -> *mut ocelli_error {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let (image, width, height) =
            (shared(image, "image")?, Output::new(width, "width")?, Output::new(height, "height")?);
        width.set(image.0.width()).and(height.set(image.0.height()))
    })
}

/// Frees the handle. Message lists and requests keep the picture for as long as they need it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ocelli_image_free(image: *mut ocelli_image) {
    // SAFETY: the header's rules.
    unsafe { free(image) }
}

/// # Safety
/// `output` is null or writable.
unsafe fn make(
    output: *mut *mut ocelli_image,
    image: impl FnOnce() -> Result<Image>,
) -> *mut ocelli_error {
    // SAFETY: as the caller promises.
    guard(|| unsafe { Output::new(output, "image") }?.hand_over(ocelli_image(image()?)))
}
