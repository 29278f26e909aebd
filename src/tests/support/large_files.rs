//! Files that are large enough for their digests to be remembered: who reads them, and changes.

use std::fs::{self, File};
use std::path::Path;

pub(crate) const LARGE: usize = 2 << 20;

/// Each flips a bit, and keeps the size and the time of modification: in place, or in a new file.
pub(crate) const CHANGES: [fn(&Path); 2] = [
    |path| write_with_a_flipped_bit(path, path),
    |path| {
        let new = path.with_extension("new");
        write_with_a_flipped_bit(path, &new);
        fs::rename(new, path).unwrap();
    },
];

fn write_with_a_flipped_bit(from: &Path, to: &Path) {
    let (mut bytes, time) = (fs::read(from).unwrap(), from.metadata().unwrap().modified().unwrap());
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(to, bytes).unwrap();
    File::open(to).unwrap().set_modified(time).unwrap();
}

/// By this thread, during `work`, as Linux counts them. Mapped pages are not among them.
pub(crate) fn bytes_read(work: impl FnOnce()) -> usize {
    let so_far = || -> usize {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
    };
    let before = so_far();
    work();
    so_far() - before
}
