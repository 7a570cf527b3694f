//! Finds the loops that must stay sequential, after Allen and Kennedy's vectoriser.
//!
//! Statements are split into the cycles of their dependences, and each cycle gets loops of its own.
//! A loop that carries no dependence of a cycle moves inwards, to become an axis of its statements.
//! One that does stays a loop, which satisfies those dependences, and the rest are split again.
//! So does a loop on which the bounds of an axis depend: a triangle is taken a row at a time.

use super::{Raiser, refuse};
use crate::front::c::Result;
use crate::front::c::dependence::Dependences;
use crate::front::c::scop::{Scop, Statement};

/// Dependences from one statement to another, all carried by the loop at `level`. One past their
/// shared loops, it stands for those within a trip.
struct Edge {
    ends: [usize; 2],
    level: usize,
    /// Whether it only keeps a read before a write, as a whole-array statement does by itself.
    is_anti: bool,
}

fn edges(scop: &Scop, dependences: &Dependences) -> Result<Vec<Edge>> {
    let touches =
        |a: &Statement, b: &Statement| a.accesses().any(|it| it.variable == b.target.variable);
    let from_writes = dependences.flow.clone().union(dependences.output.clone());
    let mut edges = vec![];
    for (from, source) in scop.statements.iter().enumerate() {
        for (to, sink) in scop.statements.iter().enumerate() {
            let levels = source.shared_loops(sink) + usize::from(from < to);
            for level in (0..levels).filter(|_| touches(source, sink) || touches(sink, source)) {
                let pairs = scop.carried([from, to], level);
                if dependences.all.meets(pairs.clone())? {
                    let is_anti = !from_writes.meets(pairs)?;
                    edges.push(Edge { ends: [from, to], level, is_anti });
                }
            }
        }
    }
    Ok(edges)
}

/// The strongly connected components of `group`: each after those that it depends on, and
/// otherwise in the order of the source.
fn cycles(group: &[usize], edges: &[&Edge]) -> Vec<Vec<usize>> {
    let ancestors = |statement: usize| {
        let (mut found, mut pending) =
            (std::collections::BTreeSet::from([statement]), vec![statement]);
        while let Some(to) = pending.pop() {
            let sources = edges.iter().filter(|edge| edge.ends[1] == to).map(|edge| edge.ends[0]);
            pending.extend(sources.filter(|&from| found.insert(from)));
        }
        found
    };
    // Two statements share a cycle just if they have the same ancestors, and a later cycle has all
    // those of an earlier one, and more.
    let mut ranked: Vec<_> = group.iter().map(|&it| (ancestors(it), it)).collect();
    ranked.sort_by_key(|(ancestors, it)| {
        (ancestors.last().copied(), ancestors.len(), ancestors.clone(), *it)
    });
    let cycles = ranked.chunk_by(|a, b| a.0 == b.0);
    cycles.map(|cycle| cycle.iter().map(|(_, statement)| *statement).collect()).collect()
}

impl Raiser<'_> {
    pub(super) fn statements(&mut self, dependences: &Dependences) -> Result<()> {
        let edges = edges(self.scop, dependences)?;
        let all: Vec<_> = (0..self.scop.statements.len()).collect();
        self.group(&all, &edges.iter().collect::<Vec<_>>(), 0)
    }

    /// Raises statements whose loops above `level` are open, or carry nothing. `edges` are those left
    /// among them.
    fn group(&mut self, group: &[usize], edges: &[&Edge], level: usize) -> Result<()> {
        for cycle in cycles(group, edges) {
            let is_inside = |edge: &&Edge| edge.ends.iter().all(|end| cycle.contains(end));
            let edges: Vec<_> = edges.iter().copied().filter(is_inside).collect();
            if let [only] = cycle[..] {
                let obstacle = self.obstacle(only);
                if obstacle.is_none() && self.statement(only, edges.iter().all(|it| it.is_anti))? {
                    continue;
                }
                // A loop that carries nothing can be opened at any depth. Once all have been passed
                // over, any will do: with none left, a statement is sure to be raised.
                let depth = self.scop.statements[only].loops.len();
                let any = (0..depth).find(|&it| level >= depth && !self.is_open(it));
                if let Some(passed) = obstacle.filter(|&it| it < level).or(any) {
                    self.sequential(&cycle, passed, |this| this.group(&cycle, &edges, level))?;
                    continue;
                }
            }
            let (carried, inner): (Vec<&Edge>, Vec<&Edge>) =
                edges.iter().partition(|edge| edge.level == level);
            let body = |this: &mut Self| this.group(&cycle, &inner, level + 1);
            if carried.is_empty() { body(self) } else { self.sequential(&cycle, level, body) }?;
        }
        Ok(())
    }

    /// Raises `body` within the loop at `level` around a cycle.
    fn sequential(
        &mut self,
        cycle: &[usize],
        level: usize,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let scop = self.scop;
        for statement in cycle.iter().map(|&index| &scop.statements[index]) {
            self.set_origin(statement);
            let copied = self.make_writable(statement.target.variable, true);
            copied.map_err(|error| refuse(scop, statement, error))?;
        }
        let first = &scop.statements[cycle[0]];
        if self.begin_loop(cycle, level).map_err(|error| refuse(scop, first, error))? {
            body(self)?;
            self.end_loop();
        }
        Ok(())
    }
}
