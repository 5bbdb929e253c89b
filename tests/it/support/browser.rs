//! Headless Chromium, driven through the DevTools protocol on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::program::wait_or_kill;
use super::{eventually, scratch};

const OPTIONS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --no-proxy-server --window-size=1280,800 --remote-debugging-pipe";

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<String>,
    /// Every address that a page has asked for, and every error that it has logged or thrown.
    pub requests: Vec<String>,
    pub errors: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (profile, mut command) = (scratch(), Command::new("sh"));
        // Chromium takes commands on descriptor 3, and answers on 4.
        command.args(["-c", "exec chromium \"$@\" 3<&0 4>&1 >/dev/null 2>&1", "sh"]);
        command.args(OPTIONS.split_whitespace());
        command.args(
            rustix::process::geteuid()
                .is_root()
                .then_some("--no-sandbox"),
        );
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut browser = Self {
            answers: BufReader::new(child.stdout.take().unwrap()),
            child,
            session: None,
            requests: Vec::new(),
            errors: Vec::new(),
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.call(
            "Target.attachToTarget",
            json!({ "targetId": tab["targetId"], "flatten": true }),
        );
        browser.session = attached["sessionId"].as_str().map(Into::into);
        for method in ["Network.enable", "Runtime.enable", "Audits.enable"] {
            browser.call(method, json!({}));
        }
        browser
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut command = json!({ "id": 1, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            command["sessionId"] = json!(session);
        }
        write!(self.child.stdin.as_mut().unwrap(), "{command}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(
                bytes.pop(),
                Some(0),
                "Chromium has ended; scripts/install-test-tools installs it"
            );
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            let details = &message["params"];
            match message["method"].as_str() {
                None => return message["result"].clone(),
                Some("Network.requestWillBeSent") => self
                    .requests
                    .extend(details["request"]["url"].as_str().map(Into::into)),
                Some("Runtime.exceptionThrown") => self.errors.push(message),
                Some(_) if details["issue"]["code"] == "ContentSecurityPolicyIssue" => {
                    self.errors.push(message)
                }
                Some(_) => {}
            }
        }
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({ "url": url }));
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let answer = self.call(
            "Runtime.evaluate",
            json!({ "expression": script, "returnByValue": true }),
        );
        answer["result"]["value"].clone()
    }

    /// Waits until the visible text of an element that matches `selector` holds `wanted`, and returns that text.
    #[track_caller]
    pub fn await_text(&mut self, selector: &str, wanted: &str) -> String {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].map(it => it.innerText).find(it => it.includes({wanted:?}))"
        );
        eventually(&format!("{selector} shows {wanted}"), || {
            self.evaluate(&script).as_str().map(Into::into)
        })
    }

    #[track_caller]
    pub fn follow_link(&mut self, text: &str) {
        let script = format!(
            "[...document.links].filter(it => it.innerText == {text:?}).slice(0, 1).map(it => it.click()).length"
        );
        eventually(&format!("there is a link {text}"), || {
            (self.evaluate(&script) == 1).then_some(())
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends, and takes its helpers with it, when its input does.
        drop(self.child.stdin.take());
        wait_or_kill(&mut self.child);
    }
}
