//! The scalar definitions, against a table of exact results and against a search among neighbours.

use tensim_isa::DType::{
    self, BF16, Bool, E2M1, E2M3, E3M2, E4M3, E5M2, E8M0, F16, F32, F64, I8, I16, I32, I64, TF32,
    U8,
};
use tensim_isa::num::{self, Dot};
use tensim_isa::{Arithmetic, BinaryOp, Number, ReduceOp, Round, UnaryOp};

#[test]
fn every_row_of_the_conversion_table() {
    let rows: Vec<_> = include_str!("../../data/convert.csv").lines().skip(1).collect();
    assert_eq!(rows.len(), 5990);
    for row in rows {
        let cells: Vec<_> = row.split(',').collect();
        let [from, to] = [0, 1].map(|cell| DType::parse(cells[cell]).unwrap());
        let [input, output] = [4, 5].map(|cell| u64::from_str_radix(cells[cell], 16).unwrap());
        let round = Round::from_name(cells[2]).unwrap();
        assert_eq!(num::convert(input, from, to, round, cells[3] == "true"), output, "{row}");
    }
}

/// A narrow float by its textbook formula, as if its top exponent held numbers too.
struct Grid {
    /// The magnitudes in order of their bits, up to the first that is too large.
    values: Vec<f64>,
    sign: u64,
    infinity: Option<u64>,
    /// Without one, overflow saturates and a NaN becomes -0.
    nan: Option<u64>,
}

impl Grid {
    fn of(dtype: DType) -> Option<Self> {
        let (fraction, bias, beyond, nan) = match dtype {
            F16 => (10, 15, 0x7c00, Some(0x7e00)),
            BF16 => (7, 127, 0x7f80, Some(0x7fc0)),
            E4M3 => (3, 7, 0x7f, Some(0x7f)),
            E5M2 => (2, 15, 0x7c, Some(0x7e)),
            E2M1 => (1, 1, 0x8, None),
            E2M3 => (3, 1, 0x20, None),
            E3M2 => (2, 3, 0x20, None),
            _ => return None,
        };
        let value = |bits: i32| {
            let (exponent, part) =
                (bits >> fraction, f64::from(bits % (1 << fraction)) / f64::from(1 << fraction));
            (part + f64::from(exponent.min(1))) * 2f64.powi(exponent.max(1) - bias)
        };
        let infinity = matches!(dtype, F16 | BF16 | E5M2).then_some(beyond as u64);
        Some(Self {
            values: (0..=beyond).map(value).collect(),
            sign: 1 << (dtype.bits() - 1),
            infinity,
            nan,
        })
    }

    fn value(&self, bits: u64) -> f64 {
        let magnitude = match bits & !self.sign {
            bits if Some(bits) == self.infinity => f64::INFINITY,
            bits if bits as usize >= self.values.len() - 1 => f64::NAN,
            bits => self.values[bits as usize],
        };
        if bits & self.sign == 0 { magnitude } else { -magnitude }
    }

    fn bits(&self, x: f64, round: Round, saturate: bool) -> u64 {
        if x.is_nan() {
            return self.nan.unwrap_or(self.sign);
        }
        let (largest, sign) =
            (self.values.len() - 2, if x.is_sign_negative() { self.sign } else { 0 });
        let low = (self.values.partition_point(|&value| value <= x.abs()) - 1).min(largest);
        let goes_up = goes_up(x, [self.values[low], self.values[low + 1]], low % 2 == 1, round);
        // Rounding to odd truncates first, so it never overflows.
        let overflows = x.is_infinite() || (goes_up && low == largest && round != Round::Odd);
        let nearest = sign | (low + usize::from(goes_up)).min(largest) as u64;
        let beyond = self.infinity.map(|infinity| sign | infinity).or(self.nan);
        beyond.filter(|_| overflows && !saturate).unwrap_or(nearest)
    }
}

/// Whether the magnitude of `x` goes to the higher of its neighbours.
fn goes_up(x: f64, [low, high]: [f64; 2], low_is_odd: bool, round: Round) -> bool {
    let middle = (low + high) / 2.0;
    x.abs() > low
        && match round {
            Round::Zero => false,
            Round::Away => true,
            Round::Down => x < 0.0,
            Round::Up => x > 0.0,
            Round::Even => x.abs() > middle || (x.abs() == middle && low_is_odd),
            Round::Odd => !low_is_odd,
        }
}

#[test]
fn tf32_is_an_f32_with_the_fraction_of_an_f16() {
    let mut rng = fastrand::Rng::with_seed(1);
    let edges = [0x7f7f_efff, 0x7f7f_f000, 0x3f80_1000, 0x3f80_3000, 0x1000, 0x1001, 0x8000_0000];
    for single in (0..100_000).map(|_| rng.u32(..)).chain(edges) {
        let [ours, cut] =
            [Round::Even, Round::Zero].map(|it| num::convert(single.into(), F32, TF32, it, false));
        if f32::from_bits(single).is_nan() {
            assert_eq!([ours, cut], [0x7fc0_0000; 2]);
            continue;
        }
        let nearest = (single + 0xfff + (single >> 13 & 1)) & !0x1fff;
        assert_eq!([ours, cut], [nearest, single & !0x1fff].map(u64::from), "{single:x}");
        assert_eq!(num::widen(single.into(), TF32, F32), cut, "the last 13 bits count for nothing");
    }
}

#[test]
fn e8m0_has_only_powers_of_two() {
    let power = |code: u64| 2f64.powi(code as i32 - 127);
    let code = |x: f64, round, saturate| num::convert(x.to_bits(), F64, E8M0, round, saturate);
    for low in 0..254 {
        assert_eq!(num::to_f64(low, E8M0), power(low));
        let codes = |round| [1.0, 1.49, 1.5].map(|it| code(it * power(low), round, false) - low);
        assert_eq!(codes(Round::Zero), [0, 0, 0]);
        assert_eq!(codes(Round::Up), [0, 1, 1]);
        assert_eq!(codes(Round::Even), [0, 0, 1]);
    }
    let outside = [0.0, -1.0, power(255), f64::INFINITY, f64::NAN];
    assert_eq!(outside.map(|x| code(x, Round::Even, false)), [255; 5]);
    assert_eq!(outside.map(|x| code(x, Round::Even, true)), [0, 0, 254, 254, 255]);
}

#[test]
fn every_source_of_up_to_16_bits() {
    let types = DType::ALL.into_iter().filter(|dtype| ![E8M0, TF32].contains(dtype));
    let targets = Vec::from_iter(types.map(|to| (to, Grid::of(to))));
    for (from, source) in targets.iter().filter(|(from, _)| from.bits() <= 16 && *from != Bool) {
        for bits in 0..1 << from.bits() {
            let x =
                source.as_ref().map_or(num::to_i64(bits, *from) as f64, |grid| grid.value(bits));
            for (to, grid) in &targets {
                for round in Round::ALL {
                    let expect = |saturate, expected: u64| {
                        let got = num::convert(bits, *from, *to, round, saturate);
                        assert_eq!(got, expected, "{from} {bits:#x} to {to}, {round}, {saturate}");
                    };
                    match (grid, to.range()) {
                        (Some(grid), _) => [false, true]
                            .into_iter()
                            .for_each(|sat| expect(sat, grid.bits(x, round, sat))),
                        _ if *to == Bool => expect(false, (x != 0.0).into()),
                        (_, Some(range)) => {
                            let low = x.abs().floor();
                            let up = goes_up(x, [low, low + 1.0], low as u64 % 2 == 1, round);
                            let whole = (low + f64::from(u8::from(up))).copysign(x) as i64;
                            expect(
                                false,
                                num::wrap(whole.clamp(*range.start(), *range.end()), *to),
                            );
                        }
                        _ if *to == F32 => {
                            expect(false, num::canonical((x as f32).to_bits().into(), F32))
                        }
                        _ => expect(false, num::canonical(x.to_bits(), F64)),
                    }
                }
            }
        }
    }
}

fn bits(value: f64, dtype: DType) -> u64 {
    Number::Float(value).to_bits(dtype).unwrap()
}

#[test]
fn a_narrow_accumulator_rounds_once() {
    // 3 * 87 = 261 lies halfway between two bf16 values, and the tiny sum breaks the tie upward.
    let step = |arithmetic| {
        Dot { a: BF16, b: BF16, acc: BF16, arithmetic }.step(
            bits(1e-30, BF16),
            bits(3.0, BF16),
            bits(87.0, BF16),
        )
    };
    assert_eq!(
        [Arithmetic::Fused, Arithmetic::Unfused].map(step),
        [bits(262.0, BF16), bits(260.0, BF16)]
    );
}

#[test]
fn max_and_min_keep_nan_and_order_the_zeros() {
    for dtype in [F64, F32, F16, E4M3] {
        let [plus, minus, nan] = [0.0, -0.0, f64::NAN].map(|value| bits(value, dtype));
        for (a, b, max, min) in [(plus, minus, plus, minus), (nan | minus, plus, nan, nan)] {
            for (a, b) in [(a, b), (b, a)] {
                assert_eq!(
                    [BinaryOp::Max, BinaryOp::Min].map(|op| op.apply(dtype, a, b)),
                    [max, min]
                );
            }
        }
        assert_eq!(UnaryOp::Neg.apply(dtype, nan), nan);
    }
    assert_eq!([E4M3, I8, Bool].map(|dtype| ReduceOp::Max.identity(dtype)), [0xfe, 0x80, 0]);
}

#[test]
fn integers_wrap_and_never_trap() {
    use BinaryOp::{Div, Pow, Rem, Shl, Shr};
    let cases = [
        (Div, -128, -1, -128),
        (Div, 7, 0, 0),
        (Rem, -7, 2, -1),
        (Pow, 3, 5, -13),
        (Pow, 2, -1, 0),
        (Pow, -1, -3, -1),
        (Shl, 1, 8, 0),
        (Shr, -5, -1, -1),
    ];
    for (op, a, b, expected) in cases {
        assert_eq!(
            num::to_i64(op.apply(I8, num::wrap(a, I8), num::wrap(b, I8)), I8),
            expected,
            "{op}"
        );
    }
}

#[test]
fn onnx_quantisation_rounds_before_it_adds_the_zero_point() {
    let quantize = |x| num::quantize(bits(x, F32), F32, U8, bits(2.0, F32), 127);
    assert_eq!([1.0, 3.0, 1e9, -1e9, f64::NAN].map(quantize), [127, 129, 255, 0, 127]);
    assert_eq!(num::dequantize(0, U8, F16, bits(0.5, F16), 255), bits(-127.5, F16));
    assert_eq!(num::convert_affine(bits(7.0, F32), F32, I16, Round::Down, false, 2.0, 2.0), 2);
}

#[test]
fn an_integer_type_takes_only_the_literals_that_it_has() {
    assert_eq!(Number::Float(-3.0).to_bits(I32), Some(0xffff_fffd));
    for (literal, dtype) in [
        (Number::Int(256), U8),
        (Number::Float(0.5), I32),
        (Number::Float(2f64.powi(63)), I64),
        (Number::Float(f64::NAN), I8),
    ] {
        assert_eq!(literal.to_bits(dtype), None);
    }
}
