//! The page of a tuning.

use serde_json::json;

use super::Page;
use crate::Tuning;

const PAGE: Page =
    Page { body: include_str!("page/tune.html"), scripts: &[include_str!("page/tune.js")] };

impl Tuning {
    /// What `tune --html` writes: a whole page that needs no network.
    pub fn to_html(&self) -> String {
        PAGE.fill(json!({ "name": self.source, "machine": self.machine, "tuning": self }))
    }
}
