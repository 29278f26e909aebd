//! Building and starting C programs against the shared library that Cargo built for these tests.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;

const SANITIZERS: [&str; 3] = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g"];

/// Far beyond what any program takes on a busy machine: it turns a hang into exit code 124.
const TIMEOUT_SECONDS: &str = "600";

pub(super) fn library() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libocelli.so")
}

pub(super) fn compiler() -> Command {
    let mut command = Command::new("cc");
    command.args(["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]);
    command.args(["-D_POSIX_C_SOURCE=200809L", "-Iinclude"]);
    command
}

/// Its folder also has the library under both of its names, and nothing else to find.
pub(super) struct Program(tempfile::TempDir);

impl Program {
    /// Under AddressSanitizer, LeakSanitizer and UndefinedBehaviorSanitizer.
    pub(super) fn new(source: &str) -> Self {
        let program = Self::unbuilt();
        let allocator = ["tests/programs/tbb_malloc.c", "-Wl,-soname,libtbbmalloc.so.2"];
        program.build("libtbbmalloc.so.2", &[&["-shared", "-fPIC"], &allocator[..]].concat());
        let source = [source, "-Wl,--no-as-needed", "-l:libtbbmalloc.so.2"];
        program.build("program", &[&SANITIZERS[..], &source].concat());
        program
    }

    pub(super) fn without_sanitizers(source: &str) -> Self {
        let program = Self::unbuilt();
        program.build("program", &[source]);
        program
    }

    fn unbuilt() -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        for name in ["libocelli.so", "libocelli.so.1"] {
            std::os::unix::fs::symlink(library(), folder.path().join(name)).unwrap();
        }
        Self(folder)
    }

    fn build(&self, name: &str, arguments: &[&str]) {
        let place = self.0.path().display();
        run(compiler()
            .args(arguments)
            .args(["-pthread", "-Wl,--as-needed", "-locelli", "-lm", "-ldl"])
            .args([format!("-L{place}"), format!("-Wl,-rpath,{place}")])
            .args([Path::new("-o"), &self.0.path().join(name)]))
        .text();
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new("timeout");
        command.arg(TIMEOUT_SECONDS).arg(self.0.path().join("program"));
        // Cargo's own search path could lead to a library from another build.
        command.env_remove("LD_LIBRARY_PATH");
        // GCC 12's leak check crashes on its own guess at a loaded library's thread-local storage.
        command.env("ASAN_OPTIONS", "detect_leaks=1:intercept_tls_get_addr=0");
        command
            .env("LSAN_OPTIONS", "suppressions=tests/programs/openvino.supp:print_suppressions=0");
        // OpenVINO's thread pool otherwise opens libraries in a way that AddressSanitizer refuses.
        command.env("TBB_ENABLE_SANITIZERS", "1");
        command
    }
}
