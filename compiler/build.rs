fn main() {
    let mut grammars = lalrpop::Configuration::new();
    grammars.use_cargo_dir_conventions().emit_rerun_directives(true);
    grammars.process().expect("the grammars are valid");
}
