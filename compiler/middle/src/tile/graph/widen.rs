//! Widens a product's factors on chip, where the matrix unit lacks their types or applies no scales.

use tensim_isa::machine::Feed;
use tensim_isa::{DType, Dims, Machine, Round, Scales, num};

use super::mapping::{feeds, stored_block};
use super::{Arg, Node, Operator, Routed, Use};
use crate::array::{Func, Projection};

impl Routed {
    /// Gives a product that runs on the matrix unit the factors that the unit takes.
    pub(super) fn widen(&mut self, machine: &Machine, node: &mut Node) {
        let feeds = feeds(&self.graph, node, &machine.matrix).expect("`mappings` has found them");
        let mut companions = node.companions();
        let blocks = [Some(companions.blocks()[0]), stored_block(node, &companions)];
        let from = self.graph.nodes[node.operand(0).node].dtype;
        let factors = [0, 1].map(|which| {
            let (elements, Feed { dtype, is_scaled }) = (node.operand(which).clone(), feeds[which]);
            let (op, args) = match companions.scales[which].take_if(|_| !is_scaled) {
                Some(Scales { scale, zero, .. }) => {
                    let (axis, block) =
                        (node.summed_axis(which), blocks[which].expect("it is regular"));
                    (
                        Operator::Widen { axis, block },
                        [elements, scale].into_iter().chain(zero).collect(),
                    )
                }
                None if dtype == self.graph.nodes[elements.node].dtype => return elements,
                None => (
                    Operator::Map(Func::Convert { to: dtype, round: Round::Even, saturate: false }),
                    vec![elements],
                ),
            };
            self.compute_once(machine, node, (op, dtype), args)
        });
        if let Operator::Conv { fill, .. } = &mut node.op {
            *fill = num::widen(*fill, from, feeds[0].dtype);
        }
        if let Operator::Matmul(product) | Operator::Conv { product, .. } = &mut node.op {
            product.companions = companions.map(|_| ());
        }
        node.args =
            factors.into_iter().chain(companions.into_iter().cloned()).map(Arg::Value).collect();
    }

    /// A value with the shape of the first argument, which is broadcast wherever they all are.
    fn compute_once(
        &mut self,
        machine: &Machine,
        reader: &Node,
        (op, dtype): (Operator, DType),
        mut args: Vec<Use>,
    ) -> Use {
        let shape = args[0].shape.clone();
        let is_blocked = |dim| matches!(op, Operator::Widen { axis, .. } if axis == dim);
        let varies =
            |dim: usize| is_blocked(dim) || args.iter().any(|arg| arg.at.along[dim].is_some());
        let along: Dims<_> =
            (0..shape.len()).map(|dim| Some(dim).filter(|&dim| varies(dim))).collect();
        for (len, _) in args
            .iter_mut()
            .flat_map(|arg| arg.shape.iter_mut().zip(&along))
            .filter(|it| it.1.is_none())
        {
            *len = 1;
        }
        let own = args[0].shape.clone();
        let node =
            Node::new(op, dtype, &own, args.into_iter().map(Arg::Value).collect(), reader.site);
        let Use { node, at, .. } = self.push(machine, node);
        Use { node, at: Projection { along, ..at }, shape }
    }
}
