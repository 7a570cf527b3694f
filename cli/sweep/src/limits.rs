//! The area and the power that a point may take. A point over either is infeasible.

use tensim_library::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub area_mm2: Option<f64>,
    /// For the mean over a run.
    pub power_w: Option<f64>,
}

/// One of the limits, with the words for it.
struct Limit {
    most: Option<f64>,
    name: &'static str,
    unit: &'static str,
}

impl Limits {
    /// Reads `50`, `50mm2` or `50 mm²`.
    pub fn parse_area(text: &str) -> Result<f64, &'static str> {
        let area = number(text, &[("mm2", 1.0), ("mm²", 1.0)]);
        area.ok_or("expected square millimetres, as in `50` or `50mm2`")
    }

    /// Reads `5`, `5W` or `500 mW`.
    pub fn parse_power(text: &str) -> Result<f64, &'static str> {
        number(text, &[("mW", 1e3), ("W", 1.0)]).ok_or("expected watts, as in `5`, `5W` or `500mW`")
    }

    fn each(self) -> [Limit; 2] {
        [
            Limit { most: self.area_mm2, name: "area", unit: "mm²" },
            Limit { most: self.power_w, name: "power", unit: "W" },
        ]
    }

    pub(super) fn check(self) -> Result<()> {
        self.each().into_iter().try_for_each(|Limit { most, name, .. }| match most {
            Some(most) if !(most > 0.0 && most.is_finite()) => Err(Error::input(format!(
                "the limit on {name} must be a positive number, but is {most}"
            ))),
            _ => Ok(()),
        })
    }

    /// Those that are given, each under its flag.
    pub(super) fn settings(self) -> impl Iterator<Item = (String, String)> {
        let setting = |it: Limit| Some((format!("--max-{}", it.name), it.most?.to_string()));
        self.each().into_iter().filter_map(setting)
    }

    pub(super) fn admit_area(self, area_mm2: f64) -> Result<()> {
        let [area, _] = self.each();
        area.admit(area_mm2)
    }

    pub(super) fn admit_power(self, power_w: f64) -> Result<()> {
        let [_, power] = self.each();
        power.admit(power_w)
    }
}

impl Limit {
    fn admit(self, value: f64) -> Result<()> {
        let Self { most, name, unit } = self;
        match most {
            Some(most) if value > most => Err(Error::input(format!(
                "the {name} is {value:.3} {unit}, over the limit of {most} {unit}"
            ))),
            _ => Ok(()),
        }
    }
}

/// A number and perhaps a suffix. Each suffix comes with how many of it make the bare unit.
fn number(text: &str, suffixes: &[(&str, f64)]) -> Option<f64> {
    let strip = |&(suffix, parts): &(&str, f64)| Some((text.trim().strip_suffix(suffix)?, parts));
    let (number, parts) = suffixes.iter().find_map(strip).unwrap_or((text, 1.0));
    Some(number.trim().parse::<f64>().ok()? / parts)
}
