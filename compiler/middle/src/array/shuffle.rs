//! Turns a chain of copies that only moves whole rows about into one gather.
//!
//! Swin rolls an image along two axes and then cuts it into windows. Each step is a few copies, and
//! each would pass through memory, since no tile of its result is a tile of its source. Where each
//! row ends up is known now, so a table can say it. A gather is a load, and fuses with its readers.
//! `prune` drops the copies that are left.

use cranelift_entity::SecondaryMap;
use tensim_isa::DType;

use super::{Array, ArrayId, Expr, Item, Op, Program, Role, Statement, View};
use crate::gcd;

/// Shorter rows waste too much of DRAM's bursts and open rows, in bytes.
const SHORTEST_ROW: u64 = 128;
/// Keeps the tables, and the time to fill them, small.
const MOST_ROWS: u64 = 1 << 18;

pub fn gather_shuffles(mut program: Program) -> Program {
    let mut body = std::mem::take(&mut program.body);
    let mut writers = SecondaryMap::<ArrayId, Vec<usize>>::new();
    for (at, item) in body.iter().enumerate() {
        item.statements().for_each(|statement| writers[statement.dst.array].push(at));
    }
    // From the end, so that a chain is whole when its last array is met.
    let mut gathers = vec![];
    for at in (0..body.len()).rev() {
        let Item::Statement(Statement { dst, origin, .. }) = &body[at] else { continue };
        let finder = Finder { body: &body, writers: &writers, program: &program };
        let is_last = writers[dst.array].last() == Some(&at);
        let Some(shuffle) = finder.shuffle(dst.array).filter(|_| is_last) else { continue };
        let (name, dtype) = (format!("{}.rows", program.arrays[dst.array].name), DType::I32);
        let data: Vec<u8> = shuffle.picks.iter().flat_map(|row| row.to_le_bytes()).collect();
        let (rows, role) = (shuffle.picks.len() as u64, Role::Constant(Some(data.into())));
        let indices =
            program.add_array(Array { name, dtype, shape: [rows].into_iter().collect(), role });
        let table = [program.arrays[shuffle.source].elements() / shuffle.row, shuffle.row];
        let op = Op::Gather { table: View::whole(shuffle.source, &table), indices, axis: 0 };
        let dst = View::whole(dst.array, &[rows, shuffle.row]);
        gathers.push((at, Statement { dst, op, origin: origin.clone() }));
    }
    let mut is_replaced = vec![false; body.len()];
    for (at, gather) in gathers {
        writers[gather.dst.array].iter().for_each(|&copy| is_replaced[copy] = copy != at);
        body[at] = Item::Statement(gather);
    }
    let kept = body.into_iter().zip(is_replaced).filter(|(_, is_replaced)| !is_replaced);
    Program { body: kept.map(|(item, _)| item).collect(), ..program }
}

/// An array as the rows of another.
struct Shuffle {
    source: ArrayId,
    /// The elements in a row.
    row: u64,
    picks: Vec<i32>,
}

struct Finder<'a> {
    body: &'a [Item],
    /// The items that write each array.
    writers: &'a SecondaryMap<ArrayId, Vec<usize>>,
    program: &'a Program,
}

/// The copies that fill an array: each one's destination and source.
type Copies<'a> = Vec<[&'a View; 2]>;

impl<'a> Finder<'a> {
    /// `None` unless several copies make the array. One copy is a strided view, which fuses as it is.
    fn shuffle(&self, array: ArrayId) -> Option<Shuffle> {
        let (mut chain, mut source) = (vec![], array);
        while let Some(copies) = self.copies(source) {
            source = copies[0][1].array;
            chain.push(copies);
        }
        let views = || chain.iter().flatten().flatten();
        let elements = |id| self.program.arrays[id].elements();
        let row = views().fold(elements(source), |row, view| gcd(row, longest_row(view)));
        let is_worthwhile = views().count() > 2
            && self.program.arrays[array].dtype.bytes_for(row) >= SHORTEST_ROW
            && views().all(|view| elements(view.array) / row <= MOST_ROWS);
        is_worthwhile.then_some(())?;

        let mut picks: Vec<_> = (0..(elements(source) / row) as i32).collect();
        for copies in chain.iter().rev() {
            let mut moved = vec![None; (elements(copies[0][0].array) / row) as usize];
            for [dst, src] in copies {
                let pairs = rows(dst, row).into_iter().zip(rows(src, row));
                pairs.for_each(|(to, from)| moved[to] = Some(picks[from]));
            }
            picks = moved.into_iter().collect::<Option<_>>()?;
        }
        Some(Shuffle { source, row, picks })
    }

    /// If a temporary is written by nothing but copies, all from one array that is final by then,
    /// and is not read before the last of them.
    fn copies(&self, array: ArrayId) -> Option<Copies<'a>> {
        let writers = &self.writers[array];
        let (&first, &last) = writers.first().zip(writers.last())?;
        let copy = |&at: &usize| match &self.body[at] {
            Item::Statement(Statement { dst, op: Op::Map(Expr::Read(src)), .. }) => {
                (dst.is_fixed() && src.is_fixed()).then_some([dst, src])
            }
            _ => None,
        };
        let copies: Copies = writers.iter().map(copy).collect::<Option<_>>()?;
        let source = copies[0][1].array;
        let between = self.body[first..last].iter().flat_map(Item::statements);
        let is_simple = self.program.arrays[array].role == Role::Temporary
            && copies.iter().all(|[_, src]| src.array == source)
            && self.writers[source].iter().all(|&at| at < first)
            && between.flat_map(|it| it.op.reads()).all(|read| read.array != array);
        is_simple.then_some(copies)
    }
}

/// The longest rows of its array, of which the view takes only whole ones.
fn longest_row(view: &View) -> u64 {
    let mut runs = view.runs();
    let Some((len, 1)) = runs.pop() else { return 1 };
    let starts = runs.iter().map(|run| run.1).chain([view.offset]);
    starts.fold(len, |row, start| gcd(row, start.unsigned_abs()))
}

/// The rows that a view takes, in its own order.
fn rows(view: &View, row: u64) -> Vec<usize> {
    let mut runs = view.runs();
    let (len, _) = runs.pop().expect("it has whole rows");
    let steps = runs.into_iter().chain([(len / row, row as i64)]);
    let starts = steps.fold(vec![view.offset], |starts, (count, step)| {
        starts.iter().flat_map(|start| (0..count as i64).map(move |it| start + it * step)).collect()
    });
    starts.into_iter().map(|start| (start as u64 / row) as usize).collect()
}
