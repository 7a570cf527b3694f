//! `.tir` programs as CUDA: how they are written, and the bits that they give on the stand-in.

use rayon::prelude::*;
use tensim_compiler::back::cuda::Arch;
use tensim_isa::instr::TABLE;
use tensim_isa::{DType, Round, Tensor, num};
use tensim_sim::simulate;
use tensim_testsuite::cuda::{Device, Subject};

use super::{Tir, inputs, random};

const GEMM: &str = include_str!("../../../../examples/gemm.tir");

impl Tir {
    fn subject(&self, arch: Arch) -> Subject<'_> {
        let (program, cores) = (&self.program, self.program.cores_on(&self.machine));
        Subject { program, sources: &self.sources, arch, cores, inputs: &[], arguments: &[] }
    }

    /// The text of its kernels for sm_90.
    fn kernels(&self) -> String {
        let text = self.subject(Arch::Sm90).text().unwrap();
        text[text.find("using Index").unwrap()..text.rfind("}  // namespace\n").unwrap()].into()
    }

    fn assert_runs(&self, device: &Device, arch: Arch, arguments: &[(&str, i64)]) {
        let expected = self.outputs_at(arguments);
        let arguments =
            &Vec::from_iter(arguments.iter().map(|&(name, value)| (name.into(), value)));
        let subject = Subject { inputs: &inputs(&self.compile()), arguments, ..self.subject(arch) };
        device.check(&subject, &expected).unwrap_or_else(|why| panic!("{why}\n{}", self.program));
    }
}

/// The words of `wanted` that a text has, in its order.
fn outline<'a>(text: &str, wanted: &[&'a str]) -> Vec<&'a str> {
    text.lines().filter_map(|line| wanted.iter().copied().find(|it| line.contains(it))).collect()
}

#[test]
fn a_product_holds_its_sums_and_loads_a_trip_ahead() {
    let sizes = [("m", 256), ("k", 512), ("n", 256), ("tk", 64)]
        .map(|(name, it)| (name.into(), it.to_string()));
    let text = Tir::with(&GEMM.replace("gemm.acc", "gemm.acc.hopper"), &sizes, &[]).kernels();
    let (copy, sync, trip) = ("start_copy<16>", "sync_block", "for (Index p_");
    let words = [
        copy,
        sync,
        trip,
        "sums.load",
        "Aligned<f16, false>",
        "Aligned<f16, true>",
        "sums.add",
        "sums.store",
    ];
    let outline = outline(&text, &words);
    let first = outline.iter().position(|&it| it == "sums.load").unwrap();
    let expected = [
        "sums.load",
        copy,
        copy,
        trip,
        sync,
        copy,
        copy,
        words[4],
        words[5],
        "sums.add",
        "sums.store",
    ];
    assert_eq!(outline[first..][..expected.len()], expected, "{text}");
    assert!(!Tir::new(GEMM).kernels().contains("Fragments"), "a fused product keeps to the lanes");
}

#[test]
fn threads_wait_only_for_the_elements_of_others() {
    let text = Tir::new(
        "input x: f32[8, 8]; output y: f32[8]
         buffer a: f32[8, 8] in nbin; buffer s: f32[8] in nbout
         loadv a, x; addv a, a, 1; expv a, a; reduce.sum s[r] for (r: 8, c: 1), a; negv s, s; storev y, s",
    );
    let sync = "sync_block";
    let outline = outline(&text.kernels(), &[sync, "copy<", "addv(a", "expv", "addv(sum", "negv"]);
    assert_eq!(
        outline,
        ["copy<", sync, "addv(a", "expv", sync, "addv(sum", sync, "negv", sync, "copy<"]
    );
}

#[test]
fn indices_widen_only_where_they_must() {
    let copy = |len: u64| {
        let text = format!(
            "input x: i8[{len}]; output y: i8[1]; buffer a: i8[1] in nbin\nloadv a, x[{len} - 1:]; storev y, a"
        );
        Tir::with(&text, &[], &["dram.device=ideal", "dram.size=8GiB"]).kernels()
    };
    assert!(copy(1 << 20).starts_with("using Index = int;"));
    assert!(copy(1 << 32).starts_with("using Index = long long;"));
}

#[test]
#[ignore = "needs g++"]
fn the_examples_give_the_simulators_bits() {
    let device = &Device::stand_in();
    let conv = include_str!("../../../../examples/conv.tir");
    let append = include_str!("../../../../examples/append.tir");
    let softmax = include_str!("../../../../examples/softmax_cores.tir");
    let small = [("m", 70), ("k", 150), ("n", 40), ("tk", 32), ("tn", 32)]
        .map(|(name, it)| (name.into(), it.to_string()));
    // The last is not the GPU's own, so its lanes make the blocks.
    for (arch, arithmetic) in
        [(Arch::Sm80, "ampere"), (Arch::Sm90, "hopper"), (Arch::Sm90, "volta")]
    {
        let text = GEMM.replace("gemm.acc", &format!("gemm.acc.{arithmetic}"));
        Tir::with(&text, &small, &[]).assert_runs(device, arch, &[]);
    }
    Tir::new(conv).assert_runs(device, Arch::Sm80, &[]);
    Tir::new(append).assert_runs(device, Arch::Sm90, &[("past", 77)]);
    Tir::with(softmax, &[("t".into(), "300".into())], &["cores=5"]).assert_runs(
        device,
        Arch::Sm90,
        &[],
    );
}

#[test]
#[ignore = "needs g++"]
fn what_passes_between_kernels_or_overlaps_itself_is_kept() {
    let device = &Device::stand_in();
    let text = "input x: i32[4, 600]; output y: i32[4, 600]; output z: i32[4, 600]
        buffer a: i32[600] in nbin; buffer b: i32[600] in nbin; buffer big: i32[60000] in nbout
        view halves: i16[1200] of a
        ref now, next, near, far = x, y, a, b
        fill b, core.id
        for t in 0..3 {
          parallel for i in 0..4 {
            loadv near, now[(i + 1) % 4, :]
            addv a[1:], a[1:], a[:599]
            movev halves[599 +: 600 by -1], halves[:600]
            fill big, (t * 7046029254386353131 + i) % 1000
            addv near, near, big[:600]; addv near, near, far
            storev next[i, :], near
          }
          barrier
          now, next, near, far = next, z, far, near
          if t == 1 { next = x }
        }";
    Tir::with(text, &[], &["cores=3"]).assert_runs(device, Arch::Sm89, &[]);
}

#[test]
#[ignore = "needs g++"]
fn random_loops_references_and_barriers_give_the_simulators_bits() {
    let device = &Device::stand_in();
    (0..12).into_par_iter().for_each(|seed| {
        Tir::new(&random::serial(seed)).assert_runs(device, Arch::Sm90, &[]);
        let (text, cores) = random::parallel(seed);
        Tir::with(&text, &[], &[&format!("cores={cores}")]).assert_runs(device, Arch::Sm90, &[]);
    });
}

/// Every element-wise instruction that takes a type, and every conversion from it.
#[test]
#[ignore = "needs g++"]
fn every_function_of_every_type_gives_the_simulators_bits() {
    let device = &Device::stand_in();
    DType::ALL.into_par_iter().for_each(|dtype| {
        let head = format!(
            "param n = 1024; input x: {dtype}[2, n]; buffer v: {dtype}[2, n] in nbin; loadv v, x\n"
        );
        let part = |at: usize, (to, line): &(DType, String)| {
            format!(
                "output y{at}: {to}[n]; buffer r{at}: {to}[n] in nbout\n{}; storev y{at}, r{at}\n",
                line.replace('@', &format!("r{at}"))
            )
        };
        let is_valid = |line: &(DType, String)| {
            let tir = Tir::read(&(head.clone() + &part(0, line)), &[], Default::default());
            tir.is_ok_and(|it| it.subject(Arch::Sm90).text().is_ok())
        };
        let lines: Vec<_> = lines(dtype).into_iter().filter(is_valid).collect();
        assert!(lines.len() > 100, "{dtype} has only {} instructions", lines.len());
        let tir = Tir::new(
            &lines.iter().enumerate().fold(head.clone(), |text, (at, line)| text + &part(at, line)),
        );
        let inputs = &[("x".to_owned(), awkward(dtype, 2048))];
        let expected = simulate(&tir.compile(), &tir.machine, Some(inputs), Default::default())
            .unwrap()
            .outputs;
        if let Err(why) = device.check(&Subject { inputs, ..tir.subject(Arch::Sm90) }, &expected) {
            let at = why.split('`').nth(1).and_then(|name| name[1..].parse::<usize>().ok());
            panic!("from {dtype}, {:?}: {why}", at.map(|at| &lines[at]));
        }
    });
}

/// Statements that write `@` of a type from the rows of `v`, valid or not.
fn lines(from: DType) -> Vec<(DType, String)> {
    let (a, b) = ("v[0, :]", "v[1, :]");
    let mut lines = vec![];
    for row in TABLE.iter().filter(|row| row.mnemonic.ends_with('v')) {
        for operands in [a.into(), format!("{a}, {b}"), format!("{a}, {b}, v[0, n - 1 +: n by -1]")]
        {
            lines.extend(
                [from, DType::Bool].map(|to| (to, format!("{} @, {operands}", row.mnemonic))),
            );
        }
    }
    for to in DType::ALL {
        // Each type has every mode, and together they have each pair.
        let rounds = (0..3)
            .map(|nth| Round::ALL[(from as usize + to as usize + 2 * nth) % Round::ALL.len()]);
        lines.extend(
            rounds
                .zip(["", ".sat", ""])
                .map(|(round, sat)| (to, format!("convert.{round}{sat} @, {a}"))),
        );
        let others = [
            "convert @, A",
            "convert @, A, scale = 0.3, bias = -2.5",
            "bitcastv @, A",
            "quantize @, A, B, 1",
        ];
        let others =
            others.into_iter().chain(["dequantize @, A, 0.3, B", "scan.sum @, A", "scan.max @, A"]);
        lines.extend(others.map(|line| (to, line.replace('A', a).replace('B', b))));
    }
    lines.extend(
        ["argmax", "argmin"].map(|it| (DType::I8, format!("reduce.{it} @[c] for (r: 1, c: n), v"))),
    );
    lines
}

/// Any bits, small numbers, halves and the ends of the type.
fn awkward(dtype: DType, count: u64) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(dtype as u64);
    let ends =
        [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::MAX, f64::MIN];
    let bits = (0..count).map(|_| {
        let value = match rng.u8(..4) {
            0 => return num::canonical(rng.u64(..) >> (64 - dtype.bits()), dtype),
            1 => rng.choice(ends).unwrap(),
            2 => f64::from(rng.i8(-40..40)) / 2.0,
            _ => (rng.f64() - 0.5) * 12.0,
        };
        num::convert(value.to_bits(), DType::F64, dtype, Round::Even, false)
    });
    Tensor::from_bits(dtype, vec![2, count / 2], bits).unwrap()
}
