//! Groups tokens by expert, so that an expert's weights are loaded once for many of them.
//!
//! `matmul(x, w[e])` gathers a whole matrix for each token. Instead the tokens are sorted by `e`
//! into blocks, each of which has one expert, and each block gathers its matrix. Shapes are fixed,
//! so an expert's last block is padded, and there are as many blocks as the worst routing needs.
//! Each token's sums are the same as before.

use tensim_isa::BinaryOp::{Add, Div, Min, Mul, Sub};
use tensim_isa::cost::peak_macs;
use tensim_isa::{CompareOp, DType, Machine, Number, ReduceOp, Unit};

use super::finish::make_names_unique;
use super::{Builder, Result, Value};
use crate::array::{Counters, Item, Op, Product, Program, Role, Statement, View, workload};

/// Sorting costs a little too, so grouping must promise this many times the speed.
const WORTHWHILE: f64 = 1.5;

/// Only statements outside loops are grouped. `prune` drops the gathers that are left.
pub fn group_by_expert(mut program: Program, machine: &Machine) -> Program {
    let items = std::mem::take(&mut program.body);
    let counters = Counters::new(&program.arguments, &[]);
    let (mut builder, mut has_grouped) =
        (Builder { program, counters, ..Builder::default() }, false);
    for item in items {
        let (done, found) =
            (builder.program.body.len(), Routed::of(&item, &builder.program, machine));
        if found.is_some_and(|it| builder.group(it).is_ok()) {
            has_grouped = true;
        } else {
            builder.program.body.truncate(done);
            builder.program.body.push(item);
        }
    }
    if has_grouped {
        make_names_unique(&mut builder.program);
    }
    builder.program
}

/// A batch of matmuls, each of whose right factors is picked from a table.
struct Routed {
    statement: Statement,
    product: Product,
    /// The tables of the right factor, and then of its companions.
    tables: Vec<View>,
    picks: View,
    /// The picks in a block.
    block: u64,
}

impl Routed {
    /// `program` holds the items before this one.
    fn of(item: &Item, program: &Program, machine: &Machine) -> Option<Self> {
        let Item::Statement(statement @ Statement { dst, op: Op::Matmul(product), .. }) = item
        else {
            return None;
        };
        let is_plain =
            product.init.is_none() && product.companions.scales[0].is_none() && !product.as_written;
        (is_plain && dst.shape.len() > 2 && statement.views().all(View::is_fixed)).then_some(())?;
        let factors = [&product.b].into_iter().chain(&*product.companions);
        let (tables, picks): (Vec<_>, Vec<_>) = factors
            .map(|it| gathered(it, program))
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .unzip();
        picks.iter().all(|it| *it == picks[0]).then_some(())?;

        // The cycles for each element of a matrix: to load it, or to multiply a block by it.
        let (weights, rows) =
            (program.arrays[product.b.array].dtype, dst.shape[dst.shape.len() - 2]);
        let loading = f64::from(weights.bits()) / 8.0 / machine.peak_bytes_per_cycle()?;
        let peak = [Unit::Matrix, Unit::Vector]
            .map(|unit| peak_macs(machine, unit, program.arrays[product.a.array].dtype));
        let peak = peak[0].max(peak[1]) * machine.cores as f64;
        let (count, experts) = (picks[0].elements(), tables[0].shape[0]);
        let time = |block: &u64| {
            blocks(count, experts, *block) as f64 * loading.max((block * rows) as f64 / peak)
        };
        let block = (0..=count.ilog2())
            .map(|power| 1 << power)
            .min_by(|a, b| time(a).total_cmp(&time(b)))?;
        (time(&block) * WORTHWHILE < time(&1)).then_some(())?;
        let (statement, product, picks) = (statement.clone(), product.clone(), picks[0].clone());
        Some(Self { statement, product, tables, picks, block })
    }
}

/// The most blocks that any routing fills: each expert that is picked may leave nearly one empty.
fn blocks(picks: u64, experts: u64, block: u64) -> u64 {
    (picks + experts.min(picks) * (block - 1)) / block
}

/// The table of matrices and the indices that a view was gathered from, if both are still as they were.
fn gathered(view: &View, program: &Program) -> Option<(View, View)> {
    let writes = |item: &Item, of: &View| item.statements().any(|it| it.dst.array == of.array);
    let at = program.body.iter().rposition(|item| writes(item, view))?;
    let Item::Statement(Statement { dst, op: Op::Gather { table, indices, axis: 0 }, .. }) =
        &program.body[at]
    else {
        return None;
    };
    let is_current = !program.body[at..].iter().any(|it| writes(it, table) || writes(it, indices));
    // The product may take each matrix transposed.
    let (rank, projection) = (view.shape.len(), view.project(dst)?);
    let mut order = projection.along.iter().enumerate();
    let is_in_order =
        order.all(|(dim, along)| dim + 2 >= rank || view.shape[dim] == 1 || *along == Some(dim));
    let is_all =
        view.elements() == dst.elements() && dst.shape.len() == rank && table.shape.len() == 3;
    (is_current && is_in_order && is_all && indices.is_fixed() && table.is_fixed()).then_some(())?;
    let sides = [rank - 2, rank - 1]
        .map(|dim| projection.along[dim].and_then(|it| it.checked_sub(rank - 2)));
    let is_transposed = matches!(sides, [Some(1), _] | [_, Some(0)]);
    let table = if is_transposed { table.clone().permute(&[0, 2, 1]) } else { table.clone() };
    (table.shape[1..] == view.shape[rank - 2..]).then(|| (table, indices.clone()))
}

/// Where tokens go among the blocks.
struct Sorting {
    /// For each pick, its place.
    places: Value,
    /// For each place, its pick. Padding has the first.
    picks: Value,
    /// For each block, its expert.
    owners: Value,
}

impl Builder {
    fn group(
        &mut self,
        Routed { statement, mut product, tables, picks, block }: Routed,
    ) -> Result<()> {
        self.origin = statement.origin.clone();
        let (dst, count, experts) = (&statement.dst, picks.elements(), tables[0].shape[0]);
        let (blocks, rank) = (blocks(count, experts, block), dst.shape.len());
        let (rows, depth, columns) =
            (dst.shape[rank - 2], product.a.shape[rank - 1], dst.shape[rank - 1]);
        let macs = workload::macs(&statement, &[], &self.program).into_iter().map(|it| it.1).sum();
        let sorting = self.sort(self.value(&picks), experts, block)?;

        let tokens = self.reshape(self.value(&product.a), &[count, rows, depth])?;
        let tokens = self.gather(tokens, sorting.picks, 0)?;
        let tokens = self.view(tokens)?;
        product.a = tokens.reshape(&[blocks, block * rows, depth]).expect("it is dense");
        for (factor, table) in
            [&mut product.b].into_iter().chain(&mut *product.companions).zip(&tables)
        {
            let matrices = self.gather(self.value(table), sorting.owners.clone(), 0)?;
            *factor = self.view(matrices)?;
        }
        let (name, dtype) =
            (format!("{}.", self.origin.name), self.program.arrays[dst.array].dtype);
        let sums = self.add_array(&name, dtype, &[blocks, block * rows, columns], Role::Temporary);
        self.emit(sums.clone(), Op::Matmul(Product { macs: Some(macs), ..product }));

        let sums = self.reshape(self.value(&sums), &[blocks * block, rows, columns])?;
        let sums = self.gather(sums, sorting.places, 0)?;
        let sums = self.reshape(sums, &dst.shape)?;
        self.write(dst.clone(), sums);
        Ok(())
    }

    /// A counting sort, with each expert's places rounded up to whole blocks.
    fn sort(&mut self, picks: Value, experts: u64, block: u64) -> Result<Sorting> {
        let count = picks.shape.iter().product();
        let number = |value: u64| Value::from(Number::Int(value as i64));
        // Looking an index up is what faults if it is out of range, and counts a negative one from the end.
        let ids = self.positions(experts)?;
        let ids = self.keep(ids, "");
        let picks = self.reshape(picks, &[count])?;
        let picks = self.gather(ids.clone(), picks, 0)?;
        let ids = self.reshape(ids, &[experts, 1])?;
        let takes = self.compare(CompareOp::Eq, ids, picks)?;
        let takes = self.cast(takes, DType::I32)?;
        let takes = self.keep(takes, "");

        let loads = self.reduce(ReduceOp::Sum, takes.clone(), &[1], true, None)?;
        let rounded = self.binary(Add, loads, number(block - 1))?;
        let own_blocks = self.binary(Div, rounded, number(block))?;
        let own_blocks = self.keep(own_blocks, "");
        let ends = self.scan(ReduceOp::Sum, own_blocks.clone(), 0, None)?;
        let ends = self.keep(ends, "");
        let starts = self.binary(Sub, ends.clone(), own_blocks)?;
        let starts = self.binary(Mul, starts, number(block))?;

        let ranks = self.scan(ReduceOp::Sum, takes.clone(), 1, None)?;
        let places = self.binary(Add, ranks, starts)?;
        let places = self.binary(Mul, places, takes)?;
        let places = self.reduce(ReduceOp::Sum, places, &[0], false, None)?;
        let places = self.binary(Sub, places, number(1))?;
        let places = self.keep(places, "");

        let blocks = blocks(count, experts, block);
        let each = self.positions(blocks)?;
        let is_past = self.compare(CompareOp::Le, ends, each)?;
        let is_past = self.cast(is_past, DType::I32)?;
        let owners = self.reduce(ReduceOp::Sum, is_past, &[0], false, None)?;
        let owners = self.binary(Min, owners, number(experts - 1))?;
        let owners = self.keep(owners, "");

        let name = format!("{}.", self.origin.name);
        let picks = self.add_array(&name, DType::I32, &[blocks * block], Role::Temporary);
        let (all, indices) = (self.positions(count)?, self.view(places.clone())?);
        let src = self.view(all)?;
        self.emit(picks.clone(), Op::Scatter { table: picks.clone(), src, indices, acc: false });
        Ok(Sorting { places, picks: self.value(&picks), owners })
    }
}
