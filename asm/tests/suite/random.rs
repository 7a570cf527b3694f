//! Random valid programs, with every row of the table and awkward names and numbers.

use fastrand::Rng;
use tensim_isa::instr::{
    Address, Field, FieldKind, Int, Reg, Row, Source, TABLE, TReg, Target, Value,
};
use tensim_isa::program::{
    Argument, Buffer, Layer, LayerKind, Needs, Origin, Role, Symbol, Task, Workload,
};
use tensim_isa::{DType, Descriptor, Formula, Instr, Memory, Number, Program, Round};

const NAMES: [&str; 12] =
    ["x", "", "r1", "inf", "f16", "sb", "L0", "L_1", "a.b::c", "\"; \\", "é\r\n\0", "\\u{41}"];

pub struct Random(pub Rng);

impl Random {
    pub fn program(&mut self) -> Program {
        let files = self.names(1);
        let arguments = self.arguments();
        let count = arguments.len();
        let layers: Vec<_> = (0..self.0.usize(1..6)).map(|_| self.layer(count)).collect();
        let origins = TABLE.iter().map(|_| Origin {
            file: self.0.u32(..files.len() as u32),
            line: self.integer() as u32,
            layer: self.0.u32(..layers.len() as u32),
        });
        let origins = origins.collect();
        let bytes = std::array::from_fn(|_| self.integer() as u64);
        let needs = Needs {
            cores: self.0.bool().then(|| self.0.u64(1..=1024)),
            bytes,
            matrix_types: DType::ALL.into_iter().filter(|_| self.0.bool()).collect(),
        };
        let macs =
            (0..self.0.u8(..3)).map(|_| (self.pick(&DType::ALL), self.count(count))).collect();
        let tasks = ["reduce", "exp_f32", "mac_f16_m3_k9_g2"].into_iter().take(self.0.usize(..4));
        let tasks = tasks.map(|word| (Task::parse(word).unwrap(), self.count(count))).collect();
        let workload = self.0.bool().then(|| Workload { macs, bytes: self.count(count), tasks });
        let code = TABLE.iter().map(|row| self.instr(row)).collect();
        let (symbols, anchors) = (self.symbols(), Default::default());
        let buffers = (0..self.0.u8(..12)).map(|_| self.buffer()).collect();
        let mut program = Program {
            code,
            origins,
            files,
            layers,
            symbols,
            buffers,
            anchors,
            needs,
            workload,
            arguments,
        };
        for (index, instr) in program.code.iter().enumerate() {
            let fits = |&it: &_| instr.takes_anchor(it, program.find(it).unwrap().1.memory);
            let choices: Vec<_> = program.named().filter(fits).map(Some).chain([None]).collect();
            program.anchors.extend(self.pick(&choices).map(|anchor| (index, anchor)));
        }
        program
    }

    fn buffer(&mut self) -> Buffer {
        let shape: Vec<_> = (0..self.0.u8(..3)).map(|_| self.0.u64(..30)).collect();
        let (memory, dtype) = (self.pick(&Memory::ALL), self.pick(&DType::ALL));
        let mut place = Descriptor::dense(memory, 8 * self.0.u64(..99), dtype, &shape);
        place.strides.iter_mut().for_each(|stride| *stride += self.0.i64(0..2));
        let name = self.pick(&NAMES).to_owned() + self.pick(&["", "", "_2"]);
        Buffer { name, place }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn names(&mut self, at_least: usize) -> Vec<String> {
        let mut names = NAMES.map(String::from).to_vec();
        self.0.shuffle(&mut names);
        names.split_off(self.0.usize(..=NAMES.len() - at_least))
    }

    fn arguments(&mut self) -> Vec<Argument> {
        let argument = |(name, index): (String, u8)| {
            let start = self.0.i64(-2..3);
            let register = Reg(3 * index + self.0.u8(..3));
            Argument { name, range: start..self.0.i64(start + 1..), register }
        };
        let names = NAMES.map(String::from).into_iter().filter(|name| name.len() % 2 == 1);
        names.zip(0..4).map(argument).collect()
    }

    fn count(&mut self, arguments: usize) -> Formula {
        let formula = self.formula(arguments, 4);
        formula.constant().map_or(formula, |_| self.0.u64(..).into())
    }

    fn formula(&mut self, arguments: usize, depth: u32) -> Formula {
        if depth == 0 || self.0.u8(..5) == 0 {
            return match self.0.usize(..=arguments) {
                0 => Formula::signed(self.0.i64(-9..99)),
                index => Formula::argument(index - 1),
            };
        }
        let [a, b] = [(); 2].map(|()| self.formula(arguments, depth - 1));
        match self.0.u8(..6) {
            0 => a + b,
            1 => a - b,
            2 => a * b,
            3 => a / b,
            4 => a.at_most(b),
            _ => a.at_least(b),
        }
    }

    fn layer(&mut self, arguments: usize) -> Layer {
        Layer {
            name: self.pick(&NAMES).into(),
            sources: self.names(0),
            macs: self.count(arguments),
            kind: self.pick(&LayerKind::ALL),
        }
    }

    fn symbols(&mut self) -> Vec<Symbol> {
        let mut end = 0;
        let symbols = self.names(0).into_iter().map(|name| {
            let dtype = self.pick(&DType::ALL);
            let shape = (0..self.0.u8(..3)).map(|_| self.0.u64(..30)).collect();
            let mut symbol = Symbol { name, role: Role::Zeroed, dtype, shape, address: end };
            let top = if dtype == DType::Bool { 1 } else { 255 };
            let data = (0..symbol.bytes()).map(|_| self.0.u8(..=top)).collect();
            symbol.role = match self.0.u8(..8) {
                0 => Role::Input { below: self.0.bool().then(|| self.0.u64(1..)), within: None },
                1 => Role::Output { keeps_zeros: self.0.bool() },
                2 => Role::Zeroed,
                3 => Role::Constant(None),
                4 => Role::State,
                _ => Role::Constant(Some(data)),
            };
            end += symbol.bytes().next_multiple_of(8);
            symbol
        });
        let mut symbols: Vec<_> = symbols.collect();
        // Some outputs hold an input, which may have their name.
        let hosts = Vec::from_iter(symbols.iter().filter(|it| it.role.is_output()).cloned());
        for mut guest in hosts.into_iter().step_by(2) {
            let below = self.0.bool().then_some(5);
            guest.role = Role::Input { below, within: Some(guest.name.clone()) };
            guest.shape.iter_mut().for_each(|len| *len = self.0.u64(..=*len));
            symbols.push(guest);
        }
        self.0.shuffle(&mut symbols);
        symbols
    }

    fn instr(&mut self, row: &Row) -> Instr {
        loop {
            let fields = row.params().map(|param| {
                (param.default)()
                    .filter(|_| self.0.bool())
                    .unwrap_or_else(|| self.field(param.kind))
            });
            let instr = Instr::from_fields(row, fields.collect()).unwrap();
            if instr.validate().is_ok() {
                return instr;
            }
        }
    }

    fn field(&mut self, kind: FieldKind) -> Field {
        match kind {
            FieldKind::Flag => self.0.bool().into(),
            FieldKind::Type => self.pick(&DType::ALL).into(),
            FieldKind::Round => self.pick(&Round::ALL).into(),
            FieldKind::Memory => self.pick(&Memory::ALL).into(),
            FieldKind::Arithmetic => {
                let name = self.pick(&["unfused", "volta", "hopper", "n1f10", "n128f48"]);
                Field::Arithmetic(name.parse().unwrap())
            }
            FieldKind::Reg => Reg(self.0.u8(..64)).into(),
            FieldKind::Tensor => TReg(self.0.u8(..64)).into(),
            FieldKind::Target => Target(self.pick(&[0, 1, 30, TABLE.len() as u32])).into(),
            FieldKind::Value => self.value().into(),
            FieldKind::Source => self.source().into(),
            FieldKind::MaybeSource => Some(self.source()).into(),
            FieldKind::Address => {
                Address { memory: self.pick(&Memory::ALL), byte: self.int() }.into()
            }
            FieldKind::Int => self.int().into(),
            FieldKind::Pair => [(); 2].map(|()| self.int()).into(),
            FieldKind::Sides => [(); 4].map(|()| self.int()).into(),
            FieldKind::List => Field::List((0..self.0.u8(..=8)).map(|_| self.int()).collect()),
        }
    }

    fn integer(&mut self) -> i64 {
        let any = self.0.i64(..);
        self.pick(&[any, any, i64::MIN, i64::MAX]) >> self.0.u8(..64)
    }

    fn int(&mut self) -> Int {
        Int { reg: self.0.bool().then(|| Reg(self.0.u8(..64))), offset: self.integer() }
    }

    fn value(&mut self) -> Value {
        let (long, short) = (f64::from_bits(self.0.u64(..)), f32::from_bits(self.0.u32(..)).into());
        let float = self.pick(&[long, short, -0.0, 5e-324, -f64::NAN, f64::NEG_INFINITY]);
        let (reg, int) = (Reg(self.0.u8(..64)), Number::Int(self.integer()));
        self.pick(&[Value::Reg(reg), Value::Imm(int), Value::Imm(Number::Float(float))])
    }

    fn source(&mut self) -> Source {
        let choices = [Source::Tensor(TReg(self.0.u8(..64))), Source::Scalar(self.value())];
        self.pick(&choices)
    }
}
