//! The instruction table's rows, and the macro that turns the table into code.

use std::sync::LazyLock;

use super::{Field, FieldKind, Signature, TABLE};
use crate::{Memory, Unit};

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
    /// The unit that does the work instead when the table lies on chip.
    pub on_chip: Option<Unit>,
    pub suffixes: &'static [Param],
    pub operands: &'static [Param],
    /// The operands that hold data: `dst`, then the sources.
    pub signature: &'static [Signature],
}

/// One suffix or operand of a row.
#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: FieldKind,
    /// What it is when left out, if it may be.
    pub default: fn() -> Option<Field>,
    /// Whether only the instruction's [long form](super::codec) holds it.
    pub is_long: bool,
}

impl Row {
    #[inline]
    pub fn by_opcode(opcode: u8) -> Option<&'static Self> {
        static ROWS: LazyLock<[Option<&Row>; 256]> = LazyLock::new(|| {
            std::array::from_fn(|opcode| TABLE.iter().find(|row| usize::from(row.opcode) == opcode))
        });
        ROWS[usize::from(opcode)]
    }

    /// The unit that runs it, given where its table lies if it has one.
    #[inline]
    pub fn unit_for(&self, table: Option<Memory>) -> Option<Unit> {
        self.on_chip.filter(|_| table != Some(Memory::Dram)).or(self.unit)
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
///
/// An operand that holds data has its [`Signature`] after its type, as in
/// `dst: TReg [Write Sum Whole Any, Update if acc]`. `on LOAD or CONVERT` names a second unit for a
/// table on chip, and a mnemonic that ends in `on UNIT` leaves its family's unit. An operand that
/// is added to a released row is marked `#[long]`.
macro_rules! instructions {
    ($(
        $(#[doc = $doc:literal])*
        $Form:ident on $unit:ident $(or $on_chip:ident)?
        { $($implied:ident: $Implied:ty),* }
        [ $($suffix:ident: $Suffix:ty $(= $suffix_default:expr)?),* ]
        ($(
            $(#[$long:ident])? $operand:ident: $Operand:ty
            $([$access:ident $role:ident $pattern:ident $typing:ident $(, Update if $acc:ident)?])?
            $(= $operand_default:expr)?
        ),* $(,)?)
        { $($opcode:literal $mnemonic:literal ($($value:expr),*) $summary:literal $(on $own:ident)?,)* }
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
                    on_chip: None $(.or($on_chip))?,
                    suffixes: &[$(param!($suffix: $Suffix $(= $suffix_default)?)),*],
                    operands: &[$(Param {
                        $(is_long: param!($long),)?
                        ..param!($operand: $Operand $(= $operand_default)?)
                    }),*],
                    signature: &[$($(Signature {
                        name: stringify!($operand),
                        access: Access::$access,
                        role: OperandRole::$role,
                        pattern: Pattern::$pattern,
                        typing: Typing::$typing,
                    },)?)*],
                };
                $(table.push(Row { $(unit: $own,)? ..family($opcode, $mnemonic, $summary) });)*
            )*
            table
        });

        impl Instr {
            #[inline]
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

            /// What is given for each entry of [`Row::signature`], if anything is.
            #[inline]
            pub fn data(&self) -> ArrayVec<Option<Source>, MAX_OPERANDS> {
                let mut data = ArrayVec::new();
                match self {$(
                    Self::$Form { $($($operand: signed!($access $operand),)?)* .. } => {
                        $($(data.push((*signed!($access $operand)).into());)?)*
                    }
                )*}
                data
            }

            /// Whether it goes on from what `dst` holds.
            #[inline]
            pub fn accumulates(&self) -> bool {
                match self {$(
                    Self::$Form { $($($($acc,)?)?)* .. } => false $($($(|| *$acc)?)?)*,
                )*}
            }

            /// Its form that [accumulates](Self::accumulates), if it has one.
            pub fn accumulating(mut self) -> Self {
                match &mut self {$(
                    Self::$Form { $($($($acc,)?)?)* .. } => { $($($(*$acc = true;)?)?)* }
                )*}
                self
            }

            /// The inverse of [`Instr::fields`]; `None` if they are not the row's kinds. Optional
            /// ones at the end may be left out.
            pub fn from_fields(row: &Row, fields: Vec<Field>) -> Option<Self> {
                let rest = row.params().skip(fields.len()).map_while(|param| (param.default)());
                let mut fields = fields.into_iter().chain(rest);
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

/// The operand itself. Naming its access makes a repetition skip those without a signature.
macro_rules! signed {
    ($access:ident $operand:ident) => {
        $operand
    };
}

macro_rules! param {
    (long) => {
        true
    };
    ($name:ident: $Type:ty) => {
        Param { name: stringify!($name), kind: <$Type>::KIND, default: || None, is_long: false }
    };
    ($name:ident: $Type:ty = $default:expr) => {
        Param { default: || Some(<$Type>::into($default)), ..param!($name: $Type) }
    };
}
