use std::ops::ControlFlow;

use itertools::Itertools;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use riskband::evolve::Random;
use riskband::input::trail::{Options, Role};
use riskband::misuse::{Catalogue, Check, Detection, Outcome, Settings};
use serde_json::json;

use crate::trails::{gzip, with_trail};

fn detect_with(catalogue: &Catalogue, files: &[&[u8]], settings: &Settings) -> Detection {
    let check = Check { catalogue, settings, suppressions: &[], watcher: &|_| ControlFlow::Continue(()) };
    with_trail(files, &Options::default(), |trail| check.run(trail)).unwrap()
}

pub fn detect(catalogue: &Catalogue, files: &[&str]) -> Detection {
    detect_with(catalogue, &files.iter().map(|file| file.as_bytes()).collect_vec(), &Settings::default())
}

pub fn names(detection: &Detection) -> Vec<&String> {
    detection.verdicts.iter().map(|verdict| &verdict.attack).collect()
}

fn catalogue(text: &str) -> Catalogue {
    Catalogue::read(text.as_bytes()).unwrap()
}

const START: i64 = 1_780_000_000;

fn line(second: i64, user: &str, event: &str) -> String {
    format!("{}\n", json!({"time": START + second, "user": user, "event": event}))
}

/// Base rules `a`, `b` and `c`, which match those events, and then `more`.
fn sigma(more: &str) -> Catalogue {
    let base = |name| {
        format!(
            "title: {name}\nname: {name}\nlogsource: {{product: p}}\ndetection: {{s: {{event: {name}}}, condition: s}}\n---\n"
        )
    };
    catalogue(&(["a", "b", "c"].map(base).concat() + more))
}

#[test]
fn attacks_that_compete_are_all_listed_and_the_heaviest_that_fit_are_selected() {
    let matrix = catalogue(
        "attacks:
  - {name: heavy, weight: 3, needs: {x: 5, y: 1}}
  - {name: one, weight: 2, needs: {x: 3}}
  - {name: two, weight: 2, needs: {x: 3}}
  - {name: apart, needs: {z: 1}}
  - {name: impossible, needs: {x: 7}}",
    );
    let found = detect_with(
        &matrix,
        &[br#"{"x": 6, "y": 1, "z": 1}"#],
        &Settings { split: true, ..Settings::default() },
    );
    let facts = found.verdicts.iter().map(|verdict| {
        (verdict.attack.as_str(), verdict.outcome == Outcome::Contested, verdict.set, verdict.rival_count)
    });
    assert_eq!(
        facts.collect_vec(),
        [
            ("heavy", true, Some(2), 2),
            ("one", true, Some(1), 2),
            ("two", true, Some(1), 2),
            ("apart", false, Some(1), 0)
        ]
    );
    assert_eq!((found.summary.value, found.summary.upper_bound), (5.0, 5.0));
    assert_eq!(
        json!(found.verdicts[0].needs),
        json!([{"event": "x", "needed": 5, "seen": 6}, {"event": "y", "needed": 1, "seen": 1}])
    );
}

#[test]
fn no_possible_attack_is_missing_and_none_is_false_against_brute_force() {
    type Possible = fn(&[(i64, &str)]) -> bool;
    let count =
        |name| move |events: &[(i64, &str)]| events.iter().filter(|(_, event)| *event == name).count();
    let matrix = catalogue("attacks: [{name: x, window: 10s, needs: {a: 3, b: 2}}]");
    let ordered = sigma(
        "title: x\ncorrelation: {type: temporal_ordered, rules: [a, b, c], group-by: [user], timespan: 10s}",
    );
    let distinct = sigma(
        "title: x\ncorrelation: {type: value_count, rules: [a, b, c], group-by: [user], timespan: 10s, condition: {field: event, gt: 2}}",
    );
    let in_order: Possible = |events| {
        events
            .iter()
            .sorted()
            .fold(0, |step, (_, event)| step + usize::from(["a", "b", "c", ""][step] == *event))
            == 3
    };
    let all_three: Possible = |events| events.iter().map(|(_, event)| event).unique().count() == 3;
    let enough = |events: &[(i64, &str)]| count("a")(events) >= 3 && count("b")(events) >= 2;
    let (random, mut found) = (&mut Random::seed_from_u64(1), 0);
    for _ in 0..150 {
        let events = (0..random.random_range(1..40))
            .map(|_| {
                (
                    random.random_range(0..90),
                    *["ann", "bo"].choose(random).unwrap(),
                    *["a", "a", "b", "c"].choose(random).unwrap(),
                )
            })
            .collect_vec();
        let text: String = events.iter().map(|(second, user, event)| line(*second, user, event)).collect();
        for (catalogue, possible) in [
            (&matrix, &enough as &dyn Fn(&[(i64, &str)]) -> bool),
            (&ordered, &in_order),
            (&distinct, &all_three),
        ] {
            let verdicts = detect(catalogue, &[&text]).verdicts;
            for user in ["ann", "bo"] {
                let spans = verdicts.iter().filter(|verdict| verdict.actor.as_deref() == Some(user));
                let spans = spans
                    .map(|verdict| {
                        verdict.first.unwrap().timestamp() - START..=verdict.last.unwrap().timestamp() - START
                    })
                    .collect_vec();
                let window = |end: i64| {
                    events
                        .iter()
                        .filter(|event| event.1 == user && (end - 10..=end).contains(&event.0))
                        .map(|event| (event.0, event.2))
                        .collect_vec()
                };
                let ends = (0..100).filter(|end| possible(&window(*end))).collect_vec();
                assert!(
                    ends.iter()
                        .all(|end| spans.iter().any(|span| *span.start() <= *end && end - 10 <= *span.end())),
                    "{text}"
                );
                assert!(spans.iter().all(|span| ends.contains(span.end())), "{text}");
                assert!(spans.iter().tuple_windows().all(|(one, next)| one.end() < next.start()), "{text}");
                found += spans.len();
            }
        }
    }
    assert!(found > 200);
}

#[test]
fn split_compressed_or_shuffled_files_give_the_same_verdicts() {
    let matrix = catalogue(
        "window: 20s\nattacks: [{name: p, needs: {a: 2, b: 1}}, {name: q, needs: {a: 2}}, {name: r, weight: 2, needs: {a: 1, b: 2}}]",
    );
    let random = &mut Random::seed_from_u64(1);
    let mut lines = (0..300)
        .map(|_| {
            line(
                random.random_range(0..2_000),
                ["ann", "bo"].choose(random).unwrap(),
                ["a", "b"].choose(random).unwrap(),
            )
        })
        .collect_vec();
    let verdicts = |files: &[&[u8]]| {
        let mut verdicts = detect_with(&matrix, files, &Settings::default()).verdicts;
        verdicts
            .iter_mut()
            .flat_map(|verdict| &mut verdict.evidence)
            .for_each(|line| (line.file, line.line) = (String::new(), 0));
        verdicts.iter_mut().for_each(|verdict| verdict.evidence.sort_by_key(|line| line.text.clone()));
        json!(verdicts)
    };
    let expected = verdicts(&[lines.concat().as_bytes()]);
    assert!(expected.to_string().contains("\"contested\""));
    lines.shuffle(random);
    assert_eq!(verdicts(&[&gzip(&lines[..100].concat()), b"", lines[100..].concat().as_bytes()]), expected);
}

#[test]
fn sums_aliases_and_shared_ids_work_and_a_missing_group_field_is_reported() {
    let sum = sigma(
        "title: x\nauthor: Example Team\ncorrelation: {type: value_sum, rules: [a, b], group-by: [who], timespan: 1m, aliases: {who: {a: user, b: owner}}, condition: {field: bytes, gte: 100}}",
    );
    let event = |id, event, field: &str, bytes| {
        format!("{}\n", json!({"uuid": id, "time": START, "event": event, field: "ann", "bytes": bytes}))
    };
    let (first, second) = (event(1, "a", "user", 60), event(2, "b", "owner", 40));
    let found = detect(&sum, &[&first, &second]);
    assert_eq!(
        (found.verdicts[0].needs[0].seen, found.verdicts[0].about.author.as_deref()),
        (100, Some("Example Team"))
    );
    assert_eq!(
        found.verdicts[0].evidence.iter().map(|line| (line.file.as_str(), line.line)).collect_vec(),
        [("f0", 1), ("f1", 1)]
    );
    assert!(detect(&sum, &[&first, &first]).verdicts.is_empty());

    let lacking = detect(&sum, &[&event(1, "a", "login", 500)]);
    assert!(
        lacking.verdicts.is_empty()
            && lacking.summary.incomplete
            && lacking.summary.warnings[0].contains("\"user\"")
    );
    assert!(
        detect(&Catalogue::built_in("cloudtrail").unwrap().unwrap(), &["Jun  1 10:00:00 h a: x"])
            .summary
            .incomplete
    );
}

#[test]
fn a_time_range_looks_back_and_keeps_the_fingerprint() {
    let (matrix, text) = (
        catalogue("attacks: [{name: x, needs: {a: 3}}]"),
        [0, 100, 200].map(|second| line(second, "ann", "a")).concat(),
    );
    let within = |from: i64, to: i64| {
        let [from, to] = [from, to].map(|second| Some((START + second).to_string().try_into().unwrap()));
        detect_with(&matrix, &[text.as_bytes()], &Settings { from, to, ..Settings::default() })
            .verdicts
            .into_iter()
            .map(|verdict| verdict.fingerprint)
            .collect_vec()
    };
    assert_eq!(within(150, 300), [detect(&matrix, &[&text]).verdicts[0].fingerprint.clone()]);
    assert!(within(201, 300).is_empty() && within(0, 200).is_empty());
}

#[test]
fn the_prefilter_never_loses_a_rule_that_rsigma_matches() {
    let detections = [
        "s: {x|contains: [abc, bca]}, condition: s",
        "s: {x|contains|all: [ab, ca], y|endswith: c}, condition: s",
        "s: [{x: ab}, {y|startswith: k}], condition: s",
        "s: {x: 'a*c'}, t: {y: b}, condition: s or t",
        "s: {x: a}, condition: not s",
        "s1: {x|contains: a}, s2: {y|contains: b}, condition: all of s*",
        "s1: {x: a}, s2: {y: null}, condition: 1 of them",
        "s: [abc, kb], condition: s",
        "s: {x|cased: Ab}, condition: s",
        "s: {x: '1'}, condition: s",
        "s: {x|re: 'b+$', y|contains: ''}, condition: s",
        "s: {x|fieldref: y}, condition: s",
        "s: {x|contains: [aa, bb, cc, kk, ab, ba, ac, ca, bc, é]}, condition: s",
    ];
    let rules = detections
        .iter()
        .enumerate()
        .map(|(index, text)| format!("title: '{index}'\nlogsource: {{product: p}}\ndetection: {{{text}}}\n"))
        .join("---\n");
    let (ours, mut theirs) = (catalogue(&rules), rsigma_eval::Engine::new());
    theirs.add_collection(&rsigma_parser::parse_sigma_yaml(&rules).unwrap()).unwrap();
    let random = &mut Random::seed_from_u64(1);
    let mut word = || {
        (0..random.random_range(0..4))
            .map(|_| *['a', 'b', 'c', 'A', 'É', '\u{212a}'].choose(random).unwrap())
            .collect::<String>()
    };
    let events = (0..3_000).map(|n| json!({"user": n, "x": ([json!(word()), json!([word(), word()]), json!(1)][n % 3]), (["y", "z"][n % 7 / 6]): word()})).collect_vec();
    let matched = |event| {
        theirs
            .rules()
            .iter()
            .filter(|rule| rsigma_eval::evaluate_rule(rule, &rsigma_eval::JsonEvent::borrow(event)).is_some())
            .map(|rule| (event["user"].to_string(), rule.title.clone()))
            .collect_vec()
    };
    let expected = events.iter().flat_map(matched).sorted().collect_vec();
    let found = detect(&ours, &[&events.iter().join("\n")])
        .verdicts
        .into_iter()
        .map(|verdict| (verdict.actor.unwrap(), verdict.attack));
    assert_eq!(expected.iter().map(|(_, rule)| rule).unique().count(), detections.len());
    assert!(found.sorted().eq(expected));
}

#[test]
fn attacks_planted_among_a_million_ordinary_events_are_each_one_verdict() {
    let (catalogue, random) =
        (Catalogue::built_in("linux-auth").unwrap().unwrap(), &mut Random::seed_from_u64(1));
    let at = |second: i64, text: String| {
        format!("{} web1 {text}\n", chrono::DateTime::from_timestamp(START + second, 0).unwrap().to_rfc3339())
    };
    let login = |outcome, user: &str, address: &str| {
        format!("sshd[1]: {outcome} password for {user} from {address} port 4000 ssh2")
    };
    let ordinary: String = (0..1_000_000).map(|second| {
        let person = random.random_range(0..250);
        let (user, address) = (format!("u{person}"), format!("192.0.2.{person}"));
        at(second, match random.random_range(0..100) {
            0..4 => login("Failed", &user, &address),
            4..30 => login("Accepted", &user, &address),
            30..45 => format!("sudo: {user} : TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/usr/bin/systemctl status rsyslog"),
            45 => format!("useradd[1]: new user: name=n{second}, UID=1{person}, GID=100, home=/h, shell=/bin/sh"),
            46 => format!("usermod[1]: add '{user}' to group 'sudo'"),
            _ => format!("CRON[1]: pam_unix(cron:session): session closed for user {user}"),
        })
    }).collect();
    assert!(detect(&catalogue, &[&ordinary]).verdicts.is_empty());

    let (mut planted, mut expected) = (String::new(), Vec::new());
    for (attack, start) in (0..20).map(|attack| (attack, attack * 49_000)) {
        let address = format!("203.0.113.{attack}");
        planted.extend((0..30).map(|n| {
            at(
                start + 7 * n,
                login("Failed", &if attack % 2 == 0 { "root".to_owned() } else { format!("u{n}") }, &address),
            )
        }));
        planted.extend(
            (0..3)
                .filter(|_| attack % 2 == 0)
                .map(|n| at(start + 220 + n, login("Accepted", "root", &address))),
        );
        expected.push((
            ["Password guessing that ends in success", "Password spraying"][attack as usize % 2].to_owned(),
            Some(address),
        ));
    }
    let found = detect(&catalogue, &[&ordinary, &planted]);
    assert!(!found.summary.incomplete);
    assert_eq!(
        found.verdicts.into_iter().map(|verdict| (verdict.attack, verdict.actor)).collect_vec(),
        expected
    );
}

#[test]
fn a_matrix_knows_a_name_in_another_spelling_and_says_when_actors_are_pooled() {
    let matrix = catalogue("{attacks: [{name: guessing, needs: {login_failed: 2}}]}");
    let rows = "2026-01-01T00:00:00Z,a,LOGIN-FAILED\n2026-01-01T00:00:01Z,a,Login failed\n";
    for (actor, warnings) in [("user", 0), ("remark", 1)] {
        let found = detect(&matrix, &[&format!("time,{actor},event\n{rows}")]);
        assert_eq!((found.verdicts.len(), found.summary.warnings.len()), (1, warnings));
    }
}

#[test]
fn sums_are_exact_in_decimals() {
    for (condition, amounts, seen) in [
        ("gte: 1", &["0.7", "0.2", "0.1"][..], &[1][..]),
        ("gte: 1", &["0.7", "0.2", "0.0999999999"], &[]),
        ("gte: 12345679", &["12345678.91", "0.09"], &[12_345_679]),
        ("gt: 100", &["100.50"], &[100]),
        ("gt: 100", &["99.9", "0.1"], &[]),
        ("gt: 0", &["0.5"], &[0]),
        ("gte: 12", &["1e17", "9", "0", "0", "0", "5"], &[100_000_000_000_000_009]),
    ] {
        let sum = sigma(&format!(
            "title: x\ncorrelation: {{type: value_sum, rules: [a], group-by: [user], timespan: 2s, condition: {{field: paid, {condition}}}}}"
        ));
        let rows = (START..).zip(amounts).map(|(time, paid)| format!("{time},ann,a,{paid}\n")).join("");
        let found = detect(&sum, &[&format!("time,user,event,paid\n{rows}")]).verdicts;
        assert!(found.iter().all(|verdict| verdict.selected));
        assert_eq!(found.iter().map(|verdict| verdict.needs[0].seen).collect_vec(), seen, "{amounts:?}");
    }
}

#[test]
fn spellings_of_an_event_are_one_and_a_file_that_cannot_be_checked_is_named() {
    let matrix =
        catalogue("attacks: [{name: x, needs: {Prøve-A: 9}}, {name: y, needs: {prøve_a: 2, prøve a: 1}}]");
    let found = detect(&matrix, &["user,event\nann,Prøve-A\nann,PRØVE A", "user,what\nbo,Prøve-A"]);
    assert_eq!(names(&found), ["y"]);
    assert!(found.summary.incomplete && found.summary.warnings[0].contains("in \"f1\" has"));
}

#[test]
fn a_temporal_correlation_that_asks_for_any_one_step_is_refused() {
    let rule = |name| {
        format!(
            "title: {name}\nname: {name}\nlogsource: {{product: p}}\ndetection: {{s: {{event: a}}, condition: s}}\n---\n"
        )
    };
    let text = rule("a")
        + &rule("b")
        + "title: x\ncorrelation: {type: temporal, rules: [a, b], timespan: 1m, condition: {gte: 1}}";
    assert!(
        Catalogue::read(text.as_bytes()).err().unwrap().to_string().contains("a condition on a temporal")
    );
}

#[test]
fn past_the_most_verdicts_the_heaviest_are_kept_in_order_of_time() {
    // All of them at once would be 200 million.
    let attacks =
        (0..20_000).map(|own| json!({"name": own.to_string(), "weight": 1 + own, "needs": {"a": 1}}));
    let matrix = catalogue(&json!({"attacks": attacks.collect_vec()}).to_string());
    let found =
        detect(&matrix, &[&(0..10_000).map(|second| line(second, &second.to_string(), "a")).join("")]);
    assert!(found.summary.incomplete && found.verdicts.is_sorted_by_key(|verdict| verdict.first));
    assert_eq!(found.verdicts.iter().filter(|verdict| verdict.weight > 19_980.0).count(), 200_000);
}

#[test]
fn a_sum_of_counted_events_is_exact_and_so_is_the_contest_for_it() {
    let rule = |title| {
        format!(
            "title: {title}\ncorrelation: {{type: value_sum, rules: [a], group-by: [user], timespan: 1m, condition: {{field: paid, gt: 57}}}}\n"
        )
    };
    let (both, options) = (
        sigma(&[rule("x"), rule("y")].join("---\n")),
        Options { columns: [(Role::Count, "n".to_owned())].into(), ..Options::default() },
    );
    let check = Check {
        catalogue: &both,
        settings: &Settings::default(),
        suppressions: &[],
        watcher: &|_| ControlFlow::Continue(()),
    };
    for (count, more, selected) in [
        (100, "0", &[][..]),
        (100, "0.000000001", &[true, false]),
        (200, "0", &[true, false]),
        (200, "0.01", &[true, true]),
    ] {
        let text = format!("user,event,paid,n\nann,a,0.57,{count}\nann,a,{more},1");
        let found = with_trail(&[text.as_bytes()], &options, |trail| check.run(trail)).unwrap();
        assert_eq!(
            found.verdicts.iter().map(|verdict| verdict.selected).sorted().rev().collect_vec(),
            selected,
            "{text}"
        );
    }
}

#[test]
fn a_log_without_hosts_is_not_called_clean_of_what_goes_by_host() {
    let log = "Jun  1 10:00:00 useradd[1]: new user: name=svc, UID=7, GID=7\nJun  1 10:00:01 usermod[2]: add 'svc' to group 'sudo'";
    assert!(detect(&Catalogue::built_in("linux-auth").unwrap().unwrap(), &[log]).summary.incomplete);
}
