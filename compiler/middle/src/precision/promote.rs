//! Products of which some columns, or some single elements, have a higher precision.
//!
//! The whole product is made in the low precision, so its tiles stay whole. The promoted columns,
//! wherever they lie, are gathered into one panel and made again; a mask then picks between the two.

use bytes::Bytes;
use tensim_diag::Diagnostic;
use tensim_isa::{DType, Dims};

use super::Choice;
use super::editor::{Editor, read, retarget, unbroadcast};
use super::rewrite::with_product;
use super::site::Site;
use crate::array::{Expr, Func, Op, Origin, Product, Role, Statement, View, evaluate};

/// The most elements that a mask may have, each of which takes the host a byte.
const MAX_MASK: u64 = 1 << 28;

/// Where the result is promoted, and its values there.
type Promoted = [View; 2];

impl Editor {
    /// Emits a product as its entry in a plan says.
    pub(super) fn follow(&mut self, site: Site, choice: &Choice) -> Result<(), Diagnostic> {
        let statement = site.statement;
        let [mask, high] = match (choice.columns.is_empty(), choice.points.is_empty()) {
            (true, _) if choice.promote_to.is_some() => {
                return Err(site.error("has `promote_to` in the plan, but no `columns`"));
            }
            (false, false) => return Err(site.error("has both `columns` and `points` in the plan")),
            (false, _) | (_, false) if site.statement.has_lengths() => {
                return Err(site.error("has lengths that vary, so no part of it can be promoted"));
            }
            (false, _) if !site.product.companions.is_empty() => {
                return Err(
                    site.error("has scaled or sparse factors, so its columns cannot be promoted")
                );
            }
            (false, true) => self.promote_columns(site, choice)?,
            (true, false) => self.promote_points(site, &choice.points)?,
            (true, true) => return self.multiply(statement.clone(), choice.formats()),
        };
        let low = self.twin(&statement.dst, "low");
        self.multiply(Statement { dst: low.clone(), ..statement.clone() }, choice.formats())?;
        let select = Expr::Apply(Func::Select, [&mask, &high, &low].map(read).into());
        self.assign(&statement.dst, Op::Map(select), &statement.origin);
        Ok(())
    }

    /// Scattered elements make no tile, so all of them are computed twice.
    fn promote_points(&mut self, site: Site, points: &[[u64; 2]]) -> Result<Promoted, Diagnostic> {
        let (Statement { dst, op, origin }, [rows, columns]) = (site.statement, site.grid());
        if let Some(point) = points.iter().find(|point| point[0] >= rows || point[1] >= columns) {
            let grid = format!("{rows} rows and {columns} columns");
            return Err(site.error(&format!("has {grid}, so not the plan's point {point:?}")));
        }
        let elements = points.iter().map(|[row, column]| row * columns + column);
        let mask = self.mask(site, &site.array.shape, elements)?;
        let high = self.twin(dst, "high");
        let product = Product { refines: true, ..site.product.clone() };
        self.assign(&high, with_product(op, product), origin);
        Ok([retarget(dst, mask.array), high])
    }

    fn promote_columns(&mut self, site: Site, choice: &Choice) -> Result<Promoted, Diagnostic> {
        let (Statement { dst, op, origin }, product) = (site.statement, site.product);
        let grouped = || site.error("convolves in groups, so its channels cannot be promoted");
        let axes = site.column_axes().ok_or_else(grouped)?;
        let (mut columns, count) = (choice.columns.clone(), dst.shape[axes.result]);
        columns.sort_unstable();
        columns.dedup();
        if let Some(last) = columns.last().filter(|last| **last >= count) {
            return Err(site.error(&format!("has {count} columns, so not the plan's {last}")));
        }
        let mut line: Dims<u64> = dst.shape.iter().map(|_| 1).collect();
        line[axes.result] = count;
        let mask = self.mask(site, &line, columns.iter().copied())?;

        let b = self.take(&product.b, axes.weights, &columns, origin)?;
        let init = product.init.as_ref().map(|init| self.take(init, axes.result, &columns, origin));
        let product = Product { b, init: init.transpose()?, refines: true, ..product.clone() };
        // Each column of the panel lies in one piece, for the gather that spreads them out again.
        let order = outward(axes.result, dst.shape.len());
        let shape =
            dst.clone().slice(axes.result, 0, columns.len() as u64, 1).permute(&order).shape;
        let panel = self.declare((dst, "panel"), self.dtype(dst), &shape, Role::Temporary);
        let (panel, op) = (panel.permute(&order), with_product(op, product));
        let statement = Statement { dst: panel.clone(), op, origin: origin.clone() };
        self.multiply(statement, choice.promote_to.into())?;

        let place = |column| columns.binary_search(&column).unwrap_or(0) as u64;
        let places: Vec<_> = (0..count).map(place).collect();
        let high = self.take(&panel, axes.result, &places, origin)?;
        Ok([mask.broadcast(&dst.shape).expect("it has the result's columns"), high])
    }

    /// A constant that is true at `elements` alone.
    fn mask(
        &mut self,
        site: Site,
        shape: &[u64],
        elements: impl Iterator<Item = u64>,
    ) -> Result<View, Diagnostic> {
        let len = shape.iter().product::<u64>();
        if len > MAX_MASK {
            return Err(site.error("has more than 2^28 columns or points to choose among"));
        }
        let mut mask = vec![0; len as usize];
        elements.for_each(|element| mask[element as usize] = 1);
        let role = Role::Constant(Some(mask.into()));
        Ok(self.declare((&site.statement.dst, "promoted"), DType::Bool, shape, role))
    }

    /// NumPy's `take`. Of a constant, it is a constant.
    fn take(
        &mut self,
        view: &View,
        axis: usize,
        indices: &[u64],
        origin: &Origin,
    ) -> Result<View, Diagnostic> {
        let mut taken = view.clone();
        taken.shape[axis] = indices.len() as u64;
        if view.strides[axis] == 0 {
            return Ok(taken);
        }
        let order = outward(axis, view.shape.len());
        let (table, axis) = (unbroadcast(view).permute(&order), order[axis]);
        let data: Bytes = indices.iter().flat_map(|&index| (index as i32).to_le_bytes()).collect();
        let (len, role) = (indices.len() as u64, Role::Constant(Some(data)));
        let indices = self.declare((view, "order"), DType::I32, &[len], role);
        let dst = self.twin(&table.clone().slice(axis, 0, len, 1), "columns");
        let op = Op::Gather { table, indices, axis };
        let statement = Statement { dst: dst.clone(), op, origin: origin.clone() };
        match self.arrays[view.array].role {
            Role::Constant(Some(_)) if view.moves.is_empty() => {
                let refused = |why| Diagnostic::error(format!("cannot promote columns: {why}"));
                let result = self.arrays[dst.array].clone();
                let columns = evaluate(&self.arrays, result, vec![statement]).map_err(refused)?;
                self.arrays[dst.array].role = Role::Constant(Some(columns.data().clone()));
            }
            Role::Constant(None) if view.moves.is_empty() => {
                self.arrays[dst.array].role = Role::Constant(None);
            }
            _ => self.emit(statement),
        }
        Ok(dst.permute(&order).broadcast(&taken.shape).expect("only broadcasts were dropped"))
    }
}

/// The order of dimensions, its own inverse, that keeps `axis` from being the innermost.
fn outward(axis: usize, rank: usize) -> Dims<usize> {
    let mut order: Dims<usize> = (0..rank).collect();
    if axis + 1 == rank {
        order.swap(axis - 1, axis);
    }
    order
}
