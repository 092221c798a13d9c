use std::io::{Cursor, Read, Write};

use flate2::write::GzEncoder;
use riskband::input::trail::{Input, Options, Role, Source, Trail, TrailError};
use serde_json::{Value, json};

pub fn with_trail<T>(files: &[&[u8]], options: &Options, work: impl FnOnce(&Trail) -> T) -> T {
    let sources: Vec<_> = (0..files.len())
        .map(|index| Source { name: format!("f{index}"), options: options.clone() })
        .collect();
    work(&Trail {
        sources: &sources,
        open: &|index| Ok(Box::new(Cursor::new(files[index].to_vec())) as Box<dyn Read>),
    })
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Each event's fields, with its time, actor, name and count as `@time` and so on.
fn try_read(files: &[&[u8]], options: &Options) -> Result<(Input, Vec<Value>), TrailError> {
    let mut events = Vec::new();
    let tally = with_trail(files, options, |trail| {
        trail.events(|_, event| {
            let mut fields = rsigma_eval::Event::to_json(event);
            (fields["@time"], fields["@actor"], fields["@name"], fields["@count"]) =
                (json!(event.time), json!(event.actor), json!(event.name), json!(event.count));
            events.push(fields);
            Ok(())
        })
    });
    Ok((tally?.input, events))
}

fn read(text: &str) -> (Input, Vec<Value>) {
    try_read(&[text.as_bytes()], &Options::default()).unwrap()
}

fn each(events: &[Value], field: &str) -> Vec<Value> {
    events.iter().map(|event| event[field].clone()).collect()
}

#[test]
fn interleaved_auditd_records_are_one_event_for_each_node_time_and_serial() {
    let first = "node=a type=SYSCALL msg=audit(1780000000.100:7): a0=3005 auid=1000 exe=\"/bin/ls\"\x1dAUID=\"ann\"\n\
        node=b type=SYSCALL msg=audit(1780000000.100:7): auid=0\n";
    let second = "node=a type=EXECVE msg=audit(1780000000.100:7): argc=3 a0=\"ls\" a1=2F746D70 a2=\"3005\"\n";
    let (input, events) =
        try_read(&[first.as_bytes(), second.as_bytes(), second.as_bytes()], &Options::default()).unwrap();
    assert_eq!((input.format.as_str(), input.lines, input.events, input.duplicates), ("auditd", 4, 2, 1));
    // Only an unquoted argument of EXECVE is hex.
    assert_eq!(
        (&events[0]["CommandLine"], &events[0]["a0"]),
        (&json!("ls /tmp 3005"), &json!(["3005", "ls"]))
    );
    assert_eq!(
        (each(&events, "@actor"), &events[0]["exe"]),
        (vec![json!("ann"), json!("0")], &json!("/bin/ls"))
    );
}

#[test]
fn syslog_time_moves_forward_over_new_year_and_the_assumptions_are_reported() {
    let (old, new) = ("Dec 31 23:59:59 h a: x\n", "Jan  1 00:00:01 h a: y\n");
    let options = Options { year: Some(2024), zone: "Europe/Oslo".parse().unwrap(), ..Options::default() };
    for files in [&[[old, new].concat()][..], &[old.to_owned(), new.to_owned()]] {
        let (input, events) =
            try_read(&files.iter().map(String::as_bytes).collect::<Vec<_>>(), &options).unwrap();
        assert_eq!(each(&events, "@time"), ["2024-12-31T22:59:59Z", "2024-12-31T23:00:01Z"]);
        assert_eq!((input.year, input.zone.as_deref()), (Some(2024), Some("Europe/Oslo")));
    }
    // Without a year, and with the newer file first, as `auth.log` comes before `auth.log.1`.
    let (input, _) = try_read(&[new.as_bytes(), old.as_bytes()], &Options::default()).unwrap();
    assert_eq!((input.last.unwrap() - input.first.unwrap()).num_seconds(), 2);
}

#[test]
fn a_failed_login_counts_as_often_as_it_happened_and_from_its_true_address() {
    let (input, events) = read(
        "Jun  1 10:00:00 h sshd[1]: pam_unix(sshd:auth): authentication failure; logname= uid=0 rhost=203.0.113.7  user=ann
Jun  1 10:00:01 h sshd-session[1]: Failed password for ann from 203.0.113.7 port 22 ssh2
Jun  1 10:00:02 h sshd[1]: message repeated 4 times: [ Failed password for ann from 203.0.113.7 port 22 ssh2]
Jun  1 10:00:03 h sshd[1]: Failed password for invalid user x from 192.0.2.1 port 1 from 203.0.113.7 port 22 ssh2
Jun  1 10:00:04 h last message repeated 2 times
Jun  1 10:00:05 h app: Failed password for ann from 203.0.113.7 port 22 ssh2",
    );
    let failures: Vec<_> = events.into_iter().filter(|event| event["@name"] == "login-failed").collect();
    assert_eq!((input.events, each(&failures, "@count")), (6, [1, 4, 1, 2].map(Value::from).into()));
    assert!(failures.iter().all(|event| event["source"] == "203.0.113.7" && event["program"] == "sshd"));
}

#[test]
fn a_journald_message_may_be_bytes_or_null() {
    let line =
        |message| format!("{{\"__REALTIME_TIMESTAMP\": \"1780000000000000\", \"MESSAGE\": {message}}}\n");
    let (input, events) = read(&["\"a\"", "[104, 105]", "null"].map(line).concat());
    assert_eq!(
        (input.format.as_str(), each(&events, "message")),
        ("journald", ["a", "hi", ""].map(Value::from).into())
    );
}

#[test]
fn cloudtrail_gives_each_event_once_in_any_shape() {
    let record = |id| json!({"eventSource": "s3", "eventTime": "2026-06-01T10:00:00Z", "eventID": id, "eventName": "a \"}]\\", "resources": [{}]});
    let (records, lines) = (
        json!({"Records": [record("1"), record("2"), record("1")]}),
        format!("{}\n{}\n{}", record("1"), record("2"), record("1")),
    );
    let lookup = json!({"Events": (["1", "2", "1"].map(|id| json!({"CloudTrailEvent": record(id).to_string()}))), "NextToken": "x"});
    for text in [
        records.to_string(),
        format!("{records:#}"),
        format!("{:#}", records["Records"]),
        format!("{lookup:#}"),
        lines,
    ] {
        let (input, _) = read(&text);
        assert_eq!(
            (input.format.as_str(), input.events, input.duplicates, input.unread),
            ("cloudtrail", 2, 1, 0),
            "{text}"
        );
    }
    let whole = format!("{records:#}");
    assert!(read(&whole[..whole.len() - 40]).0.unread > 0);
}

#[test]
fn kubernetes_stages_that_share_an_id_are_one_event() {
    let stage = |stage| {
        format!(
            "{}\n",
            json!({"auditID": "1", "stage": stage, "requestReceivedTimestamp": "2026-06-01T10:00:00Z"})
        )
    };
    let (input, _) = read(&["RequestReceived", "ResponseComplete"].map(stage).concat());
    assert_eq!((input.format.as_str(), input.events, input.duplicates), ("kubernetes", 1, 1));
}

#[test]
fn every_member_of_a_gzip_file_is_read_and_a_damaged_one_is_refused() {
    let both = [gzip("Jun  1 10:00:00 h a: x\n"), gzip("Jun  1 10:00:00 h a: x\n")].concat();
    assert_eq!(try_read(&[&both], &Options::default()).unwrap().0.events, 2);
    assert!(
        try_read(&[&both[..both.len() - 9]], &Options::default())
            .unwrap_err()
            .to_string()
            .starts_with("f0: can't be read")
    );
}

#[test]
fn a_trail_without_events_is_an_error_but_an_empty_file_among_others_is_fine() {
    for files in [
        &[&b""[..]][..],
        &[b"nothing like a log\n"],
        &[b"\x00\x01\xff"],
        &[b"time,user\n"],
        &[b"{\"Records\": []}"],
    ] {
        assert!(matches!(try_read(files, &Options::default()), Err(TrailError::Empty(_))), "{files:?}");
    }
    let (input, _) =
        try_read(&[b"", &gzip(""), b"Jun  1 10:00:00 h a: x\nstray\n"], &Options::default()).unwrap();
    assert_eq!((input.files, input.lines, input.events, input.unread), (3, 2, 1, 1));
    assert_eq!(
        (input.samples[0].file.as_str(), input.samples[0].line, input.samples[0].text.as_str()),
        ("f2", 2, "stray")
    );
}

#[test]
fn usual_columns_are_recognised_and_others_can_be_named() {
    let common = |events: &[Value]| ["@time", "@actor", "@name"].map(|field| each(events, field));
    let expected =
        common(&read("time,user,event\n2026-01-25T10:00:00Z,ann,login\n2026-02-03T10:00:00Z,bo,\"a\nb\"").1);
    for text in [
        "\u{feff}Export\r\n\r\nEvent Type;TIMESTAMP;User Name\r\nlogin;25.01.2026 10:00;ann\r\n;;\r\n\"a\r\nb\";03.02.2026 10:00;bo\r\n",
        "{\"@timestamp\": 1769335200, \"user\": {\"name\": \"ann\"}, \"Action\": \"login\"}\n{\"ts\": \"2026-02-03 10:00\", \"actor\": \"bo\", \"event\": \"a\\nb\"}",
    ] {
        assert_eq!(common(&read(text).1), expected, "{text}");
    }
    let columns = [(Role::Time, "when"), (Role::Actor, "who"), (Role::Event, "what")]
        .map(|(role, name)| (role, name.to_owned()));
    let options = Options { columns: columns.into(), ..Options::default() };
    let text = b"When,Who,What\n2026-01-25T10:00:00Z,ann,login\nsoon,x,y\n2026-02-03T10:00:00Z,bo,\"a\nb\"\ntoo,short";
    let (input, events) = try_read(&[text], &options).unwrap();
    assert_eq!((common(&events), input.lines, input.unread), (expected, 5, 2));
    assert!(try_read(&[b"when,who\n1,2"], &options).unwrap_err().to_string().contains("\"what\""));
}

#[test]
fn each_keyboard_interactive_failure_counts_once() {
    let messages = [
        "pam_unix(sshd:auth): authentication failure; logname= uid=0 rhost=192.0.2.1  user=bob",
        "error: PAM: Authentication failure for bob from 192.0.2.1",
        "Failed keyboard-interactive/pam for bob from 192.0.2.1 port 5 ssh2",
        "Invalid user eve from 192.0.2.1 port 6",
        "error: PAM: Authentication failure for illegal user eve from 192.0.2.1",
        "Failed keyboard-interactive/pam for invalid user eve from 192.0.2.1 port 6 ssh2",
    ];
    let (_, events) =
        read(&messages.map(|message| format!("Jan  1 00:00:01 h sshd[1]: {message}\n")).concat());
    assert_eq!(
        each(&events, "@name"),
        ["sshd", "login-failed", "sshd", "unknown-user", "sshd", "login-failed"]
    );
}

#[test]
fn a_date_and_a_time_in_columns_of_their_own_are_joined() {
    let (_, events) = read("Date,Time,User,Event\n01/02/2026,9:05:00,a,x\n13/02/2026,10:00,a,x\n");
    assert_eq!(each(&events, "@time"), ["2026-02-01T09:05:00Z", "2026-02-13T10:00:00Z"]);
}

#[test]
fn a_named_field_that_no_record_has_is_refused() {
    let file = br#"{"user": "a", "event": "/usr/bin/x"}"#;
    let options = Options { columns: [(Role::Actor, "usr".to_owned())].into(), ..Options::default() };
    assert!(try_read(&[file], &options).err().unwrap().to_string().contains("usr"));
}

#[test]
fn a_carriage_return_alone_ends_the_lines_of_a_file_that_has_no_other_ends() {
    for text in [
        "Jan  1 00:00:01 h a: x\nJan  1 00:00:02 h a: y\n",
        "user,event\na,x\nb,y\n",
        "{\"event\": \"x\"}\n{\"event\": \"y\"}\n",
    ] {
        let (input, events) = read(&text.replace('\n', "\r"));
        assert_eq!((input.events, input.unread, events), (2, 0, read(text).1));
    }
}

#[test]
fn rows_and_items_that_cannot_be_placed_are_unread_and_never_dropped() {
    let (good, row) = ("time,user,event\n2026-01-01,ann,read\n", "2026-01-02,bo,write");
    for (text, events, unread) in [
        (format!("time,user,event\n2026-01-02,bo,\"oops\n{row}\n2026-01-02,bo,\"fine\""), 0, 3),
        (format!("time,user,event\n2026-01-02,bo,\"oops\n{row}\n2026-01-02,bo,\"again\n{row}"), 1, 3),
        (format!("time,user,event\n{row}\ntime,user,event,ip\n{row},192.0.2.1"), 1, 2),
        (format!("{row}\n{row}\ntime,user,event\n{row}"), 1, 2),
        (format!("Exported,2026-01-03\ntime,user,event\n{row}"), 1, 0),
        (format!("User,ann,Action,all\ndate,user,action\n{row}"), 1, 0),
        (format!("time,user,event,2026-01-03\n{row},x"), 1, 0),
        ("time,user,event\n2026-01-02,say \"hi\" now,\"a\nb\"".to_owned(), 1, 0),
        (row.to_owned(), 0, 1),
        ("17,send".to_owned(), 0, 1),
        ("case,action\n".to_owned(), 0, 0),
        (r#"["{\"event\": \"]\"}", {"event": "a"}, null]"#.to_owned(), 1, 2),
        ("Jun  1 10:00:00 h last message repeated 2 times".to_owned(), 0, 1),
    ] {
        let (input, _) = try_read(&[good.as_bytes(), text.as_bytes()], &Options::default()).unwrap();
        assert_eq!((input.events - 1, input.unread), (events, unread), "{text}");
    }
    let record = json!({"eventSource": "s3", "eventTime": "2026-06-01T10:00:00Z", "eventName": "a"});
    let (input, _) = read(&json!({"Records": [record, record.to_string()], "NextToken": "x"}).to_string());
    assert_eq!((input.events, input.unread), (1, 1));
}

#[test]
fn a_repeat_is_of_the_same_hosts_last_message() {
    let (_, events) = read(
        "Jun  1 10:00:00 db a: one\nJun  1 10:00:01 web a: two\nJun  1 10:00:02 db last message repeated 5 times
Jun  1 10:00:03 web a: three\nJun  1 10:00:04 --- last message repeated 1 time ---",
    );
    assert_eq!(each(&events, "message"), ["one", "two", "one", "three", "three"]);

    // Memory is bounded, so the first of many hosts is forgotten.
    let lines = (0..40).map(|host| format!("Jun  1 10:00:00 h{host} a: {}\n", "x".repeat(1 << 20)));
    let text = lines.collect::<String>() + "Jun  1 10:00:00 h0 last message repeated 5 times";
    assert_eq!(read(&text).0.unread, 1);
}

#[test]
fn a_long_command_line_is_put_together_in_order() {
    let records = ["argc=11 a0=\"curl\" a1=\"-d\" a2_len=8 a2[0]=6162", " a2[1]=6364 a9=\"x\"", "a10=\"y\""];
    let (_, events) =
        read(&records.map(|own| format!("type=EXECVE msg=audit(1780000000.100:7): {own}\n")).concat());
    assert_eq!(events[0]["CommandLine"], "curl -d abcd x y");
}

#[test]
fn a_time_in_digits_alone_is_not_taken_for_milliseconds() {
    let (_, events) = read("time,event\n202603011000,a\n20260301100000,a\n1772359200000,a\n");
    assert_eq!(each(&events, "@time"), ["2026-03-01T10:00:00Z"; 3]);
}

#[test]
fn a_packed_or_binary_file_is_unread_and_colours_and_json_cells_are_seen_through() {
    let good = b"Jun  1 10:00:00 h a: x";
    for (file, reason) in [(&b"\xfd7zXZ\0\0\x04"[..], "unpack it"), (b"\x7fELF\0\0\nuser,event", "no header")]
    {
        let (input, _) = try_read(&[good, file], &Options::default()).unwrap();
        assert!(input.unread == 1 && input.samples[0].reason.contains(reason), "{input:?}");
    }
    let (_, events) = read(
        "Jun  1 10:00:00 h sshd[1]: \x1b[01;31m\x1b[KFailed\x1b[m\x1b[K password for a from 192.0.2.1 port 2 ssh2",
    );
    assert_eq!(events[0]["@name"], "login-failed");
    let (_, events) = read("event,more\na,\"{\"\"b\"\": 1}\"");
    assert_eq!(events[0]["more"], json!({"b": 1}));
}
