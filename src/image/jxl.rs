//! JPEG XL, on the calling thread.

use ::image::{RgbImage, RgbaImage};
use ::jxl::api::{
    AlphaMode, Event, ExtraChannel, JxlBasicInfo, JxlDecoder, JxlDecoderOptions, JxlOutputBuffer,
    JxlPixelFormat, ProfileLevel,
};

use super::bounds::{area, check_memory, check_size};
use super::decode::Contents;
use super::fault::{Decoded, Fault};
use super::pixels::flatten;

/// Colour, alpha, and a few such as depth.
const CHANNELS: usize = 8;

pub(super) fn contents(mut bytes: &[u8]) -> Decoded<Contents> {
    let (_, info) = start(&mut bytes, None)?;
    // The decoder turns the picture upright itself.
    Ok(Contents::one_page(size(&info), None, info.animation.is_some()))
}

pub(super) fn decode(mut bytes: &[u8]) -> Decoded<RgbImage> {
    let (_, info) = start(&mut { bytes }, None)?;
    let (width, height) = size(&info);
    check_size((width, height))?;
    let extra = info.extra_channels.len();
    if info.extra_channels.iter().any(|channel| channel.ec_type == ExtraChannel::Black) {
        return Err(Fault::unsupported("CMYK"));
    }
    if 3 + extra > CHANNELS {
        return Err(Fault::unsupported(format_args!("{extra} extra channels")));
    }
    // The decoder may hold each sample in four bytes, beside our two copies of the pixels.
    check_memory(area((width, height)) * (4 * (3 + extra as u64) + 7))?;
    // A frame may reach past the picture's edges, but not so far as to get round the limits.
    let samples = (4 * area((width, height)) + (1 << 20)) as usize * (3 + extra);
    let (mut decoder, _) = start(&mut bytes, Some(samples))?;
    decoder.set_pixel_format(JxlPixelFormat::rgba8(extra)).map_err(Fault::damaged)?;
    let mut picture = RgbaImage::new(width, height);
    let mut buffers = [JxlOutputBuffer::new(&mut picture, height as usize, 4 * width as usize)];
    loop {
        match decoder.process(&mut bytes, Some(&mut buffers), None).map_err(Fault::damaged)? {
            Event::BasicInfo | Event::FrameHeader => {}
            Event::FrameComplete { .. } => return Ok(flatten(&picture)),
            Event::NeedMoreInput { .. } | Event::Complete => return Err(Fault::Truncated),
        }
    }
}

fn start(bytes: &mut &[u8], sample_limit: Option<usize>) -> Decoded<(JxlDecoder, JxlBasicInfo)> {
    let mut options = JxlDecoderOptions::default();
    options.alpha_mode = AlphaMode::Unpremultiplied;
    options.max_profile_level = ProfileLevel::Main10;
    options.sample_limit = sample_limit;
    let mut decoder = JxlDecoder::new(options);
    decoder.process(bytes, None, None).map_err(Fault::damaged)?;
    let info = decoder.basic_info().ok_or(Fault::Truncated)?.clone();
    Ok((decoder, info))
}

fn size(info: &JxlBasicInfo) -> (u32, u32) {
    let side = |pixels: usize| pixels.try_into().unwrap_or(u32::MAX);
    (side(info.size.0), side(info.size.1))
}
