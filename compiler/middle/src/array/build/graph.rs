//! For front ends whose source is a graph: values become outputs after they are made, and what no
//! output needs is dropped.

use cranelift_entity::EntitySet;

use super::{Builder, Result, Value};
use crate::array::{ArrayId, Item, Role};

impl Builder {
    /// Makes an output of a value that nothing will write again. If it is all of a temporary, in
    /// order, that array becomes the output and nothing is copied.
    pub fn output(&mut self, name: &str, value: Value) -> Result<()> {
        let (dtype, value) = self.settle(value)?;
        if let Some(view) = value.view() {
            let array = &mut self.program.arrays[view.array];
            let elements = array.shape.iter().product::<u64>();
            let is_whole = view.elements() == elements && view.runs().iter().all(|run| run.1 == 1);
            if array.role == Role::Temporary && is_whole && view.runs().len() <= 1 {
                (array.name, array.shape, array.role) = (name.into(), value.shape, Role::Output);
                return Ok(());
            }
        }
        let output = self.declare(name, dtype, &value.shape, Role::Output)?;
        self.assign(&output, value)
    }

    /// The names of the inputs from which a kept value is computed.
    pub fn inputs_of(&self, value: &Value) -> Vec<String> {
        let sources =
            self.program.sources(value.view().map(|view| view.array).into_iter().collect());
        let arrays = self.program.arrays.iter().filter(|&(id, _)| sources.contains(id));
        let inputs = arrays.filter(|(_, array)| matches!(array.role, Role::Input { .. }));
        inputs.map(|(_, array)| array.name.clone()).collect()
    }

    /// Drops the statements on which no output depends.
    pub fn prune(&mut self) {
        fn retain(body: &mut Vec<Item>, live: &EntitySet<ArrayId>) {
            body.retain_mut(|item| match item {
                Item::Statement(statement) => live.contains(statement.dst.array),
                Item::Loop { body, .. } => {
                    retain(body, live);
                    !body.is_empty()
                }
            });
        }
        let live = self.program.needed();
        retain(&mut self.program.body, &live);
    }
}
