//! Reports for a browser: one file that holds its data, its script and plotly.js.
//!
//! Rust gathers the figures as JSON, and the files in `page/` draw them. Text from users' files
//! enters a page only in that JSON, and the page's policy forbids every request.

mod listing;
mod run;
mod timeline;
mod tune;

use serde_json::Value;
use tensim_sim::report::format::printable;

pub(crate) use self::run::RunContext;

/// What one kind of report adds to the template.
pub struct Page {
    pub body: &'static str,
    /// They define `draw(data)`.
    pub scripts: &'static [&'static str],
}

impl Page {
    pub fn fill(&self, mut data: Value) -> String {
        make_printable(&mut data);
        format!(
            include_str!("page/template.html"),
            version = env!("CARGO_PKG_VERSION"),
            style = include_str!("page/style.css"),
            body = self.body,
            // Only a `<` could end the element that holds the data.
            data = data.to_string().replace('<', r"\u003c"),
            notice = include_str!(concat!(env!("OUT_DIR"), "/plotly.notice")),
            library = include_str!(concat!(env!("OUT_DIR"), "/plotly.base64")),
            common = concat!(include_str!("page/text.js"), include_str!("page/plot.js")),
            scripts = self.scripts.concat(),
        )
    }
}

fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}
