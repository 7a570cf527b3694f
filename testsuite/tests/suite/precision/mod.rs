//! Lower precisions, plans and the tuner.

mod formats;
mod rewrite;
mod tune;

use fastrand::Rng;
use tensim_compiler::array::{Program, Role};
use tensim_compiler::precision::Tensors;
use tensim_isa::{Number, Tensor};

/// Values from −1 to 1 for each input.
fn inputs(program: &Program, seed: u64) -> Tensors {
    let mut rng = Rng::with_seed(seed);
    let inputs = program.arrays.values().filter(|array| matches!(array.role, Role::Input { .. }));
    let filled = inputs.map(|array| {
        let draw = |_| Number::Float(2.0 * rng.f64() - 1.0).to_bits(array.dtype).unwrap();
        let elements = (0..array.shape.iter().product::<u64>()).map(draw);
        (
            array.name.clone(),
            Tensor::from_bits(array.dtype, array.shape.to_vec(), elements).unwrap(),
        )
    });
    filled.collect()
}
