use serde_json::{Value, json};

use crate::harness::{Server, each, send};
use crate::{defined, request, table};

const EXAMPLES: &str = "/v1/policies/docs/examples";

#[test]
fn an_upload_is_stored_whole_or_not_at_all() {
    let server = defined();
    let problem = server.upload(EXAMPLES, table() + "5,public,red,,maybe,allow\n").refused(422, "maybe");
    assert_eq!((&problem["row"], &problem["column"]), (&json!(182), &json!("context.mfa")));
    assert_eq!(server.all(EXAMPLES), json!([]));

    // People disagree, so the same request may come with two bands.
    let conflicting = [
        json!({"attributes": request(json!({})), "band": 0}),
        json!({"attributes": request(json!({})), "band": "deny"}),
    ];
    assert_eq!(server.post(EXAMPLES, json!(conflicting)).ok()["added"], 2);
    assert_eq!(
        server.upload(EXAMPLES, format!("{}\n\n{}\n", conflicting[0], conflicting[1])).ok()["added"],
        2
    );
    assert_eq!(each(&server.all(&format!("{EXAMPLES}?limit=3")), "band"), ["allow", "deny", "allow", "deny"]);
}

#[test]
fn a_repeated_idempotency_key_adds_nothing() {
    let server = defined();
    let upload =
        |body: String| send(server.request("POST", EXAMPLES).header("Idempotency-Key", "k1").body(body));
    let answers = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| upload(table()).ok())).map(|thread| thread.join().unwrap())
    });
    assert!(answers.iter().all(|answer| answer["upload"] == answers[0]["upload"]));
    assert_eq!(answers.iter().filter(|answer| answer["repeated"] == false).count(), 1);
    upload(table() + "\n").refused(422, "different file");
    assert_eq!(each(&server.all(EXAMPLES), "band").len(), 180);
}

fn tickets() -> Server {
    let server = Server::start();
    let definition = json!({
        "attributes": {"team": {"type": "category"}, "labels": {"type": "set"}},
        "bands": [{"name": "allow"}, {"name": "deny"}],
        "table": {
            "band": "Outcome", "map": {"Approved": "allow", "Rejected": "deny", "Cancelled": null},
            "id": "Ticket", "time": "Created", "columns": {"team": "Requester Team"}
        }
    });
    server.put("/v1/policies/docs", definition).ok();
    server
}

const EXPORT: &str = "Access requests\r\n\r\nTicket;Summary;Requester Team;Labels;Labels;Created;Outcome\r\n\
    T-1;\"two\r\nlines\";=SUM(A1);b;a;25/01/2026 09:30;approved\r\nT-2;x;blue;;;02/02/2026 10:00;Rejected\r\nT-3;y;red;;;03/02/2026 10:00;Cancelled\r\n";

#[test]
fn a_ticket_export_is_read_as_it_comes_and_a_known_id_is_replaced() {
    let server = tickets();
    let first = server.upload(EXAMPLES, EXPORT).ok();
    assert_eq!(
        (&first["added"], &first["skipped"], &first["ignored_columns"]),
        (&json!(2), &json!(1), &json!(["Summary"]))
    );
    let stored = server.all(EXAMPLES);
    assert_eq!(stored[0]["attributes"], json!({"team": "=SUM(A1)", "labels": ["a", "b"]}));
    assert_eq!(each(&stored, "time"), ["2026-01-25T09:30:00Z", "2026-02-02T10:00:00Z"]);

    let change = "Ticket,Requester Team,Labels,Created,Outcome\nT-2,blue,,2026-03-01,Approved\n";
    let second = server.upload(EXAMPLES, change).ok();
    assert_eq!(second["replaced"], 1);
    assert_eq!(each(&server.all(EXAMPLES), "band"), ["allow", "allow"]);
    server.delete(&format!("/v1/policies/docs/uploads/{}", second["upload"].as_str().unwrap())).ok();
    assert_eq!(server.all(EXAMPLES), stored);

    server.upload(EXAMPLES, change).ok();
    server.delete(&format!("{EXAMPLES}/{}", server.all(EXAMPLES)[1]["example"])).ok();
    assert_eq!(each(&server.all(EXAMPLES), "id"), ["T-1"]);
    assert_eq!(
        each(&server.all("/v1/policies/docs/uploads"), "withdrawn_at")
            .iter()
            .filter(|time| !time.is_null())
            .count(),
        1
    );
    server.upload(EXAMPLES, change.replace("Approved", "Pending")).refused(422, "table.map");
}

#[test]
fn an_export_is_safe_in_a_spreadsheet_and_can_be_uploaded_again() {
    let server = tickets();
    server.upload(EXAMPLES, EXPORT).ok();
    let content =
        || ["attributes", "band", "id", "time"].map(|field| Value::from(each(&server.all(EXAMPLES), field)));
    let before = content();
    for format in ["csv", "jsonl"] {
        let export = server.get(&format!("{EXAMPLES}/export?format={format}")).text;
        assert_eq!(export.contains("\n'=SUM(A1),a|b,"), format == "csv");
        assert_eq!(server.upload(EXAMPLES, export).ok()["replaced"], 2);
        assert_eq!(content(), before);
    }
}

#[test]
fn a_long_export_has_every_example_once() {
    let server = defined();
    (0..12).for_each(|_| _ = server.upload(EXAMPLES, table()).ok());
    assert_eq!(server.get(&format!("{EXAMPLES}/export")).text.lines().count(), 1 + 12 * 180);
}
