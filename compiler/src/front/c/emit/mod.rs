//! Makes C of each region: isl generates the loops from a schedule tree, and the statements are
//! printed into them.

mod mix;
mod points;
mod print;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use tensim_diag::{Diagnostic, Span};

use super::ast::{Place, Region, VarId};
use super::dependence::Dependences;
use super::extract::extract;
use super::isl::{self, Generator, Node, Polyhedron};
use super::scop::{Scop, Statement};
use super::{File, Result, located, schedule};
use crate::precision::Plan;

/// A file's regions, scheduled and generated anew.
#[derive(Debug)]
pub struct Translation {
    /// In the order of the file.
    pub rewrites: Vec<Rewrite>,
    /// Each region's schedule tree in isl's YAML, under comments that give its dependences.
    pub trees: String,
    pub warnings: Vec<Diagnostic>,
}

/// C that takes the place of a region.
#[derive(Debug)]
pub struct Rewrite {
    /// Counted from 1, and including both pragmas.
    pub lines: RangeInclusive<u32>,
    pub span: Span,
    pub text: String,
}

/// What stands in the loops for one of isl's statements.
enum Body {
    Assign(Statement),
    /// Code that lies in no loop.
    Text(String),
}

/// One region on its way to C.
struct Emitter {
    scop: Scop,
    /// The root of the schedule tree.
    tree: Node,
    /// By isl's name for each.
    bodies: BTreeMap<String, Body>,
    /// The lines before the loops, and after them.
    prologue: Vec<String>,
    epilogue: Vec<String>,
    /// Each array that a product of floats writes, and whether its precision is lowered.
    products: BTreeMap<String, bool>,
}

pub fn translate(file: &File, plan: &Plan, optimise: bool) -> Result<Translation> {
    let mut translation = Translation { rewrites: vec![], trees: String::new(), warnings: vec![] };
    let mut products = BTreeMap::new();
    for region in &file.unit.regions {
        let found = translate_region(file, region, plan, optimise, &mut translation);
        products.extend(found.map_err(|error| located(error, region.span))?);
    }
    if let Some(name) = plan.products.keys().find(|name| !products.contains_key(*name)) {
        let message =
            format!("the plan lists `{name}`, but no product of floats writes that array");
        return Err(Diagnostic::error(message).suggest(name, products.keys().map(String::as_str)));
    }
    if let Some(precision) = plan.precision.filter(|_| !products.values().any(|&lowered| lowered)) {
        let message = format!("no sum of products is lowered to {precision}");
        translation.warnings.push(Diagnostic::warning(message).at(file.unit.regions[0].span));
    }
    Ok(translation)
}

fn translate_region(
    file: &File,
    region: &Region,
    plan: &Plan,
    optimise: bool,
    translation: &mut Translation,
) -> Result<BTreeMap<String, bool>> {
    let mut fixed = BTreeMap::new();
    let scop = extract(&file.unit, region, &mut |id| {
        let variable = &file.unit.variables[id];
        let value =
            file.defined.get(&id).copied().or(variable.known().filter(|_| variable.is_const));
        fixed.extend(value.map(|value| (id, value)));
        Ok(value)
    })?;
    isl::begin()?;
    let dependences = Dependences::of(&scop).all;
    translation.trees += &format!("# region at line {}\n", region.lines.start());
    let (reads, writes) = (scop.relation(scop.reads()), scop.relation(scop.writes()));
    for (what, relation) in [("reads", &reads), ("writes", &writes), ("dependences", &dependences)]
    {
        translation.trees += &format!("# {what}: {}\n", relation.to_str()?);
    }
    let tree = match optimise {
        true => schedule::optimised(&scop, &dependences)?,
        false => schedule::as_written(&scop),
    };
    let mut emitter = Emitter::new(scop, tree);
    emitter.declare(region, &fixed)?;
    emitter.mix(plan)?;
    translation.trees += &emitter.tree.to_str()?.replace("# YOU ARE HERE\n", "");
    let generator = Generator::from_context(Polyhedron::parse(&emitter.scop.union([":".into()])));
    let loops = generator.node_from_schedule(emitter.tree.get_schedule()).to_C_str()?;
    let (lines, span) = (region.lines.clone(), region.span);
    translation.rewrites.push(Rewrite { lines, span, text: emitter.text(&loops) });
    Ok(emitter.products)
}

impl Emitter {
    fn new(scop: Scop, tree: Node) -> Self {
        let statements = scop.statements.iter().cloned().enumerate();
        let bodies =
            statements.map(|(index, it)| (format!("S{index}"), Body::Assign(it))).collect();
        Self { scop, tree, bodies, prologue: vec![], epilogue: vec![], products: BTreeMap::new() }
    }

    /// Checks what the new code takes for granted, and declares the region's own variables.
    fn declare(&mut self, region: &Region, fixed: &BTreeMap<VarId, i64>) -> Result<()> {
        let Self { scop, prologue, .. } = self;
        for (name, value) in &region.macros {
            let message = format!("\"tensim generated this for {name} = {value}\"");
            prologue.push(format!("_Static_assert({name} == {value}, {message});"));
        }
        for (&id, value) in fixed {
            prologue.push(format!("if ({} != {value}) __builtin_trap();", scop.variables[id].name));
        }
        // The counters are replaced, and a size may no longer be needed.
        let spare = scop.counters.iter().map(|&id| &scop.variables[id]);
        let spare = spare.filter(|it| it.place != Place::Region).map(|it| &it.name);
        let spare = spare.chain(scop.parameters.values().map(|parameter| &parameter.text));
        let uses: Vec<_> = spare.map(|name| format!("(void){name};")).collect();
        prologue.extend((!uses.is_empty()).then(|| uses.join(" ")));

        let accesses = scop.statements.iter().flat_map(Statement::accesses);
        for id in accesses.map(|access| access.variable).collect::<BTreeSet<_>>() {
            let variable = &scop.variables[id];
            if variable.place != Place::Region {
                continue;
            }
            let sizes = variable.dims.iter().flatten();
            let is_own = |id: VarId| {
                scop.counters.contains(&id) || scop.variables[id].place == Place::Region
            };
            let varies = sizes.clone().flat_map(|size| size.leaves()).any(|it| is_own(it.variable));
            if region.used_later.contains(&id) || varies {
                let message = format!("`{}` must be declared before the region", variable.name);
                return Err(Diagnostic::error(message));
            }
            let sizes: String =
                sizes.map(|size| format!("[{}]", size.c_text(&scop.variables))).collect();
            // With the loops rearranged, gcc may not see that a scalar is set before it is read.
            let start = if sizes.is_empty() { " = 0" } else { "" };
            prologue.push(format!("{} {}{sizes}{start};", variable.element().name, variable.name));
        }
        Ok(())
    }
}
