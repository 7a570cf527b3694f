//! Broken files, external weights, and what the user must supply.

use tempfile::TempDir;
use tensim::DType::{F32, I64};
use tensim::Inputs;

use super::wire::{Graph, external, header, int, stored};
use super::{graph, open, open_in, refuses, simulate, tensor};

fn pair() -> Graph {
    graph().input("x", F32, "2")
}

#[track_caller]
fn is_refused(graph: Graph, parts: &[&str]) {
    refuses(open(&graph.model(18), &Inputs::new(), &[]), parts);
}

#[test]
fn an_inconsistent_graph_is_refused_with_its_cause() {
    let cycle = pair().node("y = Relu b", &[]).node("a = Add x b", &[]).node("b = Neg a", &[]);
    is_refused(cycle, &["cycle through node `to_b`"]);
    is_refused(pair().node("y = Add x w", &[]), &["`to_y` (Add) reads `w`, which nothing defines"]);
    is_refused(pair(), &["output `y`: nothing defines it"]);
    is_refused(pair().node("y = Neg x", &[]).node("y = Abs x", &[]), &["defined twice"]);
    let short = pair().initializer(header("w", F32, &[2]).bytes(9, [0; 7]));
    is_refused(short.output("w"), &["`w`: 7 bytes are not the size of f32[2]"]);
    is_refused(pair().initializer(header("y", F32, &[0]).int(2, 13)), &["uint64 is not supported"]);
    let wide = pair().constant("w", F32, &[3], &[0.0; 3]).node("y = Add x w", &[]);
    is_refused(wide, &["`to_y` (Add)", "do not broadcast", "f32[2], f32[3]"]);
}

#[test]
fn nothing_in_a_node_is_ignored() {
    is_refused(pair().node("y = Relu x", &[int("leak", 1)]), &["attribute `leak`"]);
    is_refused(pair().node("y = Relu x x", &[]), &["its input `x` is not supported"]);
    is_refused(pair().node("y z = Relu x", &[]).output("z"), &["its output `z` is not supported"]);
    let lacking = pair().node("a = Det x", &[]).node("b = Det a", &[]).node("y = NonZero b", &[]);
    is_refused(lacking, &["`Det`", "`to_a` and `to_b`", "`NonZero`", "`to_y`"]);
    let sum = pair().node("y = Add x x", &[]);
    refuses(open(&sum.model(6), &Inputs::new(), &[]), &["before opset 7"]);
}

#[test]
fn a_damaged_file_never_panics() {
    let graph = graph().input("x", F32, "2 3").constant("to", I64, &[2], &[3.0, -1.0]);
    let graph = graph.node("r = Reshape x to", &[]).node("y = Softmax r", &[int("axis", 0)]);
    let (model, mut rng) = (graph.model(18), fastrand::Rng::with_seed(6));
    for len in 0..model.len() {
        refuses(open(&model[..len], &Inputs::new(), &[]), &["model.onnx"]);
        let mut changed = model.clone();
        changed[len] = rng.u8(..);
        assert!(open(&changed, &Inputs::new(), &[]).err().is_none_or(|e| e.exit_code() == 2));
    }
}

#[test]
fn dimensions_come_from_defines_or_from_inputs() {
    let model = graph().input("x", F32, "batch -1").node("y = Neg x", &[]).model(18);
    let shape = |inputs: &Inputs, defines: &[_]| {
        let program =
            open(&model, inputs, defines)?.compile(&Default::default(), &Default::default())?;
        Ok(program.outputs().next().unwrap().shape.to_vec())
    };
    let (none, given) = (Inputs::new(), Inputs::new().tensor("x", tensor(F32, &[1, 2], &[0.0; 2])));
    assert_eq!(shape(&given, &[]), Ok(vec![1, 2]));
    assert_eq!(shape(&none, &[("batch", "4"), ("x.1", "5")]), Ok(vec![4, 5]));
    refuses(shape(&none, &[]), &["-D batch=N -D x.1=N"]);
    refuses(shape(&given, &[("bach", "1")]), &["did you mean `batch`"]);
    refuses(shape(&given, &[("batch", "-1")]), &["whole number"]);
}

#[test]
fn an_input_that_decides_a_shape_is_bound() {
    let graph = pair().input("half", I64, "2").node("to = Add half half", &[]);
    let model = graph.node("y = Expand x to", &[]).model(18);
    refuses(open(&model, &Inputs::new().random(1), &[]), &["`to_y` (Expand)", "--in half=FILE"]);

    let folder = TempDir::new().unwrap();
    let file = folder.path().join("half.pb");
    std::fs::write(&file, stored("half", &tensor(I64, &[2], &[2.0, 1.0]))).unwrap();
    let inputs = Inputs::new().file(file).random(1);
    let source = open(&model, &inputs, &[]).unwrap();
    assert_eq!(simulate(&source, Some(&inputs)).unwrap().outputs["y"].shape(), [4, 2]);
    let other = Inputs::new().tensor("half", tensor(I64, &[2], &[1.0, 1.0])).random(1);
    refuses(simulate(&source, Some(&other)), &["`half` decides shapes"]);
}

fn with_weights(entries: &[(&str, &str)]) -> Vec<u8> {
    let graph = pair().initializer(external(header("w", F32, &[2]), entries));
    graph.node("v = Neg w", &[]).node("y = Mul x v", &[]).model(18)
}

#[test]
fn external_weights_are_needed_only_for_values() {
    let folder = TempDir::new().unwrap();
    let inputs = Inputs::new().tensor("x", tensor(F32, &[2], &[1.0, 2.0]));
    let model = with_weights(&[("location", "w.bin"), ("offset", "4"), ("length", "8")]);
    let absent = open(&model, &inputs, &[]).unwrap();
    assert!(absent.warnings()[0].message().contains("`w.bin` are absent"));
    refuses(simulate(&absent, Some(&inputs)), &["--timing-only"]);

    std::fs::write(folder.path().join("w.bin"), tensor(F32, &[3], &[9.0, 3.0, 4.0]).bytes())
        .unwrap();
    let run =
        simulate(&open_in(folder.path(), &model, &inputs, &[]).unwrap(), Some(&inputs)).unwrap();
    assert_eq!(run.outputs["y"].to_f64(), [-3.0, -8.0]);
    assert_eq!(simulate(&absent, None).unwrap().report.cycles(), run.report.cycles());

    for (offset, y) in [("0", [-9.0, -6.0]), ("4", [-3.0, -8.0])] {
        let unmeasured = with_weights(&[("location", "w.bin"), ("offset", offset)]);
        let source = open_in(folder.path(), &unmeasured, &inputs, &[]).unwrap();
        assert_eq!(simulate(&source, Some(&inputs)).unwrap().outputs["y"].to_f64(), y);
    }

    let long = with_weights(&[("location", "w.bin"), ("offset", "8"), ("length", "8")]);
    refuses(open_in(folder.path(), &long, &inputs, &[]), &["has 12 bytes", "byte 16"]);
}

#[test]
fn external_weights_must_lie_in_the_models_folder() {
    let outer = TempDir::new().unwrap();
    let (folder, file) = (outer.path().join("model"), outer.path().join("w.bin"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(&file, [0; 8]).unwrap();
    let mut locations = vec!["../w.bin", file.to_str().unwrap()];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&file, folder.join("link.bin")).unwrap();
        locations.push("link.bin");
    }
    for location in locations {
        let model = with_weights(&[("location", location)]);
        refuses(open_in(&folder, &model, &Inputs::new(), &[]), &["inside the model's folder"]);
    }
}

#[cfg(unix)]
#[test]
fn external_weights_may_lie_in_the_cache_that_holds_the_model() {
    use std::fs::{create_dir_all, write};
    use std::os::unix::fs::symlink;

    let home = TempDir::new().unwrap();
    let (cache, outside) = (home.path().join("hub"), home.path().join("token"));
    let repository = cache.join("models--owner--name");
    let folder = repository.join("snapshots/0123/onnx");
    for path in [&folder, &repository.join("blobs"), &cache.join("blobs/ab")] {
        create_dir_all(path).unwrap();
    }
    let weights = tensor(F32, &[2], &[3.0, 4.0]);
    for path in [cache.join("blobs/ab/abcd"), repository.join("blobs/own"), cache.join("note")] {
        write(path, weights.bytes()).unwrap();
    }
    write(&outside, weights.bytes()).unwrap();
    symlink("../../blobs/ab/abcd", repository.join("blobs/shared")).unwrap();
    symlink(&outside, repository.join("blobs/leak")).unwrap();
    symlink("../../../../note", folder.join("note.bin")).unwrap();
    for name in ["shared", "own", "leak"] {
        symlink(format!("../../../blobs/{name}"), folder.join(format!("{name}.bin"))).unwrap();
    }
    let inputs = Inputs::new().tensor("x", tensor(F32, &[2], &[1.0, 2.0]));
    let open = |folder, name| open_in(folder, &with_weights(&[("location", name)]), &inputs, &[]);
    for name in ["shared.bin", "own.bin"] {
        let run = simulate(&open(&folder, name).unwrap(), Some(&inputs)).unwrap();
        assert_eq!(run.outputs["y"].to_f64(), [-3.0, -8.0]);
    }
    refuses(open(&folder, "leak.bin"), &["inside the model's folder"]);
    refuses(open(&folder, "note.bin"), &["inside the model's folder"]);

    let elsewhere = home.path().join("elsewhere");
    create_dir_all(&elsewhere).unwrap();
    symlink(cache.join("blobs/ab/abcd"), elsewhere.join("w.bin")).unwrap();
    refuses(open(&elsewhere, "w.bin"), &["inside the model's folder"]);
    create_dir_all(cache.join("blobs/cd")).unwrap();
    std::fs::rename(elsewhere.join("model.onnx"), cache.join("blobs/cd/cdef")).unwrap();
    symlink(cache.join("blobs/cd/cdef"), elsewhere.join("model.onnx")).unwrap();
    let run = simulate(&open(&elsewhere, "w.bin").unwrap(), Some(&inputs)).unwrap();
    assert_eq!(run.outputs["y"].to_f64(), [-3.0, -8.0]);
}
