//! The test that no array that a region writes overlaps another that it uses.
//!
//! An array counts from the first to the last index that the region takes along its outermost
//! axis. Most are compared in pairs. The rows of a `double **` may lie anywhere, so with such an
//! array all rows go into a table, which is sorted.

use super::Emitter;
use super::print::split_arguments;
use crate::front::c::Result;
use crate::front::c::ast::{Region, VarId};
use crate::front::c::isl::{self, Generator, Map, Members, Polyhedron, Schedule, Set};
use crate::front::c::lex::rename_words;
use crate::front::c::scop::indices;

/// Sorts the table by Shell's method, and looks for a span that starts before another has ended.
const SWEEP: &str = "\
for (long tensim_gap = tensim_count; tensim_gap > 1;) {
  tensim_gap = tensim_gap < 5 ? 1 : tensim_gap * 5 / 11;
  for (long tensim_i = tensim_gap; tensim_i < tensim_count; tensim_i += 1) {
    struct tensim_span tensim_next = tensim_spans[tensim_i];
    long tensim_j = tensim_i;
    for (; tensim_j >= tensim_gap && tensim_spans[tensim_j - tensim_gap].from > tensim_next.from;
         tensim_j -= tensim_gap)
      tensim_spans[tensim_j] = tensim_spans[tensim_j - tensim_gap];
    tensim_spans[tensim_j] = tensim_next;
  }
}
unsigned long tensim_ends[2] = {0, 0}; /* Of the spans that are only read, and of the others. */
for (long tensim_i = 0; tensim_i < tensim_count; tensim_i += 1) {
  struct tensim_span tensim_next = tensim_spans[tensim_i];
  int tensim_kind = tensim_next.is_written;
  if (tensim_next.from < tensim_ends[1] || (tensim_kind && tensim_next.from < tensim_ends[0]))
    tensim_holds = 0;
  tensim_ends[tensim_kind] = tensim_max(tensim_ends[tensim_kind], tensim_next.to);
}
__builtin_free(tensim_spans);
";

/// The memory that a region uses of one variable.
struct Footprint {
    variable: VarId,
    is_written: bool,
    /// The subscripts that lead to each of its rows, if it has rows. They are `x0`, `x1` and so on.
    rows: Option<Set>,
    /// The first element or block of the variable or a row, and the last, as C.
    ends: [String; 2],
}

impl Emitter {
    /// Adds to `tests`, or else returns code to run if they hold. That may clear `tensim_holds`.
    pub(super) fn apart(&self, region: &Region, tests: &mut Vec<String>) -> Result<Option<String>> {
        let variables = &self.scop.variables;
        if !region.exposed.iter().any(|&id| variables[id].is_pointer || variables[id].has_rows()) {
            return Ok(None);
        }
        let footprints = region.exposed.iter().filter_map(|&id| self.footprint(id).transpose());
        let footprints = footprints.collect::<Result<Vec<_>>>()?;
        if footprints.iter().any(|it| it.rows.is_some()) {
            return self.table(&footprints).map(Some);
        }
        for (index, a) in footprints.iter().enumerate() {
            let may_meet = |b: &&Footprint| {
                (a.is_written || b.is_written)
                    && [a, b].iter().any(|it| variables[it.variable].is_pointer)
            };
            let test = |b: &Footprint| {
                format!("tensim_apart({}, {})", a.ends.join(", "), b.ends.join(", "))
            };
            tests.extend(footprints[index + 1..].iter().filter(may_meet).map(test));
        }
        Ok(None)
    }

    /// `None` if the statements that name the variable never run.
    fn footprint(&self, id: VarId) -> Result<Option<Footprint>> {
        let (scop, variable) = (&self.scop, &self.scop.variables[id]);
        let is_written = scop.counters.contains(&id) || scop.is_written(id);
        if variable.dims.is_empty() {
            let ends = [(); 2].map(|()| variable.name.clone());
            return Ok(Some(Footprint { variable: id, is_written, rows: None, ends }));
        }
        isl::begin()?;
        let reads = scop.reads().filter(|_| !variable.has_rows());
        let accesses = scop.writes().chain(reads).filter(|(_, it)| it.variable == id);
        let row_reads = scop.row_reads.iter().filter(|(_, it, _)| it.variable == id);
        let row_reads =
            scop.relation_where(row_reads.map(|(index, it, domain)| (*index, it, domain)));
        let elements = scop.relation(accesses).union(row_reads).range();
        if elements.is_empty()? {
            return Ok(None);
        }
        let axis = variable.dims.iter().rposition(Option::is_none).unwrap_or(0);
        let indices = indices(variable.dims.len());
        let project = |onto: String| {
            let projection = format!("{{ {} -> {onto} }}", scop.element(id, &indices));
            elements.clone().apply(Map::parse(&projection))
        };
        let taken = Polyhedron::from_union_set(project(format!("[x{axis}]"))).coalesce();
        let generator = Generator::from_context(taken.clone().params());
        let row: String = (0..axis).map(|axis| format!("[tensim_x{axis}]")).collect();
        let end = |bound| {
            let index = self.renamed(&generator.expr_from_pw_aff(bound).to_C_str()?);
            Result::<_>::Ok(format!("{}{row}[{index}]", variable.name))
        };
        let ends = [end(taken.clone().dim_min(0))?, end(taken.dim_max(0))?];
        let rows = (axis > 0).then(|| project(format!("row[{}]", indices[..axis].join(", "))));
        Ok(Some(Footprint { variable: id, is_written, rows, ends }))
    }

    fn table(&self, footprints: &[Footprint]) -> Result<String> {
        let (mut counting, mut filling) = (String::new(), String::new());
        for Footprint { is_written, rows, ends: [first, last], .. } in footprints {
            let span =
                format!("tensim_from({first}), tensim_to({last}), {}", u8::from(*is_written));
            let fill = format!("tensim_spans[tensim_count++] = (struct tensim_span){{{span}}};");
            let loops = rows.as_ref().map_or(Ok("row();\n".into()), |rows| self.row_loops(rows))?;
            counting += &self.each_row(&loops, "tensim_count += 1;");
            filling += &self.each_row(&loops, &fill);
        }
        Ok(format!(
            "long tensim_count = 0;\n{counting}\
             struct tensim_span {{ unsigned long from, to; int is_written; }} *tensim_spans =\n  \
             __builtin_malloc((tensim_count + 1) * sizeof *tensim_spans);\n\
             if (!tensim_spans) __builtin_abort();\n\
             tensim_count = 0;\n{filling}{SWEEP}"
        ))
    }

    /// isl's loops over some rows, with a line such as `row(c0);` for each.
    fn row_loops(&self, rows: &Set) -> Result<String> {
        let order = Members::from_union_map(rows.clone().identity());
        let tree =
            Schedule::from_domain(rows.clone()).get_root().child(0).insert_partial_schedule(order);
        self.generate(&tree)
    }

    fn each_row(&self, loops: &str, statement: &str) -> String {
        let line = |line: &str| {
            let Some((indent, call)) = line.split_once("row(").filter(|it| it.0.trim().is_empty())
            else {
                return self.renamed(line) + "\n";
            };
            let arguments =
                split_arguments(call.trim_end_matches(';').strip_suffix(')').unwrap_or(call));
            let index = |word: &str| {
                let argument =
                    arguments.get(word.strip_prefix("tensim_x")?.parse::<usize>().ok()?)?;
                Some(self.renamed(argument.trim()))
            };
            format!("{indent}{}\n", rename_words(statement, index))
        };
        loops.lines().map(line).collect()
    }
}
