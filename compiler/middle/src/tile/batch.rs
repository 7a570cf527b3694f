//! Searches a batch of clusters for their tilings: each distinct graph once, and side by side on
//! the current thread pool. A search depends on no other, so the threads cannot change a result.

use std::sync::{Arc, OnceLock};

use cranelift_entity::PrimaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attention::{self, Gathered, Problem};
use super::graph::{Arrays, Built, Graph, Site, SiteId, build};
use super::schedule::Pins;
use super::search::{Infeasible, Searcher, Tiling};
use super::{Effort, Kernel, Layer, Residents, Room, Setting};
use crate::array::Program;
use crate::fusion::{Cluster, LoopStructure, Obstacle};
use crate::{Options, Pass};

/// The most nodes that are remembered, which keeps the memory of a long program in bounds.
const MOST_REMEMBERED: usize = 1 << 15;

/// What a search ends with.
type Found<T> = Result<Arc<T>, Infeasible>;

/// A search of a nest, which has run by the end of the batch that first asked for it.
struct Search {
    graph: Arc<Graph>,
    room: Room,
    effort: Effort,
    found: OnceLock<Found<Tiling>>,
}

/// Those of one compilation.
pub struct Searches<'a> {
    pub setting: Setting<'a>,
    searcher: Searcher,
    pack_constants: bool,
    nests: FxHashMap<(Arc<Graph>, Room, Pins, Effort), Arc<Search>>,
    attentions: FxHashMap<(Problem, Room, Pins), Found<attention::Tiling>>,
    /// The graphs that are known to have some tiling in all the room.
    feasible: FxHashSet<Graph>,
    /// How many nodes the graphs in `nests` and `feasible` have.
    remembered: usize,
}

pub struct Request<'c> {
    pub cluster: &'c Cluster,
    pub room: Room,
    pub effort: Effort,
}

/// What a [`Layer`] has beyond its request.
pub struct Answer<K = Kernel> {
    sites: PrimaryMap<SiteId, Site>,
    pub stored: Vec<bool>,
    pub kernel: K,
}

/// A kernel, or the search that will give it.
enum Promise {
    Kept(Kernel),
    Pending(Arc<Search>),
}

impl<'c> Request<'c> {
    pub fn again(layer: &'c Layer, effort: Effort) -> Self {
        Self { cluster: &layer.cluster, room: layer.room, effort }
    }
}

impl Answer {
    pub fn into_layer(self, name: String, cluster: Cluster, room: Room) -> Layer {
        let Self { sites, stored, kernel } = self;
        Layer { name, cluster, room, sites, stored, kernel }
    }

    pub fn in_place_of(self, layer: &Layer) -> Layer {
        self.into_layer(layer.name.clone(), layer.cluster.clone(), layer.room)
    }
}

impl<'a> Searches<'a> {
    pub fn new(setting: Setting<'a>, options: &Options) -> Self {
        let searcher = Searcher::new(setting.machine, options.cache.clone());
        let pack_constants = options.runs(Pass::Layout);
        let (nests, attentions, feasible, remembered) = Default::default();
        Self { setting, searcher, pack_constants, nests, attentions, feasible, remembered }
    }

    /// An answer to each request, in order.
    pub fn all(
        &mut self,
        requests: Vec<Request>,
        program: &Program,
        residents: &Residents,
        pins: &Pins,
    ) -> Vec<Result<Answer, Infeasible>> {
        let arrays = Arrays { program, residents, pack_constants: self.pack_constants };
        let mut new = vec![];
        let promised: Vec<_> =
            requests.into_iter().map(|it| self.promise(it, arrays, pins, &mut new)).collect();
        let run = |search: &Search| {
            let setting = Setting { room: search.room, effort: search.effort, ..self.setting };
            let tiling = || self.searcher.search(&search.graph, &setting, pins).map(Arc::new);
            search.found.get_or_init(tiling).clone()
        };
        if new.len() > 1 {
            rayon::in_place_scope(|scope| new.iter().for_each(|it| scope.spawn(|_| _ = run(it))));
        }
        let keep = |promised: Result<Answer<Promise>, Infeasible>| {
            let Answer { sites, stored, kernel } = promised?;
            let kernel = match kernel {
                Promise::Kept(kernel) => kernel,
                Promise::Pending(search) => Kernel::Nest(run(&search)?),
            };
            Ok(Answer { sites, stored, kernel })
        };
        promised.into_iter().map(keep).collect()
    }

    /// Adds to `new` any search that was not asked for before.
    fn promise(
        &mut self,
        Request { cluster, room, effort }: Request,
        arrays: Arrays,
        pins: &Pins,
        new: &mut Vec<Arc<Search>>,
    ) -> Result<Answer<Promise>, Infeasible> {
        let Arrays { program, residents, .. } = arrays;
        if let Some(gathered) = Gathered::of(cluster, program) {
            let tiling = self.attention(Problem::new(&gathered, program, residents), room, pins)?;
            let statement = cluster.statements.len() - 1;
            let views = gathered.views();
            let sites = views.map(|view| Site { statement, view: Some(view.clone()) }).collect();
            let kernel = Promise::Kept(Kernel::Attention(tiling));
            return Ok(Answer { sites, stored: only_last(cluster), kernel });
        }
        let Built { graph, sites, stored } = build(cluster, arrays).map_err(Infeasible::Illegal)?;
        self.make_room();
        let known = self.nests.entry((Arc::new(graph), room, pins.clone(), effort));
        let search = known.or_insert_with_key(|(graph, ..)| {
            self.remembered += graph.nodes.len();
            let search = Search { graph: graph.clone(), room, effort, found: OnceLock::new() };
            new.push(Arc::new(search));
            new[new.len() - 1].clone()
        });
        Ok(Answer { sites, stored, kernel: Promise::Pending(search.clone()) })
    }

    pub fn attention(
        &mut self,
        problem: Problem,
        room: Room,
        pins: &Pins,
    ) -> Found<attention::Tiling> {
        let setting = Setting { room, ..self.setting };
        let known = self.attentions.entry((problem, room, pins.clone()));
        known
            .or_insert_with_key(|key| attention::search(&key.0, &setting, pins).map(Arc::new))
            .clone()
    }

    /// Whether a cluster can run at all with its arrays in DRAM. If so: its loop structure, and
    /// which statements it stores.
    pub fn admit(
        &mut self,
        cluster: &Cluster,
        program: &Program,
    ) -> Result<(LoopStructure, Vec<bool>), Obstacle> {
        if Gathered::of(cluster, program).is_some() {
            return Ok((LoopStructure(Default::default()), only_last(cluster)));
        }
        let (residents, pack_constants) = (&Residents::new(), self.pack_constants);
        let Built { graph, stored, .. } =
            build(cluster, Arrays { program, residents, pack_constants })?;
        let structure = graph.structure.clone();
        if !self.feasible.contains(&graph) {
            self.searcher.smallest(&graph, &self.setting)?;
            self.make_room();
            self.remembered += graph.nodes.len();
            self.feasible.insert(graph);
        }
        Ok((structure, stored))
    }

    fn make_room(&mut self) {
        if self.remembered > MOST_REMEMBERED {
            (self.nests, self.feasible, self.remembered) = Default::default();
        }
    }
}

/// Which statements are stored, in a cluster that ends in an attention.
fn only_last(cluster: &Cluster) -> Vec<bool> {
    (1..=cluster.statements.len()).map(|count| count == cluster.statements.len()).collect()
}
