//! Makes C of each region: isl generates the loops from a schedule tree, and the statements are
//! printed into them. They run if what they take for granted holds, and the source's loops if not.

mod counters;
mod guard;
mod macros;
mod mix;
mod overlap;
mod points;
mod print;
mod schedule;
mod splice;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use tensim_diag::{Diagnostic, Span};

use crate::front::c::ast::{Place, Region, VarId};
use crate::front::c::dependence::Dependences;
use crate::front::c::extract::extract;
use crate::front::c::isl::{self, Generator, Node, Polyhedron};
use crate::front::c::scop::{Scop, Statement};
use crate::front::c::{File, Result, located};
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

/// C that takes the place of a region's pragmas. The lines between them stay.
#[derive(Debug)]
pub struct Rewrite {
    /// Counted from 1, and including both pragmas.
    pub lines: RangeInclusive<u32>,
    pub span: Span,
    pub opening: String,
    pub closing: String,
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

/// Each region as new C. Unless `optimise`, its loops stay in the order written.
pub fn translate(file: &File, plan: &Plan, optimise: bool) -> Result<Translation> {
    let mut translation = Translation { rewrites: vec![], trees: String::new(), warnings: vec![] };
    let mut products = BTreeMap::new();
    for (region, expansions) in file.unit.regions.iter().zip(macros::expansions(file)?) {
        let found = translate_region(file, region, &expansions, plan, optimise, &mut translation);
        products.extend(found.map_err(|error| located(error, region.span))?);
    }
    if let Some(name) = plan.products.keys().find(|name| !products.contains_key(*name)) {
        let message =
            format!("the plan lists `{name}`, but no product of floats writes that array");
        return Err(Diagnostic::error(message).suggest(name, products.keys().map(String::as_str)));
    }
    if let Some(precision) =
        plan.formats.precision.filter(|_| !products.values().any(|&lowered| lowered))
    {
        let message = format!("no sum of products is lowered to {precision}");
        translation.warnings.push(Diagnostic::warning(message).at(file.unit.regions[0].span));
    }
    Ok(translation)
}

fn translate_region(
    file: &File,
    region: &Region,
    expansions: &[String],
    plan: &Plan,
    optimise: bool,
    translation: &mut Translation,
) -> Result<BTreeMap<String, bool>> {
    let mut fixed = BTreeMap::new();
    let scop = extract(&file.unit, region, &mut |id| {
        let value = file.defined.get(&id).copied().or(file.unit.variables[id].constant);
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
    let mut tests = emitter.guards(region, expansions, &fixed)?;
    let check = emitter.apart(region, &mut tests)?;
    isl::begin()?;
    emitter.declare(region)?;
    emitter.mix(plan)?;
    translation.trees += &emitter.tree.to_str()?.replace("# YOU ARE HERE\n", "");
    emitter.epilogue.extend(counters::last_values(region, &file.unit.variables, &region.body));
    let loops = emitter.generate(&emitter.tree)?;
    let [opening, closing] = emitter.text(&tests, check.as_deref(), &loops);
    let (lines, span) = (region.lines.clone(), region.span);
    translation.rewrites.push(Rewrite { lines, span, opening, closing });
    Ok(emitter.products)
}

impl Emitter {
    fn new(scop: Scop, tree: Node) -> Self {
        let statements = scop.statements.iter().cloned().enumerate();
        let bodies =
            statements.map(|(index, it)| (format!("S{index}"), Body::Assign(it))).collect();
        Self { scop, tree, bodies, prologue: vec![], epilogue: vec![], products: BTreeMap::new() }
    }

    /// isl's C for a schedule tree.
    fn generate(&self, tree: &Node) -> Result<String> {
        let generator = Generator::from_context(Polyhedron::parse(&self.scop.union([":".into()])));
        generator.node_from_schedule(tree.get_schedule()).to_C_str()
    }

    /// Declares the region's own variables.
    fn declare(&mut self, region: &Region) -> Result<()> {
        let Self { scop, prologue, .. } = self;
        let accesses = scop.statements.iter().flat_map(Statement::accesses);
        for id in accesses.map(|access| access.variable).collect::<BTreeSet<_>>() {
            let variable = &scop.variables[id];
            if variable.place != Place::Region {
                continue;
            }
            let sizes = variable.dims.iter().flatten();
            let is_own = |id: VarId| {
                scop.counters.contains(&id)
                    || scop.is_written(id)
                    || scop.variables[id].place == Place::Region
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
