//! Choosing among the instruction sets at run time.

use super::Work;
#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
#[cfg(test)]
use super::portable::Portable;
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};

macro_rules! instruction_sets {
    ($(#[$condition:meta] $variant:ident($simd:ty) = $name:literal,)+) => {
        /// An instruction set that this processor has.
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum InstructionSet {
            $(#[$condition] $variant($simd),)+
        }

        impl InstructionSet {
            /// The best comes first.
            pub(crate) fn available() -> impl Iterator<Item = Self> {
                let sets: [Option<Self>; _] = [$(#[$condition] <$simd>::detect().map(Self::$variant)),+];
                sets.into_iter().flatten()
            }

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(#[$condition] Self::$variant(_) => $name,)+
                }
            }

            pub(in crate::kernels) fn run(self, work: impl Work) {
                match self {
                    $(#[$condition] Self::$variant(simd) => simd.run(work),)+
                }
            }
        }
    };
}

instruction_sets! {
    #[cfg(target_arch = "x86_64")] Avx512(Avx512) = "avx512",
    #[cfg(target_arch = "x86_64")] AvxVnni(Avx2<true>) = "avxvnni",
    #[cfg(target_arch = "x86_64")] Avx2(Avx2<false>) = "avx2",
    #[cfg(target_arch = "aarch64")] I8mm(Neon<true>) = "i8mm",
    #[cfg(target_arch = "aarch64")] Neon(Neon<false>) = "neon",
    #[cfg(test)] Portable(Portable) = "portable",
}
