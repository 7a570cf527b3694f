//! Between `f32` and the narrower floats that have a sign, without branches, so that loops vectorise.
//! The bits are those of [`convert`](super::convert).

use super::Format;

impl Format {
    /// The value of an element.
    #[inline(always)]
    pub fn widen(self, bits: u32) -> f32 {
        self.dense().widen_dense(bits >> self.spare_bits)
    }

    /// The nearest element, ties to even.
    #[inline(always)]
    pub fn narrow(self, x: f32) -> u32 {
        self.dense().narrow_dense(x) << self.spare_bits
    }

    #[inline(always)]
    fn widen_dense(self, bits: u32) -> f32 {
        let ((rebias, shift), sign) = (alignment(self), self.sign() as u32);
        let (magnitude, largest) = (bits & (sign - 1), self.largest() as u32);
        let normal = f32::from_bits((magnitude << shift) + rebias);
        let subnormal = magnitude as i32 as f32 * two_to(self.least_exponent());
        let special =
            if self.has_infinity() && magnitude == largest + 1 { f32::INFINITY } else { f32::NAN };
        // A format with the exponents of `f32` has its subnormals too.
        let is_subnormal = rebias != 0 && magnitude >> self.fraction_bits == 0;
        let finite = if is_subnormal { subnormal } else { normal };
        let value = if magnitude > largest { special } else { finite };
        f32::from_bits(value.to_bits() | (bits & sign) << sign.leading_zeros())
    }

    #[inline(always)]
    fn narrow_dense(self, x: f32) -> u32 {
        let ((rebias, shift), bits) = (alignment(self), x.abs().to_bits());
        // The sum's last place is the smallest subnormal, so the host's addition does the rounding.
        let grid = two_to(self.least_exponent() + 23);
        let subnormal = (x.abs() + grid).to_bits().wrapping_sub(grid.to_bits());
        let half = (1 << (shift - 1)) - 1 + (bits >> shift & 1);
        let normal = bits.wrapping_sub(rebias).wrapping_add(half) >> shift;
        let magnitude = if bits < rebias + (1 << 23) { subnormal } else { normal };
        let (beyond, sign) = (self.largest() as u32 + 1, self.sign() as u32);
        let is_nan = x.is_nan() | (self.has_nan() & !self.has_infinity() & (magnitude >= beyond));
        let most = beyond - u32::from(!self.has_nan());
        let signed = magnitude.min(most) | (x.to_bits() >> sign.leading_zeros() & sign);
        if is_nan { self.nan() as u32 } else { signed }
    }
}

/// What moves a narrow float's exponent to that of an `f32`, and its fraction to the top of one's.
#[inline(always)]
fn alignment(format: Format) -> (u32, u32) {
    (((127 - format.bias()) as u32) << 23, 23 - format.fraction_bits)
}

#[inline(always)]
fn two_to(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}
