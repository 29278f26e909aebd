//! Where this copy of ocelli is installed, and so where engines that were shipped with it are.

use std::path::{Path, PathBuf};

/// Its own folder, and the `ocelli` folder that an installation has among its libraries.
pub(super) fn engine_folders() -> Vec<PathBuf> {
    let file = own_file().and_then(|file| std::path::absolute(file).ok());
    let Some(own) = file.as_deref().and_then(Path::parent) else { return Vec::new() };
    let libraries = match own.parent().filter(|_| own.ends_with("bin")) {
        Some(prefix) => vec![prefix.join("lib"), prefix.join("lib64")],
        None => vec![own.to_owned()],
    };
    let private = libraries.into_iter().map(|folder| folder.join("ocelli"));
    [own.to_owned()].into_iter().chain(private.filter(|folder| folder.is_dir())).collect()
}

/// The shared library or program that this code is linked into.
#[cfg(unix)]
fn own_file() -> Option<PathBuf> {
    use std::ffi::{CStr, CString, OsStr};
    use std::os::unix::ffi::OsStrExt;

    // SAFETY: `Dl_info` is plain data. On success `dli_fname` is null or a string that the loader
    // keeps for as long as this code is mapped.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(own_file as *const libc::c_void, &mut info) != 0;
        (found && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))
    };
    // For a program, the loader has only the name that it was started by.
    let name = name.map(|name| OsStr::from_bytes(name.to_bytes()));
    let library = name.filter(|&name| Some(name) != std::env::args_os().next().as_deref());
    if let Some(library) = library.and_then(|name| CString::new(name.as_bytes()).ok()) {
        // Pinned, because the engines' threads outlive `dlclose` and call back into this code.
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the name is a C string, and with these flags nothing is loaded or run.
        unsafe { libc::dlopen(library.as_ptr(), flags) };
    }
    library.map(PathBuf::from).or_else(|| std::env::current_exe().ok())
}

#[cfg(windows)]
fn own_file() -> Option<PathBuf> {
    use std::os::windows::ffi::OsStringExt;

    use windows_sys::Win32::System::LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleFileNameW,
        GetModuleHandleExW,
    };

    const LONGEST_PATH: u32 = 32_768;
    let (mut module, mut name) = (std::ptr::null_mut(), vec![0; LONGEST_PATH as usize]);
    // Pinned, because the engines' threads outlive `FreeLibrary` and call back into this code.
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with that flag the address is not read, and `name` is as long as is said.
    let length = unsafe {
        (GetModuleHandleExW(flags, own_file as *const u16, &mut module) != 0)
            .then(|| GetModuleFileNameW(module, name.as_mut_ptr(), LONGEST_PATH))?
    };
    Some(std::ffi::OsString::from_wide(&name[..length as usize]).into())
}
