//! A decoded frame of luma and chroma, and its way to RGB.

use ::image::RgbImage;

use crate::image::CHANNELS;
use crate::image::fault::{Decoded, Fault};
use crate::image::yuv::{Conversion, YuvMatrix, YuvRange, level};

pub(super) struct Frame {
    /// Luma, and two of chroma unless it is grey.
    pub(super) planes: Vec<Plane>,
    /// How many times the chroma is halved, across and down.
    pub(super) halvings: (u32, u32),
    pub(super) bits: u32,
    /// As ITU-T H.273 numbers them.
    pub(super) matrix: u64,
    pub(super) is_full_range: bool,
    /// Whether halved chroma is interpolated, as libavif does, or repeated, as libheif does.
    pub(super) blends_chroma: bool,
}

pub(super) struct Plane {
    pub(super) width: usize,
    pub(super) samples: Vec<u16>,
}

impl Plane {
    fn height(&self) -> usize {
        self.samples.len() / self.width.max(1)
    }

    fn row(&self, index: usize) -> &[u16] {
        &self.samples[index * self.width..][..self.width]
    }
}

impl Frame {
    fn plane_size(&self, index: usize, (width, height): (u32, u32)) -> (usize, usize) {
        let (across, down) = if index == 0 { (0, 0) } else { self.halvings };
        (width.div_ceil(1 << across) as usize, height.div_ceil(1 << down) as usize)
    }

    /// An empty frame of the same kind.
    pub(super) fn blank(&self, size: (u32, u32)) -> Self {
        let planes = (0..self.planes.len()).map(|index| {
            let (width, height) = self.plane_size(index, size);
            Plane { width, samples: vec![0; width * height] }
        });
        Self { planes: planes.collect(), ..*self }
    }

    /// Copies as much of the first `size` pixels of `tile` as fits.
    pub(super) fn paste(&mut self, tile: &Self, size: (u32, u32), at: (u32, u32)) -> Decoded<()> {
        let kind = |frame: &Self| (frame.planes.len(), frame.halvings, frame.bits);
        if kind(self) != kind(tile) {
            return Err(Fault::damaged("its tiles are of different kinds"));
        }
        for (index, source) in tile.planes.iter().enumerate() {
            let ((left, top), (width, height)) =
                (self.plane_size(index, at), self.plane_size(index, size));
            if source.width < width || source.height() < height {
                return Err(Fault::damaged("its data is smaller than its size"));
            }
            let target = &mut self.planes[index];
            for (y, row) in
                target.samples.chunks_mut(target.width).skip(top).take(height).enumerate()
            {
                let row = row.get_mut(left..).unwrap_or_default();
                row.iter_mut().zip(&source.row(y)[..width]).for_each(|(to, from)| *to = *from);
            }
        }
        Ok(())
    }

    fn conversion(&self, shares: (f32, f32)) -> Conversion {
        let range = if self.is_full_range { YuvRange::Full } else { YuvRange::Limited };
        Conversion::new(shares, range, self.bits)
    }

    /// The luma alone, which is how alpha is stored.
    pub(super) fn levels(&self) -> impl Iterator<Item = u8> {
        let conversion = self.conversion(YuvMatrix::Bt601.shares());
        self.planes[0].samples.iter().map(move |&y| level(conversion.brightness(y.into())))
    }

    pub(super) fn to_rgb(&self) -> Decoded<RgbImage> {
        const GREEN_BLUE_RED: u64 = 0;
        let (luma, width) = (&self.planes[0], self.planes[0].width);
        let mut picture = RgbImage::new(width as u32, luma.height() as u32);
        let pixels = picture.as_chunks_mut::<CHANNELS>().0;
        let [_, u, v] = &self.planes[..] else {
            pixels.iter_mut().zip(self.levels()).for_each(|(pixel, y)| *pixel = [y; CHANNELS]);
            return Ok(picture);
        };
        let conversion = self.conversion(match self.matrix {
            GREEN_BLUE_RED | 2 | 5 | 6 => YuvMatrix::Bt601.shares(),
            1 => YuvMatrix::Bt709.shares(),
            4 => (0.30, 0.11),
            7 => (0.212, 0.087),
            9 => (0.2627, 0.0593),
            code => return Err(Fault::unsupported(format_args!("colour matrix {code}"))),
        });
        for (y, row) in pixels.chunks_mut(width).enumerate() {
            let [u, v] = [u, v].map(|plane| self.chroma_row(plane, y));
            for (x, (pixel, &luma)) in row.iter_mut().zip(luma.row(y)).enumerate() {
                let (near, far) = self.neighbours(x, self.halvings.0, u.len());
                // libavif leaves the last column unblended, also at an odd width.
                let far = if x + 1 == width { near } else { far };
                let [luma, u, v] = [luma.into(), blend(u[near], u[far]), blend(v[near], v[far])];
                *pixel = match self.matrix {
                    GREEN_BLUE_RED => [v, luma, u].map(|it| level(conversion.brightness(it))),
                    _ => conversion.rgb([luma, u, v]),
                };
            }
        }
        Ok(picture)
    }

    fn chroma_row(&self, plane: &Plane, y: usize) -> Vec<f32> {
        let (near, far) = self.neighbours(y, self.halvings.1, plane.height());
        let pairs = plane.row(near).iter().zip(plane.row(far));
        pairs.map(|(&near, &far)| blend(near.into(), far.into())).collect()
    }

    /// The two of `count` chroma samples that make a pixel's, along one axis.
    fn neighbours(&self, pixel: usize, halvings: u32, count: usize) -> (usize, usize) {
        let near = pixel >> halvings;
        match pixel % 2 {
            _ if halvings == 0 || !self.blends_chroma => (near, near),
            0 => (near, near.saturating_sub(1)),
            _ => (near, (near + 1).min(count - 1)),
        }
    }
}

fn blend(near: f32, far: f32) -> f32 {
    0.75 * near + 0.25 * far
}
