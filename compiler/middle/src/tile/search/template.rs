//! All that a step's price depends on, apart from the lengths and the memories of its operands.
//!
//! A node has the same template in most plans of its graph, and in other graphs too. Equal templates
//! get one number, under which they share their prices.

use std::ops::Index;
use std::sync::{Arc, Mutex};

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::FxHashMap;
use tensim_isa::{DType, Descriptor, Dims, Instr, Memory};

use crate::tile::graph::{Graph, NodeId};
use crate::tile::plan::{Holder, KernelPlan, Operand, Scalar, Step};

id!(TemplateId, "template");

/// A [`Registry`] starts afresh once it has this many.
const MOST_REGISTERED: usize = 1 << 13;

#[derive(PartialEq, Eq, Hash)]
pub struct Template {
    pub instr: Instr,
    /// Each operand's type, rank and strides.
    pub tensors: Vec<Descriptor>,
    /// For each scalar, whether it is a length.
    pub is_len: Dims<bool>,
}

/// Numbers the templates of all graphs. No number is used twice.
#[derive(Default)]
pub struct Registry {
    numbers: FxHashMap<Arc<Template>, u64>,
    latest: u64,
}

impl Registry {
    fn number(&mut self, template: Template) -> (u64, Arc<Template>) {
        if let Some((known, &number)) = self.numbers.get_key_value(&template) {
            return (number, known.clone());
        } else if self.numbers.len() == MOST_REGISTERED {
            self.numbers.clear();
        }
        let template = Arc::new(template);
        self.latest += 1;
        self.numbers.insert(template.clone(), self.latest);
        (self.latest, template)
    }
}

/// Those of one routed graph, each with its number.
#[derive(Default)]
pub struct Templates {
    all: PrimaryMap<TemplateId, (u64, Arc<Template>)>,
    of_node: SecondaryMap<NodeId, Vec<TemplateId>>,
}

impl Templates {
    pub fn of(
        &mut self,
        step: &Step,
        plan: &KernelPlan,
        graph: &Graph,
        registry: &Mutex<Registry>,
    ) -> TemplateId {
        let tiles = || step.operands.iter().map(|operand| Tile::new(operand, plan, graph));
        let is_len = || step.scalars.iter().map(|scalar| matches!(scalar, Scalar::Len(_)));
        let suits = |it: &Template| {
            it.tensors.len() == step.operands.len()
                && tiles().zip(&it.tensors).all(|(tile, tensor)| tile.is_like(tensor))
                && is_len().eq(it.is_len.iter().copied())
                && it.instr == step.instr
        };
        let known = &mut self.of_node[step.node];
        known.iter().copied().find(|&id| suits(&self.all[id].1)).unwrap_or_else(|| {
            let tensors = tiles().map(|tile| tile.descriptor()).collect();
            let new = Template { instr: step.instr.clone(), tensors, is_len: is_len().collect() };
            known.push(self.all.next_key());
            self.all.push(registry.lock().expect("no holder panics").number(new))
        })
    }
}

impl Index<TemplateId> for Templates {
    type Output = (u64, Arc<Template>);

    fn index(&self, id: TemplateId) -> &Self::Output {
        &self.all[id]
    }
}

/// An operand, with what its holder says of it.
struct Tile<'a> {
    operand: &'a Operand,
    dtype: DType,
    /// Those of its array, unless it lies in a buffer.
    strides: Option<&'a [i64]>,
}

impl<'a> Tile<'a> {
    fn new(operand: &'a Operand, plan: &KernelPlan, graph: &'a Graph) -> Self {
        let (dtype, layout) = match operand.holder {
            Holder::Slot(slot) => (plan.slots[slot].dtype, None),
            Holder::Array(node) => (graph.nodes[node].dtype, graph.nodes[node].layout()),
        };
        Self { operand, dtype, strides: layout.map(|it| &it.strides[..]) }
    }

    /// In a buffer, strides cost nothing, but a broadcast saves bandwidth.
    fn strides(&self) -> impl Iterator<Item = i64> {
        let stride = |(dim, step): (usize, i64)| self.strides.map_or(1, |it| it[dim] * step);
        self.operand.dims.iter().map(move |&(_, along)| along.map_or(0, stride))
    }

    fn is_like(&self, tensor: &Descriptor) -> bool {
        self.dtype == tensor.dtype
            && self.operand.dims.len() == tensor.strides.len()
            && self.strides().zip(&tensor.strides).all(|(own, &other)| own == other)
    }

    fn descriptor(&self) -> Descriptor {
        let (dtype, strides) = (self.dtype, self.strides().collect());
        let shape = self.strides().map(|_| 1).collect();
        Descriptor { memory: Memory::NBin, address: 0, bit: 0, dtype, shape, strides }
    }
}
