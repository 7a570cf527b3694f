//! Checks that every way through a function ends in a `return`, and that there is no other.

use tensim_diag::Diagnostic;

use super::ast::{Stmt, StmtKind};
use crate::front::failure::error;

pub fn check(program: &[Stmt<'_>]) -> Result<(), Diagnostic> {
    returns(program, Some("`return` is outside every function")).map(drop)
}

/// Whether a block always returns. `objection` says why it may not.
fn returns(block: &[Stmt<'_>], objection: Option<&str>) -> Result<bool, Diagnostic> {
    let mut returned = None;
    for statement in block {
        if let Some(earlier) = returned {
            let never = error(statement.span, "this statement can never run");
            return Err(never.label(earlier, "the function has returned here"));
        }
        let is_last = match &statement.kind {
            StmtKind::Return(_) => match objection {
                Some(objection) => return Err(error(statement.span, objection)),
                None => true,
            },
            StmtKind::Function(function) if !returns(&function.body, None)? => {
                let message = format!("`{}` can end without a `return`", function.name.text);
                return Err(error(function.name.span, message));
            }
            StmtKind::If(..) => {
                let each = statement.blocks().into_iter().map(|block| returns(block, objection));
                !each.collect::<Result<Vec<_>, _>>()?.contains(&false)
            }
            StmtKind::For(.., body) | StmtKind::Under(.., body) => {
                returns(body, objection.or(Some("`return` cannot leave a loop or a region")))?
            }
            StmtKind::Module(.., body) => {
                returns(body, objection.or(Some("`return` cannot leave a module")))?
            }
            _ => false,
        };
        returned = is_last.then_some(statement.span);
    }
    Ok(returned.is_some())
}
