//! From a caller's frame, in any of the usual layouts, to packed RGB.

use super::decode::{check_memory, check_size, on_white};
use super::{CHANNELS, RgbImage};
use crate::error::{Result, bail};

/// How a frame's bytes are laid out. Each channel has 8 bits, and they are named in memory order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PixelFormat {
    /// Three bytes a pixel.
    Rgb,
    /// Three bytes a pixel, as OpenCV has them.
    Bgr,
    /// With alpha that is not premultiplied. It is composited on white.
    Rgba,
    /// As [`Rgba`](Self::Rgba).
    Bgra,
    /// Four bytes a pixel, of which the last is ignored, as in most screenshots.
    Rgbx,
    /// As [`Rgbx`](Self::Rgbx).
    Bgrx,
    /// One byte a pixel.
    Grey,
    /// A plane of luma, then one of U and V in turn for each 2x2 pixels. BT.601, limited range.
    Nv12,
}

/// Rows of bytes, `stride` apart. The last needs no padding.
#[derive(Clone, Copy)]
pub(super) struct Plane<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) stride: usize,
}

impl<'a> Plane<'a> {
    fn rows(self, count: usize, length: usize) -> Result<impl Iterator<Item = &'a [u8]>> {
        let Self { bytes, stride } = self;
        if stride < length {
            bail!(InvalidImage, "the stride is {stride} bytes, and a row alone has {length}");
        }
        let needed = stride.saturating_mul(count - 1).saturating_add(length);
        if bytes.len() < needed {
            bail!(
                InvalidImage,
                "there are {} bytes of pixels, and {count} rows with a stride of {stride} need \
                 {needed}; check the size and the format",
                bytes.len()
            );
        }
        Ok(bytes.chunks(stride).take(count).map(move |row| &row[..length]))
    }
}

/// Without `chroma`, a second plane follows the first and has its stride.
pub(super) fn to_rgb(
    format: PixelFormat,
    size: (u32, u32),
    first: Plane<'_>,
    chroma: Option<Plane<'_>>,
) -> Result<RgbImage> {
    use PixelFormat::*;
    check_size(size)?;
    check_memory(CHANNELS as u64 * u64::from(size.0) * u64::from(size.1))?;
    match (format, chroma) {
        (Nv12, Some(chroma)) => from_nv12(size, first, chroma),
        (Nv12, None) => {
            let rest = first.bytes.get(first.stride.saturating_mul(size.1 as usize)..);
            from_nv12(size, first, Plane { bytes: rest.unwrap_or_default(), ..first })
        }
        (_, Some(_)) => bail!(InvalidArgument, "a frame in {format:?} has only one plane"),
        (Rgb, _) => from_packed(size, first, |rgb| rgb),
        (Bgr, _) => from_packed(size, first, |[b, g, r]| [r, g, b]),
        (Rgba, _) => from_packed(size, first, on_white),
        (Bgra, _) => from_packed(size, first, |[b, g, r, a]| on_white([r, g, b, a])),
        (Rgbx, _) => from_packed(size, first, |[r, g, b, _]| [r, g, b]),
        (Bgrx, _) => from_packed(size, first, |[b, g, r, _]| [r, g, b]),
        (Grey, _) => from_packed(size, first, |[level]| [level; CHANNELS]),
    }
}

fn from_packed<const BYTES: usize>(
    (width, height): (u32, u32),
    plane: Plane<'_>,
    convert: impl Fn([u8; BYTES]) -> [u8; CHANNELS],
) -> Result<RgbImage> {
    let rows = plane.rows(height as usize, width as usize * BYTES)?;
    let mut picture = RgbImage::new(width, height);
    for (target, row) in picture.chunks_exact_mut(width as usize * CHANNELS).zip(rows) {
        for (target, &pixel) in target.as_chunks_mut().0.iter_mut().zip(row.as_chunks().0) {
            *target = convert(pixel);
        }
    }
    Ok(picture)
}

fn from_nv12((width, height): (u32, u32), luma: Plane<'_>, chroma: Plane<'_>) -> Result<RgbImage> {
    let (columns, rows) = (width as usize, height as usize);
    let luma = luma.rows(rows, columns).map_err(|error| error.within("the luma plane"))?;
    let chroma = (chroma.rows(rows.div_ceil(2), columns.next_multiple_of(2)))
        .map_err(|error| error.within("the chroma plane"))?;
    let mut picture = RgbImage::new(width, height);
    let sources = luma.zip(chroma.flat_map(|row| [row; 2]));
    for (target, (luma, chroma)) in picture.chunks_exact_mut(columns * CHANNELS).zip(sources) {
        for (column, (target, &y)) in target.as_chunks_mut().0.iter_mut().zip(luma).enumerate() {
            *target = from_bt601(y, chroma[column & !1], chroma[column | 1]);
        }
    }
    Ok(picture)
}

fn from_bt601(y: u8, u: u8, v: u8) -> [u8; CHANNELS] {
    const RED_SHARE: f32 = 0.299;
    const BLUE_SHARE: f32 = 0.114;
    let luma = (f32::from(y) - 16.0) / 219.0;
    let red = luma + (f32::from(v) - 128.0) / 112.0 * (1.0 - RED_SHARE);
    let blue = luma + (f32::from(u) - 128.0) / 112.0 * (1.0 - BLUE_SHARE);
    let green = (luma - RED_SHARE * red - BLUE_SHARE * blue) / (1.0 - RED_SHARE - BLUE_SHARE);
    [red, green, blue].map(|level| (level * 255.0 + 0.5) as u8)
}

#[cfg(test)]
mod tests {
    use super::PixelFormat::*;
    use crate::{ErrorKind, Image};

    fn rgb(image: crate::Result<Image>) -> Vec<u8> {
        image.unwrap().decode().unwrap().to_vec()
    }

    #[test]
    fn packed_formats_skip_the_padding_of_their_rows() {
        let cases: [(_, &[u8], _); 7] = [
            (Rgb, &[1, 2, 3], [1, 2, 3]),
            (Bgr, &[1, 2, 3], [3, 2, 1]),
            (Rgba, &[0, 255, 55, 51], [204, 255, 215]),
            (Bgra, &[0, 255, 55, 51], [215, 255, 204]),
            (Rgbx, &[1, 2, 3, 0], [1, 2, 3]),
            (Bgrx, &[1, 2, 3, 0], [3, 2, 1]),
            (Grey, &[9], [9, 9, 9]),
        ];
        for (format, pixel, expected) in cases {
            let bytes = [pixel, pixel, &[77; 5], pixel, pixel].concat();
            let image = Image::from_pixels(format, 2, 2, &bytes, 2 * pixel.len() + 5);
            assert_eq!(rgb(image), expected.repeat(4), "{format:?}");
        }
    }

    /// The levels are those of BT.601's colour bars, which are rounded to 8 bits.
    #[test]
    fn nv12_gives_the_colour_bars_at_an_odd_size() {
        let luma = [81, 81, 145, 0, 81, 81, 145, 0, 41, 41, 235, 0];
        let chroma = [90, 240, 54, 34, 240, 110, 128, 128];
        let (red, green, blue, white) = ([255, 0, 0], [0, 255, 0], [0, 0, 255], [255; 3]);
        let expected = [red, red, green, red, red, green, blue, blue, white].concat();
        let joined = rgb(Image::from_pixels(Nv12, 3, 3, &[&luma[..], &chroma].concat(), 4));
        assert!(joined.iter().zip(expected).all(|(a, b)| a.abs_diff(b) <= 1), "{joined:?}");
        assert_eq!(rgb(Image::from_planes(Nv12, 3, 3, (&luma, 4), (&chroma, 4))), joined);
    }

    #[test]
    fn sizes_that_do_not_fit_the_bytes_are_refused() {
        let cases = [
            (Rgb, 2, 2, 5, ErrorKind::InvalidImage, "stride is 5"),
            (Rgb, 2, 3, 6, ErrorKind::InvalidImage, "need 18"),
            (Grey, 2, 3, usize::MAX, ErrorKind::InvalidImage, "12 bytes"),
            (Nv12, 4, 3, 4, ErrorKind::InvalidImage, "chroma"),
            (Grey, 0, 7, 1, ErrorKind::InvalidImage, "0x7"),
            (Grey, 60_000, 60_000, 60_000, ErrorKind::LimitExceeded, "60000x60000"),
        ];
        for (format, width, height, stride, kind, words) in cases {
            let error = Image::from_pixels(format, width, height, &[0; 12], stride).unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
        }
    }

    #[test]
    fn the_same_bytes_in_another_shape_are_another_picture() {
        let hash = |width, height| {
            Image::from_pixels(Grey, width, height, &[7; 6], width as usize).unwrap().hash()
        };
        assert_ne!(hash(2, 3), hash(3, 2));
    }
}
