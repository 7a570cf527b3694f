//! Tiles in descriptors, and the operations on them.

use tensim_isa::instr::{Address, Field, Int, Reg, Source, TReg, Value};
use tensim_isa::program::Named;
use tensim_isa::{DType, Descriptor, Dims, Instr, Memory, row_major};

use super::Emitter;
use super::scalar::register_of;
use crate::tensor::{Expr, Operation, Stmt, Tile};

/// What a descriptor holds.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Described {
    memory: Memory,
    dtype: DType,
    address: Expr,
    /// Elements past the address.
    skip: Expr,
    shape: Vec<Expr>,
    strides: Dims<i64>,
    /// A buffer that takes a dead one's place does not take over its descriptors.
    anchor: Option<Named>,
    reinterprets: bool,
}

impl Described {
    fn is_dense(&self) -> bool {
        // No stride depends on the outermost length.
        let len = |(dim, len): (usize, &Expr)| if dim == 0 { Some(1) } else { len.constant() };
        let shape = self.shape.iter().enumerate().map(|dim| len(dim).map(|len| len as u64));
        shape.collect::<Option<Dims<_>>>().is_some_and(|shape| row_major(&shape) == self.strides)
    }

    /// Only a constant descriptor is known to be valid wherever it is set.
    fn may_fault(&self) -> bool {
        let whole = |expr: &Expr| u64::try_from(expr.constant()?).ok();
        let constant = || {
            let shape = self.shape.iter().map(whole).collect::<Option<_>>()?;
            let (address, strides) = (whole(&self.address)?, self.strides.clone());
            Descriptor { memory: self.memory, address, bit: 0, dtype: self.dtype, shape, strides }
                .skipping(self.skip.constant()?)
        };
        !constant().is_some_and(|descriptor| descriptor.is_addressable())
    }
}

impl Emitter<'_> {
    pub(super) fn operation(&mut self, op: &Operation) {
        self.locate(op.layer, op.span);
        let tiles: Vec<_> = op.tiles.iter().map(|tile| self.descriptor(tile)).collect();
        let mut operands = Operands { emitter: self, op, tiles: &tiles, reads: vec![] };
        let fields = op.instr.fields().into_iter().map(|field| operands.field(field)).collect();
        let instr = Instr::from_fields(op.instr.row(), fields).expect("fields keep their kinds");
        let (reads, depth) = (operands.reads, self.code.depth());
        tiles.iter().for_each(|tile| self.descriptors.read(tile.0, depth, &self.code));
        self.issue(depth, instr, &reads);
    }

    /// Sets, ahead of an `if`, the descriptors and scalars that both of its arms are sure to use.
    pub(super) fn share(&mut self, then: &[Stmt], otherwise: &[Stmt]) {
        /// Any more would push each other out before the arms use them.
        const AHEAD: usize = 8;
        fn leading(arm: &[Stmt]) -> impl Iterator<Item = &Operation> {
            let arm = arm.iter().take(AHEAD).take_while(|stmt| !matches!(stmt, Stmt::Bind(_)));
            arm.filter_map(|stmt| if let Stmt::Op(op) = stmt { Some(op) } else { None })
        }
        let depth = self.code.depth();
        for op in leading(then) {
            for tile in &op.tiles {
                if leading(otherwise).any(|other| other.tiles.contains(tile)) {
                    let descriptor = self.descriptor(tile);
                    self.descriptors.read(descriptor.0, depth, &self.code);
                }
            }
            for scalar in &op.scalars {
                if leading(otherwise).any(|other| other.scalars.contains(scalar))
                    && let Some(register) = self.int(&self.simplify(scalar)).reg
                {
                    self.registers.read(register.0, depth, &self.code);
                }
            }
        }
    }

    /// The address of a tile's first element; or for a packed type, one before it and how many
    /// elements lie between.
    pub(super) fn address(&self, tile: &Tile) -> (Expr, Expr) {
        let (root, _) = self.program.root(tile.tensor);
        let base = match self.program.address(root) {
            Some(address) => Expr::from(address as i64),
            None => self.references[&root].into(),
        };
        let offset = self.simplify(&self.program.offset(tile));
        match self.program.tensors[tile.tensor].dtype.is_packed() {
            true => (base, offset),
            false => (offset + base, 0.into()),
        }
    }

    /// Returns it locked.
    fn descriptor(&mut self, tile: &Tile) -> TReg {
        let (tensors, (root, _)) = (&self.program.tensors, self.program.root(tile.tensor));
        let (address, skip) = self.address(tile);
        let described = Described {
            memory: self.program.memory(tile.tensor),
            dtype: tensors[tile.tensor].dtype,
            address,
            skip,
            shape: tile.dims.iter().map(|dim| self.simplify(&dim.len)).collect(),
            strides: self.program.strides(tile),
            anchor: self.names.anchors[root],
            reinterprets: tensors[tile.tensor].dtype != tensors[root].dtype,
        };
        if let Some(found) = self.descriptors.find(&described, &self.code) {
            return TReg(found);
        }
        let address = Address { memory: described.memory, byte: self.int(&described.address) };
        let shape: Vec<_> = described.shape.iter().map(|len| self.int(len)).collect();
        let strides = described.strides.iter().filter(|_| !described.is_dense());
        let strides = strides.copied().map(Int::constant).collect();
        let skip = self.int(&described.skip);
        let reads: Vec<_> =
            shape.iter().chain([&address.byte, &skip]).filter_map(|int| int.reg).collect();
        let Described { dtype: ty, anchor, reinterprets, .. } = described;
        let least = self.earliest(&reads, described.may_fault());
        let dst = TReg(self.descriptors.claim(Some(described), least, &self.code));
        let instr = Instr::Tensor { reinterprets, ty, dst, address, shape, strides, skip };
        let depth = self.descriptors.depth(dst.0);
        self.issue(depth, instr, &reads);
        self.code.anchor(depth, anchor);
        dst
    }
}

/// Replaces an operation's stand-ins by real registers and descriptors.
struct Operands<'a, 'p> {
    emitter: &'a mut Emitter<'p>,
    op: &'a Operation,
    tiles: &'a [TReg],
    reads: Vec<Reg>,
}

impl Operands<'_, '_> {
    fn field(&mut self, field: Field) -> Field {
        match field {
            Field::Tensor(tile) => self.tiles[usize::from(tile.0)].into(),
            Field::Value(value) => self.value(value).into(),
            Field::Source(source) => self.source(source).into(),
            Field::MaybeSource(source) => source.map(|source| self.source(source)).into(),
            Field::Int(int) => self.int(int).into(),
            Field::Pair(ints) => ints.map(|int| self.int(int)).into(),
            Field::Sides(ints) => ints.map(|int| self.int(int)).into(),
            suffix => suffix,
        }
    }

    fn scalar(&self, reg: Reg) -> Expr {
        self.emitter.simplify(&self.op.scalars[usize::from(reg.0)])
    }

    fn int(&mut self, int: Int) -> Int {
        let expr = int.reg.map(|reg| self.scalar(reg)).unwrap_or_default() + int.offset;
        let int = self.emitter.int(&expr);
        self.reads.extend(int.reg);
        int
    }

    fn value(&mut self, value: Value) -> Value {
        let Value::Reg(reg) = value else { return value };
        let value = self.emitter.value(&self.scalar(reg));
        self.reads.extend(register_of(value));
        value
    }

    fn source(&mut self, source: Source) -> Source {
        match source {
            Source::Tensor(tile) => Source::Tensor(self.tiles[usize::from(tile.0)]),
            Source::Scalar(value) => Source::Scalar(self.value(value)),
        }
    }
}
