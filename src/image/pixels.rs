//! From a caller's frame, in any of the usual layouts, to packed RGB.

use ::image::RgbaImage;

use super::bounds::{area, check_memory, check_size};
use super::yuv::{Conversion, YuvMatrix, YuvRange};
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
    /// A plane of luma, then one of U and V in turn for each 2x2 pixels.
    Nv12,
    /// Four bytes for each two pixels of a row: luma, U, luma, V. Also called YUY2.
    Yuyv,
    /// A plane of luma, then one of U and one of V, each with a byte for 2x2 pixels.
    I420,
    /// As [`Nv12`](Self::Nv12), with V before U.
    Nv21,
}

impl PixelFormat {
    pub(super) fn is_yuv(self) -> bool {
        matches!(self, Self::Nv12 | Self::Yuyv | Self::I420 | Self::Nv21)
    }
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

    /// The plane that starts where `rows` of this one end.
    fn after(self, rows: u32, stride: usize) -> Self {
        let rest = self.bytes.get(self.stride.saturating_mul(rows as usize)..);
        Self { bytes: rest.unwrap_or_default(), stride }
    }
}

/// `planes` are all of the format's, or one that holds them in turn.
pub(super) fn to_rgb(
    format: PixelFormat,
    (matrix, range): (YuvMatrix, YuvRange),
    size: (u32, u32),
    planes: &[Plane<'_>],
) -> Result<RgbImage> {
    use PixelFormat::*;
    check_size(size)?;
    check_memory(CHANNELS as u64 * area(size))?;
    let colours = Conversion::new(matrix.shares(), range, 8);
    match (format, planes) {
        (Rgb, &[plane]) => from_packed(size, plane, |rgb| rgb),
        (Bgr, &[plane]) => from_packed(size, plane, |[b, g, r]| [r, g, b]),
        (Rgba, &[plane]) => from_packed(size, plane, on_white),
        (Bgra, &[plane]) => from_packed(size, plane, |[b, g, r, a]| on_white([r, g, b, a])),
        (Rgbx, &[plane]) => from_packed(size, plane, |[r, g, b, _]| [r, g, b]),
        (Bgrx, &[plane]) => from_packed(size, plane, |[b, g, r, _]| [r, g, b]),
        (Grey, &[plane]) => from_packed(size, plane, |[level]| [level; CHANNELS]),
        (Yuyv, &[plane]) => {
            let rows = plane.rows(size.1 as usize, size.0.div_ceil(2) as usize * 4)?;
            Ok(from_yuv(size, colours, rows, |row, x| {
                [row[2 * x], row[x / 2 * 4 + 1], row[x / 2 * 4 + 3]]
            }))
        }
        (Nv12 | Nv21, &[luma]) => {
            to_rgb(format, (matrix, range), size, &[luma, luma.after(size.1, luma.stride)])
        }
        (Nv12 | Nv21, &[luma, chroma]) => {
            let rows = luma_rows(size, luma)?.zip(chroma_rows(size, chroma, 2, "chroma")?);
            let u = usize::from(format == Nv21);
            Ok(from_yuv(size, colours, rows, |(luma, chroma), x| {
                [luma[x], chroma[(x & !1) + u], chroma[(x | 1) - u]]
            }))
        }
        (I420, &[luma]) => {
            let u = luma.after(size.1, luma.stride.div_ceil(2));
            to_rgb(format, (matrix, range), size, &[luma, u, u.after(size.1.div_ceil(2), u.stride)])
        }
        (I420, &[luma, u, v]) => {
            let luma = luma_rows(size, luma)?;
            let rows = luma.zip(chroma_rows(size, u, 1, "U")?.zip(chroma_rows(size, v, 1, "V")?));
            Ok(from_yuv(size, colours, rows, |(luma, (u, v)), x| [luma[x], u[x / 2], v[x / 2]]))
        }
        (I420, _) => bail!(InvalidArgument, "a frame in I420 has three planes"),
        (Nv12 | Nv21, _) => bail!(InvalidArgument, "a frame in {format:?} has two planes"),
        _ => bail!(InvalidArgument, "a frame in {format:?} has only one plane"),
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

fn luma_rows((width, height): (u32, u32), plane: Plane<'_>) -> Result<impl Iterator<Item = &[u8]>> {
    plane.rows(height as usize, width as usize).map_err(|error| error.within("the luma plane"))
}

/// Each row twice, since it serves two of the picture's. It has `bytes` for each two pixels.
fn chroma_rows<'a>(
    (width, height): (u32, u32),
    plane: Plane<'a>,
    bytes: usize,
    name: &str,
) -> Result<impl Iterator<Item = &'a [u8]>> {
    let rows = plane.rows(height.div_ceil(2) as usize, width.div_ceil(2) as usize * bytes);
    Ok(rows.map_err(|error| error.within(format!("the {name} plane")))?.flat_map(|row| [row; 2]))
}

fn from_yuv<Row: Copy>(
    (width, height): (u32, u32),
    colours: Conversion,
    rows: impl Iterator<Item = Row>,
    samples: impl Fn(Row, usize) -> [u8; 3],
) -> RgbImage {
    let mut picture = RgbImage::new(width, height);
    for (target, row) in picture.chunks_exact_mut(width as usize * CHANNELS).zip(rows) {
        for (column, target) in target.as_chunks_mut().0.iter_mut().enumerate() {
            *target = colours.rgb(samples(row, column).map(f32::from));
        }
    }
    picture
}

pub(super) fn flatten(picture: &RgbaImage) -> RgbImage {
    let mut flat = RgbImage::new(picture.width(), picture.height());
    for (target, source) in flat.pixels_mut().zip(picture.pixels()) {
        target.0 = on_white(source.0);
    }
    flat
}

/// Rounds to the nearest level, which is what Pillow's `alpha_composite` comes to on white.
pub(super) fn on_white(pixel: [u8; 4]) -> [u8; 3] {
    let [red, green, blue, alpha] = pixel.map(u16::from);
    [red, green, blue].map(|level| 255 - (((255 - level) * alpha + 127) / 255) as u8)
}

/// As [`on_white`], for colours that are already multiplied by their alpha.
pub(super) fn premultiplied_on_white([red, green, blue, alpha]: [u8; 4]) -> [u8; 3] {
    [red, green, blue].map(|level| level.saturating_add(255 - alpha))
}

#[cfg(test)]
mod tests {
    use super::PixelFormat::*;
    use crate::tests::support::assert_fails;
    use crate::{ErrorKind, Image};

    type Planes<'a> = &'a [(&'a [u8], usize)];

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

    /// Red, green, blue and white as ITU-R BT.601, BT.709 and JFIF give them, rounded to 8 bits.
    #[test]
    fn every_yuv_format_gives_the_colour_bars_of_each_matrix_and_range() {
        use crate::YuvMatrix::{Bt601, Bt709};
        use crate::YuvRange::{Full, Limited};
        let standards = [
            (Bt601, Limited, [[81, 90, 240], [145, 54, 34], [41, 240, 110], [235, 128, 128]]),
            (Bt709, Limited, [[63, 102, 240], [173, 42, 26], [32, 240, 118], [235, 128, 128]]),
            (Bt601, Full, [[76, 85, 255], [150, 44, 21], [29, 255, 107], [255, 128, 128]]),
            (Bt709, Full, [[54, 99, 255], [182, 30, 12], [18, 255, 116], [255, 128, 128]]),
        ];
        let (red, green, blue, white) = ([255, 0, 0], [0, 255, 0], [0, 0, 255], [255; 3]);
        let expected = [red, red, green, red, red, green, blue, blue, white].concat();
        for (matrix, range, [r, g, b, w]) in standards {
            let luma = [r[0], r[0], g[0], 0, r[0], r[0], g[0], 0, b[0], b[0], w[0], 0];
            let [u, v] = [1, 2].map(|n| [r[n], g[n], b[n], w[n]]);
            let paired = |a: [u8; 4], b: [u8; 4]| Vec::from_iter((0..4).flat_map(|n| [a[n], b[n]]));
            let (uv, vu) = (paired(u, v), paired(v, u));
            let packed = [r, g, r, g, b, w].map(|[y, u, v]| [y, u, y, v]);
            let frames: [(_, Planes<'_>); 4] = [
                (Yuyv, &[(packed.as_flattened(), 8)]),
                (Nv12, &[(&luma, 4), (&uv, 4)]),
                (Nv21, &[(&luma, 4), (&vu, 4)]),
                (I420, &[(&luma, 4), (&u, 2), (&v, 2)]),
            ];
            for (format, planes) in frames {
                let apart = rgb(Image::from_yuv(format, matrix, range, 3, 3, planes));
                let is_near = apart.iter().zip(&expected).all(|(a, b)| a.abs_diff(*b) <= 1);
                assert!(is_near, "{format:?} {matrix:?} {range:?}: {apart:?}");
                let bytes = Vec::from_iter(planes.iter().flat_map(|plane| plane.0).copied());
                let joined = [(&bytes[..], planes[0].1)];
                assert_eq!(rgb(Image::from_yuv(format, matrix, range, 3, 3, &joined)), apart);
                let unstated = rgb(Image::from_pixels(format, 3, 3, &bytes, planes[0].1));
                assert_eq!(unstated == apart, (matrix, range) == (Bt601, Limited));
            }
        }
        let plane = (&[0; 12][..], 4);
        for (format, count, words) in [(Rgb, 1, "not YUV"), (I420, 2, "three"), (Nv21, 3, "two")] {
            let outcome = Image::from_yuv(format, Bt709, Full, 1, 1, &vec![plane; count]);
            assert_fails(outcome, ErrorKind::InvalidArgument, &[words]);
        }
    }

    #[test]
    fn yuyv_gives_each_pixel_of_a_pair_its_own_luma() {
        let frame = Image::from_pixels(Yuyv, 2, 1, &[16, 128, 235, 128], 4);
        assert_eq!(rgb(frame), [0, 0, 0, 255, 255, 255]);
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
