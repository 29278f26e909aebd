//! One frame of AV1, the codec of AVIF, on the calling thread.
//!
//! This goes through the decoder's C-style interface, because only that can stop it printing.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use re_rav1d::include::dav1d::data::Dav1dData;
use re_rav1d::include::dav1d::dav1d::{Dav1dContext, Dav1dLogger, Dav1dSettings};
use re_rav1d::include::dav1d::headers::{
    DAV1D_PIXEL_LAYOUT_I400, DAV1D_PIXEL_LAYOUT_I420, DAV1D_PIXEL_LAYOUT_I422,
};
use re_rav1d::include::dav1d::picture::Dav1dPicture;
use re_rav1d::src::lib::{
    dav1d_close, dav1d_data_create, dav1d_data_unref, dav1d_default_settings, dav1d_get_picture,
    dav1d_open, dav1d_picture_unref, dav1d_send_data,
};

use super::frame::{Frame, Plane};
use crate::image::fault::{Decoded, Fault};

pub(super) fn decode(data: &[u8], most_pixels: u64) -> Decoded<Frame> {
    let mut decoder = Decoder::default();
    (decoder.run(data, most_pixels.try_into().unwrap_or(u32::MAX)))
        .and_then(|()| decoder.frame())
        .ok_or_else(|| Fault::damaged("its AV1 data does not decode"))
}

#[derive(Default)]
struct Decoder {
    context: Option<Dav1dContext>,
    input: Dav1dData,
    picture: Dav1dPicture,
}

impl Decoder {
    fn run(&mut self, data: &[u8], most_pixels: u32) -> Option<()> {
        // The decoder takes an empty input for a caller's mistake, and prints.
        data.first()?;
        let mut settings = MaybeUninit::<Dav1dSettings>::uninit();
        // SAFETY: every pointer is to a live value of ours. The first call fills the settings, the
        // context is open when it is used, and the input is created with room for `data`.
        unsafe {
            dav1d_default_settings(NonNull::from(&mut settings).cast());
            let mut settings = Dav1dSettings {
                n_threads: 1,
                max_frame_delay: 1,
                all_layers: 0,
                frame_size_limit: most_pixels,
                logger: Dav1dLogger::new(None, None),
                ..settings.assume_init()
            };
            dav1d_open(Some((&mut self.context).into()), Some((&mut settings).into()));
            let context = Some(self.context?);
            let input =
                NonNull::new(dav1d_data_create(Some((&mut self.input).into()), data.len()))?;
            input.as_ptr().copy_from_nonoverlapping(data.as_ptr(), data.len());
            (dav1d_send_data(context, Some((&mut self.input).into())).0 == 0
                && dav1d_get_picture(context, Some((&mut self.picture).into())).0 == 0)
                .then_some(())
        }
    }

    fn frame(&self) -> Option<Frame> {
        let Dav1dPicture { seq_hdr, data, stride, p: shape, .. } = &self.picture;
        let (count, halvings) = match shape.layout {
            DAV1D_PIXEL_LAYOUT_I400 => (1, (0, 0)),
            DAV1D_PIXEL_LAYOUT_I420 => (3, (1, 1)),
            DAV1D_PIXEL_LAYOUT_I422 => (3, (1, 0)),
            _ => (3, (0, 0)),
        };
        let plane = |index: usize| {
            let (across, down) = if index == 0 { (0, 0) } else { halvings };
            let width = (shape.w as usize).div_ceil(1 << across);
            let height = (shape.h as usize).div_ceil(1 << down);
            let (start, mut samples) = (data[index]?, Vec::with_capacity(width * height));
            for y in 0..height as isize {
                // SAFETY: the picture holds this plane, with so many rows a stride apart. Samples
                // of more than 8 bits are aligned `u16`s.
                unsafe {
                    let row = start.byte_offset(y * stride[index.min(1)]).as_ptr();
                    if shape.bpc == 8 {
                        let row = std::slice::from_raw_parts(row.cast::<u8>(), width);
                        samples.extend(row.iter().copied().map(u16::from));
                    } else {
                        samples.extend_from_slice(std::slice::from_raw_parts(row.cast(), width));
                    }
                }
            }
            Some(Plane { width, samples })
        };
        // SAFETY: the picture keeps its header alive.
        let header = unsafe { (*seq_hdr)?.as_ref() };
        Some(Frame {
            planes: (0..count).map(plane).collect::<Option<_>>()?,
            halvings,
            bits: shape.bpc as u32,
            matrix: header.mtrx.into(),
            is_full_range: header.color_range != 0,
            blends_chroma: true,
        })
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // SAFETY: each is empty or was filled by the decoder, and is not used again.
        unsafe {
            dav1d_picture_unref(Some((&mut self.picture).into()));
            // The empty picture that this leaves owns a new allocation. Small as it is, leaking one
            // for each frame would keep the decoder's large freed blocks from being used again.
            drop(self.picture.itut_t35_ref.take().map(|metadata| metadata.into_arc()));
            dav1d_data_unref(Some((&mut self.input).into()));
            dav1d_close(Some((&mut self.context).into()));
        }
    }
}
