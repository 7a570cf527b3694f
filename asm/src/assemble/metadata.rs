//! What a program says about itself: `.loc`, `.layer`, `.needs`, `.cores` and `.workload`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use tensim_diag::Span;
use tensim_isa::machine::MAX_CORES;
use tensim_isa::program::{Layer, LayerKind, Needs, Origin, Task, Workload};
use tensim_isa::{DType, Memory};

use super::{Assembler, operand};
use crate::errors::{Result, error, fail};
use crate::syntax::{Argument, ExprId, ExprKind, Key, Statement};

#[derive(Default)]
pub struct Metadata {
    /// The name of the layer that holds instructions before any `.layer`.
    stem: String,
    files: HashMap<String, u32>,
    /// By name and `id`.
    layers: HashMap<(String, u64), u32>,
    layer: Option<u32>,
    /// The file and line of the latest `.loc`.
    loc: Option<(u32, u32)>,
    bytes: [Option<u64>; Memory::ALL.len()],
    matrix_types: Option<BTreeSet<DType>>,
    cores: Option<u64>,
}

impl Metadata {
    pub fn new(file: &str) -> Self {
        let stem = Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into();
        Self { stem, ..Self::default() }
    }

    /// Whether any `.loc` has been met.
    pub fn has_loc(&self) -> bool {
        self.loc.is_some()
    }

    /// What `.needs` and `.cores` have stated, and for the rest what was `inferred`.
    pub fn needs(&self, inferred: Needs) -> Needs {
        let stated = self.matrix_types.clone().map(Vec::from_iter);
        Needs {
            cores: self.cores,
            bytes: std::array::from_fn(|index| self.bytes[index].unwrap_or(inferred.bytes[index])),
            matrix_types: stated.unwrap_or(inferred.matrix_types),
        }
    }
}

impl Assembler<'_> {
    /// An instruction from a macro is charged to the call, which tells one expansion from another.
    pub(super) fn origin(&mut self, item: usize) -> Origin {
        let (file, line) = self.metadata.loc.unwrap_or_else(|| {
            let span = self.eval.source.line(self.eval.source.charged(item)).span;
            let file = self.eval.sources.get(span.file);
            (self.file(&file.name), file.line_at(span.start))
        });
        let layer = self.metadata.layer.unwrap_or_else(|| {
            self.enter_layer(Layer { name: self.metadata.stem.clone(), ..Layer::default() }, 0)
        });
        Origin { file, line, layer }
    }

    fn file(&mut self, name: &str) -> u32 {
        *self.metadata.files.entry(name.to_owned()).or_insert_with(|| {
            self.program.files.push(name.to_owned());
            self.program.files.len() as u32 - 1
        })
    }

    fn enter_layer(&mut self, layer: Layer, id: u64) -> u32 {
        let index = self.metadata.layers.entry((layer.name.clone(), id)).or_insert_with(|| {
            self.program.layers.push(layer);
            self.program.layers.len() as u32 - 1
        });
        *self.metadata.layer.insert(*index)
    }

    pub(super) fn loc(&mut self, statement: &Statement, item: usize) -> Result<()> {
        let Statement { head, arguments } = statement;
        let ([file, line], []) = self.operands(*head, arguments, ["file", "line"], [])?;
        let line = self.eval.eval_as(line, item, |line| operand::up_to(u32::MAX.into(), line))?;
        self.metadata.loc = Some((self.file(&self.name(file, item)?), line as u32));
        Ok(())
    }

    pub(super) fn layer(&mut self, statement: &Statement, item: usize) -> Result<()> {
        let Statement { head, arguments } = statement;
        let ([name], [macs, sources, id, kind]) =
            self.operands(*head, arguments, ["name"], ["macs", "sources", "id", "kind"])?;
        let key = (self.name(name, item)?.into_owned(), self.optional(id, item)?.unwrap_or(0));
        if let Some(detail) =
            macs.or(sources).or(kind).filter(|_| self.metadata.layers.contains_key(&key))
        {
            return fail(self.eval.span(detail), "only a layer's first `.layer` may describe it");
        }
        let sources = sources.map_or(Vec::new(), |sources| self.items(sources));
        let sources = sources.into_iter().map(|source| Ok(self.name(source, item)?.into_owned()));
        let sources = sources.collect::<Result<_>>()?;
        let macs = macs.map(|macs| self.count(macs, item)).transpose()?.unwrap_or_default();
        let kind = kind.map(|kind| self.layer_kind(kind, item)).transpose()?.unwrap_or_default();
        self.enter_layer(Layer { name: key.0, sources, macs, kind }, key.1);
        Ok(())
    }

    fn layer_kind(&self, expr: ExprId, item: usize) -> Result<LayerKind> {
        let word = self.name(expr, item)?;
        LayerKind::from_name(&word).ok_or_else(|| {
            let known = LayerKind::ALL.map(LayerKind::name);
            let unknown = error(self.eval.span(expr), format!("unknown kind of layer `{word}`"));
            unknown.help(format!("the kinds are {}", known.join(", "))).into()
        })
    }

    pub(super) fn needs(&mut self, statement: &Statement, item: usize) -> Result<()> {
        let Statement { head, arguments } = statement;
        let names = [&Memory::ALL.map(Memory::name)[..], &["matrix"]].concat();
        let bound = self.eval.source.bind(self.eval.sources, *head, arguments, &names, 0)?;
        for (index, expr) in bound.into_iter().enumerate() {
            let Some(expr) = expr else { continue };
            let again = if index < Memory::ALL.len() {
                let bytes = self.unsigned(expr, item)?;
                self.metadata.bytes[index].replace(bytes).is_some()
            } else {
                let types = self.items(expr).into_iter();
                let types = types.map(|dtype| self.dtype(self.eval.span(dtype), item));
                let types = types.collect::<Result<_>>()?;
                self.metadata.matrix_types.replace(types).is_some()
            };
            if again {
                return stated_twice(self.eval.span(expr), names[index]);
            }
        }
        Ok(())
    }

    pub(super) fn cores(&mut self, statement: &Statement, item: usize) -> Result<()> {
        let ([expr], []) = self.operands(statement.head, &statement.arguments, ["count"], [])?;
        let count = self.eval.eval_as(expr, item, |count| operand::count(MAX_CORES, count))?;
        match self.metadata.cores.replace(count) {
            Some(_) => stated_twice(statement.head, ".cores"),
            None => Ok(()),
        }
    }

    pub(super) fn workload(&mut self, statement: &Statement, item: usize) -> Result<()> {
        let (first, rest) = statement.arguments.split_at(statement.arguments.len().min(1));
        let ([bytes], []) = self.operands(statement.head, first, ["bytes"], [])?;
        let mut workload = Workload { bytes: self.count(bytes, item)?, ..Workload::default() };
        for &Argument { key, value } in rest {
            let Key::Named(word) = key else {
                return fail(self.eval.span(value), "expected `TYPE = MACS`");
            };
            match Task::parse(self.eval.text(word)) {
                Some(task) => workload.tasks.push((task, self.count(value, item)?)),
                None => workload.macs.push((self.dtype(word, item)?, self.count(value, item)?)),
            }
        }
        match self.program.workload.replace(workload) {
            Some(_) => stated_twice(statement.head, ".workload"),
            None => Ok(()),
        }
    }

    /// The items of a list as written; anything else is a list of one.
    fn items(&self, expr: ExprId) -> Vec<ExprId> {
        match &self.eval.source.exprs[expr].kind {
            ExprKind::List(items) => items.clone(),
            _ => vec![expr],
        }
    }
}

fn stated_twice(span: Span, what: &str) -> Result<()> {
    fail(span, format!("`{what}` is stated twice"))
}
