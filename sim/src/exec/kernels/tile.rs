//! The innermost loop of every product: a tile of sums, held in registers while k ascends.

use bytemuck::Pod;
use pulp::{Arch, Simd, WithSimd};

use super::lane::Lane;

/// A [`Slide`] takes this many vectors at a time, so that their steps overlap.
pub const SLIDE: usize = 4;
/// The most lanes in a tile, on any host.
pub const LARGEST: usize = 8 * 3 * 16;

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
}

/// Rounds `f64` lanes to `f32`. A product of two `f32` is exact in them, so it rounds only once.
#[inline(always)]
fn to_singles<V: Pod>(mut vector: V) -> V {
    for lane in bytemuck::cast_slice_mut::<V, f64>(std::slice::from_mut(&mut vector)) {
        *lane = f64::from(*lane as f32);
    }
    vector
}

/// The size of a whole tile, which fills the host's registers.
#[derive(Clone, Copy)]
pub struct Shape {
    pub rows: usize,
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
                // 4 × 3 would take all 16 registers, and compilers then spill a sum.
                let (rows, vectors) = if S::REGISTER_COUNT >= 32 { (8, 3) } else { (6, 2) };
                Shape { rows, columns: vectors * vector, vector }
            }
        }
        arch.dispatch(Probe(size_of::<L>()))
    }
}

/// `sums += a · b`, for at most one [`Shape`] of sums.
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
        match self.rows {
            8 if S::REGISTER_COUNT >= 32 => return self.rows_from::<S, 8, WIDTH>(simd, 0),
            6 if S::REGISTER_COUNT < 32 => return self.rows_from::<S, 6, WIDTH>(simd, 0),
            _ => {}
        }
        if self.rows & 4 != 0 {
            self.rows_from::<S, 4, WIDTH>(simd, 0);
        }
        if self.rows & 2 != 0 {
            self.rows_from::<S, 2, WIDTH>(simd, self.rows & 4);
        }
        if self.rows & 1 != 0 {
            self.rows_from::<S, 1, WIDTH>(simd, self.rows - 1);
        }
    }

    #[inline(always)]
    fn rows_from<S: Simd, const ROWS: usize, const WIDTH: usize>(&mut self, simd: S, first: usize) {
        let (depth, (rows, pitch)) = (self.depth, self.a);
        let b: &[[M::Vector<S>; WIDTH]] = bytemuck::cast_slice(self.b);
        let (mut a, b) = ([&rows[..depth]; ROWS], &b[..depth]);
        let mut sums = [[M::splat(simd, M::Lane::from_i32(0)); WIDTH]; ROWS];
        for row in 0..ROWS {
            a[row] = &rows[(first + row) * pitch..][..depth];
            if self.acc {
                sums[row] = read(&self.sums[(first + row) * self.pitch..]);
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
            self.sums[(first + row) * self.pitch..][..size_of_val(&sums)]
                .copy_from_slice(bytemuck::cast_slice(&sums));
        }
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
