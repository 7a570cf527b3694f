//! Stores an image with its channels last where the layers that touch it gain by that, because
//! their tiles hold many channels of few pixels.

use tensim_isa::row_major;

use super::schedule::Pins;
use super::{Effort, Layer, Residents, Tiled, Tiler, users};
use crate::array::{ArrayId, Role, Statement, View};

/// The dimension of NCHW at each place of NHWC.
const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];
/// Only a layer that spends this share of its time on DRAM has much to gain.
const DRAM_BOUND: f64 = 0.7;
const WORTHWHILE: f64 = 0.98;

pub fn choose_layouts(mut tiled: Tiled, tiler: &mut Tiler) -> Tiled {
    let (layers, program) = (&mut tiled.layers, &mut tiled.fused.program);
    for (id, users) in users(layers).iter() {
        let array = &program.arrays[id];
        let is_image =
            matches!(array.shape[..], [_, 2..=u64::MAX, rows, columns] if rows * columns > 1);
        let dram_bound = |&index: &usize| {
            let estimate = layers[index].kernel.estimate();
            estimate.busy.dram() > DRAM_BOUND * estimate.cycles
        };
        if array.role != Role::Temporary || !is_image || !users.iter().any(dram_bound) {
            continue;
        }
        let nchw = array.shape.clone();
        program.arrays[id].shape = CHANNELS_LAST.iter().map(|&dim| nchw[dim]).collect();
        // A layer that only contracts the array does not touch it in memory, but does name it.
        let named = (0..layers.len()).filter(|&index| names(&layers[index], id));
        let named: Vec<_> = named.collect();
        let retiled = named.iter().map(|&index| {
            let mut layer = layers[index].clone();
            layer.cluster.statements.iter_mut().try_for_each(|each| transpose(each, id, &nchw))?;
            tiler.retile(&layer, program, &Residents::new(), &Pins::default(), Effort::Quick).ok()
        });
        let before: f64 = named.iter().map(|&index| layers[index].score()).sum();
        match retiled.collect::<Option<Vec<_>>>() {
            Some(new) if new.iter().map(Layer::score).sum::<f64>() < WORTHWHILE * before => {
                named.into_iter().zip(new).for_each(|(index, layer)| layers[index] = layer);
            }
            _ => program.arrays[id].shape = nchw,
        }
    }
    tiled
}

fn names(layer: &Layer, array: ArrayId) -> bool {
    layer.arrays().chain(layer.cluster.statements.iter().map(|s| s.dst.array)).any(|id| id == array)
}

/// Rewrites a statement's views of `array`, unless one is not a box of it.
fn transpose(statement: &mut Statement, array: ArrayId, nchw: &[u64]) -> Option<()> {
    let nhwc = row_major(&CHANNELS_LAST.map(|dim| nchw[dim]));
    let mut strides = [0; 4];
    CHANNELS_LAST.iter().zip(nhwc).for_each(|(&dim, stride)| strides[dim] = stride);
    let views = statement.op.reads_mut().into_iter().chain([&mut statement.dst]);
    views.filter(|view| view.array == array).try_for_each(|view: &mut View| {
        let at = view.locate(nchw)?;
        view.offset = at.start.iter().zip(strides).map(|(&start, by)| start as i64 * by).sum();
        view.strides = at.along.iter().map(|along| along.map_or(0, |dim| strides[dim])).collect();
        Some(())
    })
}
