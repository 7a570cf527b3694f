//! Assembles the tensor IR of a whole program: its tensors, its own loops, and a kernel per layer.

mod kernel;
mod pack;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use tensim_isa::program::{self, Role};
use tensim_isa::{DType, Memory, row_major};

use self::kernel::kernel;
use super::{Layer, Residents, Tiled, life, users};
use crate::array::block::Exposure;
use crate::array::{self, ArrayId, workload};
use crate::fusion::Fused;
use crate::tensor::{Loop, Program, Stmt, Storage, Tensor, TensorId, Var};

pub struct Lowering<'a> {
    pub source: &'a array::Program,
    pub program: Program,
    exposure: &'a Exposure,
    residents: &'a Residents,
    tensors: SecondaryMap<ArrayId, Option<TensorId>>,
    /// The variable of each of the program's own loops that is open.
    pub trips: Vec<Var>,
    /// Symbols need names of their own.
    taken: FxHashSet<String>,
}

pub fn lower(Tiled { fused, layers, residents }: &Tiled) -> Program {
    let Fused { program: source, exposure, workload, .. } = fused;
    let taken = source.arrays.values().map(|array| array.name.clone()).collect();
    let (program, tensors, trips) = Default::default();
    let mut lowering = Lowering { source, program, exposure, residents, tensors, trips, taken };
    let mut born = vec![vec![]; layers.len()];
    let users = users(layers);
    for (id, array) in source.arrays.iter() {
        match (&array.role, users[id].first()) {
            (array::Role::Input { .. } | array::Role::Output, _) => drop(lowering.tensor(id)),
            (array::Role::Temporary, Some(&first)) if !exposure.zeroed.contains(id) => {
                born[life(layers, first, first).start].push(lowering.tensor(id));
            }
            _ => {}
        }
    }
    lowering.program.body = lowering.nest(layers, &mut born);
    Program { workload: Some(workload.clone()), ..lowering.program }
}

impl Lowering<'_> {
    /// Lowers layers that lie within the open loops. `born` has the arrays that each declares.
    fn nest(&mut self, mut layers: &[Layer], mut born: &mut [Vec<TensorId>]) -> Vec<Stmt> {
        let (depth, mut body) = (self.trips.len(), Vec::new());
        while let Some(first) = layers.first() {
            body.extend(born[0].drain(..).map(Stmt::Declare));
            let count = match first.cluster.loops.get(depth) {
                None => {
                    body.extend(kernel(self, first));
                    self.program.layers.push(describe(first));
                    1
                }
                Some(enclosing) => {
                    let inside = |layer: &&Layer| layer.cluster.loops.get(depth) == Some(enclosing);
                    let count = layers.iter().take_while(inside).count();
                    let var = self.program.vars.push("t".into());
                    self.trips.push(var);
                    let inner = self.nest(&layers[..count], &mut born[..count]);
                    self.trips.pop();
                    body.push(repeat(var, enclosing.trips, inner));
                    count
                }
            };
            (layers, born) = (&layers[count..], &mut born[count..]);
        }
        body
    }

    /// The tensor that holds an array. A constant that is only read in packed form gets none.
    pub fn tensor(&mut self, id: ArrayId) -> TensorId {
        if let Some(tensor) = self.tensors[id] {
            return tensor;
        }
        let array = &self.source.arrays[id];
        let storage = match (&array.role, self.residents[id]) {
            (&array::Role::Input { below }, _) => {
                Storage::Symbol(Role::Input { below, within: None })
            }
            (array::Role::Output, _) => {
                Storage::Symbol(Role::Output { keeps_zeros: self.exposure.zeroed.contains(id) })
            }
            (array::Role::Constant(data), _) => Storage::Symbol(Role::Constant(data.clone())),
            _ if self.exposure.zeroed.contains(id) => Storage::Symbol(Role::Zeroed),
            (_, None) => Storage::Buffer { memory: Memory::Dram, address: None },
            (_, address) => Storage::Buffer { memory: Memory::NBin, address },
        };
        let tensor = self.dense(array.name.clone(), array.dtype, &array.shape, storage);
        *self.tensors[id].insert(tensor)
    }

    pub fn dense(
        &mut self,
        name: String,
        dtype: DType,
        shape: &[u64],
        storage: Storage,
    ) -> TensorId {
        let (shape, strides) = (shape.iter().copied().collect(), row_major(shape));
        self.program.tensors.push(Tensor { name, dtype, shape, strides, storage })
    }

    pub fn fresh_name(&mut self, stem: &str) -> String {
        let names = std::iter::once(stem.to_owned()).chain((2..).map(|n| format!("{stem}{n}")));
        names.into_iter().find(|name| self.taken.insert(name.clone())).unwrap_or_default()
    }
}

pub fn repeat(var: Var, trips: u64, body: Vec<Stmt>) -> Stmt {
    Stmt::For(Loop { var, start: 0.into(), end: (trips as i64).into(), step: 1, body })
}

fn describe(layer: &Layer) -> program::Layer {
    let mut sources: Vec<String> = Vec::new();
    let mut macs = 0u64;
    for statement in &layer.cluster.statements {
        macs = macs.saturating_add(workload::macs(statement, &layer.cluster.loops));
        if !sources.iter().any(|source| **source == *statement.origin.name) {
            sources.push(statement.origin.name.to_string());
        }
    }
    program::Layer {
        name: layer.name.clone(),
        sources,
        macs: macs.into(),
        kind: program::LayerKind::Other,
    }
}
