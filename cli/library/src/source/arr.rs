//! A program in the array language, whose constants may take their values from the user's inputs.

use tensim_compiler::array::Role;
use tensim_compiler::front;
use tensim_diag::{Diagnostic, FileId};

use super::{Content, Errors, Importer};
use crate::inputs::Binding;

pub(super) fn import(importer: &mut Importer, file: FileId) -> Result<Content, Errors> {
    let Importer { options, offers, sources, built_in, .. } = importer;
    let mut program = front::arr::parse(sources, file, &options.defines)?;
    for array in program.arrays.values_mut().filter(|it| it.role == Role::Constant(None)) {
        let Some(offer) = offers.first(&array.name) else { continue };
        let given = offer
            .read(array.dtype)
            .map_err(|error| Diagnostic::error(error.diagnostics()[0].message()))?;
        if given.shape() != &array.shape[..] {
            let (name, dtype, shape, found) =
                (&array.name, array.dtype, &array.shape, given.shape());
            let message =
                format!("`{name}` is declared {dtype}{shape:?}, but {offer} has {found:?}");
            return Err(Diagnostic::error(message).into());
        }
        array.role = Role::Constant(Some(given.data().clone()));
        built_in.add(Binding::Default, [(array.name.to_string(), given)]);
    }
    Ok(Content::Array(program))
}
