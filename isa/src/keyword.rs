//! Enums whose variants have a fixed spelling.

/// Declares an enum with `ALL`, `name`, `from_name`, `Display` and serde, from one list.
///
/// Stored programs hold a variant's position, so new variants go at the end. `ALL` is an array, or
/// with `ALL as slice` after the enum, a slice, whose type stays the same as variants are added.
#[macro_export]
macro_rules! keywords {
    (@all [$($Variant:ident)*]) => {
        pub const ALL: [Self; [$(stringify!($Variant)),*].len()] = [$(Self::$Variant),*];
    };
    (@all [$($Variant:ident)*] slice) => {
        pub const ALL: &[Self] = &[$(Self::$Variant),*];
    };
    (
        $(#[$meta:meta])*
        pub enum $Enum:ident { $($(#[$variant_meta:meta])* $Variant:ident = $name:literal,)* }
        $(ALL as $kind:ident)?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $Enum { $($(#[$variant_meta])* #[serde(rename = $name)] $Variant,)* }

        impl $Enum {
            $crate::keywords!(@all [$($Variant)*] $($kind)?);

            pub const fn name(self) -> &'static str {
                match self { $(Self::$Variant => $name,)* }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$Variant),)* _ => None }
            }
        }

        impl std::fmt::Display for $Enum {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
