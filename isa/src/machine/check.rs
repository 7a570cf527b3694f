//! The range of every key: far beyond any real machine, but such that nothing divides by zero
//! and a product of two or three keys fits in 64 bits.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use tensim_diag::Diagnostic;

use super::{Area, Device, Energy, Leakage, MAX_CORES, Machine, Multiples, Rates};
use crate::yaml::KeyError;
use crate::{DType, Memory, Unit};

const SIZE: RangeInclusive<u64> = 1..=1 << 50;
const COUNT: RangeInclusive<u64> = 1..=1 << 20;
const QUEUE: RangeInclusive<u64> = 1..=1 << 16;
const PORTS: RangeInclusive<u64> = 1..=64;
const DELAY: RangeInclusive<u64> = 0..=1 << 30;
const CLOCK: RangeInclusive<u64> = 1_000..=1_000_000_000_000;
const NANOMETRES: RangeInclusive<u64> = 3..=130;
const RATE: RangeInclusive<f64> = 0.000_001..=1024.0;
const COEFFICIENT: RangeInclusive<f64> = 0.0..=1e9;
const MAX_SHAPES: usize = 64;

type Checked = Result<(), KeyError>;

fn within<T: PartialOrd + Display>(key: &str, value: T, range: RangeInclusive<T>) -> Checked {
    if range.contains(&value) {
        return Ok(());
    }
    let (min, max) = range.into_inner();
    Err(KeyError::new(key, format!("must be between {min} and {max}, but is {value}")))
}

impl Machine {
    /// Refuses a machine that cannot be simulated, naming the key at fault.
    pub fn check(&self) -> Result<(), Diagnostic> {
        self.check_keys().map_err(|error| error.diagnostic)
    }

    pub(super) fn check_keys(&self) -> Checked {
        within("clock", self.clock.0, CLOCK)?;
        within("process", self.process.0, NANOMETRES)?;
        self.check_shared()?;
        for memory in Memory::ALL {
            if let Some(scratchpad) = self.scratchpad(memory) {
                within(&format!("{memory}.size"), scratchpad.size.0, SIZE)?;
                within(&format!("{memory}.width"), scratchpad.width.0, SIZE)?;
                within(&format!("{memory}.ports"), scratchpad.ports.unwrap_or(1), PORTS)?;
            }
        }
        within("core.startup", self.core.startup, DELAY)?;
        within("core.issue", self.core.issue, COUNT)?;
        within("core.access", self.core.access, DELAY)?;
        for unit in Unit::ALL {
            let pipeline = self.pipeline(unit);
            within(&format!("{unit}.queue"), pipeline.queue, QUEUE)?;
            within(&format!("{unit}.startup"), pipeline.startup, DELAY)?;
            within(&format!("{unit}.latency"), pipeline.latency, DELAY)?;
        }
        self.check_matrix()?;
        self.check_lanes()?;
        self.check_coefficients()?;
        let checked = self.dram.check();
        checked.map_err(|error| KeyError::new(&format!("dram.{}", error.key), error.problem))
    }

    fn check_shared(&self) -> Checked {
        within("cores", self.cores, 1..=MAX_CORES)?;
        if let Some(noc) = &self.noc {
            within("noc.width", noc.width.map_or(1, |width| width.0), SIZE)?;
            within("noc.hop", noc.hop, 0..=1 << 20)?;
        }
        let Some(l2) = &self.l2 else { return Ok(()) };
        within("l2.ways", l2.ways, 1..=64)?;
        within("l2.line", l2.line.0, 1..=1 << 16)?;
        if !l2.line.0.is_power_of_two() {
            return Err(KeyError::new("l2.line", "must be a power of two"));
        }
        let set = l2.ways * l2.line.0;
        within("l2.size", l2.size.0, set..=l2.line.0 << 24)?;
        if !l2.size.0.is_multiple_of(set) {
            return Err(KeyError::new("l2.size", "must be a multiple of `ways` × `line`"));
        }
        within("l2.width", l2.width.map_or(1, |width| width.0), SIZE)?;
        within("l2.latency", l2.latency, DELAY)
    }

    fn check_matrix(&self) -> Checked {
        let matrix = &self.matrix;
        within("matrix.rows", matrix.rows, COUNT)?;
        within("matrix.cols", matrix.cols, COUNT)?;
        within("matrix.count", matrix.count, 1..=1 << 10)?;
        within("matrix.min_fold", matrix.min_fold, DELAY)?;
        for (dtype, &rate) in &matrix.rate {
            within(&format!("matrix.rate.{dtype}"), rate, RATE).map_err(|mut error| {
                error.diagnostic.help.push("`null` takes a type away from the unit".into());
                error
            })?;
        }
        if matrix.shapes.len() > MAX_SHAPES {
            return Err(KeyError::new("matrix.shapes", format!("lists more than {MAX_SHAPES}")));
        }
        for (index, &Multiples { m, n, k }) in matrix.shapes.iter().enumerate() {
            for (name, multiple) in [("m", m), ("n", n), ("k", k)] {
                within(&format!("matrix.shapes.{index}.{name}"), multiple, COUNT)?;
            }
        }
        Ok(())
    }

    fn check_lanes(&self) -> Checked {
        within("vector.lanes", self.vector.lanes, COUNT)?;
        within("convert.lanes", self.convert.lanes, COUNT)?;
        macro_rules! rates {
            ($($name:ident),*) => {
                let Rates { $($name,)* tensor_core } = self.vector.rate;
                $(within(concat!("vector.rate.", stringify!($name)), $name, RATE)?;)*
                // The lower bound takes a lane to do one MAC a cycle at most.
                within("vector.rate.tensor_core", tensor_core, *RATE.start()..=1.0)?;
            };
        }
        rates!(div, pow, sqrt, exp, log, tanh, erf, sin, cos, atan);
        Ok(())
    }

    fn check_coefficients(&self) -> Checked {
        fn table<K: Ord + Display>(key: &str, table: &BTreeMap<K, f64>, rows: &[K]) -> Checked {
            rows.iter().try_for_each(|row| {
                let key = format!("{key}.{row}");
                let value = table.get(row).ok_or_else(|| KeyError::new(&key, "is missing"))?;
                within(&key, *value, COEFFICIENT)
            })
        }
        macro_rules! numbers {
            ($key:ident: $Type:ident { $($name:ident),* }) => {
                let $Type { $($name,)* .. } = self.$key;
                $(within(concat!(stringify!($key), ".", stringify!($name)), $name, COEFFICIENT)?;)*
            };
        }
        numbers!(energy: Energy { instruction, sram, wire, hop });
        numbers!(area: Area { core, pe, vector, convert, sram, port, link });
        numbers!(leakage: Leakage { logic, sram, dram });
        let Self { energy, area, .. } = self;
        within("energy.bank", energy.bank.0, SIZE)?;
        let by_type = [
            ("energy.add", &energy.add),
            ("energy.multiply", &energy.multiply),
            ("area.mac", &area.mac),
        ];
        for (key, given) in by_type {
            let row =
                |dtype: DType| if given.contains_key(&dtype) { dtype } else { dtype.costs_as() };
            table(key, given, &DType::ALL.map(row))?;
        }
        table("energy.dram", &energy.dram, &Device::ALL)?;
        table("area.dram", &area.dram, &Device::ALL)
    }
}
