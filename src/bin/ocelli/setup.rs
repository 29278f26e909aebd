//! `ocelli setup`: the makers' own wheels, unpacked into ocelli's cache by pip.

mod wheels;

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use ocelli::LoadOptions;
use serde_json::Value;

use self::wheels::{PACKAGES, Package, System};
use crate::doctor::{is_found, lacks_memory};
use crate::failure::{Failure, Result};
use crate::inspect::{items, plain};
use crate::terminal::note;

const PIPS: [&[&str]; 5] = [
    &["python3", "-m", "pip"],
    &["python", "-m", "pip"],
    &["py", "-m", "pip"],
    &["pip3"],
    &["pip"],
];

pub fn setup(backend: &str) -> Result<()> {
    let report = ocelli::engines(&LoadOptions::default());
    let engines = Vec::from_iter(chosen(&report, backend));
    if engines.is_empty() {
        return Err(Failure::Input(format!("this build of ocelli has no {backend} backend")));
    }
    match install_each(&report, &engines) {
        (1.., failures) if failures.is_empty() => Ok(()),
        (_, failures) => Err(failed(&failures)),
    }
}

/// After a load has found no engine. An engine whose place the user named is theirs to mend.
pub fn install_missing(error: &ocelli::Error, backend: &str) -> Result<()> {
    let report = ocelli::engines(&LoadOptions::default());
    let missing = Vec::from_iter(chosen(&report, backend).filter(|engine| !is_found(engine)));
    let cannot_help = |engine: &&Value| engine["named"] == true || lacks_memory(engine);
    if missing.is_empty() || missing.iter().any(cannot_help) {
        return Err(error.clone().into());
    }
    let names = Vec::from_iter(missing.iter().map(|engine| plain(&engine["name"]))).join(" or ");
    note(format_args!("ocelli found no {names}, and runs `ocelli setup` once"));
    match install_each(&report, &missing) {
        (0, failures) => Err(failed(&failures)),
        // Either engine may be all that the model needs.
        (_, failures) => {
            failures.iter().for_each(|failure| note(format_args!("warning: {failure}")));
            Ok(())
        }
    }
}

fn chosen<'a>(report: &'a Value, backend: &'a str) -> impl Iterator<Item = &'a Value> {
    let engines = items(&report["engines"]).iter();
    engines.filter(move |engine| backend == "auto" || engine["backend"] == backend)
}

/// How many were installed, and what went wrong with the others that have a wheel for this system.
fn install_each(report: &Value, engines: &[&Value]) -> (usize, Vec<String>) {
    let (system, mut installed, mut failures) = (System::here(), 0, Vec::new());
    for engine in engines {
        let package = PACKAGES.iter().find(|package| engine["backend"] == package.backend);
        let package = package.expect("every backend has a package");
        match package.tag_for(&system).map(|tag| install(report, engine, package, tag)) {
            Some(Ok(())) => installed += 1,
            Some(Err(failure)) => failures.push(failure),
            None => note(format_args!(
                "{} {} has no wheel for {system}. To use it, build it and set OCELLI_{} to its library",
                plain(&engine["name"]),
                package.version,
                package.name.to_uppercase()
            )),
        }
    }
    (installed, failures)
}

fn failed(failures: &[String]) -> Failure {
    Failure::Other(match failures {
        [] => "no engine was installed".into(),
        _ => failures.join(".\n"),
    })
}

fn install(
    report: &Value,
    engine: &Value,
    &Package { backend, name: package, version, .. }: &Package,
    tag: &str,
) -> std::result::Result<(), String> {
    let cache =
        report["cache"].as_str().ok_or("this user has no cache folder; set OCELLI_CACHE")?;
    let (name, folder) = (plain(&engine["name"]), Path::new(cache).join("engines").join(backend));

    let is_installed = || folder.join(format!("{package}-{version}.dist-info")).exists();
    let is_damaged =
        is_installed() && !is_found(engine) && engine["named"] == false && !lacks_memory(engine);
    let install = || {
        fs::create_dir_all(Path::new(cache).join("engines"))?;
        let lock = File::create(folder.with_extension("lock"))?;
        lock.lock()?;
        // Another process may have installed it while this one waited.
        if is_damaged || !is_installed() {
            note(format_args!("installing {name} {version} with pip"));
            let partial = folder.with_extension("partial");
            let _ = fs::remove_dir_all(&partial);
            unpack(&format!("{package}=={version}"), tag, &partial)?;
            let _ = fs::remove_dir_all(&folder);
            fs::rename(&partial, &folder)?;
        }
        io::Result::Ok(())
    };
    install().map_err(|cause| {
        format!(
            "cannot install {name} into {}: {cause}. Mend that and run `ocelli setup`, or install \
             {name} yourself and set OCELLI_{} to its library",
            folder.display(),
            package.to_uppercase()
        )
    })?;
    note(format_args!("{name} {version} is in {}", folder.display()));
    Ok(())
}

fn unpack(requirement: &str, tag: &str, target: &Path) -> io::Result<()> {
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
        .args([
            "--python-version=3.12",
            "--platform",
            tag,
            "--disable-pip-version-check",
            "--target",
        ])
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
