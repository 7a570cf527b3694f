//! Random windows over one to three axes, against the loops of their definitions.

use tensim::DType::F32;
use tensim::{Inputs, Run};

use super::operators::{after, assert_close, whole_numbers};
use super::wire::{Graph, Message, int, ints, word};
use super::{graph, open, refuses, simulate, tensor};

/// A window over a large grid, whose places make a small one.
struct Case {
    large: Vec<u64>,
    small: Vec<u64>,
    kernel: Vec<u64>,
    attributes: Vec<Message>,
    /// Row-major indices of a place, a tap and the element under it, except for taps on padding.
    taps: Vec<[usize; 3]>,
}

impl Case {
    fn random(rng: &mut fastrand::Rng, axes: usize) -> Self {
        let [mut large, mut small, mut kernel] = [const { vec![] }; 3];
        let (mut numbers, mut taps) = (vec![], vec![[0; 3]]);
        for _ in 0..axes {
            let [places, size, stride, dilation] = [4, 4, 4, 3].map(|end| rng.i64(1..end));
            // The middle tap is never on padding.
            let [before, after] = [(); 2].map(|()| rng.i64(0..=(size - 1) / 2 * dilation));
            let len = (places - 1) * stride + (size - 1) * dilation + 1 - before - after;
            let all = (0..places).flat_map(|place| (0..size).map(move |tap| (place, tap)));
            let all =
                all.map(|(place, tap)| [place, tap, place * stride + tap * dilation - before]);
            let inside: Vec<_> = all.filter(|[.., at]| (0..len).contains(at)).collect();
            let lens = [places, size, len];
            let extend = |outer: [usize; 3]| {
                let index =
                    move |own: &[i64; 3], i: usize| outer[i] * lens[i] as usize + own[i] as usize;
                inside.iter().map(move |own| [0, 1, 2].map(|i| index(own, i)))
            };
            taps = taps.into_iter().flat_map(extend).collect();
            small.push(places as u64);
            kernel.push(size as u64);
            large.push(len as u64);
            numbers.push([size, stride, dilation, before, after]);
        }
        let column = |which: usize| Vec::from_iter(numbers.iter().map(|axis| axis[which]));
        let attributes = vec![
            ints("kernel_shape", &column(0)),
            ints("strides", &column(1)),
            ints("dilations", &column(2)),
            ints("pads", &[column(3), column(4)].concat()),
        ];
        Self { large, small, kernel, attributes, taps }
    }

    fn sizes(&self) -> [usize; 3] {
        [&self.small, &self.kernel, &self.large].map(|lens| lens.iter().product::<u64>() as usize)
    }

    /// Runs a node on two images of four channels.
    fn run(&self, graph: Graph, node: &str, more: &[Message], grid: &[u64], x: &[f64]) -> Run {
        let shape = [&[2, 4], grid].concat();
        let graph = graph.input("x", F32, &vec!["-1"; shape.len()].join(" "));
        let model = graph.node(node, &[&self.attributes, more].concat()).model(22);
        let inputs = Inputs::new().tensor("x", tensor(F32, &shape, x));
        simulate(&open(&model, &inputs, &[]).unwrap(), Some(&inputs)).unwrap()
    }
}

fn cases(seed: u64) -> impl Iterator<Item = (Case, fastrand::Rng)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    [1, 2, 3, 3, 3]
        .repeat(3)
        .into_iter()
        .map(move |axes| (Case::random(&mut rng, axes), rng.fork()))
}

#[test]
fn a_convolution_gathers_what_its_transpose_scatters() {
    for (case, mut rng) in cases(1) {
        let [places, size, len] = case.sizes();
        let [large, small, w] =
            [len, places, size].map(|n| whole_numbers(&mut rng, 8 * n as u64, -9..9));
        let (mut gathered, mut scattered) = (vec![0.0; 8 * places], vec![0.0; 8 * len]);
        // A filter of either image takes the two channels of its group.
        for (filter, own) in (0..8).flat_map(|filter| [(filter, 0), (filter, 1)]) {
            for &[place, tap, at] in &case.taps {
                let weight = w[(filter % 4 * 2 + own) * size + tap];
                let (place, at) = (filter * places + place, (filter / 2 * 2 + own) * len + at);
                gathered[place] += weight * large[at];
                scattered[at] += weight * small[place];
            }
        }
        let graph = graph().constant("w", F32, &[&[4, 2], &case.kernel[..]].concat(), &w);
        let groups = [int("group", 2)];
        let run = case.run(graph.clone(), "y = Conv x w", &groups, &case.large, &large);
        assert_eq!(run.outputs["y"].to_f64(), gathered);
        assert_eq!(run.report.macs(), (8 * places * 2 * size) as u64);
        let run = case.run(graph, "y = ConvTranspose x w", &groups, &case.small, &small);
        assert_eq!(run.outputs["y"].to_f64(), scattered);
    }
}

#[test]
fn a_pool_leaves_the_padding_out_and_finds_the_first_maximum() {
    for (case, mut rng) in cases(2) {
        let [places, _, len] = case.sizes();
        let x = whole_numbers(&mut rng, 8 * len as u64, -9..-5);
        let mut windows = vec![vec![]; 8 * places];
        for (channel, [place, _, at]) in (0..8).flat_map(|c| case.taps.iter().map(move |t| (c, t)))
        {
            windows[channel * places + place].push(channel * len + at);
        }
        let first_best =
            |window: &[usize]| *window.iter().rev().max_by_key(|&&at| x[at] as i64).unwrap();
        let check = |node, expected: &dyn Fn(&[usize]) -> f64| {
            let y = case.run(graph(), node, &[], &case.large, &x).outputs["y"].to_f64();
            assert_close(&y, &Vec::from_iter(windows.iter().map(|window| expected(window))));
        };
        check("y = MaxPool x", &|window| x[first_best(window)]);
        check("best y = MaxPool x", &|window| first_best(window) as f64);
        check("y = AveragePool x", &|window| {
            window.iter().map(|&at| x[at]).sum::<f64>() / window.len() as f64
        });
    }
}

#[test]
fn a_transposed_convolution_multiplies_no_inserted_zeros() {
    for (axes, stride) in [(3, 2), (1, 100)] {
        let shape = [vec![1, 1], vec![stride; axes]].concat();
        let size: u64 = shape.iter().product();
        let graph = graph()
            .input("x", F32, &format!("1 1 {}", "3 ".repeat(axes)))
            .constant("w", F32, &shape, &vec![1.0; size as usize])
            .node("y = ConvTranspose x w", &[ints("strides", &vec![stride as i64; axes])]);
        let run = simulate(&open(&graph.model(22), &Inputs::new(), &[]).unwrap(), None).unwrap();
        assert_eq!(run.report.macs(), 3u64.pow(axes as u32) * size);
    }
}

#[test]
fn automatic_padding_gives_the_shape_that_onnx_infers() {
    let (x, stride) = ([1.0, 2.0, 3.0], ints("strides", &[2]));
    let pool = [
        stride.clone(),
        ints("kernel_shape", &[2]),
        word("auto_pad", "VALID"),
        int("ceil_mode", 1),
    ];
    assert_eq!(after(graph(), "y = MaxPool x", &pool, &[1, 1, 3], &x), [2.0, 3.0]);
    let (graph, same) =
        (graph().constant("w", F32, &[1; 3], &[1.0]), word("auto_pad", "SAME_UPPER"));
    let y = after(graph, "y = ConvTranspose x w", &[stride, same], &[1, 1, 3], &x);
    assert_eq!(y, [1.0, 0.0, 2.0, 0.0, 3.0]);
}

#[test]
fn a_mean_does_not_count_what_ceil_mode_adds() {
    let how = |size, dilation| {
        let lists = [("kernel_shape", size), ("dilations", dilation), ("strides", 2)];
        let flags = ["ceil_mode", "count_include_pad"].map(|name| int(name, 1));
        [&lists.map(|(name, number)| ints(name, &[number]))[..], &flags].concat()
    };
    assert_eq!(after(graph(), "y = AveragePool x", &how(3, 1), &[1, 1, 4], &[1.0; 4]), [1.0; 2]);
    let dilated = graph().input("x", F32, "1 1 4").node("y = AveragePool x", &how(2, 2));
    refuses(open(&dilated.model(22), &Inputs::new(), &[]), &["to_y", "runtimes disagree"]);
}
