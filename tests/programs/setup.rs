//! `ocelli setup`, with a script in place of pip.

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../src/bin/ocelli/setup/wheels.rs"]
mod wheels;

use self::wheels::{PACKAGES, System};

/// As the names of the makers' files have it.
#[test]
fn each_system_gets_the_wheels_that_exist_for_it() {
    for (os, arch, version, expected) in [
        ("linux", "x86_64", Some((2, 28)), [Some("manylinux_2_28_x86_64"); 2]),
        ("linux", "x86_64", None, [Some("manylinux_2_28_x86_64"); 2]),
        ("linux", "x86_64", Some((2, 17)), [None, None]),
        ("linux", "aarch64", Some((2, 34)), [Some("manylinux_2_28_aarch64"), None]),
        ("linux-musl", "x86_64", None, [None, None]),
        ("macos", "aarch64", Some((13, 6)), [None, Some("macosx_11_0_arm64")]),
        ("macos", "aarch64", Some((26, 0)), [Some("macosx_14_0_arm64"), Some("macosx_11_0_arm64")]),
        ("macos", "x86_64", Some((15, 0)), [None, None]),
        ("windows", "x86_64", None, [Some("win_amd64"); 2]),
        ("windows", "aarch64", None, [Some("win_arm64"), None]),
    ] {
        let system = System { os, arch, version };
        assert_eq!(PACKAGES.map(|package| package.tag_for(&system)), expected, "{system}");
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu", feature = "onnx", feature = "openvino"))]
#[test]
fn one_engines_failure_does_not_keep_the_other_away() {
    use std::os::unix::fs::PermissionsExt;

    use super::{Command, run};

    const PIP: &str = r#"for last; do :; done
        case "$*" in
            *onnxruntime==*) echo "the disk is on fire" >&2; exit 1;;
            *openvino==*) /bin/mkdir -p "$last/openvino";;
        esac"#;
    let setup = |glibc: &str| {
        let folder = tempfile::tempdir().unwrap();
        for (name, script) in [("python3", PIP), ("getconf", &format!("echo glibc {glibc}"))] {
            let path = folder.path().join(name);
            std::fs::write(&path, format!("#!/bin/sh\n{script}")).unwrap();
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_ocelli"));
        command.envs(["PATH", "OCELLI_CACHE"].map(|name| (name, folder.path())));
        (run(command.arg("setup")), folder.path().join("engines/openvino/openvino").exists())
    };
    let (outcome, has_openvino) = setup("2.36");
    outcome.assert_fails(1, &["cannot install ONNX Runtime", "on fire", "OpenVINO 2026.4.1 is in"]);
    assert!(has_openvino);

    let (outcome, has_openvino) = setup("2.17");
    let words = ["ONNX Runtime 1.32.0 has no wheel", "OpenVINO 2026.4.1 has no", "glibc 2.17"];
    outcome.assert_fails(1, &words);
    assert!(!has_openvino);
}
