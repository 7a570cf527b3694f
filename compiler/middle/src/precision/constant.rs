//! Conversions of constants, which are made at compile time.

use bytes::Bytes;
use tensim_isa::num::Format;
use tensim_isa::{DType, Tensor};

use super::Precision;

/// The elements of each term, for `data` of the type `from`.
pub fn split(data: &Bytes, from: DType, precision: Precision) -> Vec<Bytes> {
    let low = precision.dtype();
    let (size, elements) = (low.bytes_for(1) as usize, data.len() / from.bytes_for(1) as usize);
    let mut terms: Vec<_> = (0..precision.terms()).map(|_| vec![0; elements * size]).collect();
    match (from, size) {
        (DType::F32, 1) => split_singles::<1>(data, precision, &mut terms),
        (DType::F32, 2) => split_singles::<2>(data, precision, &mut terms),
        (DType::F32, 4) if low.is_narrow_float() => split_singles::<4>(data, precision, &mut terms),
        _ => {
            let tensor = Tensor::new(from, vec![elements as u64], data.clone());
            for (index, bits) in tensor.expect("a constant is full").bits().enumerate() {
                for (term, bits) in terms.iter_mut().zip(precision.split(bits, from)) {
                    term[index * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
                }
            }
        }
    }
    terms.into_iter().map(Bytes::from).collect()
}

/// [`Precision::split`] on SIMD, for a network's weights.
fn split_singles<const SIZE: usize>(data: &[u8], precision: Precision, terms: &mut [Vec<u8>]) {
    const BLOCK: usize = 2048;
    let format = Format::of(precision.dtype()).expect("terms are floats");
    let scale = precision.scale().unwrap_or(1.0) as f32;
    let mut rests = [0.0; BLOCK];
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            for (block, singles) in data.as_chunks().0.chunks(BLOCK).enumerate() {
                let rests = &mut rests[..singles.len()];
                for (rest, single) in rests.iter_mut().zip(singles) {
                    *rest = f32::from_le_bytes(*single);
                }
                for term in terms.iter_mut() {
                    let elements = &mut term.as_chunks_mut::<SIZE>().0[block * BLOCK..];
                    for (element, rest) in elements.iter_mut().zip(rests.iter_mut()) {
                        let bits = format.narrow(*rest);
                        element.copy_from_slice(&bits.to_le_bytes()[..SIZE]);
                        *rest = (*rest - format.widen(bits)) * scale;
                    }
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_split_gives_the_bits_of_the_definition() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [0.0, -0.0, 448.0, 465.0, 65520.0, 1e-40, f32::MAX, f32::INFINITY, f32::NAN];
        let random = (0..5000).map(|_| rng.u32(..));
        let bits: Vec<_> = random.chain(edges.map(f32::to_bits)).map(u64::from).collect();
        let shape = vec![bits.len() as u64];
        let singles = Tensor::from_bits(DType::F32, shape.clone(), bits.clone()).unwrap();
        for &precision in
            Precision::ALL.iter().filter(|it| it.lowers(DType::F32) && !it.is_scaled())
        {
            let terms = split(singles.data(), DType::F32, precision);
            for (index, term) in terms.into_iter().enumerate() {
                let defined = bits.iter().flat_map(|&x| precision.split(x, DType::F32).nth(index));
                let term = Tensor::new(precision.dtype(), shape.clone(), term).unwrap();
                assert!(term.bits().eq(defined), "term {index} of {precision}");
            }
        }
    }
}
