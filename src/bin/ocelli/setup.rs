//! `ocelli setup`: the makers' own wheels, unpacked into ocelli's cache by pip.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use ocelli::LoadOptions;
use serde_json::Value;

use crate::doctor::is_found;
use crate::failure::{Failure, Result};
use crate::inspect::{items, plain};
use crate::terminal::note;

/// Each backend's package and version.
const WHEELS: [(&str, &str, &str); 2] =
    [("onnx", "onnxruntime", "1.32.0"), ("openvino", "openvino", "2026.4.1")];

const PIPS: [&[&str]; 5] = [
    &["python3", "-m", "pip"],
    &["python", "-m", "pip"],
    &["py", "-m", "pip"],
    &["pip3"],
    &["pip"],
];

pub fn setup(backend: &str) -> Result<()> {
    let report = ocelli::engines(&LoadOptions::default());
    let mut engines = chosen(&report, backend).peekable();
    if engines.peek().is_none() {
        return Err(Failure::Input(format!("this build of ocelli has no {backend} backend")));
    }
    engines.try_for_each(|engine| install(&report, engine))
}

/// After a load has found no engine. An engine whose place the user named is theirs to mend.
pub fn install_missing(error: &ocelli::Error, backend: &str) -> Result<()> {
    let report = ocelli::engines(&LoadOptions::default());
    let missing = Vec::from_iter(chosen(&report, backend).filter(|engine| !is_found(engine)));
    if missing.is_empty() || missing.iter().any(|engine| engine["named"] == true) {
        return Err(error.clone().into());
    }
    let names = Vec::from_iter(missing.iter().map(|engine| plain(&engine["name"]))).join(" or ");
    note(format_args!("ocelli found no {names}, and runs `ocelli setup` once"));
    // One engine may have no wheel for this machine, and the other be all that is needed.
    let failures =
        Vec::from_iter(missing.iter().filter_map(|engine| install(&report, engine).err()));
    match failures.len() == missing.len() {
        true => failures.into_iter().next().map_or(Ok(()), Err),
        false => Ok(()),
    }
}

fn chosen<'a>(report: &'a Value, backend: &'a str) -> impl Iterator<Item = &'a Value> {
    let engines = items(&report["engines"]).iter();
    engines.filter(move |engine| backend == "auto" || engine["backend"] == backend)
}

fn install(report: &Value, engine: &Value) -> Result<()> {
    let Some(cache) = report["cache"].as_str() else {
        return Err(Failure::Other("this user has no cache folder; set OCELLI_CACHE".into()));
    };
    let wheel = WHEELS.iter().find(|(backend, ..)| engine["backend"] == *backend);
    let (backend, package, version) = wheel.expect("every backend has a wheel");
    let (name, folder) = (plain(&engine["name"]), Path::new(cache).join("engines").join(backend));

    let is_installed = || folder.join(format!("{package}-{version}.dist-info")).exists();
    let is_damaged = is_installed() && !is_found(engine) && engine["named"] == false;
    let install = || {
        fs::create_dir_all(Path::new(cache).join("engines"))?;
        let lock = File::create(folder.with_extension("lock"))?;
        lock.lock()?;
        // Another process may have installed it while this one waited.
        if is_damaged || !is_installed() {
            note(format_args!("installing {name} {version} with pip"));
            let partial = folder.with_extension("partial");
            let _ = fs::remove_dir_all(&partial);
            unpack(&format!("{package}=={version}"), &partial)?;
            let _ = fs::remove_dir_all(&folder);
            fs::rename(&partial, &folder)?;
        }
        io::Result::Ok(())
    };
    install().map_err(|cause| {
        Failure::Other(format!(
            "cannot install {name} into {}: {cause}. Mend that and run `ocelli setup`, or install \
             {name} yourself and set OCELLI_{} to its library",
            folder.display(),
            package.to_uppercase()
        ))
    })?;
    note(format_args!("{name} {version} is in {}", folder.display()));
    Ok(())
}

fn unpack(requirement: &str, target: &Path) -> io::Result<()> {
    let command = |pip: &[&str]| {
        let mut command = Command::new(pip[0]);
        command.args(&pip[1..]).stdin(Stdio::null());
        command
    };
    let works =
        |pip: &&[&str]| command(pip).arg("--version").output().is_ok_and(|o| o.status.success());
    let pip = PIPS.into_iter().find(works).ok_or(io::Error::other("pip was not found"))?;
    let output = command(pip)
        .args(["install", "--no-deps", "--no-compile", "--only-binary=:all:", requirement])
        // Only the native libraries are used, so the wheel need not suit the Python that is here.
        .args(["--python-version=3.12", "--disable-pip-version-check", "--target"])
        .arg(target)
        .env("PIP_USER", "false")
        .env("PIP_REQUIRE_VIRTUALENV", "false")
        .output()?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let last_line = complaint.lines().rfind(|line| !line.trim().is_empty());
        return Err(io::Error::other(format!(
            "pip failed ({})",
            last_line.unwrap_or("no message")
        )));
    }
    Ok(())
}
