# Each case is a version, the attributes that differ from `request`, and the band and reason due.
definition:
  attributes:
    n: {type: number}
    maybe: {type: number, optional: true}
    label: {type: ordinal, levels: [low, mid, high]}
    floors: {type: ordinal, levels: [3, 2, 1]}
    team: {type: category}
    owner: {type: category, optional: true}
    author: {type: category, optional: true}
    groups: {type: set, optional: true}
    topics: {type: set, optional: true}
    mfa: {type: boolean, optional: true}
    Cost `centre`: {type: category, optional: true}
  bands: [{name: allow}, {name: step-up, mitigations: [mfa]}, {name: deny}]
  guardrails:
    - {when: 'n > 100 && maybe < 1', at_least: step-up}
request: {n: 1, label: mid, floors: 2, team: red}
cases:
  - ['when n == 1 then allow when n == 1 then deny otherwise step-up', {}, 0, policy]
  - ['when label >= "mid" && label < "high" then 0 otherwise 2', {}, 0, policy]
  - ['when floors > 3 && floors in [2, 1] then allow otherwise deny', {}, 0, policy]
  - ['when team == 7 then allow otherwise deny', {team: 7}, 0, policy]
  - ['when team in ["a", "red"] then allow otherwise deny', {}, 0, policy]
  - ['when `Cost ``centre``` == "x" then allow otherwise deny', {Cost `centre`: x}, 0, policy]
  - ['when groups contains topics && groups intersects ["a"] then allow otherwise deny', {groups: [b, a], topics: [b]}, 0, policy]
  - ['when groups contains topics then allow otherwise deny', {groups: [a], topics: [a, b]}, 2, policy]
  - ['when groups == [] then allow otherwise deny', {}, 0, policy]
  - ['when 2 + 3 * 2 ^ 2 == 14 && -2 ^ 2 == -4 && 8 / 2 / 2 == 2 then allow otherwise deny', {}, 0, policy]
  - ['when false && false || true then allow otherwise deny', {}, 0, policy]

  # A missing value is unknown, and gives the highest band that is still possible.
  - ['when owner == author then allow otherwise deny', {}, 2, policy]
  - ['when !(owner == "x") then allow otherwise deny', {}, 2, policy]
  - ['when maybe > 5 then deny otherwise allow', {}, 2, policy]
  - ['when mfa then step-up when n == 1 then allow otherwise deny', {}, 1, policy]
  - ['when mfa && n == 2 then deny otherwise allow', {}, 0, policy]
  - ['when mfa || n == 1 then allow otherwise deny', {}, 0, policy]
  - ['when missing(owner) then allow otherwise deny', {owner: ''}, 0, policy]
  - ['otherwise score maybe', {}, 2, missing_attribute]
  - ['otherwise score if(missing(maybe), 0, maybe)', {}, 0, policy]
  - ['otherwise score weights(owner) {"x": 0.5}', {}, 2, missing_attribute]
  - ['otherwise score weights(owner) {missing: 1.5}', {}, 1, policy]

  # Scores.
  - ['otherwise score n * 1.99', {}, 1, policy]
  - ['otherwise score n cuts [1, 2]', {}, 1, policy]
  - ['otherwise score -1e300 cuts [1, 2]', {}, 0, policy]
  - ['otherwise score n cuts [2, 3] uncertain [0.5 to 2]', {}, 2, uncertain]
  - ['when n == 1 then uncertain otherwise allow', {}, 2, uncertain]
  - ['otherwise score weights(team, owner) {"red" "x": 1} + weights(groups) {"a": 0.5, "b": 0.75}', {owner: y, groups: [a, b, c]}, 1, policy]
  - ['otherwise score -0.1', {}, 2, out_of_range]
  - ['otherwise score 3', {}, 2, out_of_range]
  - ['otherwise score log(0) cuts [1, 2]', {}, 2, out_of_range]
  - ['otherwise score min(0, sqrt(-1))', {}, 2, out_of_range]
  - ['otherwise score max(sqrt(-1), 0)', {}, 2, out_of_range]
  - ['otherwise score (0 / 0) ^ 0 - 1', {}, 2, out_of_range]
  - ['otherwise score protectedDiv(0 / 0, 0) - 1', {}, 2, out_of_range]
  - ['when !(0 / 0 > 1) then allow otherwise allow', {}, 2, out_of_range]

  # What a version expects, and guardrails.
  - ['expect team in ["blue"] otherwise allow', {}, 2, unfamiliar]
  - ['expect owner in ["x"] otherwise allow', {}, 0, policy]
  - ['otherwise allow', {n: 101, maybe: 0}, 1, guardrail]
  - ['otherwise allow', {n: 101}, 1, guardrail]
  - ['otherwise allow', {n: 101, maybe: 1}, 0, policy]
  - ['otherwise deny', {n: 101, maybe: 0}, 2, policy]
  - ['otherwise allow', {team: 1.5}, 2, invalid_attribute]
  - ['otherwise allow', {team: ''}, 2, missing_attribute]

# Each is a text, and the line, column and words of its error.
errors:
  - ['when n = 1 then allow', 1, 8, 'write `==`']
  - ["when n > 1 then allow\n", 2, 1, 'final `otherwise`']
  - ["# é\nwhen \"é\" == teem then allow", 2, 13, 'did you mean "team"']
  - ['when team > 1 then allow', 1, 6, 'team has the type category']
  - ['when label == "top" then allow', 1, 15, 'not one of the levels']
  - ['when label < floors then allow', 1, 14, 'different levels']
  - ['when team contains "a" then allow', 1, 6, 'expected a set']
  - ['when n then allow', 1, 6, 'expected a condition']
  - ['when team == "a then allow', 1, 14, 'not closed']
  - ['otherwise permit', 1, 11, 'not a band']
  - ['otherwise score min(n)', 1, 17, 'takes 2']
  - ['otherwise score n cuts [2, 1]', 1, 19, 'rising order']
  - ['otherwise score 1e999', 1, 17, 'too large']
  - ['otherwise allow when n > 1 then deny', 1, 17, 'end of the text']
