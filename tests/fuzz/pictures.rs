//! Picture files of every kind with a few bytes changed, and frames of any shape.

use std::sync::{LazyLock, Mutex, Once};

use ocelli::{Image, PixelFormat, YuvMatrix, YuvRange};

use crate::dice::Dice;
use crate::{allowed, fixture};

static FILES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let entries =
        ["formats", "images", "pdfs"].map(|name| std::fs::read_dir(fixture(name)).unwrap());
    let mut paths = Vec::from_iter(entries.into_iter().flatten().map(|it| it.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|suffix| suffix != "jsonl"));
    paths.retain(|path| !path.starts_with(fixture("pdfs")) || path.extension().unwrap() == "pdf");
    paths.sort();
    paths.iter().map(|path| std::fs::read(path).unwrap()).collect()
});

/// The library reports a decoder's panic as damage, so only a hook can see it.
static LAST_PANIC: Mutex<Option<String>> = Mutex::new(None);

pub fn without_a_caught_panic(work: impl FnOnce()) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            *LAST_PANIC.lock().unwrap() = Some(panic.to_string());
            previous(panic);
        }));
    });
    LAST_PANIC.lock().unwrap().take();
    work();
    let panic = LAST_PANIC.lock().unwrap().take();
    assert_eq!(panic, None);
}

pub fn fuzz(dice: &mut Dice<'_>) {
    without_a_caught_panic(|| decoded(dice));
}

fn decoded(dice: &mut Dice<'_>) {
    let image =
        if dice.below(16) == 0 { frame(dice) } else { Image::from_bytes(edited(dice, &FILES)) };
    let pages = allowed(image).map(|image| image.pages().unwrap());
    for page in pages.iter().flatten().take(4) {
        if let Some(pixels) = allowed(page.to_rgb()) {
            assert_eq!(pixels.len(), 3 * page.width() as usize * page.height() as usize);
        }
    }
}

pub fn edited(dice: &mut Dice<'_>, files: &[Vec<u8>]) -> Vec<u8> {
    let mut file = files[dice.below(files.len())].clone();
    for _ in 0..1 + dice.below(8) {
        // Headers lie at either end.
        let reach = dice.pick(&[file.len(), file.len().min(256)]);
        let at =
            if dice.below(2) == 0 { dice.below(reach) } else { file.len() - 1 - dice.below(reach) };
        let end = file.len().min(at + 1 + dice.below(4));
        match dice.below(8) {
            0 => file[at] ^= 1 << dice.below(8),
            1 => file[at..end].fill(dice.pick(&[0, 0xFF, 0x7F, 0x80])),
            2 => file[at] = dice.below(33) as u8,
            3 => file.truncate(at + 1),
            4 => drop(file.splice(at..at, dice.bytes(end - at).iter().copied())),
            5 => {
                let from = dice.below(file.len());
                let length = dice.below(64).min(file.len() - at.max(from));
                file.copy_within(from..from + length, at);
            }
            _ => file[at..end].iter_mut().for_each(|byte| *byte = dice.below(256) as u8),
        }
    }
    file
}

fn frame(dice: &mut Dice<'_>) -> ocelli::Result<Image> {
    use PixelFormat::*;
    let format = dice.pick(&[Yuyv, I420, Nv12, Nv21, Rgb, Bgra, Grey]);
    let number = |dice: &mut Dice<'_>| match dice.below(20) {
        18 => usize::MAX,
        19 => usize::MAX / 2 + 1,
        small => small,
    };
    let (width, height) = (number(dice) as u32, number(dice) as u32);
    let planes = dice.some(5, |dice| (&[0x90; 255][..dice.below(256)], number(dice)));
    match planes[..] {
        [(pixels, stride)] if dice.below(2) == 0 => {
            Image::from_pixels(format, width, height, pixels, stride)
        }
        _ => Image::from_yuv(format, YuvMatrix::Bt709, YuvRange::Full, width, height, &planes),
    }
}
