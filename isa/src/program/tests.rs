//! The rules of a program, and its file when whole and when damaged.

use bytes::Bytes;

use super::{Argument, Buffer, Layer, Named, Origin, Part, Program, Role, Symbol, TbinError};
use crate::instr::{Reg, Target, Value};
use crate::{DType, Descriptor, Formula, Instr, Memory, Number};

fn sample() -> Program {
    let constant = |name: &str, address| Symbol {
        name: name.into(),
        role: Role::Constant(Some("abcd".into())),
        dtype: DType::I16,
        shape: vec![2],
        address,
    };
    Program {
        code: vec![Instr::Move { ty: DType::I64, dst: Reg(1), src: Value::Imm(Number::ZERO) }],
        buffers: vec![Buffer {
            name: "a".into(),
            place: Descriptor::dense(Memory::Sb, 8, DType::F16, &[2, 3]),
        }],
        anchors: [(0, Named::Buffer(0))].into(),
        origins: vec![Origin::default()],
        files: vec!["f".into()],
        layers: vec![Layer {
            macs: (Formula::argument(0) * 3 + 1).at_most(20) / 2,
            ..Layer::default()
        }],
        arguments: vec![Argument { name: "n".into(), range: 0..9, register: Reg(2) }],
        symbols: vec![
            constant("a", 0),
            constant("b", 4),
            Symbol { role: Role::State, ..constant("s", 8) },
            Symbol { role: Role::Output { keeps_zeros: false }, ..constant("y", 12) },
            Symbol {
                role: Role::Input { below: None, within: Some("y".into()) },
                ..constant("x", 12)
            },
        ],
        ..Program::default()
    }
}

#[test]
fn each_broken_rule_is_placed() {
    let broken = |change: fn(&mut Program)| {
        let mut program = sample();
        change(&mut program);
        assert!(program.write_to(Vec::new()).is_err());
        program.validate().unwrap_err().part
    };
    assert_eq!(broken(|p| p.origins.clear()), Part::Tables);
    assert_eq!(broken(|p| p.needs.cores = Some(0)), Part::Tables);
    assert_eq!(broken(|p| p.layers.clear()), Part::Instruction(0));
    fn only(program: &mut Program, instr: Instr) {
        (program.code, program.anchors) = (vec![instr], Default::default());
    }
    assert_eq!(broken(|p| only(p, Instr::Jump { target: Target(2) })), Part::Instruction(0));
    assert_eq!(
        broken(|p| only(p, Instr::Branch { cond: Reg(64), target: Target(0) })),
        Part::Instruction(0)
    );
    assert_eq!(broken(|p| p.code[0] = Instr::Halt {}), Part::Instruction(0));
    assert_eq!(broken(|p| p.buffers.clear()), Part::Instruction(0));
    assert_eq!(broken(|p| p.buffers[0].place.address = 1), Part::Buffer(0));
    assert_eq!(broken(|p| p.symbols[1].name = "a".into()), Part::Symbol(1));
    assert_eq!(broken(|p| p.symbols[1].address = 2), Part::Symbol(1));
    assert_eq!(broken(|p| p.symbols[0].shape = vec![3]), Part::Symbol(0));
    assert_eq!(broken(|p| p.arguments.clear()), Part::Tables);
    assert_eq!(broken(|p| p.arguments[0].register = Reg(64)), Part::Argument(0));
    assert_eq!(broken(|p| p.arguments.extend(p.arguments.clone())), Part::Argument(1));
    assert_eq!(broken(|p| p.symbols[4].address = 16), Part::Symbol(4));
    assert_eq!(broken(|p| p.symbols[4].role = Role::INPUT), Part::Symbol(4));
}

#[test]
fn constants_are_aligned_slices_of_the_file() {
    let file = Bytes::from(sample().to_bytes());
    for symbol in Program::from_bytes(file.clone()).unwrap().symbols.drain(..2) {
        let Role::Constant(Some(data)) = symbol.role else { panic!("the role changed") };
        let offset = data.as_ptr().addr() - file.as_ptr().addr();
        assert!(offset < file.len() && offset.is_multiple_of(64));
    }
}

/// Gives each section of `damaged`, which lies as in `whole`, its checksum.
fn mend(damaged: &mut [u8], whole: &[u8]) {
    let number = |at: usize| u64::from_le_bytes(whole[at..at + 8].try_into().unwrap()) as usize;
    let end = 32 + 16 * number(24);
    let mut start = end;
    for entry in (32..end).step_by(16) {
        if whole[entry..].starts_with(b"DATA") {
            start = start.next_multiple_of(64);
        }
        let checksum = crc32fast::hash(&damaged[start..][..number(entry + 8)]);
        damaged[entry + 4..entry + 8].copy_from_slice(&checksum.to_le_bytes());
        start += number(entry + 8);
    }
    let checksum = crc32fast::hash(&damaged[24..end]);
    damaged[12..16].copy_from_slice(&checksum.to_le_bytes());
}

#[test]
fn damage_is_refused() {
    let file = sample().to_bytes();
    for at in 0..file.len() {
        assert!(Program::from_bytes(file[..at].to_vec().into()).is_err());
        let mut damaged = file.clone();
        damaged[at] ^= 0x81;
        assert!(Program::from_bytes(damaged.clone().into()).is_err());
        // With the checksums mended, what opens must be the very file that its program has.
        mend(&mut damaged, &file);
        if let Ok(program) = Program::from_bytes(damaged.clone().into()) {
            assert_eq!(program.to_bytes(), damaged);
        }
    }
    let newer = [&file[..8], &[3], &file[9..]].concat();
    assert_eq!(Program::from_bytes(newer.into()), Err(TbinError::Version(3)));
}
