//! The manual's `console` blocks show what their commands print. `UPDATE_GOLDENFILES=1` rewrites them.

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use goldenfile::Mint;

use super::Folder;

/// Runs a page's commands in order, in a folder that holds `examples/`.
fn replay(page: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folder = Folder::with(&[]);
    std::os::unix::fs::symlink(root.join("examples"), folder.path("examples")).unwrap();
    let text = fs::read_to_string(root.join(page)).unwrap();
    assert!(text.contains("```console\n$ "), "{page} has no commands");

    let mut mint = Mint::new(&root);
    let mut fresh = mint.new_goldenfile(page).unwrap();
    let (mut in_block, mut command) = (false, String::new());
    for line in text.split_inclusive('\n') {
        if line.starts_with("```") {
            in_block = line == "```console\n";
        } else if in_block && (line.starts_with("$ ") || !command.is_empty()) {
            command += line;
        } else if in_block {
            continue;
        }
        fresh.write_all(line.as_bytes()).unwrap();
        if !command.is_empty() && !command.ends_with("\\\n") {
            fresh.write_all(&shell(&folder, &std::mem::take(&mut command)[2..])).unwrap();
        }
    }
}

fn shell(folder: &Folder, command: &str) -> Vec<u8> {
    let built = Path::new(env!("CARGO_BIN_EXE_tensim")).parent().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("exec 2>&1; {command}")])
        .env("PATH", format!("{}:{}", built.display(), env::var("PATH").unwrap()))
        .current_dir(&folder.0)
        .output()
        .unwrap();
    assert!(output.status.success(), "{command}{}", String::from_utf8_lossy(&output.stdout));
    output.stdout
}

#[test]
fn readme() {
    replay("README.md");
}

#[test]
fn sizing_a_machine() {
    replay("docs/walk-throughs/sizing.md");
}

#[test]
fn sizing_a_machine_for_an_llm() {
    replay("docs/walk-throughs/llm.md");
}

#[test]
fn the_report() {
    replay("docs/report.md");
}

#[test]
fn the_compiler() {
    replay("docs/compiler.md");
}

#[test]
fn several_cores() {
    replay("docs/cores.md");
}

#[test]
fn area_and_power() {
    replay("docs/area-and-power.md");
}

#[test]
fn tuning_a_gemm() {
    replay("docs/walk-throughs/gemm.md");
}

#[test]
fn debugging_a_kernel() {
    replay("docs/walk-throughs/debugging.md");
}

#[test]
fn guarding_a_compiler_change() {
    replay("docs/walk-throughs/guarding.md");
}

#[test]
#[ignore = "needs python3"]
fn testing_your_own_compiler() {
    replay("docs/walk-throughs/own-compiler.md");
}

#[test]
fn state_and_arguments() {
    replay("docs/state.md");
}

#[test]
fn inside_the_tiler() {
    replay("docs/tiler.md");
}
