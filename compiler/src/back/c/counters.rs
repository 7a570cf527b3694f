//! The new loops have counters of their own. If other code can read the source's, they get their
//! last values from the source's loops with nothing in them, which a C compiler mostly folds.

use crate::front::c::ast::{Item, Place, Region, Variables};

/// The lines that set the counters of the loops among `items`, if any is needed.
pub fn last_values(region: &Region, variables: &Variables, items: &[Item]) -> Vec<String> {
    let is_needed = |id| region.used_later.contains(&id) || variables[id].place == Place::Global;
    let inside =
        |items| last_values(region, variables, items).into_iter().map(|it| format!("  {it}"));
    let mut lines = vec![];
    for item in items {
        let (head, body): (_, Vec<_>) = match item {
            Item::Assign(_) => continue,
            Item::For(each) => {
                let counter = &variables[each.counter];
                let [first, test, next] =
                    [&each.first, &each.test, &each.next].map(|it| it.c_text(variables));
                let ty = match counter.place {
                    Place::Region => format!("{} ", counter.element().name),
                    _ => String::new(),
                };
                let name = &counter.name;
                let head = format!("for ({ty}{name} = {first}; {test}; {name} = {next}) {{");
                (head, inside(&each.body).collect())
            }
            Item::If { test, then, otherwise, .. } => {
                let (mut body, otherwise): (Vec<_>, Vec<_>) =
                    (inside(then).collect(), inside(otherwise).collect());
                body.extend((!otherwise.is_empty()).then(|| "} else {".into()));
                body.extend(otherwise);
                (format!("if ({}) {{", test.c_text(variables)), body)
            }
        };
        if !body.is_empty() || matches!(item, Item::For(each) if is_needed(each.counter)) {
            lines.extend([head].into_iter().chain(body).chain(["}".into()]));
        }
    }
    lines
}
