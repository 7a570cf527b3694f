//! A sweep's rows, gathered in any order and given back in the grid's.

use std::fs::File;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Map, Value};
use tensim_library::{Error, Result};
use tensim_output::{Contents, Destination};

use super::journal::Journal;
use super::{Row, Sweep, columns, pareto};

/// It displays as the command's summary.
pub struct Table {
    pub(super) sweep: Arc<Sweep>,
    /// By point.
    pub(super) rows: Vec<Option<Row>>,
    csv: Option<Destination>,
    /// The journal and the end of the CSV, until the table is finished. A pipe has neither.
    saving: Option<(Journal, File)>,
}

impl Table {
    /// A table that is saved nowhere.
    pub fn new(sweep: Arc<Sweep>) -> Self {
        Self { rows: vec![None; sweep.points()], sweep, csv: None, saving: None }
    }

    /// A table that saves each row as it comes, and starts with those that were saved before.
    /// Results of anything else are an error, unless `restart` gives up all that was saved.
    pub fn open(sweep: Arc<Sweep>, csv: &Path, restart: bool) -> Result<Self> {
        let (mut table, destination) = (Self::new(sweep), Destination::of(Contents::Table, csv)?);
        if destination.is_file() {
            let (journal, rows) = Journal::open(&table.sweep, csv, restart)?;
            rows.into_iter().for_each(|(point, row)| table.rows[point] = Some(row));
            destination.write(table.to_csv())?;
            let end = File::options().append(true).open(csv);
            table.saving = Some((journal, end.map_err(|cause| destination.error(cause))?));
        }
        Ok(Self { csv: Some(destination), ..table })
    }

    /// The points that have no row yet.
    pub fn missing(&self) -> Vec<usize> {
        (0..self.rows.len()).filter(|&point| self.rows[point].is_none()).collect()
    }

    /// Adds and saves a row, unless its point has one.
    pub fn insert(&mut self, row: Row) -> Result<()> {
        let sweep = &self.sweep;
        let is_ours = |&point: &usize| row.fingerprint == sweep.fingerprint(&sweep.point(point));
        let Some(point) = sweep.index_of(&row).filter(is_ours) else {
            return Err(Error::advising(
                format!("a row of {} belongs to another sweep", row.workload),
                "every worker needs the same version of tensim, and the same files",
            ));
        };
        if self.rows[point].is_some() {
            return Ok(());
        }
        if let (Some((journal, end)), Some(csv)) = (&mut self.saving, &self.csv) {
            journal.append(row.to_json())?;
            let line = columns::line(columns::cells(&row, None));
            end.write_all(line.as_bytes()).map_err(|cause| csv.error(cause))?;
        }
        self.rows[point] = Some(row);
        Ok(())
    }

    /// Evaluates the missing points on every thread of the current pool. After each, `progress`
    /// hears how many rows there are, and may stop the rest from starting.
    pub fn fill(&mut self, progress: &(dyn Fn(usize) -> ControlFlow<()> + Sync)) -> Result<()> {
        let (sweep, missing) = (self.sweep.clone(), self.missing());
        let done = self.rows.len() - missing.len();
        let (queue, table) = (Mutex::new(missing.into_iter()), Mutex::new((self, done)));
        let record = |row| {
            let (table, done) = &mut *table.lock().expect("no thread has panicked");
            *done += 1;
            table.insert(row).map(|()| progress(*done))
        };
        let queue = || queue.lock().expect("no thread has panicked");
        let next = || queue().next();
        // With a job for each point, a thread that waits within an import could steal a point that
        // needs that very import. So each thread has one job, which takes the points in turn.
        let outcomes = rayon::broadcast(|_| {
            while let Some(point) = next() {
                let outcome = sweep.evaluate(point).and_then(record);
                if outcome != Ok(ControlFlow::Continue(())) {
                    *queue() = Default::default();
                    return outcome.map(drop);
                }
            }
            Ok(())
        });
        outcomes.into_iter().collect()
    }

    /// Writes the CSV in the grid's order, and lets go of the files.
    pub fn finish(&mut self) -> Result<()> {
        let _locked = self.saving.take().map(|(journal, _)| journal);
        self.csv.take().map_or(Ok(()), |csv| csv.write(self.to_csv()))
    }

    /// The rows so far, each with whether it is on the Pareto front.
    pub fn rows(&self) -> impl Iterator<Item = (&Row, bool)> {
        let mut is_on_front = vec![false; self.rows.len()];
        for (point, is_on) in pareto::fronts(&self.sweep, &self.rows).concat() {
            is_on_front[point] = is_on;
        }
        self.rows.iter().zip(is_on_front).filter_map(|(row, is_on)| Some((row.as_ref()?, is_on)))
    }

    /// The CSV's rows by column, with numbers as numbers and null for an empty cell.
    pub fn to_json(&self) -> String {
        let names = || columns::names(self.sweep.axes()).map(String::from);
        Value::from_iter(self.cells().map(|cells| Map::from_iter(names().zip(cells)))).to_string()
    }

    pub fn to_csv(&self) -> String {
        columns::header(self.sweep.axes()) + &self.cells().map(columns::line).collect::<String>()
    }

    fn cells(&self) -> impl Iterator<Item = impl Iterator<Item = Value>> {
        let is_whole = self.rows.iter().all(Option::is_some);
        self.rows().map(move |(row, pareto)| columns::cells(row, is_whole.then_some(pareto)))
    }
}
