use indexmap::IndexMap;
use riskband::input::document;
use riskband::misuse::{BUILT_IN, Catalogue};
use serde::Deserialize;

use crate::detection::{detect, names};

#[derive(Deserialize)]
struct Samples {
    frame: String,
    attacks: IndexMap<String, Case>,
}

#[derive(Deserialize)]
struct Case {
    sample: Vec<(usize, String)>,
    misses: Vec<Miss>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Miss {
    Fewer(usize),
    Replaced(String, String),
}

fn log(frame: &str, sample: &[(usize, String)], miss: Option<&Miss>) -> String {
    let lines = sample.iter().enumerate().flat_map(|(index, (count, line))| match miss {
        Some(Miss::Fewer(fewer)) if index == 0 => vec![frame.replace("@LINE", line); *fewer],
        Some(Miss::Replaced(old, new)) => vec![frame.replace("@LINE", line).replace(old, new); *count],
        _ => vec![frame.replace("@LINE", line); *count],
    });
    let filled = lines.enumerate().map(|(n, line)| {
        let line =
            line.replace("@N", &n.to_string()).replace("@EPOCH", &format!("{}.000", 1_780_000_000 + n));
        line.replace("@TIME", &format!("2026-06-01T12:00:{n:02}Z")) + "\n"
    });
    filled.collect()
}

#[test]
fn every_built_in_attack_has_a_technique_a_sample_that_fires_and_near_misses_that_do_not() {
    let all: IndexMap<String, Samples> = document::yaml(include_str!("../cases/catalogues.yaml")).unwrap();
    for (name, ..) in BUILT_IN {
        let (catalogue, Samples { frame, attacks }) =
            (Catalogue::built_in(name).unwrap().unwrap(), &all[name]);
        assert_eq!(catalogue.attacks.len(), attacks.len());
        for attack in &catalogue.attacks {
            let Case { sample, misses } = &attacks[&attack.name];
            assert!(attack.about.techniques.len() == 1 && !misses.is_empty());
            let fired = detect(&catalogue, &[&log(frame, sample, None)]);
            assert!(
                names(&fired) == [&attack.name] && !fired.summary.incomplete,
                "{name}, {}: {fired:?}",
                attack.name
            );
            for text in misses.iter().map(|miss| log(frame, sample, Some(miss))) {
                assert!(detect(&catalogue, &[&text]).verdicts.is_empty(), "{name}, {}: {text}", attack.name);
            }
        }
    }
}

#[test]
fn an_unsupported_feature_is_refused_by_name() {
    let base = "title: A\nname: a\nlogsource: {product: p}\ndetection: {s: {x: 1}, condition: s}\n---\ntitle: The Rule\n";
    for (correlation, naming) in [
        ("type: value_avg, condition: {field: x, gte: 1}", "value_avg"),
        ("type: event_count, condition: {lt: 5}", "`lt`"),
        ("type: event_count, condition: {gte: 1, lte: 5}", "`lte`"),
        ("type: event_count, window: tumbling, condition: {gte: 1}", "tumbling"),
        ("type: event_count, group_by: [u], condition: {gte: 1}", "group_by"),
        ("type: temporal, condition: a and not a", "extended condition"),
    ] {
        let text = format!("{base}correlation: {{rules: [a], group-by: [u], timespan: 1m, {correlation}}}");
        let error = Catalogue::read(text.as_bytes()).err().unwrap().to_string();
        assert!(error.contains(naming) && error.contains("The Rule"), "{error}");
    }
    for (text, naming) in [
        (
            format!("{base}correlation: {{type: temporal, rules: [a, b], group-by: [u], timespan: 1m}}"),
            "\"b\"",
        ),
        (
            format!("{base}logsource: {{product: p}}\ndetection: {{s: {{x|sounds: 1}}, condition: s}}"),
            "sounds",
        ),
        (
            format!(
                "{base}logsource: {{product: p}}\ndetection: {{s: {{x|expand: '%admins%'}}, condition: s}}"
            ),
            "expand",
        ),
        (r#"{"attacks": [{"name": "a", "needs": {}}]}"#.to_owned(), "at least one event"),
        (r#"{"attacks": [{"name": "a", "needs": {"e": -1}}]}"#.to_owned(), "attacks[0].needs.e"),
        (String::new(), ""),
    ] {
        assert!(Catalogue::read(text.as_bytes()).err().expect(&text).to_string().contains(naming), "{text}");
    }
}
