//! A second Rust archive for one program: its own runtime, and a name that llguidance has too.

#[unsafe(no_mangle)]
extern "C" fn llg_free_matcher() -> bool {
    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err()
}
