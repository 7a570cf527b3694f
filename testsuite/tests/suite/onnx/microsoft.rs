//! onnxruntime's own operators, on values that can be worked out by hand. `python/tests` compares
//! them with onnxruntime on random ones.

use tensim::DType::{E4M3, F32, I8, I32, I64};
use tensim::{Inputs, Result, Run};

use super::operators::{after, assert_close};
use super::wire::{Graph, Message, float, int, word};
use super::{graph, open, refuses, simulate, tensor};

/// One step of two sequences with one head of one element. All scores are equal, and the values
/// count up from 1 through the cache and on through the new positions.
struct Step {
    new: u64,
    held: u64,
    lens: [i64; 2],
    total: i64,
}

impl Step {
    fn run(&self, is_known: bool, more: &str, attributes: &[Message]) -> Result<Run> {
        let Self { new, held, lens, total } = *self;
        let count =
            |from: u64, len| Vec::from_iter((1..=len).map(|at| (from + at) as f64)).repeat(2);
        let lasts = lens.map(|len| (len - 1) as f64);
        let mut graph = graph()
            .input("x", F32, &format!("2 {new} 1"))
            .input("past", F32, &format!("2 1 {held} 1"))
            .input("lasts", I32, "2")
            .constant("v", F32, &[2, new, 1], &count(held, new))
            .constant("total", I32, &[], &[total as f64]);
        if is_known {
            graph = graph.constant("lasts", I32, &[2], &lasts);
        }
        let node = format!(
            "y keys values = com.microsoft.GroupQueryAttention x x v past past lasts total{more}"
        );
        let attributes = [&[int("num_heads", 1), int("kv_num_heads", 1)], attributes].concat();
        let model = graph.node(&node, &attributes).output("values").model(21);
        let inputs = Inputs::new()
            .tensor("x", tensor(F32, &[2, new, 1], &vec![0.0; 2 * new as usize]))
            .tensor("past", tensor(F32, &[2, 1, held, 1], &count(0, held)))
            .tensor("lasts", tensor(I32, &[2], &lasts));
        simulate(&open(&model, &Inputs::new(), &[])?, Some(&inputs))
    }

    #[track_caller]
    fn gives(&self, attributes: &[Message], y: &[f64], values: &[f64]) {
        for is_known in [false, true] {
            let outputs = self.run(is_known, "", attributes).unwrap().outputs;
            assert_close(&outputs["y"].to_f64(), y);
            assert_eq!(outputs["values"].to_f64(), values);
        }
    }
}

#[test]
fn a_prompt_hides_its_padding() {
    let (step, values) = (Step { new: 3, held: 0, lens: [3, 2], total: 3 }, [1., 2., 3.].repeat(2));
    step.gives(&[], &[1.0, 1.5, 2.0, 1.0, 1.5, 1.5], &values);
    step.gives(&[int("local_window_size", 2)], &[1.0, 1.5, 2.5, 1.0, 1.5, 2.0], &values);
    step.gives(&[int("causal", 0)], &[2.0, 2.0, 2.0, 1.5, 1.5, 1.5], &values);
}

#[test]
fn a_cache_grows_and_each_sequence_writes_at_its_own_end() {
    let even = Step { new: 1, held: 3, lens: [4, 4], total: 4 };
    even.gives(&[], &[2.5; 2], &[1., 2., 3., 4.].repeat(2));
    let (ragged, values) = (Step { lens: [4, 2], ..even }, [1., 2., 3., 4., 1., 4., 3., 0.]);
    ragged.gives(&[], &[2.5, 2.5], &values);
    ragged.gives(&[int("local_window_size", 2)], &[3.5, 2.5], &values);
}

#[test]
fn a_buffer_with_room_keeps_its_length() {
    let step = Step { new: 2, held: 5, lens: [3, 3], total: 3 };
    let values = [1., 6., 7., 4., 5.].repeat(2);
    step.gives(&[], &[3.5, 14.0 / 3.0].repeat(2), &values);
    step.gives(&[int("local_window_size", 2)], &[3.5, 6.5].repeat(2), &values);
}

#[test]
fn a_sliding_cache_evicts_all_but_its_window_when_it_is_full() {
    let sliding = [int("sliding_window_cache", 1), int("local_window_size", 2)];
    let kept = |step: Step, is_known| {
        let outputs = step.run(is_known, "", &sliding).unwrap().outputs;
        assert_eq!(outputs["values"].shape(), [2, 1, 3, 1]);
        (outputs["y"].to_f64(), outputs["values"].to_f64())
    };
    for is_known in [false, true] {
        // Room for 3 holds 2 positions after 4 or 6 in all, and 3 after 3 or 5.
        let (y, values) = kept(Step { new: 1, held: 3, lens: [6, 6], total: 6 }, is_known);
        assert_eq!((y, &values[..2]), (vec![3.5; 2], &[3.0, 4.0][..]));
        let (y, values) = kept(Step { new: 1, held: 3, lens: [5, 4], total: 5 }, is_known);
        assert_eq!((y, &values[..5]), (vec![3.0, 3.5], &[1.0, 2.0, 4.0, 3.0, 4.0][..]));
        let (y, values) = kept(Step { new: 5, held: 3, lens: [5, 5], total: 5 }, is_known);
        assert_eq!((&y[..5], &values[..3]), (&[4.0, 4.5, 5.5, 6.5, 7.5][..], &[6., 7., 8.][..]));
    }
    let small = Step { new: 1, held: 1, lens: [2, 2], total: 2 };
    refuses(small.run(true, "", &sliding), &["cannot hold its window of 2"]);
}

#[test]
fn a_length_outside_the_cache_is_refused_or_faults() {
    for lens in [[4, 5], [0, 4]] {
        let step = Step { new: 1, held: 3, lens, total: 4 };
        refuses(step.run(true, "", &[]), &["`seqlens_k` has", "only 0 to 3"]);
        let fault = step.run(false, "", &[]).unwrap_err().to_string();
        assert!(fault.contains("index"), "{fault}");
    }
    let step = Step { new: 1, held: 3, lens: [6, 6], total: 6 };
    refuses(step.run(true, "", &[]), &["3 past and 1 new positions are no total of 6"]);
}

#[test]
fn variants_that_are_not_implemented_are_refused() {
    let step = Step { new: 1, held: 3, lens: [4, 4], total: 4 };
    for name in ["smooth_softmax", "qk_output", "kv_cache_bit_width", "unheard"] {
        refuses(step.run(true, "", &[int(name, 1)]), &[name, "not supported"]);
    }
    refuses(step.run(true, "", &[int("local_window_size", 0)]), &["cannot be 0"]);
    refuses(step.run(true, "     v", &[]), &["its input `v` is not supported"]);
    let other = graph().input("x", F32, "1").node("y = com.microsoft.Relu x", &[]).model(21);
    refuses(open(&other, &Inputs::new(), &[]), &["`com.microsoft.Relu` is not supported"]);
}

#[test]
fn a_quantised_cache_rounds_and_saturates_its_new_positions() {
    let step = |stored, bits, scale: &[f64]| {
        let graph = graph()
            .input("x", F32, "1 1 2")
            .constant("v", F32, &[1, 1, 2], &[2.6, 1e4])
            .constant("past", stored, &[1, 1, 1, 2], &[3.0, -4.0])
            .constant("last", I32, &[1], &[1.0])
            .constant("total", I32, &[], &[2.0])
            .constant("s", F32, &[scale.len() as u64], scale);
        let node = "y keys values = com.microsoft.GroupQueryAttention x x v past past last total";
        let mut attributes = vec![int("num_heads", 1), int("kv_num_heads", 1)];
        attributes.extend(["k_quant_type", "v_quant_type"].map(|it| word(it, "PER_CHANNEL")));
        attributes.push(int("kv_cache_bit_width", bits));
        let model = graph.node(&format!("{node}      s s"), &attributes).output("values").model(21);
        let inputs = Inputs::new().tensor("x", tensor(F32, &[1, 1, 2], &[0.0; 2]));
        simulate(&open(&model, &Inputs::new(), &[])?, Some(&inputs))
    };
    for (stored, largest) in [(I8, 127.0), (E4M3, 448.0)] {
        let outputs = step(stored, 8, &[0.5, 2.0]).unwrap().outputs;
        assert_eq!(outputs["values"].to_f64(), [3.0, -4.0, 5.0, largest]);
        assert_close(&outputs["y"].to_f64(), &[2.0, largest - 4.0]);
    }
    refuses(step(I8, 4, &[0.5, 2.0]), &["`kv_cache_bit_width` = 4 is not supported"]);
    refuses(step(F32, 8, &[0.5, 2.0]), &["must be i8 or e4m3"]);
    refuses(step(I8, 8, &[0.5]), &["needs an f32 scale of [1, 1, 1, 2]"]);
}

#[test]
fn packed_operands_are_queries_keys_and_values_in_turn() {
    // The keys are 0 and ln 3, so a query of 1 weighs the values 4 and 8 as 1 to 3.
    let x = [1.0, 0.0, 4.0, 1.0, 3f64.ln(), 8.0];
    let node = "y = com.microsoft.MultiHeadAttention x";
    assert_close(&after(graph(), node, &[int("num_heads", 1)], &[1, 2, 1, 3, 1], &x), &[7.0; 2]);
    let causal = [int("num_heads", 1), int("unidirectional", 1)];
    assert_close(&after(graph(), node, &causal, &[1, 2, 1, 3, 1], &x), &[4.0, 7.0]);
    let lens = graph().constant("last", I32, &[1], &[1.0]).constant("total", I32, &[], &[2.0]);
    let node = "y = com.microsoft.GroupQueryAttention x     last total";
    let heads = [int("num_heads", 1), int("kv_num_heads", 1)];
    assert_close(&after(lens, node, &heads, &[1, 2, 3], &x), &[4.0, 7.0]);
}

/// Each position turns a pair by one more right angle.
fn right_angles(ids: &[u64], values: &[f64]) -> Graph {
    let graph = graph().constant("cos", F32, &[3, 1], &[1.0, 0.0, -1.0]);
    graph.constant("sin", F32, &[3, 1], &[0.0, 1.0, 0.0]).constant("ids", I64, ids, values)
}

#[test]
fn rotary_positions_come_second_and_may_be_an_offset() {
    let node = "y = com.microsoft.RotaryEmbedding x ids cos sin";
    let turn = |graph| after(graph, node, &[], &[1, 2, 2], &[1.0, 2.0, 3.0, 4.0]);
    assert_eq!(turn(right_angles(&[1], &[1.0])), [-2.0, 1.0, -3.0, -4.0]);
    assert_eq!(turn(right_angles(&[1, 2], &[1.0, 0.0])), [-2.0, 1.0, 3.0, 4.0]);
    let beyond = right_angles(&[1], &[2.0]).input("x", F32, "1 2 2").node(node, &[]).model(21);
    refuses(open(&beyond, &Inputs::new(), &[]), &["3 positions, and so not 3"]);
}

#[test]
fn a_skip_is_added_before_it_is_normalised() {
    let start = graph().constant("skip", F32, &[1, 2], &[0.0, 4.0]);
    let start = start.constant("gain", F32, &[2], &[5.0; 2]).constant("b", F32, &[2], &[0.0, 1.0]);
    let y = |node| after(start.clone(), node, &[float("epsilon", 0.0)], &[1, 1, 2], &[1.0, 2.0]);
    assert_close(&y("y = com.microsoft.SkipSimplifiedLayerNormalization x skip gain b"), &[1., 7.]);
    assert_close(&y("a   y = com.microsoft.SkipLayerNormalization x skip gain  b"), &[1.0, 7.0]);
    assert_close(&y("y = com.microsoft.SkipLayerNormalization x skip gain b"), &[-5.0, 6.0]);
    let root = 10f64.sqrt();
    assert_close(&y("y = SimplifiedLayerNormalization x gain"), &[root, 2.0 * root]);
    let mean = start.input("x", F32, "1 1 2");
    let mean = mean.node("a y = com.microsoft.SkipLayerNormalization x skip gain", &[]).model(21);
    refuses(open(&mean, &Inputs::new(), &[]), &["statistics for training"]);
}
