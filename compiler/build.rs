fn main() {
    let mut grammars = lalrpop::Configuration::new();
    println!("cargo::rerun-if-changed=src/front");
    grammars.use_cargo_dir_conventions();
    grammars.process().expect("the grammars are valid");
}
