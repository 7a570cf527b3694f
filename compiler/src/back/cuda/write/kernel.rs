//! A kernel's parameters and pointers, and the control flow of kernels and of the host.

use rustc_hash::FxHashSet;

use super::Writer;
use super::names::quoted;
use crate::back::cuda::step::{self, Kernel, Step};
use crate::back::cuda::storage::Place;
use crate::back::cuda::task::Task;
use crate::tensor::{TensorId, Tile};

impl Writer<'_> {
    /// Writes a kernel, and returns the call that launches it.
    pub(super) fn kernel(&mut self, index: usize) -> String {
        let (program, Kernel { blocks, block, given, body, .. }) =
            (self.program, &self.kernels[index]);
        let (roots, before) = (step::roots(body, program), std::mem::take(&mut self.text));
        self.depth += 1;
        self.steps(body);
        self.keep_references(&roots, &self.vars[*block].clone());
        self.depth -= 1;
        let body_text = std::mem::replace(&mut self.text, before);

        // Compilers warn of what is declared and never named.
        let mut words: FxHashSet<_> =
            body_text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        let roots: Vec<_> =
            roots.into_iter().filter(|&root| words.contains(&*self.tensors[root])).collect();
        let block = self.vars[*block].clone();
        if roots.iter().any(|&root| matches!(self.storage.places[root], Place::PerBlock { .. })) {
            words.insert(&block);
        }
        let mut parameters = vec![("char* context".to_owned(), "memory".to_owned())];
        for &root in roots.iter().filter(|&&root| self.storage.places[root] == Place::Given) {
            let (pointer, name) =
                (self.pointer_type(root, program.tensors[root].dtype), &self.tensors[root]);
            parameters
                .push((format!("{pointer} {name}"), format!("static_cast<{pointer}>({name})")));
        }
        let given =
            given.iter().map(|&var| &self.vars[var]).filter(|name| words.contains(name.as_str()));
        parameters.extend(given.map(|name| (format!("Index {name}"), format!("Index({name})"))));
        let (parameters, arguments): (Vec<_>, Vec<_>) = parameters.into_iter().unzip();

        let layer = step::all(body)
            .find_map(Step::task)
            .and_then(|it| program.layers.get(it.layer as usize));
        let name = self.names.fresh(&format!("make {}", layer.map_or("", |layer| &layer.name)));
        self.scope(|this| {
            this.open(format!(
                "__global__ void __launch_bounds__(THREADS) {name}({})",
                parameters.join(", ")
            ));
            if words.contains(&*block) {
                this.line(format!("const Index {block} = blockIdx.x;"));
            }
            roots.iter().for_each(|&root| this.declare(root, &block));
            this.text += &body_text;
        });
        self.line("");
        format!(
            "launch({name}, {blocks}, {}, stream, {})",
            self.storage.shared[index],
            arguments.join(", ")
        )
    }

    /// The bytes of a root that the caller does not give, or those that keep a reference.
    fn bytes(&self, root: TensorId, block: &str) -> Option<String> {
        match self.storage.places[root] {
            Place::Context(at) => Some(format!("context + {at}")),
            Place::PerBlock { first, pitch } => {
                Some(format!("context + {first} + {block} * size_t{{{pitch}}}"))
            }
            Place::Shared(at) => Some(format!("ptx::shared_memory() + {at}")),
            Place::Given | Place::Register | Place::Nowhere => None,
        }
    }

    fn declare(&mut self, root: TensorId, block: &str) {
        let pointer = self.pointer_type(root, self.program.tensors[root].dtype);
        let name = &self.tensors[root];
        self.line(match (self.bytes(root, block), self.program.is_reference(root)) {
            (Some(bytes), false) => {
                format!("auto* const {name} = reinterpret_cast<{pointer}>({bytes});")
            }
            (Some(bytes), true) => {
                format!("{pointer} {name} = *reinterpret_cast<{pointer}*>({bytes});")
            }
            (None, true) => format!("[[maybe_unused]] {pointer} {name} = nullptr;"),
            (None, false) => return,
        });
    }

    /// Stores the references that a later launch needs, once every thread has read them.
    fn keep_references(&mut self, roots: &[TensorId], block: &str) {
        let references = roots.iter().filter(|&&root| self.program.is_reference(root));
        let stores = references.filter_map(|&root| {
            let (pointer, bytes) = (
                self.pointer_type(root, self.program.tensors[root].dtype),
                self.bytes(root, block)?,
            );
            Some(format!("*reinterpret_cast<{pointer}*>({bytes}) = {};", self.tensors[root]))
        });
        let stores: Vec<_> = stores.collect();
        if !stores.is_empty() {
            self.line("sync_block();");
            self.scope(|this| {
                this.open("if (threadIdx.x == 0)");
                stores.iter().for_each(|store| this.line(store));
            });
        }
    }

    pub(super) fn steps(&mut self, body: &[Step]) {
        body.iter().for_each(|step| self.scope(|this| this.step(step)));
    }

    /// It may leave blocks open.
    fn step(&mut self, step: &Step) {
        match step {
            Step::For { var, trips, body } => {
                let (name, trips) = (&self.vars[*var], self.expr(trips));
                self.open(format!("for (Index {name} = 0; {name} < {trips}; ++{name})"));
                self.steps(body);
            }
            Step::If { cond, then, otherwise } => {
                self.open(format!("if ({})", self.condition(cond)));
                self.steps(then);
                if !otherwise.is_empty() {
                    self.depth -= 1;
                    self.open("} else");
                    self.steps(otherwise);
                }
            }
            Step::Launch(kernel) => self.line(format!("TENSIM_TRY({});", self.launches[*kernel])),
            Step::Declare(_) => {}
            Step::Bind(pairs) => self.bind(pairs),
            Step::Sync => self.line("sync_block();"),
            Step::Ahead(body) => self.steps(body),
            Step::Task(task) if task.uses_tensor_cores => {
                self.hold(task, |this, batch| this.multiply(task, batch));
            }
            Step::Task(task) => self.on_lanes(task),
            Step::Hold { product, body } => self.hold(product, |this, _| this.steps(body)),
            Step::Multiply(product) => self.multiply(product, &[]),
        }
    }

    /// Every tile is worked out first.
    fn bind(&mut self, pairs: &[(TensorId, Tile)]) {
        self.open("");
        for (at, (_, tile)) in pairs.iter().enumerate() {
            self.line(format!(
                "auto* const to{at} = {};",
                self.address(tile, &self.offset(tile, &[]))
            ));
        }
        for (at, (reference, _)) in pairs.iter().enumerate() {
            self.line(format!("{} = to{at};", self.tensors[*reference]));
        }
    }

    /// The last two arguments of a function that may find a fault in `task`.
    pub(super) fn fault(&mut self, task: &Task, cause: &str) -> String {
        let line = task.span.map(|span| {
            let file = self.sources.get(span.file);
            format!("{}:{}: ", file.name, file.line_at(span.start))
        });
        let layer =
            self.program.layers.get(task.layer as usize).map(|it| format!("in `{}`, ", it.name));
        self.faults.push(quoted(&(line.or(layer).unwrap_or_default() + cause)));
        format!("context, {}", self.faults.len())
    }
}
