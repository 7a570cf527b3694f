//! Partitions a block's statements into clusters: for contraction, then for locality, then greedily.
//!
//! The clusters always stand in an order that every dependence follows.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;

use super::asdg::{Access, Asdg, Dependence};
use super::{Cluster, LoopStructure, Obstacle};
use crate::array::block::Block;
use crate::array::{ArrayId, Op, Statement};

/// The most statements and products in a cluster. They bound the time that a search takes.
const MOST_STATEMENTS: usize = 48;
const MOST_PRODUCTS: usize = 3;
const MOST_READS: usize = 400;
/// The most clusters that are chained into one.
const LONGEST_RUN: usize = 4;
/// A run that costs more than this times its parts is not lengthened.
const NEARLY: f64 = 1.03;
/// Up to this many statements, a tail of maps is fused without asking what it costs.
const SURE_STATEMENTS: usize = 8;
/// What fusion must gain where it contracts nothing.
const WORTHWHILE: f64 = 0.99;
/// What it may lose where it does, since an array that is gone needs no room.
const TOLERABLE: f64 = 1.001;

/// What fusion needs to know of the machine.
pub trait Judge {
    /// Whether the cluster can run at all. If so: its loop structure, and which statements it
    /// stores.
    fn admit(&mut self, cluster: &Cluster) -> Result<(LoopStructure, Vec<bool>), Obstacle>;

    /// What each costs, tiled at its best. It may count on arrays that will probably stay on chip,
    /// so a cost does not show that the cluster can run. It may work on several at once.
    fn costs(&mut self, clusters: &[Cluster]) -> Vec<Result<f64, Obstacle>>;

    /// Whether the cluster is wanted even where its parts would be faster.
    fn insists(&self, cluster: &Cluster) -> bool;
}

/// One block, and its partition.
#[derive(Clone, Debug)]
pub struct Fusion {
    pub(super) block: Block,
    pub(super) asdg: Asdg,
    contract: bool,
    /// For each statement, those just after and just before it in the graph.
    next: [Vec<Vec<usize>>; 2],
    /// The statements of the cluster at each position. Merging leaves some positions empty.
    pub(super) members: Vec<Vec<usize>>,
    pub(super) position: Vec<usize>,
    /// For each statement, why it does not share a cluster with its readers.
    pub(super) obstacles: Vec<Option<Obstacle>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Aim {
    /// To contract this statement's result, where that is sure to pay.
    SureContraction(usize),
    /// Likewise where it does pay, with up to so many products in the cluster.
    Contraction(usize, usize),
    Speed,
}

impl Fusion {
    pub(super) fn new(block: Block, asdg: Asdg, contract: bool) -> Self {
        let count = block.statements.len();
        let mut next = [vec![vec![]; count], vec![vec![]; count]];
        for edge in &asdg.edges {
            next[0][edge.from].push(edge.to);
            next[1][edge.to].push(edge.from);
        }
        let (members, position) = (0..count).map(|index| (vec![index], index)).unzip();
        Self { block, asdg, contract, next, members, position, obstacles: vec![None; count] }
    }

    pub fn clusters(&self) -> impl Iterator<Item = Cluster> + '_ {
        let filled = self.members.iter().filter(|members| !members.is_empty());
        filled.map(|members| self.cluster(members))
    }

    pub(super) fn cluster(&self, members: &[usize]) -> Cluster {
        let live_out = |&index: &usize| {
            let readers = &self.asdg.readers[index];
            let inside = !readers.is_empty() && readers.iter().all(|at| members.contains(at));
            !self.contract || self.asdg.escapes[index] || !inside
        };
        Cluster {
            loops: self.block.loops.clone(),
            statements: members.iter().map(|&index| self.block.statements[index].clone()).collect(),
            live_out: members.iter().map(live_out).collect(),
        }
    }

    /// FUSION-FOR-CONTRACTION, with each result in place of each array, so that a variable that is
    /// assigned many times contracts one value at a time.
    pub fn for_contraction(&mut self, judge: &mut dyn Judge) {
        let mut results: Vec<_> = (0..self.position.len())
            .filter(|&index| !self.asdg.escapes[index] && !self.asdg.readers[index].is_empty())
            .collect();
        for &index in &results {
            let _ = self.fuse(&self.with_readers(index), Aim::SureContraction(index), judge);
        }
        results.sort_by_key(|&index| {
            let references = 1 + self.asdg.readers[index].len() as u64;
            Reverse(self.block.statements[index].dst.elements().saturating_mul(references))
        });
        // Taking the heaviest first is too short-sighted for products, of which a cluster holds few.
        self.contract_each(results.clone(), 1, judge);
        self.chain(judge);
        self.contract_each(results, MOST_PRODUCTS, judge);
    }

    fn contract_each(&mut self, mut results: Vec<usize>, products: usize, judge: &mut dyn Judge) {
        // One merge can make another pay.
        loop {
            let before = results.len();
            results.retain(|&index| {
                let aim = Aim::Contraction(index, products);
                self.obstacles[index] = self.fuse(&self.with_readers(index), aim, judge).err();
                // It will be stored, but its first reader may still take it on the way. One that feeds
                // a reduction is better left to that, which shrinks its result.
                let reader = self.asdg.readers[index][0];
                let reduces =
                    |&at: &usize| matches!(self.block.statements[at].op, Op::Reduce { .. });
                if matches!(self.obstacles[index], Some(Obstacle::TooLarge))
                    && products == 1
                    && !self.asdg.readers[reader].iter().any(reduces)
                {
                    let _ = self.fuse(&[index, reader], Aim::Speed, judge);
                }
                self.obstacles[index].is_some()
            });
            if results.len() == before {
                break;
            }
        }
    }

    /// Cuts the sequence of clusters into the runs that cost least when each is fused, by dynamic
    /// programming. Each cluster of a run but the last must feed a later one.
    fn chain(&mut self, judge: &mut dyn Judge) {
        let filled: Vec<_> =
            (0..self.members.len()).filter(|&at| !self.members[at].is_empty()).collect();
        let clusters: Vec<_> = filled.iter().map(|&at| self.cluster(&self.members[at])).collect();
        let alone = judge.costs(&clusters);
        // Whether a longer run is weighed depends on the costs so far. The shortest always is, so
        // the judge gets all of those at once.
        let runs: Vec<_> = (0..filled.len()).map(|end| self.runs(&filled[..=end])).collect();
        let shortest = runs.iter().filter_map(|runs| Some(&runs.first()?.1[..])).collect();
        let mut shortest = self.admitted_costs(shortest, judge).into_iter();
        // For the first so many clusters: their least cost, and where the last run starts.
        let mut best = vec![(0.0, 0)];
        for (end, (alone, runs)) in alone.into_iter().zip(runs).enumerate() {
            let mut choice = (best[end].0 + alone.unwrap_or(f64::from(f32::MAX)), end);
            for (rank, (start, members)) in runs.into_iter().enumerate() {
                let cost = match rank {
                    0 => shortest.next(),
                    _ => self.admitted_costs(vec![&members], judge).pop(),
                };
                let Some(cost) = cost.flatten() else { continue };
                if best[start].0 + cost < choice.0 {
                    choice = (best[start].0 + cost, start);
                } else if cost > NEARLY * (choice.0 - best[start].0) {
                    // A longer run would have still less room for its tiles.
                    break;
                }
            }
            best.push(choice);
        }
        let mut end = filled.len();
        while end > 0 {
            let run = &filled[best[end].1..end];
            let mut members: Vec<_> =
                run.iter().flat_map(|&at| &self.members[at]).copied().collect();
            members.sort_unstable();
            self.merge(run, members, &BTreeSet::new());
            end = best[end].1;
        }
    }

    /// The runs of several products that end with the last of the clusters at `positions`, from the
    /// shortest up. Each has the index at which it starts, and its statements.
    fn runs(&self, positions: &[usize]) -> Vec<(usize, Vec<usize>)> {
        let end = positions.len() - 1;
        let (mut members, mut runs) = (self.members[positions[end]].clone(), vec![]);
        for start in (0..end).rev().take(LONGEST_RUN - 1) {
            let own = &self.members[positions[start]];
            let mut readers = own.iter().flat_map(|&member| &self.asdg.readers[member]);
            let feeds = readers.any(|reader| members.contains(reader));
            members.extend(own);
            members.sort_unstable();
            if !feeds || self.is_too_large(&members, MOST_PRODUCTS) {
                break;
            } else if self.products(&members) >= 2 {
                runs.push((start, members.clone()));
            }
        }
        runs
    }

    /// The cost of each set of statements that can run as a cluster.
    fn admitted_costs(&self, sets: Vec<&[usize]>, judge: &mut dyn Judge) -> Vec<Option<f64>> {
        let mut costs = vec![None; sets.len()];
        let clusters = sets.into_iter().map(|members| self.cluster(members)).enumerate();
        let (indices, admitted): (Vec<_>, Vec<_>) =
            clusters.filter(|(_, cluster)| judge.admit(cluster).is_ok()).unzip();
        indices.into_iter().zip(judge.costs(&admitted)).for_each(|(at, it)| costs[at] = it.ok());
        costs
    }

    fn products(&self, members: &[usize]) -> usize {
        members.iter().filter_map(|&at| self.block.statements[at].op.product()).count()
    }

    fn is_too_large(&self, members: &[usize], most_products: usize) -> bool {
        let reads = members.iter().map(|&at| self.block.statements[at].op.reads().len());
        members.len() > MOST_STATEMENTS
            || self.products(members) > most_products
            || reads.sum::<usize>() > MOST_READS
    }

    /// Fuses successive users of each array, the most heavily used array first.
    pub fn for_locality(&mut self, judge: &mut dyn Judge) {
        let mut users = SecondaryMap::<ArrayId, (u64, Vec<usize>)>::new();
        for (index, statement) in self.block.statements.iter().enumerate() {
            for Access { view, .. } in Access::all(index, statement) {
                let (weight, users) = &mut users[view.array];
                *weight = weight.saturating_add(view.distinct_elements());
                users.push(index);
            }
        }
        let mut users: Vec<_> = users.values().collect();
        users.sort_by_key(|(weight, _)| Reverse(*weight));
        for pair in users.into_iter().flat_map(|(_, users)| users.windows(2)) {
            if let Err(obstacle) = self.fuse(pair, Aim::Speed, judge)
                && self.asdg.readers[pair[0]].contains(&pair[1])
            {
                self.obstacles[pair[0]].get_or_insert(obstacle);
            }
        }
    }

    /// Fuses whatever neighbours still gain by it.
    pub fn greedily(&mut self, judge: &mut dyn Judge) {
        let lasts: Vec<_> =
            self.members.iter().filter_map(|members| members.last().copied()).collect();
        for pair in lasts.windows(2) {
            let [a, b] = [0, 1].map(|at| &self.block.statements[pair[at]].dst.shape);
            if a == b {
                let _ = self.fuse(pair, Aim::Speed, judge);
            }
        }
    }

    fn with_readers(&self, index: usize) -> Vec<usize> {
        [&[index], &self.asdg.readers[index][..]].concat()
    }

    /// Merges the clusters of `statements`, and those between them, if that is legal and pays.
    fn fuse(
        &mut self,
        statements: &[usize],
        aim: Aim,
        judge: &mut dyn Judge,
    ) -> Result<(), Obstacle> {
        let seeds: BTreeSet<_> = statements.iter().map(|&index| self.position[index]).collect();
        if seeds.len() == 1 {
            return Ok(());
        }
        let [after, before] = [0, 1].map(|direction| self.reach(&seeds, direction));
        let parts: Vec<_> = after.intersection(&before).copied().collect();
        let mut members: Vec<_> = parts.iter().flat_map(|&at| &self.members[at]).copied().collect();
        members.sort_unstable();

        let most_products = match aim {
            Aim::SureContraction(_) => MOST_PRODUCTS,
            Aim::Contraction(_, products) => products,
            Aim::Speed => 1,
        };
        if self.is_too_large(&members, most_products) {
            return Err(Obstacle::TooLarge);
        }
        if matches!(aim, Aim::SureContraction(index) if !self.is_tail(index, &members)) {
            return Ok(());
        }
        let cluster = self.cluster(&members);
        let (structure, stored) = judge.admit(&cluster)?;
        if let Aim::SureContraction(index) | Aim::Contraction(index, _) = aim
            && members.iter().zip(stored).any(|(&member, stored)| member == index && stored)
        {
            return Err(Obstacle::NotContractible(self.block.statements[index].dst.array));
        }
        if !matches!(aim, Aim::SureContraction(_)) {
            let apart = parts.iter().map(|&at| self.cluster(&self.members[at]));
            let clusters: Vec<_> = [cluster].into_iter().chain(apart).collect();
            let mut costs = judge.costs(&clusters);
            let together = costs.remove(0)?;
            // A part that cannot run at all is no rival.
            let ratio = together / costs.into_iter().map(|it| it.unwrap_or(f64::MAX)).sum::<f64>();
            if ratio > if aim == Aim::Speed { WORTHWHILE } else { TOLERABLE }
                && !judge.insists(&clusters[0])
            {
                return Err(Obstacle::NoGain(structure, ratio));
            }
        }
        self.merge(&parts, members, &after);
        Ok(())
    }

    /// Whether `members` are the cluster that ends with `index`, and maps that follow it element
    /// by element. Fusing those only saves traffic.
    fn is_tail(&self, index: usize, members: &[usize]) -> bool {
        let (statements, own) = (&self.block.statements, &self.members[self.position[index]]);
        let follows = |&member: &usize| {
            let mut edges = self.next[1][member].iter().filter(|from| members.contains(from));
            let (Statement { dst, op, .. }, first) = (&statements[member], &statements[index].dst);
            let aligned = |&from: &usize| {
                let written = &statements[from].dst;
                let mut reads = op.reads().into_iter().filter(|read| read.array == written.array);
                let is_reshaped = reads
                    .all(|read| written.reshape(&read.shape).is_some_and(|it| it.is_same(read)));
                let mut edges = self.asdg.between(from, member);
                edges.all(|edge| edge.kind == Dependence::Flow && (edge.is_null() || is_reshaped))
            };
            let is_alike = first.reshape(&dst.shape).is_some_and(|it| it.lengths == dst.lengths);
            matches!(op, Op::Map(_)) && is_alike && edges.all(aligned)
        };
        members.len() <= SURE_STATEMENTS
            && own.last() == Some(&index)
            && members.iter().filter(|member| !own.contains(member)).all(follows)
    }

    /// `seeds`, and the positions among them that they lead to (direction 0) or follow from (1).
    /// What both directions reach is GROW's result: it must be fused too, or there is a cycle.
    fn reach(&self, seeds: &BTreeSet<usize>, direction: usize) -> BTreeSet<usize> {
        let mut pending: Vec<_> = seeds.iter().copied().collect();
        let window = pending[0]..=pending[pending.len() - 1];
        let mut reached = seeds.clone();
        while let Some(at) = pending.pop() {
            let next = self.members[at].iter().flat_map(|&member| &self.next[direction][member]);
            let next = next.map(|&index| self.position[index]);
            pending.extend(next.filter(|at| window.contains(at) && reached.insert(*at)));
        }
        reached
    }

    /// Replaces `parts` by one cluster, and moves what depends on it behind it.
    fn merge(&mut self, parts: &[usize], members: Vec<usize>, after: &BTreeSet<usize>) {
        let window = parts[0]..=parts[parts.len() - 1];
        let (mut order, mut behind) = (Vec::new(), vec![members]);
        for at in window.clone() {
            let cluster = std::mem::take(&mut self.members[at]);
            match (parts.contains(&at), after.contains(&at)) {
                (true, _) => order.push(vec![]),
                (false, true) => behind.push(cluster),
                (false, false) => order.push(cluster),
            }
        }
        // The first of the parts has left an empty position, which the merged cluster makes up for.
        for (at, cluster) in window.zip(order.into_iter().skip(1).chain(behind)) {
            cluster.iter().for_each(|&member| self.position[member] = at);
            self.members[at] = cluster;
        }
    }
}
