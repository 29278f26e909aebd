//! The wheels that the engines' makers publish, and the systems that they are for.

use std::fmt;
use std::process::{Command, Stdio};

pub struct Package {
    pub backend: &'static str,
    pub name: &'static str,
    pub version: &'static str,
    /// The platform tag of each wheel.
    tags: &'static [&'static str],
}

pub const PACKAGES: [Package; 2] = [
    Package {
        backend: "onnx",
        name: "onnxruntime",
        version: "1.32.0",
        tags: &[
            "manylinux_2_28_x86_64",
            "manylinux_2_28_aarch64",
            "macosx_14_0_arm64",
            "win_amd64",
            "win_arm64",
        ],
    },
    Package {
        backend: "openvino",
        name: "openvino",
        version: "2026.4.1",
        tags: &[
            "manylinux_2_28_x86_64",
            "manylinux_2_35_aarch64",
            "macosx_11_0_arm64",
            "win_amd64",
        ],
    },
];

/// What this program runs on. Python may have been built for something else.
pub struct System {
    /// These two are spelt as Rust spells them.
    pub os: &'static str,
    pub arch: &'static str,
    /// Of glibc or of macOS, if it is known.
    pub version: Option<(u32, u32)>,
}

impl System {
    pub fn here() -> Self {
        let os = if cfg!(target_env = "musl") { "linux-musl" } else { std::env::consts::OS };
        let version = match os {
            "linux" => version_from("getconf", "GNU_LIBC_VERSION"),
            "macos" => version_from("sw_vers", "-productVersion"),
            _ => None,
        };
        Self { os, arch: std::env::consts::ARCH, version }
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.os)?;
        if let Some((major, minor)) = self.version {
            write!(f, " {}{major}.{minor}", if self.os == "linux" { "with glibc " } else { "" })?;
        }
        write!(f, " on {}", self.arch)
    }
}

impl Package {
    /// The tag of the wheel that runs on `system`, if there is one.
    pub fn tag_for(&self, system: &System) -> Option<&'static str> {
        let (start, end) = match (system.os, system.arch) {
            ("linux", arch) => ("manylinux_", arch),
            ("macos", "aarch64") => ("macosx_", "arm64"),
            ("macos", arch) => ("macosx_", arch),
            ("windows", "x86_64") => ("win_", "amd64"),
            ("windows", "aarch64") => ("win_", "arm64"),
            _ => return None,
        };
        self.tags.iter().copied().find(|tag| {
            let oldest = tag.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
            oldest.is_some_and(|oldest| system.version.is_none() || system.version >= parse(oldest))
        })
    }
}

fn version_from(program: &str, argument: &str) -> Option<(u32, u32)> {
    let output = Command::new(program).arg(argument).stdin(Stdio::null()).output().ok()?;
    parse(String::from_utf8_lossy(&output.stdout).split_whitespace().last()?)
}

fn parse(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split(['.', '_']).map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}
