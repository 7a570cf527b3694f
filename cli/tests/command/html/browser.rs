//! Headless Chromium, driven by the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --remote-debugging-pipe --window-size=1280,1600 --disable-gpu \
    --disable-quic --no-first-run --disable-background-networking --disable-component-update \
    --disable-sync";

/// How long the page has for anything that is waited for, in tries of 50 ms.
const PATIENCE: u32 = 2400;

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Errors of scripts, and requests for anything but the page.
    pub complaints: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Opens `page` and waits until it is drawn. `CHROMIUM` may name the browser.
    pub fn open(page: &Path) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        // The protocol is spoken on descriptors 3 and 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >/dev/null"#, "sh"])
            .args(FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self {
            process,
            replies,
            session: None,
            calls: 0,
            complaints: vec![],
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let target = json!({ "targetId": target["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
        browser.wait_for("document.body?.ariaBusy === 'false'");
        browser
    }

    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        let parameters = json!({ "expression": script, "returnByValue": true });
        let mut reply = self.call("Runtime.evaluate", parameters);
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply:#}");
        reply["result"]["value"].take()
    }

    #[track_caller]
    pub fn wait_for(&mut self, condition: &str) {
        for _ in 0..PATIENCE {
            if self.evaluate(condition) == true {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        panic!("never true: {condition}\n{:#?}", self.complaints);
    }

    /// The text of each element that `selector` finds.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(self.evaluate(&format!("{all}.map((it) => it.textContent)")))
            .unwrap()
    }

    pub fn hover(&mut self, selector: &str) {
        self.mouse("mouseMoved", "none", selector, 0.5);
    }

    pub fn click(&mut self, selector: &str) {
        self.drag(selector, 0.5, 0.5);
    }

    /// Drags across an element, between two shares of its width.
    pub fn drag(&mut self, selector: &str, from: f64, to: f64) {
        self.mouse("mouseMoved", "none", selector, from);
        self.mouse("mousePressed", "left", selector, from);
        self.mouse("mouseMoved", "left", selector, to);
        self.mouse("mouseReleased", "left", selector, to);
    }

    fn mouse(&mut self, kind: &str, button: &str, selector: &str, across: f64) {
        let mut event = self.evaluate(&format!(
            "{{ const it = document.querySelector({});
                it.scrollIntoView({{ block: 'nearest' }});
                const {{ x, y, width, height }} = it.getBoundingClientRect();
                ({{ x: x + {across} * width, y: y + height / 2, clickCount: 1 }}) }}",
            json!(selector)
        ));
        (event["type"], event["button"]) = (kind.into(), button.into());
        self.call("Input.dispatchMouseEvent", event);
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut call = json!({ "id": self.calls, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{call}\0").expect("Chromium runs");
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            bytes.pop().expect("Chromium runs");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message:#}");
                return message["result"].take();
            }
            if is_complaint(&message) {
                self.complaints.push(message);
            }
        }
    }
}

fn is_complaint(event: &Value) -> bool {
    let details = &event["params"];
    match event["method"].as_str() {
        Some("Runtime.exceptionThrown" | "Runtime.consoleAPICalled") => true,
        // A request that the page's policy blocks is logged as an error.
        Some("Log.entryAdded") => details["entry"]["level"] == "error",
        Some("Network.requestWillBeSent") => {
            let url = details["request"]["url"].as_str().unwrap();
            let is_the_page = url.starts_with("file:") && details["type"] == "Document";
            !is_the_page && !url.starts_with("data:")
        }
        _ => false,
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        let _ = self.process.wait();
    }
}
