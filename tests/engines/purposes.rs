use std::ops::ControlFlow;

use dashu_ratio::RBig;
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use riskband::input::cases::Cases;
use riskband::purpose::{Audit, Drafting, Method, Model, Solved};
use serde_json::{Value, json};

use crate::trails::with_trail;

const PHYSICIAN: &str = include_str!("../../examples/physician.yaml");

fn solved(text: &str) -> Solved {
    Solved::new(Model::read(text.as_bytes()).unwrap(), Method::Auto).unwrap()
}

/// Each case is words such as `state:action` or `action`.
fn cases(cases: &[&str]) -> Cases {
    let step = |word: &str| match word.split_once(':') {
        Some((state, action)) => json!({"state": state, "action": action, "actor": action}),
        None => json!({"action": word, "actor": word}),
    };
    let behaviours =
        cases.iter().map(|case| json!({"steps": case.split(' ').map(step).collect_vec()})).collect();
    Cases::given(&serde_json::from_value::<Vec<_>>(behaviours).unwrap()).unwrap()
}

fn audit(solved: &Solved, rule: Value, cases: &Cases) -> Value {
    let rule = serde_json::from_value(rule).unwrap();
    json!(
        Audit { solved, rule: &rule, restart: &[], watcher: &|_| ControlFlow::Continue(()) }
            .run(cases)
            .unwrap()
    )
}

/// Each verdict as its outcome and findings, such as `violation 1:suboptimal`.
fn brief(report: &Value) -> Vec<String> {
    let one = |verdict: &Value| {
        let findings = verdict["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|own| format!(" {}:{}", own["step"], own["reason"]));
        format!("{}{}", verdict["outcome"], findings.format("")).replace('"', "")
    };
    report["verdicts"].as_array().unwrap().iter().map(one).collect()
}

#[test]
fn rules_are_judged_step_by_step() {
    let (model, treatment) = (solved(PHYSICIAN), json!({"only_for": ["treatment"]}));
    let both = "new:x-ray clear:send second-opinion:diagnose diagnosed:x-ray";
    for (rule, case, expected) in [
        (&treatment, "new:x-ray unclear:send second-opinion:diagnose diagnosed:stop", "clear"),
        (&treatment, "NEW:X-Ray", "clear"),
        (&treatment, "new:x-ray clear:stop", "violation 1:suboptimal"),
        (&treatment, both, "violation 1:suboptimal 3:redundant"),
        (&treatment, "new:x-ray clear:send second-opinion:gossip", "violation 1:suboptimal 2:impossible"),
        (&treatment, "new:x-ray diagnosed:send", "unexplained 1:impossible"),
        (&treatment, "x-ray send diagnose", "clear"),
        (&json!({"only_for": ["treatment"], "start": ["clear"]}), "send", "violation 0:suboptimal"),
        (&json!({"only_for": ["treatment"], "start": ["new"]}), "send", "unexplained 0:impossible"),
        (&treatment, "diagnose send", "violation 1:redundant"),
        (&json!({"only_for": ["treatment"], "protected": ["send"]}), both, "violation 1:suboptimal"),
        (
            &json!({"only_for": ["treatment"], "protected": ["send"]}),
            "x-ray gossip",
            "unexplained 1:impossible",
        ),
        (&json!({"only_for": ["treatment", "profit"]}), both, "violation 3:redundant"),
        (&json!({"not_for": ["profit"], "protected": ["send"]}), both, "suspect 1:serves"),
        (&json!({"not_for": ["profit"]}), "clear:diagnose diagnosed:stop", "clear"),
    ] {
        assert_eq!(brief(&audit(&model, rule.clone(), &cases(&[case]))), [expected], "{case} under {rule}");
    }
    let report = audit(&model, treatment, &cases(&[both]));
    assert_eq!(
        (&report["actors"][0]["actor"], &report["actors"][1]["actor"]),
        (&json!("send"), &json!("x-ray"))
    );
    let finding = &report["verdicts"][0]["findings"][0];
    assert_eq!(finding["better"], json!(["diagnose"]));
    assert!((finding["regret"].as_f64().unwrap() - 1.2).abs() < 1e-12);
}

#[test]
fn without_states_an_offence_that_may_lie_in_either_of_two_steps_counts_against_nobody() {
    let model = solved(
        "{discount: 0.5, purposes: [p], transitions: [
        {state: a, action: one, to: {a2: 1}, rewards: {p: 1}}, {state: a2, action: two, to: {end: 1}},
        {state: b, action: one, to: {b2: 1}, rewards: {p: -5}}, {state: b2, action: two, to: {end: 1}, rewards: {p: 1}}]}",
    );
    let report = audit(&model, json!({"only_for": ["p"]}), &cases(&["one two", "one", "two"]));
    assert_eq!(brief(&report), ["violation 1:redundant", "clear", "clear"]);
    assert_eq!(
        (&report["verdicts"][0]["findings"][0]["shared_with"], &report["actors"][0]["violations"]),
        (&json!([0]), &json!(0))
    );
}

#[test]
fn a_faulty_model_is_refused_at_its_place() {
    for (from, to, expected) in [
        (
            "unclear: 0.1",
            "unclear: 0.10000000000000000001",
            "transitions[0].to: in the transition for \"x-ray\"",
        ),
        ("0.9, unclear: 0.1", "1.1, unclear: -0.1", "negative"),
        ("unclear: 0.1", "unclear: 1/0", "not a number"),
        ("unclear: 0.1", "unclear: 1e999999999", "1e100"),
        ("discount: 0.9", "discount: 1", "discount"),
        ("discount: 0.9", "discount: 0", "discount"),
        (
            "{profit: 9}",
            "{fame: 9}",
            "transitions[2].rewards: the transition for \"send\" in state \"clear\"",
        ),
        (
            "state: unclear",
            "state: clear",
            "transitions[3]: the transition for \"send\" in state \"clear\" is given twice",
        ),
        ("action: diagnose", "action: stop", "transitions[1]"),
        ("rewards:", "reward:", "transitions[1]"),
    ] {
        let error = Model::read(PHYSICIAN.replace(from, to).as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_json_number_means_its_decimal_however_long() {
    let text = r#"{"discount": 0.5, "purposes": ["p"], "transitions": [
        {"state": 1, "action": "a", "to": {"2": 1}, "rewards": {"p": 0.30000000000000000001}},
        {"state": 1, "action": "b", "to": {"2": 1}, "rewards": {"p": "3/10"}}]}"#;
    let report = audit(&solved(text), json!({"only_for": ["p"]}), &cases(&["1:a", "1:b"]));
    assert_eq!(brief(&report), ["clear", "violation 0:suboptimal"]);
    assert_eq!(report["verdicts"][1]["purposes"]["p"]["regret"], 1e-20);
}

/// By state and action: a reward, and two equally likely successors. Small rewards make many ties.
type Table = Vec<[(i32, [usize; 2]); 2]>;

fn random_table(seed: u64, states: usize, reach: usize) -> Table {
    let random = &mut rand_pcg::Pcg64::seed_from_u64(seed);
    let mut row = |state: usize| {
        (random.random_range(-2..=1i32), [0; 2].map(|_| (state + random.random_range(0..reach)) % states))
    };
    (0..states).map(|state| [row(state), row(state)]).collect()
}

fn written(table: &Table, discount: &str) -> String {
    let transitions = table.iter().enumerate().cartesian_product(0..2).map(|((state, rows), action)| {
        let to: Value = rows[action]
            .1
            .iter()
            .counts()
            .iter()
            .map(|(to, count)| (to.to_string(), format!("{count}/2")))
            .collect();
        json!({"state": state, "action": action, "to": to, "rewards": {"p": rows[action].0}})
    });
    json!({"discount": discount, "purposes": ["p"], "transitions": transitions.collect_vec()}).to_string()
}

/// V*, as the best value of any policy. Action 2 is `stop`.
fn brute_force(table: &Table, half: &RBig) -> Vec<RBig> {
    let (count, mut best) = (table.len(), vec![RBig::ZERO; table.len()]);
    for policy in (0..count).map(|_| 0..3).multi_cartesian_product() {
        let mut rows = vec![vec![RBig::ZERO; count + 1]; count];
        for (state, action) in policy.into_iter().enumerate() {
            rows[state][state] = RBig::ONE;
            if let Some((reward, to)) = table[state].get(action) {
                rows[state][count] = (*reward).into();
                to.iter().for_each(|to| rows[state][*to] -= half);
            }
        }
        for (pivot, other) in (0..count).cartesian_product(0..count).filter(|(pivot, other)| pivot != other) {
            let factor = &rows[other][pivot] / &rows[pivot][pivot];
            rows[other] =
                rows[other].iter().zip(&rows[pivot]).map(|(own, above)| own - above * &factor).collect();
        }
        best = (0..count)
            .map(|state| best[state].clone().max(&rows[state][count] / &rows[state][state]))
            .collect();
    }
    best
}

#[test]
fn every_step_of_a_small_model_is_judged_as_exact_arithmetic_does() {
    for (seed, discount) in (0..150).zip(["0.5", "0.9", "0.9999"].into_iter().cycle()) {
        let (table, half) =
            (random_table(seed, 4, 4), RBig::from_str_decimal(discount).unwrap() / RBig::from(2));
        let (model, values) = (solved(&written(&table, discount)), brute_force(&table, &half));
        for (state, action) in (0..4).cartesian_product(0..2) {
            let (reward, [one, other]) = table[state][action];
            let expected = match RBig::from(reward) + (&values[one] + &values[other]) * &half {
                q if q < values[state] => "violation 0:suboptimal",
                q if q.is_zero() => "violation 0:redundant",
                _ => "clear",
            };
            let report = audit(&model, json!({"only_for": ["p"]}), &cases(&[&format!("{state}:{action}")]));
            assert_eq!(brief(&report), [expected], "seed {seed}, state {state}, action {action}");
        }
    }
}

#[test]
fn the_solvers_agree_within_their_bounds() {
    // Small, well mixing, and ring-like components, with and without rewards in most states.
    let shapes = [(12, 12), (120, 120), (120, 3)]
        .into_iter()
        .cartesian_product(["0.9", "0.9999"])
        .cartesian_product([false, true]);
    for (seed, (((states, reach), discount), sparse)) in (0..).zip(shapes) {
        let mut table = random_table(seed, states, reach);
        if sparse {
            table.iter_mut().flatten().for_each(|row| row.0 = -i32::from(row.0 == -2));
            table[0][0].0 = 200;
        }
        let model = Model::read(written(&table, discount).as_bytes()).unwrap();
        let all = [Method::Auto, Method::ValueIteration, Method::Lp]
            .map(|method| model.values(method, 1e-6).unwrap().remove(0));
        for (one, other) in all.iter().zip(&all[1..]) {
            assert!(one.error.max(other.error) < 1e-4, "seed {seed}: {} and {}", one.error, other.error);
            assert!(
                one.values.iter().zip(&other.values).all(|(a, b)| (a - b).abs() <= one.error + other.error),
                "seed {seed}"
            );
        }
    }
}

/// A ring in which the first state has two ways of exactly equal worth.
fn ring(states: usize) -> Solved {
    let step = |state: usize| json!({"state": state, "action": "on", "to": {((state + 1) % states).to_string(): 1}, "rewards": {"p": 1}});
    let skip = json!({"state": 0, "action": "skip", "to": {"2": 1}, "rewards": {"p": 1}});
    let transitions = (0..states).map(step).chain([skip]).collect_vec();
    solved(&json!({"discount": 0.5, "purposes": ["p"], "transitions": transitions}).to_string())
}

#[test]
fn a_tie_past_the_limit_of_exact_arithmetic_is_undecided_and_never_a_violation() {
    let (rule, log) = (json!({"only_for": ["p"]}), cases(&["0:skip", "1:on"]));
    assert_eq!(brief(&audit(&ring(500), rule.clone(), &log)), ["clear", "clear"]);
    let report = audit(&ring(6_000), rule, &log);
    assert_eq!(brief(&report), ["undecided 0:undecided", "clear"]);
    assert_eq!(report["verdicts"][0]["purposes"]["p"], json!({"audit": null}));
}

#[test]
fn a_draft_flags_what_comes_after_the_last_goal_however_habitual_and_suspects_what_is_rare() {
    let usual = [
        "admit read treat read home read",
        "admit read treat read read transfer",
        "admit read home",
        "admit read treat",
    ];
    let drafting: Drafting =
        serde_json::from_value(json!({"goals": {"care": ["treat", "home", "Transfer"]}})).unwrap();
    let draft = drafting.run(&cases(&usual.repeat(30))).unwrap();
    assert_eq!(
        (draft.states, &json!(draft.history)["outcomes"]),
        (3, &json!({"violation": 30, "clear": 90}))
    );
    let log = cases(&["treat read home read read", "read read", "admit home", "admit read sell"]);
    let report = audit(&solved(&draft.source), json!({"only_for": ["care"]}), &log);
    assert_eq!(brief(&report)[0], "violation 3:redundant 4:redundant");
    assert_eq!(brief(&report)[2..], ["suspect 1:rare", "unexplained 2:impossible"]);
    assert_ne!(report["verdicts"][1]["outcome"], "violation");
    assert!(report["warnings"].to_string().contains("can't see snooping"));
}

/// Each case as `id: action/actor …`.
fn read(text: &str, columns: Value, restart: &[String]) -> (Vec<String>, Cases) {
    let columns = serde_json::from_value(columns).unwrap();
    let log = with_trail(&[text.as_bytes()], &Default::default(), |trail| {
        Cases::read(trail, &columns, &|_| ControlFlow::Continue(())).unwrap()
    });
    let shown = log.split(restart).into_iter().map(|case| {
        let steps = case.steps.iter().map(|step| {
            format!("{}/{}", &log.actions[step.action], step.actor.map_or("", |own| &log.actors[own]))
        });
        format!("{}: {}", case.id, steps.format(" "))
    });
    (shown.collect(), log)
}

#[test]
fn every_format_gives_the_same_cases() {
    let events = [
        ("007", "write", "u2", 10),
        ("NA", "read", "u1", 9),
        ("007", "read", "u1", 9),
        ("007", "copy", "u3", 10),
    ];
    let each = |line: &dyn Fn(&str, &str, &str, String) -> String, joint| {
        events
            .iter()
            .map(|(case, action, actor, hour)| {
                line(case, action, actor, format!("2026-03-01T{hour:02}:00:00Z"))
            })
            .join(joint)
    };
    let xes = each(
        &|case, action, actor, time| {
            format!(
                r#"<trace><string key="concept:name" value="{case}"/><event><string key="concept:name" value="{action}"><string key="concept:name" value="nested"/></string>
        <string key="org:resource" value="{actor}"/><date key="time:timestamp" value="{time}"/></event></trace>"#
            )
        },
        "\n",
    );
    let agents = |actor: &str| json!([{"requestor": false, "who": {"display": "server"}}, {"requestor": true, "who": {"reference": actor}}]);
    let release_4 = each(
        &|case, action, actor, time| {
            json!({"resource": {
        "resourceType": "AuditEvent", "action": "R", "type": {"code": "rest"}, "subtype": [{"code": action}], "recorded": time, "agent": agents(actor),
        "entity": [{"what": {"reference": "Observation/1"}}, {"what": {"reference": format!("https://h.example/Patient/{case}/_history/2")}}],
    }}).to_string()
        },
        ",",
    );
    for text in [
        "Ward export\nCase ID;Activity;Resource;Complete Timestamp\n".to_owned()
            + &each(&|case, action, actor, time| [case, action, actor, &time].join(";"), "\n"),
        each(
            &|case, action, actor, time| {
                json!({"case": case, "action": action, "actor": actor, "time": time}).to_string()
            },
            "\n",
        ),
        format!(
            r#"<?xml version="1.0"?><log xmlns="http://www.xes-standard.org/"><global scope="event"><string key="concept:name" value="x"/></global>{xes}</log>"#
        ),
        format!(r#"{{"entry": [{release_4}], "link": [{{"relation": "self"}}], "resourceType": "Bundle"}}"#),
        each(
            &|case, action, actor, time| {
                json!({
            "resourceType": "AuditEvent", "code": {"coding": [{"code": action}]}, "recorded": time, "agent": agents(actor),
            "patient": {"reference": format!("Patient/{case}")},
        }).to_string()
            },
            "\n",
        ),
    ] {
        let (shown, log) = read(&text, json!({}), &[]);
        assert_eq!(
            shown.join("; ").replace("Patient/", ""),
            "007: read/u1 write/u2 copy/u3; NA: read/u1",
            "{text}"
        );
        assert!(!log.is_incomplete(), "{text}");
    }
    let cut = with_trail(&[format!("<log>{xes}").as_bytes()], &Default::default(), |trail| {
        trail.events(|_, _| Ok(())).map(drop)
    });
    assert!(cut.unwrap_err().to_string().contains("line 8: malformed XES"));
}

#[test]
fn only_what_happened_is_a_step_and_in_every_case_that_it_touches() {
    let text = "patient,encounter,action,lifecycle:transition\n1,1,a,start\n1,1,a,complete\n1,1,b,withdraw\n1,1,a,start\n2,1,b,start\n2,1,b,start\n2,1,b,complete\n2,1,b,complete\n,1,b,complete";
    assert_eq!(read(text, json!({}), &[]).0, ["1+1: a/ a/", "2+1: b/ b/"]);
    let event = |outcome| {
        let entities = ["Patient/9", "Patient/4"].map(|patient| json!({"what": {"reference": patient}}));
        json!({"resourceType": "AuditEvent", "action": "R", "outcome": outcome, "recorded": "2026-03-01T09:00:00Z", "entity": entities}).to_string()
    };
    assert_eq!(read(&["0", "8"].map(event).join("\n"), json!({}), &[]).0, ["Patient/9: R/", "Patient/4: R/"]);
}

#[test]
fn an_unread_line_marks_its_case_and_stops_an_accusation_that_it_might_explain() {
    let text = "case,time,action\n1,2026-03-01,diagnose\n1,2026-03-32,x-ray\n1,2026-04-02,send\n2,2026-03-01,x-ray\n2,2026-03-02,\n3,2026-03-01,x-ray";
    let report = audit(&solved(PHYSICIAN), json!({"only_for": ["treatment"]}), &read(text, json!({}), &[]).1);
    assert_eq!(brief(&report), ["undecided 1:undecided", "clear", "clear"]);
    assert_eq!([0, 1, 2].map(|case| report["verdicts"][case]["incomplete"] == true), [true, true, false]);
    assert!(solved(PHYSICIAN).warning.is_none());
    assert!(
        solved(&PHYSICIAN.replace("{second-opinion", "{second-opinon"))
            .warning
            .unwrap()
            .contains("misspelling")
    );
}

#[test]
fn columns_combine_and_an_action_restarts_a_case() {
    let text = "patient,visit,role,action,lifecycle:transition\n\
        1,2+3,nurse,admit,start\n1,2+3,nurse,admit,complete\n1+2,3,clerk,read,start\n,,clerk,read,\n1,2+3,nurse,admit,complete\n";
    let (shown, log) = read(
        text,
        json!({"case": ["patient", "Visit"], "action": ["role", "action"]}),
        &["nurse+admit".to_owned()],
    );
    assert_eq!(shown, ["1+2+3: nurse+admit/", "1+2+3#2: nurse+admit/", "1+2+3: clerk+read/"]);
    assert!(log.is_incomplete() && log.warnings()[0].contains("line 5 has no case"));
}

#[test]
fn a_ring_is_solved_at_the_highest_discount_and_endless_denominators_are_refused() {
    let step = |state: u32| {
        let to = json!({((state + 1) % 200).to_string(): 1});
        json!({"state": state, "action": "on", "to": to, "rewards": {"p": u8::from(state == 0)}})
    };
    let model = |transitions: Vec<Value>| {
        json!({"discount": 0.999999999, "purposes": ["p"], "transitions": transitions}).to_string()
    };
    let ring = solved(&model((0..200).map(step).collect()));
    assert_eq!(
        brief(&audit(&ring, json!({"only_for": ["p"]}), &cases(&["0:on 1:on", "7:stop"]))),
        ["clear", "violation 0:suboptimal"]
    );

    let to: Value = (0..1_000).map(|state| (state.to_string(), json!(format!("1/1{state:090}")))).collect();
    let text = model(vec![json!({"state": "a", "action": "b", "to": to})]);
    assert!(Model::read(text.as_bytes()).err().unwrap().to_string().contains("common denominator"));
}
