//! The innermost loop of every product: a tile of sums, held in registers while k ascends.

use bytemuck::Pod;
use pulp::{Arch, Simd, WithSimd};

use super::ahead::Ahead;
use super::lane::Lane;
use crate::exec::host;

/// A [`Slide`] takes this many vectors at a time, so that their steps overlap.
pub const SLIDE: usize = 4;
/// A tile fetches a line [ahead](Ahead) for so many steps of k, which is about what memory can deliver.
const STEPS_PER_LINE: usize = 8;

/// One step of a dot product, on a vector of sums.
pub trait Mac {
    type Lane: Lane;
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(simd: S, x: Self::Lane) -> Self::Vector<S>;
    fn step<S: Simd>(
        simd: S,
        sum: Self::Vector<S>,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
    ) -> Self::Vector<S>;
}

macro_rules! macs {
    ($($Mac:ident: $Lane:ty, $Vector:ident, $splat:ident, |$simd:ident, $sum:ident, $a:ident, $b:ident| $step:expr;)*) => {$(
        pub struct $Mac;

        impl Mac for $Mac {
            type Lane = $Lane;
            type Vector<S: Simd> = S::$Vector;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, x: $Lane) -> S::$Vector {
                simd.$splat(x)
            }

            #[inline(always)]
            fn step<S: Simd>($simd: S, $sum: S::$Vector, $a: S::$Vector, $b: S::$Vector) -> S::$Vector {
                $step
            }
        }
    )*};
}

macs! {
    Fused32: f32, f32s, splat_f32s, |simd, sum, a, b| simd.mul_add_f32s(a, b, sum);
    Fused64: f64, f64s, splat_f64s, |simd, sum, a, b| simd.mul_add_f64s(a, b, sum);
    Unfused32: f32, f32s, splat_f32s, |simd, sum, a, b| simd.add_f32s(sum, simd.mul_f32s(a, b));
    Unfused64: f64, f64s, splat_f64s, |simd, sum, a, b| simd.add_f64s(sum, simd.mul_f64s(a, b));
    Mixed64: f64, f64s, splat_f64s, |simd, sum, a, b| simd.add_f64s(sum, to_singles(simd.mul_f64s(a, b)));
    Wrapping32: i32, i32s, splat_i32s, |simd, sum, a, b| simd.add_i32s(sum, simd.mul_i32s(a, b));
    Paired16: i32, i32s, splat_i32s, |simd, sum, a, b| simd.add_i32s(sum, dot_of_halves(simd, a, b));
}

/// In each lane, the product of the low halves plus that of the high halves.
#[inline(always)]
fn dot_of_halves<S: Simd>(simd: S, mut a: S::i32s, b: S::i32s) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    {
        use bytemuck::cast;
        let simd: &dyn std::any::Any = &simd;
        if let Some(simd) = simd.downcast_ref::<pulp::x86::V4>() {
            return cast(simd.avx512bw._mm512_madd_epi16(cast(a), cast(b)));
        } else if let Some(simd) = simd.downcast_ref::<pulp::x86::V3>() {
            return cast(simd.avx2._mm256_madd_epi16(cast(a), cast(b)));
        }
    }
    let others: &[i32] = bytemuck::cast_slice(std::slice::from_ref(&b));
    for (a, b) in
        bytemuck::cast_slice_mut::<_, i32>(std::slice::from_mut(&mut a)).iter_mut().zip(others)
    {
        *a = ((*a << 16 >> 16) * (b << 16 >> 16)).wrapping_add((*a >> 16) * (b >> 16));
    }
    a
}

/// Rounds `f64` lanes to `f32`. A product of two `f32` is exact in them, so it rounds only once.
#[inline(always)]
fn to_singles<V: Pod>(mut vector: V) -> V {
    for lane in bytemuck::cast_slice_mut::<V, f64>(std::slice::from_mut(&mut vector)) {
        *lane = f64::from(*lane as f32);
    }
    vector
}

/// The width of a whole tile, which fills the host's registers.
#[derive(Clone, Copy)]
pub struct Shape {
    pub columns: usize,
    /// The lanes in a vector. A narrower tile is still a whole number of vectors.
    pub vector: usize,
}

impl Shape {
    pub fn of<L: Lane>(arch: Arch) -> Self {
        struct Probe(usize);
        impl WithSimd for Probe {
            type Output = Shape;

            fn with_simd<S: Simd>(self, _: S) -> Shape {
                let vector = (size_of::<S::f32s>() / self.0).max(1);
                // Tiles are 8 × 3 or 6 × 2. With 16 registers, compilers would spill a sum of 4 × 3.
                let vectors = if S::REGISTER_COUNT >= 32 { 3 } else { 2 };
                Shape { columns: vectors * vector, vector }
            }
        }
        arch.dispatch(Probe(size_of::<L>()))
    }
}

/// `sums += a · b`, for any rows of sums that are at most one [`Shape`] wide.
pub struct Tile<'a, M: Mac> {
    pub rows: usize,
    pub vectors: usize,
    pub depth: usize,
    /// Rows of `depth` lanes, and the distance between them.
    pub a: (&'a [M::Lane], usize),
    /// `depth` rows of `vectors` vectors.
    pub b: &'a [M::Lane],
    /// Rows of whole vectors, `pitch` bytes apart, whose NaNs are left canonical.
    pub sums: &'a mut [u8],
    pub pitch: usize,
    /// Otherwise the sums start from +0.
    pub acc: bool,
    pub ahead: &'a mut Ahead,
}

impl<M: Mac> WithSimd for Tile<'_, M> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match self.vectors {
            1 => self.of_width::<S, 1>(simd),
            3 if S::REGISTER_COUNT >= 32 => self.of_width::<S, 3>(simd),
            _ => self.of_width::<S, 2>(simd),
        }
    }
}

impl<M: Mac> Tile<'_, M> {
    #[inline(always)]
    fn of_width<S: Simd, const WIDTH: usize>(mut self, simd: S) {
        let (whole, mut first) = (if S::REGISTER_COUNT >= 32 { 8 } else { 6 }, 0);
        while first < self.rows {
            self.ahead.fetch(self.depth * WIDTH / 2 / STEPS_PER_LINE);
            // Fewer than four rows take as long as four, since each step waits for the one before.
            first += match self.rows - first {
                ..=4 => self.rows_from::<S, 4, WIDTH>(simd, first),
                5 | 7 | 8 if whole == 6 => self.rows_from::<S, 4, WIDTH>(simd, first),
                _ if whole == 8 => self.rows_from::<S, 8, WIDTH>(simd, first),
                _ => self.rows_from::<S, 6, WIDTH>(simd, first),
            };
        }
    }

    /// Returns `ROWS`. Past the last row, it works out that one again.
    #[inline(always)]
    fn rows_from<S: Simd, const ROWS: usize, const WIDTH: usize>(
        &mut self,
        simd: S,
        first: usize,
    ) -> usize {
        let (depth, (rows, pitch)) = (self.depth, self.a);
        let place =
            |row: usize| if ROWS == 6 { first + row } else { (first + row).min(self.rows - 1) };
        let b: &[[M::Vector<S>; WIDTH]] = bytemuck::cast_slice(self.b);
        let (mut a, mut at, b) = ([&rows[..depth]; ROWS], [0; ROWS], &b[..depth]);
        let mut sums = [[M::splat(simd, M::Lane::from_i32(0)); WIDTH]; ROWS];
        for row in 0..ROWS {
            (a[row], at[row]) = (&rows[place(row) * pitch..][..depth], place(row) * self.pitch);
            // The next tile's sums, which seldom fit in the nearest cache.
            host::prefetch_at::<true>(self.sums.as_ptr().addr() + at[row] + ROWS * self.pitch);
        }
        if self.acc {
            for row in 0..ROWS {
                sums[row] = read(&self.sums[at[row]..]);
            }
        }
        for k in 0..depth {
            let b = b[k];
            for row in 0..ROWS {
                let a = M::splat(simd, a[row][k]);
                for column in 0..WIDTH {
                    sums[row][column] = M::step(simd, sums[row][column], a, b[column]);
                }
            }
        }
        for (row, mut sums) in sums.into_iter().enumerate() {
            for lane in bytemuck::cast_slice_mut::<_, M::Lane>(&mut sums) {
                *lane = lane.canonical();
            }
            self.sums[at[row]..][..size_of_val(&sums)].copy_from_slice(bytemuck::cast_slice(&sums));
        }
        ROWS
    }
}

/// `sums[i] += weights[k] * lanes[starts[k] + i]` for each k: one filter, over a whole plane.
pub struct Slide<'a, M: Mac> {
    pub weights: &'a [M::Lane],
    pub starts: &'a [usize],
    pub lanes: &'a [M::Lane],
    /// A whole number of [`SLIDE`] vectors.
    pub sums: &'a mut [M::Lane],
}

impl<M: Mac> WithSimd for Slide<'_, M> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let width = SLIDE * size_of::<M::Vector<S>>() / size_of::<M::Lane>();
        for (index, lanes) in self.sums.chunks_exact_mut(width).enumerate() {
            let mut sums: [M::Vector<S>; SLIDE] = read(bytemuck::cast_slice(lanes));
            for (&weight, &start) in self.weights.iter().zip(self.starts) {
                let x: [M::Vector<S>; SLIDE] =
                    read(bytemuck::cast_slice(&self.lanes[start + index * width..]));
                for column in 0..SLIDE {
                    sums[column] = M::step(simd, sums[column], M::splat(simd, weight), x[column]);
                }
            }
            lanes.copy_from_slice(bytemuck::cast_slice(&sums));
        }
    }
}

#[inline(always)]
fn read<T: Pod>(bytes: &[u8]) -> T {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()])
}
