//! Drives headless Chromium.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fantoccini::elements::Element;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::harness::{Api, eventually, folder};

pub struct Browser {
    runtime: Runtime,
    client: Client,
    driver: Child,
    url: String,
    files: TempDir,
}

impl Browser {
    /// Signs in with the client's key.
    pub fn open(api: &Api) -> Self {
        let (port, files) =
            (TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(), folder());
        let mut command = Command::new("chromedriver");
        let driver = command
            .arg(format!("--port={port}"))
            .stdout(Stdio::null())
            .spawn()
            .expect("chromedriver and Chromium are needed");
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --no-proxy-server";
        // Chromium's sandbox refuses to run as root.
        let arguments: Vec<_> =
            quiet.split(' ').chain(rustix::process::geteuid().is_root().then_some("--no-sandbox")).collect();
        let capabilities = json!({"goog:chromeOptions": {"args": arguments}}).as_object().unwrap().clone();
        eventually("chromedriver", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        let (runtime, address) = (Runtime::new().unwrap(), format!("http://127.0.0.1:{port}"));
        let client = runtime
            .block_on(ClientBuilder::new(HttpConnector::new()).capabilities(capabilities).connect(&address))
            .unwrap();
        let browser = Self { runtime, client, driver, url: api.url.clone(), files };
        browser.go("/").fill("[name=key]", &api.key).click(".primary").sees("Sign out");
        browser
    }

    pub fn go(&self, path: &str) -> &Self {
        self.runtime.block_on(self.client.goto(&format!("{}{path}", self.url))).unwrap();
        self
    }

    #[track_caller]
    fn find(&self, locator: Locator) -> Element {
        let found =
            self.runtime.block_on(self.client.wait().at_most(Duration::from_secs(90)).for_element(locator));
        found.unwrap_or_else(|_| panic!("no {locator:?} on: {}", self.text()))
    }

    #[track_caller]
    pub fn click(&self, css: &str) -> &Self {
        self.runtime.block_on(self.find(Locator::Css(css)).click()).unwrap();
        self
    }

    #[track_caller]
    pub fn follow(&self, link: &str) -> &Self {
        self.runtime.block_on(self.find(Locator::LinkText(link)).click()).unwrap();
        self
    }

    /// Types into an element.
    #[track_caller]
    pub fn press(&self, css: &str, keys: &str) -> &Self {
        self.runtime.block_on(self.find(Locator::Css(css)).send_keys(keys)).unwrap();
        self
    }

    #[track_caller]
    pub fn fill(&self, css: &str, text: &str) -> &Self {
        self.runtime.block_on(self.find(Locator::Css(css)).clear()).unwrap();
        self.press(css, text)
    }

    #[track_caller]
    pub fn choose(&self, name: &str, value: &str) -> &Self {
        self.click(&format!("select[name='{name}'] option[value='{value}']"))
    }

    #[track_caller]
    pub fn attach(&self, css: &str, name: &str, text: &str) -> &Self {
        std::fs::write(self.files.path().join(name), text).unwrap();
        self.press(css, self.files.path().join(name).to_str().unwrap())
    }

    pub fn script(&self, expression: &str) -> Value {
        self.runtime
            .block_on(self.client.execute(&format!("return {expression}"), Vec::new()))
            .unwrap_or_default()
    }

    pub fn text(&self) -> String {
        self.script("document.body.textContent").as_str().unwrap_or_default().to_owned()
    }

    /// Waits until the page says this.
    #[track_caller]
    pub fn sees(&self, wanted: &str) -> &Self {
        let seen = (0..900).any(|_| {
            self.text().contains(wanted) || (std::thread::sleep(Duration::from_millis(100)), false).1
        });
        assert!(seen, "no {wanted:?} on: {}", self.text());
        self
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(self.client.clone().close());
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
