//! Makes a program follow a plan.

use std::collections::BTreeSet;

use tensim_diag::Diagnostic;
use tensim_isa::{Arithmetic, BinaryOp};

use super::editor::{Editor, edit, read};
use super::form::float;
use super::site::Site;
use super::{Formats, Plan, Precision, arithmetic, attention};
use crate::array::{Attention, Expr, Func, Op, Product, Program, Statement, expand_attention};

/// The program with each attention written out, so that its two products are among the others.
pub fn with_plain_products(program: &Program) -> Result<Program, Diagnostic> {
    expand_attention(program.clone(), &mut |_, _| true)
}

/// The program with the factors of its products rounded, scaled, pruned and added as `plan` says.
pub fn apply(program: &Program, plan: &Plan) -> Result<Program, Diagnostic> {
    let program = &expand_attention(program.clone(), &mut |program, statement| {
        !attention::stays_whole(program, statement, plan)
    })?;
    let sites = products(program).map(|it| program.arrays[it.dst.array].name.clone());
    let attentions = program.statements().filter(|statement| statement.op.attention().is_some());
    let within = attentions.flat_map(|it| Attention::product_names(&program.arrays[it.dst.array]));
    let names: BTreeSet<_> = sites.chain(within).collect();
    if let Some(name) = plan.products.keys().find(|name| !names.contains(*name)) {
        let message = format!("the plan lists `{name}`, but no product writes that array");
        let help = "`tensim compile --emit array` shows the arrays that the products write";
        let names = names.iter().map(String::as_str);
        return Err(Diagnostic::error(message).suggest(name, names).help(help));
    }
    let edited = edit(program, &mut |editor, statement| {
        if statement.op.product().is_none() {
            editor.attend(statement.clone(), plan);
            return Ok(());
        }
        let name = &program.arrays[statement.dst.array].name;
        match (plan.products.get(name), Site::of(program, statement)) {
            (Some(choice), Some(site)) => editor.follow(site, choice),
            (Some(choice), None) if !choice.is_uniform() => {
                Err(statement.origin.error("multiplies integers, so no part of it can be promoted"))
            }
            _ => editor.multiply(statement.clone(), plan.formats_of(name)),
        }
    })?;
    Ok(plan.formats.arithmetic.into_iter().fold(edited, arithmetic::assign))
}

fn products(program: &Program) -> impl Iterator<Item = &Statement> {
    program.statements().filter(|statement| statement.op.product().is_some())
}

/// A warning for each of a scaled precision, `--weights` and `--sparsity` that changes no product.
pub fn without_effect(program: &Program, plan: &Plan) -> Vec<Diagnostic> {
    if plan.formats.only_rounds() {
        return vec![];
    }
    let Ok(program) = &with_plain_products(program) else { return vec![] };
    let effects =
        || products(program).filter_map(|it| plan.formats.effective(it, &program.arrays).ok());
    let Formats { precision, weights, sparsity, .. } = plan.formats;
    let weights =
        weights.filter(|&it| Some(it) != precision && effects().all(|it| it.weights.is_none()));
    let precision =
        precision.filter(|it| it.is_scaled() && effects().all(|it| it.precision.is_none()));
    let sparsity = sparsity.filter(|_| effects().all(|it| it.sparsity.is_none()));
    let warnings = [
        precision.map(|it| format!("no product has a factor that {it} would narrow")),
        weights.map(|it| format!("no product has a constant factor that {it} would narrow")),
        sparsity.map(|it| format!("no product has a constant factor that {it} would prune")),
    ];
    let help = "inputs are no constants, quantised factors stay as they are, and a grouped \
                convolution has no blocks; in the array language, declare weights as `const w: f16[k, n]`";
    warnings.into_iter().flatten().map(|it| Diagnostic::warning(it).help(help)).collect()
}

impl Editor {
    /// Emits a product in as much of `asked` as takes effect. Only the last statement writes its
    /// result, which may therefore be among its operands.
    pub(super) fn multiply(
        &mut self,
        statement: Statement,
        asked: Formats,
    ) -> Result<(), Diagnostic> {
        let formats = asked.effective(&statement, &self.arrays)?;
        let product = statement.op.product().expect("it is a product");
        match formats.precision {
            _ if formats.is_empty() => self.emit(statement),
            _ if product.as_written => self.multiply_filter(statement, formats)?,
            Some(low) if formats.only_rounds() && product.companions.is_empty() => {
                self.multiply_terms(statement, low)
            }
            _ => self.multiply_narrow(statement, formats)?,
        }
        Ok(())
    }

    fn multiply_terms(&mut self, statement: Statement, precision: Precision) {
        let Statement { dst, op, origin } = &statement;
        let product = op.product().expect("it is a product");
        let from = self.dtype(&product.a);
        let [a, b] = [&product.a, &product.b].map(|view| self.terms(view, precision, origin));
        let of_terms = |[i, j]: [usize; 2], init| {
            // Rounding each product to the low type would lose what the other terms restore.
            let arithmetic =
                if precision.terms() > 1 { Arithmetic::Fused } else { product.arithmetic };
            let refines = product.refines || i + j > 0;
            let (a, b) = (a[i].clone(), b[j].clone());
            let mut op =
                with_product(op, Product { a, b, init, arithmetic, refines, ..product.clone() });
            if let Op::Conv { fill, .. } = &mut op {
                *fill = precision.split(*fill, from).nth(i).expect("each term has a fill");
            }
            op
        };

        // The small products are added first and apart, so that the large ones cannot swamp them.
        let mut small = None;
        for pair in precision.refinements() {
            let sum = self.twin(dst, "rest");
            self.assign(&sum, of_terms(pair, small.take()), origin);
            small = Some(sum);
        }
        let init = match small {
            Some(small) if precision.scale().is_some() || product.init.is_some() => {
                let (start, sums) = (self.twin(dst, "start"), self.dtype(dst));
                let unscale = precision.scale().map(|scale| float(scale.recip(), sums));
                let unscale = unscale.map(|bits| (BinaryOp::Mul, Expr::Literal(sums, bits)));
                let add = product.init.as_ref().map(|init| (BinaryOp::Add, read(init)));
                let then = |sum, (op, with)| Expr::Apply(Func::Binary(op), vec![sum, with]);
                let sum = unscale.into_iter().chain(add).fold(read(&small), then);
                self.assign(&start, Op::Map(sum), origin);
                Some(start)
            }
            small => small.or(product.init.clone()),
        };
        self.assign(dst, of_terms([0, 0], init), origin);
    }
}

/// The same `matmul` or `conv`, of other operands.
pub fn with_product(op: &Op, product: Product) -> Op {
    match *op {
        Op::Conv { window, groups, fill, .. } => Op::Conv { product, window, groups, fill },
        _ => Op::Matmul(product),
    }
}
