//! Says, for each statement, what fusion did with it, and why it did no more.

use tensim_diag::Sources;
use tensim_isa::Memory;

use super::asdg::Tuple;
use super::{Fusion, Obstacle};
use crate::array::{ArrayId, Program, Role, Statement, list};

/// What became of a cluster.
pub struct Outcome<'a> {
    pub layer: &'a str,
    /// An attention's layer has none.
    pub structure: Option<&'a super::LoopStructure>,
    /// For each statement, where its result is stored, if it is.
    pub homes: Vec<Option<Memory>>,
}

/// `outcomes` yields one for each cluster, in order.
pub fn explain<'a>(
    fusion: &Fusion,
    outcomes: &mut dyn Iterator<Item = Outcome<'a>>,
    program: &Program,
    sources: &Sources,
) -> String {
    let statements = &fusion.block.statements;
    let mut remarks = vec![String::new(); statements.len()];
    for (members, outcome) in fusion.members.iter().filter(|m| !m.is_empty()).zip(outcomes) {
        for (&index, home) in members.iter().zip(&outcome.homes) {
            let statement = &statements[index];
            let mut text = format!("`{}` ", program.arrays[statement.dst.array].name);
            text += &match home {
                None => "is contracted".into(),
                Some(Memory::Dram) => format!("is stored{}", why_stored(fusion, index, program)),
                Some(_) => "stays whole on chip".into(),
            };
            if let Some(structure) = outcome.structure.filter(|_| members.len() > 1) {
                let places = places(members.iter().map(|&at| &statements[at]), statement, sources);
                let (layer, loops) = (outcome.layer, Tuple(&structure.0));
                text += &format!("; layer `{layer}` fuses {places} with loops {loops}");
            }
            let readers = fusion.asdg.readers[index].iter().filter(|at| !members.contains(at));
            if let (Some(obstacle), Some(_)) = (&fusion.obstacles[index], readers.clone().next()) {
                let places = places(readers.map(|&at| &statements[at]), statement, sources);
                text += &format!("; not fused with {places}: {}", obstacle.describe(program));
            }
            let place = statement.origin.span.map_or(statement.origin.name.to_string(), |span| {
                let file = sources.get(span.file);
                format!("{}:{}", file.name, file.line_at(span.start))
            });
            remarks[index] = format!("{place}: {text}\n");
        }
    }
    remarks.concat()
}

fn why_stored(fusion: &Fusion, index: usize, program: &Program) -> &'static str {
    let statements = &fusion.block.statements;
    let array = statements[index].dst.array;
    let reads = |it: &&Statement| it.op.reads().iter().any(|view| view.array == array);
    match program.arrays[array].role {
        _ if !fusion.asdg.escapes[index] => "",
        Role::Output => ", as an output",
        Role::State => ", as a state",
        _ if !fusion.block.loops.is_empty() => {
            ", since it may be read on another trip or after the loop"
        }
        _ if program.statements().filter(reads).count()
            > statements.iter().filter(reads).count() =>
        {
            ", since it is read across the boundary of a loop"
        }
        _ => ", since a read of it takes elements that no single statement here writes",
    }
}

/// As in `lines 3, 4`; or names, where the source has no lines.
fn places<'a>(
    statements: impl Iterator<Item = &'a Statement>,
    beside: &Statement,
    sources: &Sources,
) -> String {
    let (mut places, mut lines) = (Vec::new(), true);
    for origin in statements.map(|statement| &statement.origin) {
        lines &= origin.span.is_some();
        let place = match origin.span {
            Some(span) => {
                let (file, own) = (sources.get(span.file), beside.origin.span.map(|it| it.file));
                let name =
                    if own == Some(span.file) { String::new() } else { format!("{}:", file.name) };
                format!("{name}{}", file.line_at(span.start))
            }
            None => format!("`{}`", origin.name),
        };
        if !places.contains(&place) {
            places.push(place);
        }
    }
    let noun = [["", ""], ["line ", "lines "]][usize::from(lines)][usize::from(places.len() > 1)];
    format!("{noun}{}", places.join(", "))
}

impl Obstacle {
    pub fn describe(&self, program: &Program) -> String {
        let name = |array: &ArrayId| &program.arrays[*array].name;
        match self {
            Self::TooLarge => "one layer would hold too many statements or products".into(),
            Self::Regions => "their regions differ".into(),
            Self::Unaligned(array) => {
                format!("they write and read `{}`, and not element by element", name(array))
            }
            Self::NoLoopStructure(vectors) => {
                let vectors = list(vectors.iter().map(|each| Tuple(each)));
                format!("no loop structure preserves the dependences {vectors}")
            }
            Self::PartlyRead(array) => {
                format!("only scattered parts of `{}` are read", name(array))
            }
            Self::Scatters(array) => {
                format!("the rows that are scattered into `{}` must keep their order", name(array))
            }
            Self::NotContractible(array) => {
                let name = name(array);
                format!("`{name}` is read beyond the region written, or out of step with it")
            }
            Self::Attention => {
                "attention shares its layer only with conversions of all its keys and values".into()
            }
            Self::Machine(why) => why.clone(),
            Self::NoGain(structure, ratio) => format!(
                "legal with loops {}, but estimated to cost {ratio:.2} times as much",
                Tuple(&structure.0)
            ),
        }
    }
}
