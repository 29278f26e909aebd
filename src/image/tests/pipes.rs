//! Paths that are not plain files.

use std::io::Write;
use std::time::Duration;

use super::*;

fn fifo(folder: &Path) -> PathBuf {
    let path = folder.join("scan.png");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    path
}

#[test]
fn a_pipe_without_a_writer_and_a_device_are_errors() {
    let (folder, invalid) = (tempfile::tempdir().unwrap(), ErrorKind::InvalidImage);
    assert_fails(Image::open(fifo(folder.path())), invalid, &["scan.png", "no program writes"]);
    assert_fails(Image::open("/dev/zero"), invalid, &["/dev/zero", "a device"]);
}

#[test]
fn a_pipe_is_read_through_its_writers_pauses() {
    let folder = tempfile::tempdir().unwrap();
    let (path, bytes) = (fifo(folder.path()), bytes_of("plain.png"));
    let image = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut pipe = fs::File::create(&path).unwrap();
            for part in bytes.chunks(500) {
                std::thread::sleep(Duration::from_millis(30));
                pipe.write_all(part).unwrap();
            }
        });
        Image::open(&path).unwrap()
    });
    assert_eq!(image.hash(), Image::from_bytes(bytes).unwrap().hash());
}

#[test]
fn a_writer_that_stays_silent_is_given_up() {
    let folder = tempfile::tempdir().unwrap();
    let path = fifo(folder.path());
    let _writer = fs::File::options().read(true).write(true).open(&path).unwrap();
    let outcome = file::pipe::read(&path, Duration::from_millis(50));
    assert_fails(outcome, ErrorKind::InvalidImage, &["sent nothing for 50ms"]);
}
