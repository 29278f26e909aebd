//! The static library inside a plugin of the user's own.
#![cfg(target_os = "linux")]

use super::c_program::{compiler, library};
use super::*;

#[test]
fn a_plugin_stays_mapped_once_it_has_loaded_an_engine() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (plugin, host) = (folder.path().join("plugin.so"), folder.path().join("host"));
    let mut link = compiler();
    link.args(["-shared", "-Wl,-u,ocelli_engines"]).arg(library().with_extension("a"));
    run(link.args(["-pthread", "-lm", "-ldl", "-o"]).arg(&plugin)).text();
    run(compiler().args(["tests/programs/plugin.c", "-ldl", "-o"]).arg(&host)).text();
    assert_eq!(run(Command::new(host).arg(plugin)).code, Some(0));
}
