//! Times Riskband beside rsigma's correlation engine, from bytes to verdicts, on one thread:
//! `cargo bench --bench detection`.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use riskband::evolve::Random;
use riskband::input::trail::{Source, Trail};
use riskband::misuse::{Catalogue, Check};
use rsigma_eval::{CorrelationConfig, CorrelationEngine, JsonEvent};
use serde_json::json;

/// Both engines get the allocator that the program uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EVENTS: usize = 500_000;
const SERVICES: [&str; 5] = ["iam", "s3", "ec2", "kms", "lambda"];

fn write_events(to: impl Write) -> Result<()> {
    let (mut to, random) = (BufWriter::new(to), &mut Random::seed_from_u64(1));
    for index in 0..EVENTS {
        let (user, service) = (random.random_range(0..250), SERVICES[random.random_range(0..SERVICES.len())]);
        let mut event = json!({
            "eventVersion": "1.08", "eventID": format!("{:032x}", random.random::<u128>()),
            "eventTime": chrono::DateTime::from_timestamp(1_780_000_000 + index as i64 / 5, 0),
            "userIdentity": {"type": "IAMUser", "arn": format!("arn:aws:iam::111122223333:user/u{user}"), "userName": format!("u{user}")},
            "eventSource": format!("{service}.amazonaws.com"), "eventName": format!("DescribeThing{}", random.random_range(0..60)),
            "awsRegion": "eu-north-1", "sourceIPAddress": format!("192.0.2.{user}"), "userAgent": "aws-cli/2.15.0 Python/3.11.6 Linux/6.1",
            "requestParameters": {"name": format!("thing-{}", random.random::<u32>())}, "responseElements": null, "readOnly": true
        });
        match random.random_range(0..10_000) {
            0 => event["eventName"] = json!("StopLogging"),
            1..100 => event["errorCode"] = json!("AccessDenied"),
            100..300 => event["eventName"] = json!("AssumeRole"),
            _ => {}
        }
        writeln!(to, "{event}")?;
    }
    Ok(to.flush()?)
}

/// Rules in the shapes that public rule sets use.
fn more_rules(count: usize) -> String {
    let rule = |index: usize| {
        let selection = match index % 4 {
            0 | 1 => format!(
                "eventSource: {}.amazonaws.com, eventName: [DeleteThing{index}, PutThing{index}]",
                SERVICES[index % 5]
            ),
            2 => format!("userAgent|contains: [tool{index}, scanner-{index}], eventName|startswith: Get"),
            _ => format!(
                "requestParameters.name|endswith: .bak{index}, requestParameters.name|contains|all: [dump, x{index}]"
            ),
        };
        format!(
            "---\ntitle: Rule {index}\nlogsource: {{product: aws}}\ndetection: {{s: {{{selection}}}, condition: s}}\n"
        )
    };
    (0..count).map(rule).collect()
}

/// The best of three runs, in events a second.
fn rate(mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..3).try_fold(0.0, |best: f64, _| {
        let started = Instant::now();
        run()?;
        Ok(best.max(EVENTS as f64 / started.elapsed().as_secs_f64()))
    })
}

fn main() -> Result<()> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
    let file = tempfile::NamedTempFile::new()?;
    write_events(file.as_file())?;
    println!(
        "{} bytes an event\n\n| Rules | Riskband | rsigma | Ratio |\n| --- | --- | --- | --- |",
        file.as_file().metadata()?.len() / EVENTS as u64
    );
    for extra in [0, 40, 270] {
        let rules = include_str!("../catalogues/cloudtrail.yaml").to_owned() + &more_rules(extra);
        let collection = rsigma_parser::parse_sigma_yaml(&rules)?;
        let ours = rate(|| {
            let (catalogue, sources) = (
                Catalogue::read(rules.as_bytes())?,
                [Source { name: String::new(), options: Default::default() }],
            );
            let check = Check {
                catalogue: &catalogue,
                settings: &Default::default(),
                suppressions: &[],
                watcher: &|_| ControlFlow::Continue(()),
            };
            let found = check.run(&Trail {
                sources: &sources,
                open: &|_| Ok(Box::new(File::open(file.path())?) as Box<dyn Read>),
            })?;
            anyhow::ensure!(
                !found.verdicts.is_empty() && !found.summary.incomplete,
                "the planted attacks were not found"
            );
            Ok(())
        })?;
        let theirs = rate(|| {
            let mut engine = CorrelationEngine::new(CorrelationConfig {
                timestamp_fields: vec!["eventTime".to_owned()],
                ..Default::default()
            });
            engine.add_collection(&collection)?;
            let mut results = 0;
            for line in BufReader::new(File::open(file.path())?).lines() {
                results += engine.process_event(&JsonEvent::borrow(&serde_json::from_str(&line?)?)).len();
            }
            anyhow::ensure!(results > 0, "rsigma found nothing");
            Ok(())
        })?;
        println!(
            "| {} | {ours:.0} | {theirs:.0} | {:.1} |",
            collection.rules.len() + collection.correlations.len(),
            ours / theirs
        );
    }
    Ok(())
}
