use riskband::input::examples::read;
use riskband::input::propose::{ProposalError, Words, propose};
use riskband::policy::{Definition, Kind, Table};

const CLEAN: &str = "amount,level,team,tags,mfa,band,when\n1234.5,low,red,a|b,true,allow,2026-01-25\n2,high,\"b,c\",,false,deny,2026-02-03\n";

fn definition() -> Definition {
    crate::definition(
        "attributes: {amount: {type: number}, level: {type: ordinal, levels: [low, high]}, team: {type: category}, tags: {type: set}, mfa: {type: boolean}}
bands: [{name: allow}, {name: deny}]
table: {time: when}",
    )
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let content = |bytes: &[u8]| {
        read(bytes, &definition())
            .unwrap()
            .rows
            .into_iter()
            .map(|row| (row.values, row.band, row.time))
            .collect::<Vec<_>>()
    };
    let utf16: Vec<_> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(content(&utf16), content(CLEAN.as_bytes()));
    for variant in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("[Report] of access, by team\n\n,,,\n{}\n,,,,,,\n", CLEAN.replace('\n', "\n\n")),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(",low,red,a|b,true,allow", ", LOW , red ,b | a,Yes,0"),
        "sep=;\nAmount;LEVEL;Team;Tags;MFA;Band;When\n1.234,5;Low;red;a|b;TRUE;Allow;25.01.2026\n2;High;b,c;;FALSE;Deny;03.02.2026".to_owned(),
        "when\tband\tamount\tlevel\tteam\ttags\tmfa\n1/25/26\tallow\t1,234.50\tlow\tred\ta|b\t1\n2/3/26\t1\t2\thigh\tb,c\t\t0\n".to_owned(),
        r#"{"amount": 1234.5, "level": "low", "team": "red", "tags": ["b", "a"], "mfa": true, "band": "allow", "when": "2026-01-25"}
           {"attributes": {"amount": 2, "level": "high", "team": "b,c", "tags": [], "mfa": false}, "band": 1, "time": "2026-02-03"}"#.to_owned(),
    ] {
        assert_eq!(content(variant.as_bytes()), content(CLEAN.as_bytes()), "{variant}");
    }
}

#[test]
fn a_refusal_names_the_place_and_the_cause() {
    for (file, message) in [
        (
            CLEAN.replace("1234.5", "\"1,234\""),
            "row 2, column \"amount\": \"1,234\" may be a fraction or thousands",
        ),
        (
            CLEAN.replace("2026-01-25", "01/02/2026"),
            "row 2, column \"when\": \"01/02/2026\" may have the day or the month first",
        ),
        (
            CLEAN.replace("red", "\"r\ne\nd\"").replace("high", "top"),
            "row 3 (line 5), column \"level\": \"top\" is not one of",
        ),
        (CLEAN.replace("\n2,high", "\n\n\n,high"), "row 5, column \"amount\": it has no value"),
        (CLEAN.replace("\"b,c\"", "b,c"), "row 3: this row has 8 cells"),
        (
            CLEAN.replace("2026-01-25", "\"2026-01-25").replace("\"b,c\"", "b") + "3,low,red,,true,allow,\n",
            "row 2: a quote opens",
        ),
        (CLEAN.replace("deny", "maybe"), "row 3, column \"band\": \"maybe\" is not a band"),
        (CLEAN.replace("level", "rank"), "column \"level\": the header lacks"),
        (CLEAN.replace("level", "team"), "column \"team\": the header names this column more than once"),
        (CLEAN.lines().next().unwrap().to_owned(), "the file holds no examples"),
        ("{\"amount\": 1, \"band\": 0}".to_owned(), "line 1, column \"level\""),
        ("\n\n{\"amount\": ".to_owned(), "line 3: malformed JSON"),
        (String::new(), "the file is empty"),
    ] {
        let error = read(file.as_bytes(), &definition()).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
    assert!(
        read(b"amount\n\xff", &definition())
            .unwrap_err()
            .to_string()
            .starts_with("line 2: this is not UTF-8")
    );
}

#[test]
fn text_that_is_no_number_says_nothing_about_the_decimal_mark() {
    let (definition, mut amounts) =
        (crate::definition("attributes: {n: {type: number}}\nbands: [{name: a}, {name: d}]"), Vec::new());
    riskband::input::examples::requests(b"n\n1.250\nn.a.\n", &definition, |_, request, _| {
        amounts.push(request.values().ok().and_then(|values| values[0].number()))
    })
    .unwrap();
    assert_eq!(amounts, [Some(1.25), None]);
}

#[test]
fn the_map_explains_only_the_exports_own_column() {
    let definition = crate::definition(
        "attributes: {n: {type: number}}\nbands: [{name: allow}, {name: deny}]\ntable: {band: Granted, map: {'1': allow, '0': deny}}",
    );
    let files = [
        "n,Granted\n5,1",
        r#"{"n": 5, "Granted": 1}"#,
        "n,band\n5,1",
        r#"{"attributes": {"n": 5}, "band": 1}"#,
    ];
    assert_eq!(files.map(|file| read(file.as_bytes(), &definition).unwrap().rows[0].band), [0, 0, 1, 1]);
}

#[test]
fn nothing_in_a_nested_request_hides_an_attribute_or_reaches_the_log() {
    let definition = crate::definition(
        "attributes: {subject.groups: {type: set, optional: true}, action: {type: category, optional: true}}\nbands: [{name: a}, {name: d}]",
    );
    let logged = |json| {
        serde_json::to_string(
            &serde_json::from_str::<riskband::input::json::Object>(json)
                .unwrap()
                .request(&definition, |_| {}),
        )
        .unwrap()
    };
    assert_eq!(
        logged(r#"{"subject": {"\ud800": 1, "gr\u006fups": ["banned"]}}"#),
        r#"{"subject.groups":["banned"]}"#
    );
    assert_eq!(logged(r#"{"action": {"name": "secret"}}"#), r#"{"subject.groups":[],"action":"{…}"}"#);
}

#[test]
fn a_proposal_tells_identifiers_from_numbers() {
    let rows = (0..40).map(|row| {
        format!(
            "T{row},{},{},{},{},a|b,2026-01-{:02},{}\n",
            row % 7,
            117_961 + row % 3,
            row % 2,
            ["yes", "no", ""][row % 3],
            1 + row % 9,
            ["allow", "deny"][row % 2]
        )
    });
    let file = "ticket,age,ROLE,user_id,remote,tags,day,band\n".to_owned() + &rows.collect::<String>();
    let proposal = propose(file.as_bytes(), Table::default(), &Words::default()).unwrap();
    let kinds: Vec<_> = proposal
        .definition
        .attributes
        .values()
        .map(|attribute| (attribute.kind, attribute.optional))
        .collect();
    assert_eq!(
        kinds,
        [
            (Kind::Number, false),
            (Kind::Category, false),
            (Kind::Category, false),
            (Kind::Boolean, true),
            (Kind::Set, false)
        ]
    );
    assert_eq!(proposal.left_out.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["ticket", "day"]);

    let amounts: String = (0..30).map(|amount| format!("{amount}.5,allow\n")).collect();
    let stray = format!("amount,band\n{amounts}N/A,deny\n");
    let numeric = propose(stray.as_bytes(), Table::default(), &Words::default()).unwrap().definition;
    let error = read(stray.as_bytes(), &numeric).err().unwrap().to_string();
    assert!(error.contains("32") && error.contains("N/A"), "{error}");
    // In many exports, 1 means approved.
    let binary = file.replace("allow", "1").replace("deny", "0");
    assert!(matches!(
        propose(binary.as_bytes(), Table::default(), &Words::default()),
        Err(ProposalError::Words { .. })
    ));
}

#[test]
fn rows_are_never_lost_to_a_later_header_or_to_stray_quotes() {
    let refusal = |text: String| read(text.as_bytes(), &definition()).unwrap_err().to_string();
    let wider = "amount,level,team,tags,mfa,band,when,note\n1,low,red,,true,allow,2026-01-25,x";
    assert!(refusal(format!("{CLEAN}{wider}")).contains("row 4"));
    let stray = "1,low,\"red,,true,deny,2026-01-25\n1,low,\"blue,,true,allow,2026-01-25\n";
    assert!(refusal(format!("{CLEAN}{stray}")).contains("quote"));
}
