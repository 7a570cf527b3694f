//! A program survives its text and its file.

use fastrand::Rng;
use tensim_asm::disassemble;
use tensim_isa::{Instr, Program};

use crate::random::Random;
use crate::{attempt, program};

#[test]
fn any_program_comes_back_from_its_text_and_its_file() {
    let random = (0..200).map(|seed| Random(Rng::with_seed(seed)).program());
    for original in random.chain([Program::default()]) {
        let bytes = original.to_bytes();
        assert_eq!(program(&disassemble(&original)).to_bytes(), bytes);
        assert_eq!(Program::from_bytes(bytes.into()), Ok(original));
    }
}

#[test]
fn no_two_encodings_are_one_instruction() {
    for instr in Random(Rng::with_seed(0)).program().code {
        let words = instr.encode();
        assert_eq!(Instr::decode(&words[..words.len() - 1]), None);
        for bit in 0..words.len() * 64 {
            let mut flipped = words.clone();
            flipped[bit / 64] ^= 1 << (bit % 64);
            assert!(Instr::decode(&flipped).is_none_or(|(other, _)| other != instr), "{instr}");
        }
    }
}

#[test]
fn mangled_text_is_refused_or_gives_a_valid_program() {
    let mut rng = Rng::with_seed(1);
    let sample = include_str!("../../../examples/gemm.tasm");
    let text: Vec<_> =
        sample.chars().chain(include_str!("../listings/macros.tasm").chars()).collect();
    for _ in 0..2000 {
        let mut mangled = text.clone();
        for _ in 0..2 {
            mangled[rng.usize(..text.len())] =
                rng.choice("\n \"\\.,:=()[]-9rté".chars().collect::<Vec<_>>()).unwrap();
        }
        match attempt(&String::from_iter(mangled), &[]).1 {
            Ok(program) => assert_eq!(program.validate(), Ok(())),
            Err(errors) => assert!(!errors[0].labels.is_empty()),
        }
    }
}
