//! Prints the tables of the mixed-precision paper beside our figures, and fails if they disagree.

use tensim_testsuite::mixing::{ERRORS, POINTS, counts_agree, error, find_points};

pub fn errors() -> Result<(), String> {
    println!("m,n,k,paper,error,deviation");
    let mut agree = true;
    for (size @ [m, n, k], paper) in ERRORS {
        let error = error(size).map_err(|error| error.to_string())?;
        let deviation = error / paper - 1.0;
        println!("{m},{n},{k},{paper:.3e},{error:.3e},{:+.1}%", 100.0 * deviation);
        agree &= deviation.abs() <= 0.1;
    }
    agree.then_some(()).ok_or("an error is more than 10% from the paper's".into())
}

pub fn points() -> Result<(), String> {
    let found = find_points([1024; 3], 100, 35).map_err(|error| error.to_string())?;
    println!("record_threshold,paper,points");
    let mut agree = true;
    for (threshold, paper) in POINTS {
        let points = found.points_by_threshold.get(threshold).copied().unwrap_or(0);
        println!("{threshold},{paper},{points}");
        agree &= counts_agree(points, paper);
    }
    let [points, random] = [found.hit_rate, found.random_hit_rate].map(|rate| 100.0 * rate);
    eprintln!(
        "held out, the points of 35 pass {points:.1}% of the time, and random ones {random:.1}%"
    );
    agree.then_some(()).ok_or("a count is further from the paper's than chance explains".into())
}
