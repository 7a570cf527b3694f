//! Gives each product its mapping, and adds a copy wherever a value cannot lie within the reach of
//! both the unit that makes it and one that reads it.

use cranelift_entity::PrimaryMap;
use tensim_isa::instr::OperandRole;
use tensim_isa::{Machine, MemorySet, Number, ReduceOp, Unit, Window};

use super::mapping::flat_weights;
use super::{Arg, Form, Graph, Mapping, Node, NodeId, Operator, SiteId, Use, select};

/// A graph in which every product has its mapping, and every value can lie where its readers need it.
#[derive(Debug)]
pub struct Routed {
    pub graph: Graph,
    /// Where each node's value may lie.
    pub places: PrimaryMap<NodeId, MemorySet>,
}

impl Routed {
    /// `mappings` has one entry for each product, in order.
    pub fn new(graph: &Graph, mappings: &[Mapping], machine: &Machine) -> Self {
        let (nodes, places) = Default::default();
        let mut renamed = PrimaryMap::<NodeId, _>::new();
        let mut routed = Self { graph: Graph { nodes, ..graph.clone() }, places };
        let mut mappings = mappings.iter();
        for mut node in graph.nodes.values().cloned() {
            let args = node.args.iter_mut().filter_map(|arg| match arg {
                Arg::Value(value) => Some(value),
                Arg::Scalar(..) => None,
            });
            args.chain(&mut node.init).for_each(|value| value.node = renamed[value.node]);
            if let Operator::Matmul(product) | Operator::Conv { product, .. } = &mut node.op {
                product.mapping = *mappings.next().expect("a mapping for each product");
                let mapping = product.mapping;
                if mapping.is(Form::Folded) {
                    routed.fold(machine, &mut node);
                }
                if mapping != Mapping::Vector {
                    routed.widen(machine, &mut node);
                }
            }
            renamed.push(routed.push(machine, node).node);
        }
        routed
    }

    /// Makes a convolution one by 1 × 1 filters over its unfolded input.
    fn fold(&mut self, machine: &Machine, node: &mut Node) {
        let (mut input, weights) = (node.operand(0).clone(), node.operand(1).clone());
        let (site, dtype) = (node.site, self.graph.nodes[input.node].dtype);
        let taps = weights.shape[1..].iter().product();
        let Operator::Conv { window, fill, .. } = &mut node.op else { return };
        let Window { before, after, .. } = *window;
        if [before, after] != [[0; 2]; 2] {
            let mut shape = input.shape.clone();
            (0..2).for_each(|axis| shape[2 + axis] += before[axis] + after[axis]);
            let window = Window { before, after, ..Window::new([1, 1]) };
            let op = Operator::Pool { op: ReduceOp::Max, window, fill: *fill };
            input = self.push(machine, Node::new(op, dtype, &shape, vec![Arg::Value(input)], site));
        }
        let op = Operator::Unfold(Window { before: [0; 2], after: [0; 2], ..*window });
        let shape = [node.shape[0], taps, node.shape[2], node.shape[3]];
        let input = self.push(machine, Node::new(op, dtype, &shape, vec![Arg::Value(input)], site));
        let layout =
            flat_weights(&self.graph, &weights).expect("`mappings` has checked the weights");
        let Node { dtype, site, .. } = self.graph.nodes[weights.node];
        let shape = [weights.shape[0], taps, 1, 1];
        let weights =
            self.push(machine, Node::new(Operator::Load(layout), dtype, &shape, vec![], site));
        *window = Window::new([1, 1]);
        node.args = vec![Arg::Value(input), Arg::Value(weights)];
    }

    pub(super) fn push(&mut self, machine: &Machine, mut node: Node) -> Use {
        let (instr, unit) = select(&self.graph, &node);
        let (signature, mapping) = (instr.row().signature, node.product().map(|it| it.mapping));
        let result = match &node.op {
            Operator::Load(layout) if layout.direct => MemorySet::of(&[layout.memory]),
            _ => machine.reach(unit, signature[0].role),
        };
        // Padding of the right factor is copied from this, as `fill` may not reach it.
        let zero = mapping.filter(|mapping| mapping.pads()).map(|mapping| {
            let dtype = self.graph.nodes[node.operand(mapping.right()).node].dtype;
            let bits = Number::Float(-0.0).to_bits(dtype).expect("every type has a zero");
            self.push(machine, Node::new(Operator::Literal(bits), dtype, &[], vec![], node.site))
        });
        let factors: Vec<_> = (0..node.args.len()).map_while(|arg| node.factor_of(arg)).collect();
        for (index, arg) in node.args.iter_mut().enumerate() {
            let Arg::Value(value) = arg else { continue };
            let role = match (mapping, &node.op) {
                (Some(mapping), _) if factors[index] == mapping.right() => OperandRole::Right,
                (Some(_), _) => OperandRole::Left,
                (None, Operator::Gather { .. }) => OperandRole::Indices,
                (None, _) => signature[1 + index].role,
            };
            let wanted = machine.reach(unit, role);
            let lies_direct =
                matches!(&self.graph.nodes[value.node].op, Operator::Load(at) if at.direct);
            if zero.is_some() && (lies_direct || value.at.along.contains(&None)) {
                // Padding needs a buffer of its own, with room along every dimension.
                *value = self.copy(value.clone(), wanted, node.site);
            } else if let Some(common) = self.places[value.node].meet(wanted) {
                self.places[value.node] = common;
            } else {
                value.node = self.copy(self.graph.whole(value.node), wanted, node.site).node;
            }
        }
        node.args.extend(zero.map(Arg::Value));
        if let Some(Mapping::Both(_)) = mapping {
            // The vector unit needs the filters too, and may not reach the matrix unit's.
            let wanted = machine.reach(Unit::Vector, OperandRole::Right);
            node.args.push(Arg::Value(self.copy(node.operand(1).clone(), wanted, node.site)));
        }
        if let Some(init) = node.init.take() {
            let init = self.copy(init, result, node.site);
            self.graph.nodes[init.node].in_step = node.in_step;
            node.init = Some(init);
        }
        self.places.push(result);
        self.graph.push(node)
    }

    fn copy(&mut self, value: Use, to: MemorySet, site: SiteId) -> Use {
        let (dtype, shape) = (self.graph.nodes[value.node].dtype, value.shape.clone());
        self.places.push(to);
        self.graph.push(Node::new(Operator::Move, dtype, &shape, vec![Arg::Value(value)], site))
    }
}
