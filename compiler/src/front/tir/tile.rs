//! Tiles: a tensor's name, a slice of it, or indices that range over named axes.

use tensim_diag::Span;
use tensim_isa::{BinaryOp, MAX_RANK};

use super::ast::{Name, Node, NodeId, Subscript};
use super::expression::checked;
use super::lower::{Lowering, Meaning};
use crate::front::failure::{Result, fail};
use crate::tensor::{Atom, Dim, Expr, TensorId, Tile};

impl<'a> Lowering<'a> {
    pub fn tensor(&self, name: &Name<'_>) -> Result<TensorId> {
        match self.look_up(name)? {
            Meaning::Tensor(tensor) => Ok(*tensor),
            _ => fail(name.span, format!("expected a tensor, and `{}` is not one", name.text)),
        }
    }

    pub fn is_tile(&self, node: NodeId) -> bool {
        match &self.tree.nodes[node].0 {
            Node::Name(name) => self.tensor(name).is_ok(),
            node => matches!(node, Node::Tile(..)),
        }
    }

    pub fn tile(&mut self, node: NodeId) -> Result<Tile> {
        let (name, subscripts, axes, span) = match &self.tree.nodes[node] {
            (Node::Name(name), _) => return Ok(self.program.whole(self.tensor(name)?)),
            (Node::Tile(name, subscripts, axes), span) => (name, subscripts, axes, *span),
            (_, span) => return fail(*span, "expected a tile"),
        };
        let tensor = self.tensor(name)?;
        let (rank, given) = (self.program.tensors[tensor].shape.len(), subscripts.len());
        if rank != given {
            return fail(span, format!("`{}` has {rank} dimensions, not {given}", name.text));
        }
        match axes {
            None => self.slice(tensor, subscripts),
            Some(axes) if axes.len() > MAX_RANK => {
                fail(span, format!("a tile has at most {MAX_RANK} dimensions"))
            }
            Some(axes) => self.ranging(tensor, subscripts, axes),
        }
    }

    fn slice(&mut self, tensor: TensorId, subscripts: &[(Subscript, Span)]) -> Result<Tile> {
        let mut tile = Tile { tensor, start: vec![], dims: vec![] };
        for (dim, (subscript, span)) in subscripts.iter().enumerate() {
            let (start, run) = match *subscript {
                Subscript::Index(index) => (self.int(index)?, None),
                Subscript::Between(start, end) => {
                    let size = Expr::from(self.program.tensors[tensor].shape[dim] as i64);
                    let start = start.map_or(Ok(0.into()), |start| self.int(start))?;
                    let end = end.map_or(Ok(size), |end| self.int(end))?;
                    (start.clone(), Some((checked(BinaryOp::Sub, end, start, *span)?, 1)))
                }
                Subscript::Counted(start, len, step) => {
                    let step = step.map_or(Ok(1), |step| self.constant(step))?;
                    (self.int(start)?, Some((self.int(len)?, step)))
                }
            };
            tile.start.push(start);
            tile.dims.extend(run.map(|(len, step)| Dim { len, along: Some((dim, step)) }));
        }
        Ok(tile)
    }

    /// Each axis is a variable while the indices are worked out, and is then taken out of them.
    fn ranging(
        &mut self,
        tensor: TensorId,
        subscripts: &[(Subscript, Span)],
        axes: &'a [(Name<'a>, NodeId)],
    ) -> Result<Tile> {
        let dims = axes.iter().map(|axis| Ok(Dim { len: self.int(axis.1)?, along: None }));
        let mut tile = Tile { tensor, start: vec![], dims: dims.collect::<Result<_>>()? };
        let vars: Vec<_> =
            axes.iter().map(|a| self.program.vars.push(a.0.text.to_string())).collect();
        let names = axes.iter().zip(&vars).map(|(axis, &var)| (&axis.0, Meaning::Int(var.into())));
        self.scoped(names.collect(), |this| {
            for (dim, (subscript, span)) in subscripts.iter().enumerate() {
                let Subscript::Index(index) = subscript else {
                    return fail(*span, "a tile with `for` takes indices, not ranges");
                };
                let mut start = this.int(*index)?;
                for ((&var, own), (name, _)) in vars.iter().zip(&mut tile.dims).zip(axes) {
                    let term = start.terms().iter().find(|term| term.0 == Atom::Var(var));
                    let step = term.map_or(0, |term| term.1);
                    start = start - Expr::from(var) * step;
                    if start.mentions(var) {
                        let message = format!("`{}` must move by a constant step", name.text);
                        return fail(*span, message);
                    } else if step != 0 && own.along.replace((dim, step)).is_some() {
                        return fail(*span, format!("`{}` is in two indices", name.text));
                    }
                }
                tile.start.push(start);
            }
            Ok(tile)
        })
    }
}
