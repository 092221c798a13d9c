//! What the messages of sshd, PAM, sudo and the account tools mean.

use std::borrow::Cow;

use super::event::{Event, text};

/// An event's name, the account that it concerns, and one more field.
type Meaning<'m> = (&'static str, &'m str, Option<(&'static str, &'m str)>);

/// Adds the fields that syslog and journald have in common.
pub fn describe<'a>(
    event: &mut Event<'a>,
    host: Option<Cow<'a, str>>,
    program: Option<Cow<'a, str>>,
    message: Cow<'a, str>,
) {
    // Since OpenSSH 9.8, logins are logged by sshd-session and sshd-auth.
    let program = program.map(|name| match name.rsplit('/').next() {
        Some("sshd-session" | "sshd-auth") => "sshd".into(),
        Some(short) if short.len() < name.len() => short.to_owned().into(),
        _ => name,
    });
    (event.name, event.actor) = (program.clone(), host.clone());
    if let Some((name, user, other)) = meaning(program.as_deref().unwrap_or_default(), message.trim()) {
        let source = other.filter(|(field, _)| *field == "source").map(|(_, address)| address);
        (event.name, event.actor) = (Some(name.into()), Some(source.unwrap_or(user).to_owned().into()));
        event.fields.extend(
            [("user", user)].into_iter().chain(other).map(|(field, value)| text(field, value.to_owned())),
        );
    }
    event.fields.extend(
        [("host", host), ("program", program), ("message", Some(message))]
            .into_iter()
            .filter_map(|(name, value)| Some(text(name, value?))),
    );
}

fn between<'m>(message: &'m str, start: &str, end: char) -> Option<&'m str> {
    message.split_once(start)?.1.split(end).next()
}

fn meaning<'m>(program: &str, message: &'m str) -> Option<Meaning<'m>> {
    match program {
        // PAM logs sshd's failures too, so only sshd's own line counts.
        "sshd" => login(message).or_else(|| refusal(message)),
        "usermod" | "useradd" if message.starts_with("add '") => group(message),
        "useradd" => Some((
            "user-added",
            between(message, "new user: name=", ',')?,
            between(message, "UID=", ',').map(|uid| ("uid", uid)),
        )),
        "gpasswd" => Some((
            "group-joined",
            between(message.strip_prefix("user")?, " ", ' ')?,
            Some(("group", message.contains(" added by ").then(|| message.rsplit_once(" to group "))??.1)),
        )),
        "sudo" if !message.starts_with("pam_") => {
            let (user, rest) = message.split_once(" : ")?;
            let (details, command) = rest.split_once("COMMAND=")?;
            let refused =
                ["NOT in sudoers", "command not allowed", "incorrect password attempt", "not authorized"]
                    .iter()
                    .any(|sign| details.contains(sign));
            Some((if refused { "sudo-refused" } else { "sudo" }, user, Some(("command", command))))
        }
        "su" | "login" if message.starts_with("pam_unix(") && message.contains("authentication failure") => {
            Some(("login-failed", message.rsplit_once(" user=")?.1, None))
        }
        "su" | "login" if message.starts_with("pam_unix(") => {
            Some(("login-ok", between(message, "session opened for user ", ' ')?.split('(').next()?, None))
        }
        _ => None,
    }
}

/// The same change is logged again for the "shadow group", which this leaves out.
fn group(message: &str) -> Option<Meaning<'_>> {
    Some((
        "group-joined",
        between(message.strip_prefix("add")?, " '", '\'')?,
        Some(("group", between(message, "' to group '", '\'')?)),
    ))
}

fn login(message: &str) -> Option<Meaning<'_>> {
    let (outcome, rest) = message.split_once(' ')?;
    let (method, rest) = rest.split_once(" for ")?;
    let name = match (outcome, method) {
        // A client offers each of its keys in turn, and asks which methods there are with "none".
        ("Failed", "publickey" | "none") => return None,
        // For a real account, only some of these are logged, and `refusal` counts them all.
        ("Failed", "keyboard-interactive/pam") if !rest.starts_with("invalid user ") => return None,
        ("Failed", _) => "login-failed",
        ("Accepted", _) => "login-ok",
        _ => return None,
    };
    // A failed login's user name may hold a false address, so the last one counts. An accepted one is
    // a real account's, but may be followed by a certificate's id, so there the first one counts.
    let (user, address) =
        if name == "login-ok" { rest.split_once(" from ") } else { rest.rsplit_once(" from ") }?;
    Some((
        name,
        user.strip_prefix("invalid user ").unwrap_or(user),
        Some(("source", address.split(' ').next()?)),
    ))
}

/// What sshd says of an attempt that may get no "Failed" line.
fn refusal(message: &str) -> Option<Meaning<'_>> {
    let (name, rest) = match message.strip_prefix("error: PAM: Authentication failure for ") {
        Some(rest) if rest.starts_with("illegal user ") => return None,
        Some(rest) => ("login-failed", rest),
        None => ("unknown-user", message.strip_prefix("Invalid user ")?),
    };
    let (user, address) = rest.rsplit_once(" from ")?;
    Some((name, user, Some(("source", address.split(' ').next()?))))
}
