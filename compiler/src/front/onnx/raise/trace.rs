//! Follows a product's left factor back through a softmax to another product.
//!
//! Going forwards, the steps are: MatMul, scales, perhaps a cap by Tanh, masks, Softmax over the
//! keys, perhaps a guard against NaN, and MatMul. Casts between floats, Identity, Dropout and
//! reshapes of the leading axes may stand anywhere. No other node may read what lies between the two
//! products, unless it reads only the shape or the type.

use rustc_hash::FxHashMap;
use tensim_isa::{DType, num};

use super::{ABSORBING, Attention, Mask, leading};
use crate::array::{Builder, Value, common_shape};
use crate::front::onnx::node::Operand;
use crate::front::onnx::ops::NEGLIGIBLE;
use crate::front::onnx::proto::{self, Graph, Node};

/// More steps than any exporter puts between the products. It bounds the search among sums.
const MAX_STEPS: usize = 16;

/// The node that makes each of a graph's tensors, and how often its elements are read.
pub struct Links<'g> {
    makers: FxHashMap<&'g str, &'g Node>,
    reads: FxHashMap<&'g str, usize>,
}

impl<'g> Links<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let (mut makers, mut reads) = (FxHashMap::default(), FxHashMap::default());
        let mut count = |name: &'g str| *reads.entry(name).or_default() += 1;
        graph.output.iter().for_each(|output| count(&output.name));
        for node in &graph.node {
            let operator = if proto::is_standard(&node.domain) { &*node.op_type } else { "" };
            makers.extend(
                node.output.first().filter(|_| !operator.is_empty()).map(|it| (&**it, node)),
            );
            match operator {
                "Shape" | "Size" => {}
                "CastLike" => node.input.iter().take(1).for_each(|name| count(name)),
                _ => node.reads().into_iter().for_each(&mut count),
            }
        }
        Self { makers, reads }
    }
}

/// Looks at nodes that have been built, and so have the inputs that their operators need.
pub struct Trace<'t, 'g> {
    pub links: &'t Links<'g>,
    pub tensor: &'t dyn Fn(&str) -> Option<Operand>,
    pub builder: &'t Builder,
}

impl<'g> Trace<'_, 'g> {
    /// The attention that ends in `last`, which has not been built.
    pub fn attention(&self, last: &Node) -> Option<Attention> {
        let is_product = last.op_type == "MatMul" && proto::is_standard(&last.domain);
        let ([weights, v], true) = (&last.input[..], is_product) else { return None };
        let softmax = self.softmax(weights)?;
        let (weights, v) = (self.matrices(weights)?, self.matrices(v)?);
        let batch = common_shape([leading(weights.shape()), leading(v.shape())]).ok()?;
        let keys = [weights.shape()[weights.rank() - 1], v.shape()[v.rank() - 2]];
        if *batch != *leading(weights.shape()) || keys[0] != keys[1] || weights.dtype() != v.dtype()
        {
            return None;
        }

        let (mut masks, mut masked) = (vec![], None);
        let mut node = self.source(&softmax.input[0])?;
        while let Some((scores, mask)) = self.mask(node, MAX_STEPS) {
            let shape = self.value(&node.output[0])?.shape().to_vec();
            if *masked.get_or_insert_with(|| shape.clone()) != shape {
                return None;
            }
            masks.insert(0, (mask, self.value(&node.output[0])?.dtype()?));
            node = self.source(scores)?;
        }
        let (mut node, mut scale) = self.scaled(node)?;
        let mut softcap = None;
        if node.op_type == "Tanh" {
            let (inner, factor) = self.scaled(self.source(&node.input[0])?)?;
            (node, softcap, scale) = (inner, Some(scale), scale * factor);
        }
        if node.op_type != "MatMul" {
            return None;
        }
        let [q, k] = [0, 1].map(|side| self.factor(&node.input[side], &mut scale));
        let made = self.value(&node.output[0])?.shape().to_vec();
        let shapes = [made.clone(), masked.unwrap_or(made), weights.shape().to_vec()];
        let is_sound = (scale as f32).is_normal() && weights.elements() > 0 && can_add(&masks);
        let masks = masks.into_iter().map(|(mask, _)| mask).collect();
        let spelt = vec![node.name.clone(), node.output[0].clone()];
        is_sound.then_some(Attention { q: q?, k: k?, v, scale, softcap, masks, shapes, spelt })
    }

    fn value(&self, name: &str) -> Option<Value> {
        Some((self.tensor)(name)?.value)
    }

    /// A tensor of floats that f32 holds, unless it stands for integers, whose product is exact.
    fn matrices(&self, name: &str) -> Option<Value> {
        let Operand { value, quantized, blocks } = (self.tensor)(name)?;
        let is_float = matches!(value.dtype()?, DType::F32 | DType::F16 | DType::BF16);
        (is_float && value.rank() >= 2 && quantized.is_none() && blocks.is_none()).then_some(value)
    }

    /// The one number of a constant that leaves the shape of what it meets as it is.
    fn number(&self, name: &str, beside: &str) -> Option<f64> {
        let value = self.value(name).filter(|value| value.elements() == 1)?;
        let known = self.builder.known(&value)?;
        let bits = known.bits().next()?;
        (value.rank() <= self.value(beside)?.rank()).then(|| num::to_f64(bits, known.dtype()))
    }

    /// The node that makes a tensor, if that is read just `reads` times.
    fn maker(&self, name: &str, reads: usize) -> Option<&'g Node> {
        self.matrices(name).filter(|_| self.links.reads.get(name) == Some(&reads))?;
        self.links.makers.get(name).copied()
    }

    /// The same for a tensor that is read once, past the nodes that leave its matrices as they are.
    fn source(&self, name: &str) -> Option<&'g Node> {
        let mut node = self.maker(name, 1)?;
        while matches!(&*node.op_type, "Cast" | "CastLike" | "Identity" | "Dropout" | "Reshape") {
            let (from, to) = (self.matrices(&node.input[0])?, self.value(&node.output[0])?);
            if from.shape().last_chunk::<2>() != to.shape().last_chunk() {
                return None;
            }
            node = self.maker(&node.input[0], 1)?;
        }
        Some(node)
    }

    /// The Softmax over the last axis that gives `weights`.
    fn softmax(&self, weights: &str) -> Option<&'g Node> {
        let mut node = self.source(weights)?;
        // PyTorch zeroes the NaNs of a row that sees nothing, for which attention gives zeros too.
        if let ("Where", [is_nan, zero, guarded]) = (&*node.op_type, &node.input[..]) {
            let test = self.links.makers.get(&**is_nan).filter(|test| test.op_type == "IsNaN")?;
            let is_guard = test.input[0] == *guarded && self.number(zero, guarded) == Some(0.0);
            node =
                self.maker(guarded, 2).filter(|_| is_guard && self.links.reads[&**is_nan] == 1)?;
        }
        let scores = self.value(node.input.first().filter(|_| node.op_type == "Softmax")?)?;
        let given = node.attribute.iter().find(|attribute| attribute.name == "axis");
        let axis = given.map_or(if node.opset < 13 { 1 } else { -1 }, |axis| axis.i);
        (scores.axis(axis).ok()? == scores.rank() - 1).then_some(node)
    }

    /// If `node` masks scores, their name and the mask. It looks back at most `steps` nodes.
    fn mask(&self, node: &'g Node, steps: usize) -> Option<(&'g str, Mask)> {
        let result = self.value(&node.output[0])?;
        let are_scores = |name: &str| {
            self.value(name).is_some_and(|scores| scores.shape() == result.shape())
                && self.is_from_product(name, steps)
        };
        match (&*node.op_type, &node.input[..]) {
            ("Add", [a, b]) => {
                let (scores, added) = [(a, b), (b, a)].into_iter().find(|it| are_scores(it.0))?;
                Some((scores, Mask::Add(self.value(added)?)))
            }
            ("Where", [condition, a, b]) => {
                let sides = [(a, b, true), (b, a, false)].into_iter();
                let mut sides = sides.filter_map(|it| Some((it.0, self.number(it.1, it.0)?, it.2)));
                let (scores, fill, keeps) =
                    sides.find(|it| it.1 <= NEGLIGIBLE && are_scores(it.0))?;
                Some((scores, Mask::Fill { condition: self.value(condition)?, keeps, fill }))
            }
            _ => None,
        }
    }

    /// Tells the scores from what is added to them.
    fn is_from_product(&self, name: &str, steps: usize) -> bool {
        let Some((node, steps)) = self.source(name).zip(steps.checked_sub(1)) else { return false };
        self.mask(node, steps).is_some()
            || self
                .scaled(node)
                .is_some_and(|(node, _)| matches!(&*node.op_type, "MatMul" | "Tanh"))
    }

    /// If `node` multiplies or divides a tensor by a positive constant, its name and the factor.
    fn scaling(&self, node: &'g Node) -> Option<(&'g str, f64)> {
        let by = |x: &'g String, number: &str| Some((&**x, self.number(number, x)?));
        let found = match (&*node.op_type, &node.input[..]) {
            ("Mul", [a, b]) => by(a, b).or_else(|| by(b, a)),
            ("Div", [a, b]) => by(a, b).map(|(x, divisor)| (x, 1.0 / divisor)),
            _ => None,
        };
        found.filter(|&(_, factor)| factor > 0.0 && factor.is_finite())
    }

    /// The last node up to `node` that is no scaling, and the factor of those after it.
    fn scaled(&self, mut node: &'g Node) -> Option<(&'g Node, f64)> {
        let mut scale = 1.0;
        while let Some((x, factor)) = self.scaling(node) {
            (node, scale) = (self.source(x)?, scale * factor);
        }
        Some((node, scale))
    }

    /// The queries or the keys, before any scaling that only the product reads.
    fn factor(&self, mut name: &'g str, scale: &mut f64) -> Option<Value> {
        while let Some((x, factor)) = self.maker(name, 1).and_then(|node| self.scaling(node)) {
            (name, *scale) = (x, *scale * factor);
        }
        self.matrices(name)
    }
}

/// Whether masks, in order and each with its type, can be added up into one. Replacing a score by a
/// number is like adding it only if nothing was added before, and the sum has nothing of the score.
fn can_add(masks: &[(Mask, DType)]) -> bool {
    let is_absorbing =
        |fill: f64, dtype| fill <= ABSORBING || (dtype, fill) == (DType::F16, -65504.0);
    masks.iter().enumerate().all(|(index, (mask, dtype))| match *mask {
        Mask::Fill { fill, .. } if fill.is_finite() => {
            masks.len() == 1 || (index == 0 && is_absorbing(fill, *dtype))
        }
        _ => true,
    })
}
