//! Checked access to what a C caller passes, and to where it wants results.

use std::ffi::{CStr, c_char};
use std::ptr::NonNull;

use crate::error::{Error, Result, bail, error};

/// `OCELLI_NUL_TERMINATED`.
const NUL_TERMINATED: usize = usize::MAX;
/// The bytes of the `size` that a struct starts with.
const HEAD: usize = size_of::<usize>();

pub(super) fn null(name: &str) -> Error {
    error!(InvalidArgument, "the argument `{name}` is null")
}

/// # Safety
/// `data` is null or points to `length` items.
pub(super) unsafe fn array<'a, T>(data: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: as the caller promises.
    Ok(unsafe { checked_array(data.cast_mut(), length, name)?.as_ref() })
}

/// # Safety
/// `data` is null or points to `length` writable items.
pub(super) unsafe fn array_mut<'a, T>(
    data: *mut T,
    length: usize,
    name: &str,
) -> Result<&'a mut [T]> {
    // SAFETY: as the caller promises.
    Ok(unsafe { checked_array(data, length, name)?.as_mut() })
}

fn checked_array<T>(data: *mut T, length: usize, name: &str) -> Result<NonNull<[T]>> {
    // Go and C# have no pointer to give for an empty slice.
    let data = if length == 0 { Some(NonNull::dangling()) } else { NonNull::new(data) };
    let data = data.ok_or_else(|| null(name))?;
    if length > isize::MAX as usize / size_of::<T>() {
        bail!(InvalidArgument, "the length of `{name}` is {length}");
    }
    if !data.is_aligned() {
        bail!(InvalidArgument, "`{name}` is not aligned for its type");
    }
    Ok(NonNull::slice_from_raw_parts(data, length))
}

/// # Safety
/// As [`array`]; with `OCELLI_NUL_TERMINATED`, `data` is null or a C string.
pub(super) unsafe fn text<'a>(data: *const c_char, length: usize, name: &str) -> Result<&'a str> {
    let bytes = match length {
        // SAFETY: as the caller promises.
        NUL_TERMINATED if !data.is_null() => unsafe { CStr::from_ptr(data) }.to_bytes(),
        // SAFETY: as the caller promises.
        _ => unsafe { array(data.cast(), length, name) }?,
    };
    str::from_utf8(bytes).map_err(|cause| error!(InvalidArgument, "`{name}` is not UTF-8: {cause}"))
}

/// Where a result goes. It is checked before the work, and written only once that has succeeded.
pub(super) struct Output<T>(NonNull<T>);

impl<T> Output<T> {
    /// # Safety
    /// `pointer` is null or writable.
    pub(super) unsafe fn new(pointer: *mut T, name: &str) -> Result<Self> {
        NonNull::new(pointer).map(Self).ok_or_else(|| null(name))
    }

    pub(super) fn set(self, value: T) -> Result<()> {
        // SAFETY: `new` was promised that it is writable.
        unsafe { self.0.write(value) };
        Ok(())
    }

    /// The size that the caller gave its struct.
    ///
    /// # Safety
    /// `T` starts with its size as a `usize`.
    pub(super) unsafe fn size(&self) -> Result<usize> {
        const LARGEST: usize = 4096;
        // SAFETY: as the caller promises.
        let size = unsafe { self.0.cast::<usize>().read() };
        if !(HEAD + 1..=LARGEST).contains(&size) {
            bail!(InvalidArgument, "the struct's `size` is {size}; set it with sizeof");
        }
        Ok(size)
    }

    /// Fills as much of a struct as the caller's has room for, and zeroes what we do not know.
    ///
    /// # Safety
    /// `T` starts with its size as a `usize`, and the caller's struct is as large as it says there.
    pub(super) unsafe fn set_sized(self, value: T) -> Result<()> {
        // SAFETY: as the caller promises.
        let size = unsafe { self.size() }?;
        // SAFETY: both ranges lie within their structs.
        unsafe {
            let fields = self.0.cast::<u8>().as_ptr().add(HEAD);
            fields.write_bytes(0, size - HEAD);
            fields.copy_from(
                (&raw const value).cast::<u8>().add(HEAD),
                size.min(size_of::<T>()) - HEAD,
            );
        }
        Ok(())
    }
}

/// Text that a handle lends to its caller. It may hold NULs, and one more follows it.
pub(super) struct Lent(String);

impl Lent {
    pub(super) fn new(text: String) -> Self {
        Self(text + "\0")
    }

    pub(super) fn as_ptr(&self) -> *const c_char {
        self.0.as_ptr().cast()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len() - 1
    }

    /// The pointer and the length.
    pub(super) fn or_null(text: Option<&Self>) -> (*const c_char, usize) {
        text.map_or((std::ptr::null(), 0), |text| (text.as_ptr(), text.len()))
    }
}

/// A pointer for text, and an optional one for its length.
pub(super) struct TextOutput(Output<*const c_char>, Option<Output<usize>>);

impl TextOutput {
    /// # Safety
    /// Each pointer is null or writable.
    pub(super) unsafe fn new(
        text: *mut *const c_char,
        length: *mut usize,
        name: &str,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe { Ok(Self(Output::new(text, name)?, Output::new(length, "length").ok())) }
    }

    /// `None` is a null pointer.
    pub(super) fn lend(self, text: Option<&Lent>) -> Result<()> {
        let (pointer, length) = Lent::or_null(text);
        self.0.set(pointer)?;
        self.1.map_or(Ok(()), |output| output.set(length))
    }
}
