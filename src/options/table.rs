//! The macros that read a table of options. `docs/development/adding-an-option.md` describes a row.

/// The descriptions of some rows, as an array.
macro_rules! describe {
    ($($section:ident {$(
        $(#[doc = $help:literal])+
        $name:ident: $type:ty $(= $default:expr)? $(, $note:ident $(($($argument:expr),+))?)*;
    )+})+) => {
        [$($(
            $crate::options::Description::new::<$type>(
                stringify!($name),
                $crate::options::Section::$section,
                concat!($($help),+),
            )
            $(.defaulting_to($default))?
            $(.$note($($($argument),+)?))*,
        )+)+]
    };
}
pub(crate) use describe;

/// A struct with a public field for each row, after which come the fields that are not options.
/// A row with a default also gets a method of its name, which gives the value that is in force.
macro_rules! option_table {
    (
        $(#[$attribute:meta])*
        pub struct $options:ident {$($section:ident {$(
            $(#[doc = $help:literal])+
            $name:ident: $type:ty $(= $default:expr)? $(, $note:ident $(($($argument:expr),+))?)*;
        )+})+}
        beside { $($other_fields:tt)* }
    ) => {
        $(#[$attribute])*
        pub struct $options {
            $($($(#[doc = $help])+ pub $name: $type,)+)+
            $($other_fields)*
        }

        #[allow(dead_code, reason = "not every table inherits, nor is every default asked for")]
        impl $options {
            pub(crate) const FIELDS: &[&str] = &[$($(stringify!($name),)+)+];

            $($($(pub(crate) fn $name(&self) -> <$type as IntoIterator>::Item {
                self.$name.unwrap_or($default)
            })?)+)+

            pub(crate) fn rows() -> &'static [$crate::options::Description; $options::FIELDS.len()] {
                type Rows = [$crate::options::Description; $options::FIELDS.len()];
                static ROWS: std::sync::LazyLock<Rows> = std::sync::LazyLock::new(|| {
                    $crate::options::describe!($($section {$(
                        $(#[doc = $help])+
                        $name: $type $(= $default)? $(, $note $(($($argument),+))?)*;
                    )+})+)
                });
                &ROWS
            }

            pub(crate) fn set_field(
                &mut self,
                name: &str,
                value: serde_json::Value,
            ) -> $crate::Result<()> {
                match name {
                    $($(stringify!($name) => self.$name = $crate::options::parse(name, value)?,)+)+
                    _ => return Err($crate::options::unknown(name, Self::FIELDS)),
                }
                Ok(())
            }

            pub(crate) fn check_ranges(&self) -> $crate::Result<()> {
                let [$($($name,)+)+] = Self::rows();
                $($($crate::options::OptionType::check(&self.$name, $name)?;)+)+
                Ok(())
            }

            pub(crate) fn inherit(&mut self, model: &Self) {
                let [$($($name,)+)+] = Self::rows();
                $($(if $name.is_inherited {
                    $crate::options::OptionType::inherit(&mut self.$name, &model.$name);
                })+)+
            }
        }
    };
}
pub(crate) use option_table;
