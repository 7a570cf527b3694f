//! The instruction table's rows, and the macro that turns the table into code.

use super::{Field, Kind, TABLE};
use crate::Unit;

/// One mnemonic.
#[derive(Debug)]
pub struct Row {
    pub opcode: u8,
    pub mnemonic: &'static str,
    /// What this mnemonic does, in a line.
    pub summary: &'static str,
    /// The name of the [`Instr`](super::Instr) variant that it shares with its family.
    pub form: &'static str,
    /// What the whole family does, a line at a time.
    pub doc: &'static [&'static str],
    /// `None` for the scalar core.
    pub unit: Option<Unit>,
    pub suffixes: &'static [Param],
    /// A tensor operand named `dst` is written; the others are read.
    pub operands: &'static [Param],
}

/// One suffix or operand of a row.
#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
    /// What it is when left out, if it may be.
    pub default: fn() -> Option<Field>,
}

impl Row {
    pub fn by_opcode(opcode: u8) -> Option<&'static Self> {
        TABLE.iter().find(|row| row.opcode == opcode)
    }

    /// The suffixes, then the operands: the order of [`Instr::fields`](super::Instr::fields).
    pub fn params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        self.suffixes.iter().chain(self.operands)
    }
}

/// Expands the table. Each family reads:
///
/// ```text
/// Variant on UNIT { fields that the mnemonic implies } [ suffixes ] ( operands ) {
///     opcode "mnemonic" ( implied values ) "summary",
/// }
/// ```
macro_rules! instructions {
    ($(
        $(#[doc = $doc:literal])*
        $Form:ident on $unit:ident
        { $($implied:ident: $Implied:ty),* }
        [ $($suffix:ident: $Suffix:ty $(= $suffix_default:expr)?),* ]
        ( $($operand:ident: $Operand:ty $(= $operand_default:expr)?),* $(,)? )
        { $($opcode:literal $mnemonic:literal ($($value:expr),*) $summary:literal,)* }
    )*) => {
        /// A decoded instruction.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Instr {$(
            $(#[doc = $doc])*
            $Form { $($implied: $Implied,)* $($suffix: $Suffix,)* $($operand: $Operand,)* },
        )*}

        /// Every mnemonic, in the order of the reference page.
        pub static TABLE: LazyLock<Vec<Row>> = LazyLock::new(|| {
            let mut table = Vec::new();
            $(
                let family = |opcode, mnemonic, summary| Row {
                    opcode,
                    mnemonic,
                    summary,
                    form: stringify!($Form),
                    doc: &[$($doc),*],
                    unit: $unit,
                    suffixes: &[$(param!($suffix: $Suffix $(= $suffix_default)?)),*],
                    operands: &[$(param!($operand: $Operand $(= $operand_default)?)),*],
                };
                $(table.push(family($opcode, $mnemonic, $summary));)*
            )*
            table
        });

        impl Instr {
            pub fn row(&self) -> &'static Row {
                let opcode = match self {$(
                    Self::$Form { $($implied,)* .. } => {
                        let implied = ($(*$implied,)*);
                        let rows = [$((($($value,)*), $opcode)),*];
                        rows.into_iter().find(|row| row.0 == implied).map(|row| row.1)
                    }
                )*};
                opcode.and_then(Row::by_opcode).expect("the table has a row for each operation")
            }

            /// The suffixes, then the operands.
            pub fn fields(&self) -> Vec<Field> {
                match self {$(
                    Self::$Form { $($suffix,)* $($operand,)* .. } => {
                        vec![$($suffix.clone().into(),)* $($operand.clone().into(),)*]
                    }
                )*}
            }

            /// The inverse of [`Instr::fields`]; `None` if they are not the row's kinds.
            pub fn from_fields(row: &Row, fields: Vec<Field>) -> Option<Self> {
                let mut fields = fields.into_iter();
                $(if let Some(($($implied,)*)) = match row.opcode {
                    $($opcode => Some(($($value,)*)),)*
                    _ => None,
                } {
                    $(let $suffix = fields.next()?.try_into().ok()?;)*
                    $(let $operand = fields.next()?.try_into().ok()?;)*
                    let instr = Self::$Form { $($implied,)* $($suffix,)* $($operand,)* };
                    return fields.next().is_none().then_some(instr);
                })*
                None
            }
        }
    };
}

macro_rules! param {
    ($name:ident: $Type:ty) => {
        Param { name: stringify!($name), kind: <$Type>::KIND, default: || None }
    };
    ($name:ident: $Type:ty = $default:expr) => {
        Param { default: || Some(<$Type>::into($default)), ..param!($name: $Type) }
    };
}
