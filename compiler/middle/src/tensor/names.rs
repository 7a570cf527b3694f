//! How `.tir` text names things. Names in the IR may repeat, and those in the text may not.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use tensim_diag::quote;
use tensim_isa::MAX_RANK;

use super::{Program, Storage, TensorId, Var};

/// The words that are names only between quotes.
const RESERVED: [&str; 13] = [
    "param", "let", "ref", "proc", "for", "in", "if", "else", "layer", "workload", "inf", "nan",
    "by",
];

/// Each is ready to print, with quotes if it needs them.
pub(super) struct Names {
    pub tensors: SecondaryMap<TensorId, String>,
    pub vars: SecondaryMap<Var, String>,
    pub layers: Vec<String>,
    /// For the dimensions of a tile that is not a slice.
    pub axes: Vec<String>,
    taken: Taken,
}

impl Names {
    pub fn new(program: &Program) -> Self {
        let (mut taken, mut tensors) = (Taken::default(), SecondaryMap::new());
        // Users know arguments and symbols by name, so those choose first.
        let mut vars = SecondaryMap::<Var, String>::new();
        for argument in &program.arguments {
            vars[argument.var] = spelled(&taken.fresh(&program.vars[argument.var]));
        }
        for var in program.cores.iter().flat_map(|cores| [cores.id, cores.count]) {
            vars[var].clone_from(&program.vars[var]);
        }
        let mut order: Vec<_> = program.tensors.iter().collect();
        order.sort_by_key(|(_, tensor)| !matches!(tensor.storage, Storage::Symbol(_)));
        for (id, tensor) in order {
            tensors[id] = spelled(&taken.fresh(&tensor.name));
        }
        let axes = (0..MAX_RANK).map(|axis| taken.fresh(&format!("u{axis}"))).collect();
        let mut others = Taken::default();
        let layers = program.layers.iter().map(|layer| quote(&others.fresh(&layer.name))).collect();
        Self { tensors, vars, layers, axes, taken }
    }

    /// Names a loop's variable until the result is given to [`Names::leave`].
    pub fn enter(&mut self, var: Var, wanted: &str) -> String {
        let name = self.taken.fresh(wanted);
        self.vars[var] = spelled(&name);
        name
    }

    pub fn leave(&mut self, wanted: &str, name: &str) {
        self.taken.names.remove(name);
        self.taken.tried.remove(wanted);
    }
}

#[derive(Default)]
struct Taken {
    names: FxHashSet<String>,
    /// How many spellings of each name have been tried.
    tried: FxHashMap<String, usize>,
}

impl Taken {
    fn fresh(&mut self, wanted: &str) -> String {
        let tried = self.tried.entry(wanted.into()).or_default();
        loop {
            *tried += 1;
            let name = if *tried == 1 { wanted.into() } else { format!("{wanted}_{tried}") };
            if self.names.insert(name.clone()) {
                return name;
            }
        }
    }
}

fn spelled(name: &str) -> String {
    let is_word = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word && !RESERVED.contains(&name) { name.into() } else { quote(name) }
}
