//! Packs plotly.js for the HTML reports.
//!
//! The `plotly` crate carries the script. Taking it out here keeps the rest of that crate out of
//! the binary, and compressing it here spares every report the work.

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let tags = plotly::Plot::offline_js_sources();
    let scripts = tags.split("</script>").filter_map(|tag| Some(tag.split_once('>')?.1));
    let (script, notice) = scripts
        .filter_map(|script| Some((script, script.split_inclusive("*/").next()?)))
        .find(|(_, notice)| notice.contains("plotly.js v"))
        .ok_or("the plotly crate no longer offers plotly.js in a script tag")?;

    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(script.as_bytes())?;
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo sets OUT_DIR")?);
    fs::write(out.join("plotly.base64"), BASE64_STANDARD.encode(packed.finish()?))?;
    fs::write(out.join("plotly.notice"), notice)?;
    Ok(())
}
