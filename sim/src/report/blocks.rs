//! Finds a model's blocks, such as a transformer's 32, among a program's layers.
//!
//! Names say where a block is, as `model.layers.3.mlp.up_proj` does. Many exporters only number
//! their nodes, as in `MatMul_51`; then the blocks are the repeats of one sequence of layers.

use super::Layer;

/// Words that name a block together with a number, as in `block3.conv` or `layer_0/dense`.
const BLOCK_WORDS: [&str; 6] = ["layer", "layers", "block", "blocks", "blk", "stage"];
/// A program with fewer layers is read as it is, without looking for repeats.
const FEWEST_LAYERS: usize = 12;
/// The most layers in a block that is found by its repeats.
const LONGEST_BLOCK: usize = 256;

/// Sets each layer's `block`.
pub(super) fn assign(layers: &mut [Layer]) {
    for layer in layers.iter_mut() {
        let mut names = std::iter::once(&layer.name).chain(&layer.sources);
        layer.block = names.find_map(|name| named(name)).map(String::from);
    }
    let placed = Vec::from_iter((0..layers.len()).filter(|&at| layers[at].block.is_some()));
    // A layer that the compiler added has no such name, but lies amid its block.
    for (&first, &next) in placed.iter().zip(placed.iter().skip(1)) {
        if layers[first].block == layers[next].block {
            (first + 1..next).for_each(|at| layers[at].block = layers[first].block.clone());
        }
    }
    if placed.is_empty()
        && let Some(Repeats { start, length, count }) = repeats(layers)
    {
        for (index, layer) in layers[start..][..length * count].iter_mut().enumerate() {
            layer.block = Some(format!("block {}", index / length));
        }
    }
}

/// The start of `name`, up to its first part that numbers a block and is not its last.
fn named(name: &str) -> Option<&str> {
    let (name, mut start) = (name.trim_start_matches('/'), 0);
    let mut worded = None;
    for (end, _) in name.match_indices(['.', '/']) {
        let part = &name[start..end];
        let word = part.trim_end_matches(|c: char| c.is_ascii_digit());
        if word.is_empty() && !part.is_empty() {
            return Some(&name[..end]);
        } else if worded.is_some() && !part.starts_with(worded.map_or("", |(part, _)| part)) {
            // Only PyTorch's `layer1/layer1.0` goes on to number something within.
            break;
        } else if word != part && BLOCK_WORDS.contains(&word.trim_end_matches(['_', '-'])) {
            worded = Some((part, &name[..end]));
        }
        start = end + 1;
    }
    worded.map(|(_, block)| block)
}

/// What the blocks that differ only in their last number are called together: `layers.*`.
pub(super) fn family(block: &str) -> String {
    format!("{}*", block.trim_end_matches(|c: char| c.is_ascii_digit()))
}

/// `count` blocks of `length` layers each.
struct Repeats {
    start: usize,
    length: usize,
    count: usize,
}

/// The shortest sequence whose repeats cover the most layers, if that is half of them or more.
fn repeats(layers: &[Layer]) -> Option<Repeats> {
    if layers.len() < FEWEST_LAYERS {
        return None;
    }
    let stem = |layer: &Layer| layer.name.replace(|c: char| c.is_ascii_digit() || c == '_', "");
    let looks = Vec::from_iter(layers.iter().map(|layer| (layer.macs, layer.kind, stem(layer))));
    let mut best = Repeats { start: 0, length: 0, count: 0 };
    for length in 1..=LONGEST_BLOCK.min(layers.len() / 2) {
        let mut start = 0;
        for at in length..layers.len() {
            if looks[at] != looks[at - length] {
                start = at + 1 - length;
                continue;
            }
            let count = (at + 1 - start) / length;
            if count > 1 && count * length > best.count * best.length {
                best = Repeats { start, length, count };
            }
        }
    }
    (best.length > 1 && 2 * best.count * best.length >= layers.len()).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_block() {
        for (name, block) in [
            ("model.layers.3.self_attn.q_proj", Some("model.layers.3")),
            ("/model/layers.31/mlp/experts.2/MatMul", Some("model/layers.31")),
            ("/layer1/layer1.0/conv1/Conv", Some("layer1/layer1.0")),
            ("layer2.1.conv1", Some("layer2.1")),
            ("bert/encoder/layer_11/output/dense.0/MatMul", Some("bert/encoder/layer_11")),
            ("block3.conv", Some("block3")),
            ("/conv1/Conv", None),
            ("input.1", None),
            ("node_MatMul_51", None),
            ("é//.", None),
        ] {
            assert_eq!(named(name), block, "{name}");
        }
        assert_eq!(["layer1/layer1.0", "block 12"].map(family), ["layer1/layer1.*", "block *"]);
    }
}
