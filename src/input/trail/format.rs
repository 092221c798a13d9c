//! The formats of trails, and how a file's start tells them apart.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{auditd, syslog};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Auditd,
    Syslog,
    Journald,
    Cloudtrail,
    Kubernetes,
    Opa,
    Csv,
    Jsonl,
    Xes,
    /// FHIR AuditEvent resources.
    Fhir,
    /// One JSON object of event names and counts.
    Counts,
}

/// How many lines are looked at.
const SAMPLE: usize = 50;

impl Format {
    pub(super) fn of(head: &str) -> Self {
        let lines = || head.lines().map(str::trim).filter(|line| !line.is_empty()).take(SAMPLE);
        let share = |is: &dyn Fn(&str) -> bool| {
            lines().filter(|line| is(line)).count() as f64 / lines().count() as f64
        };
        if head.trim_start().starts_with('<')
            && head.contains("<log")
            && !syslog::is_message(head.trim_start())
        {
            return Self::Xes;
        }
        if crate::input::records::is_json(head) || share(&|line| line.starts_with("{\"")) > 0.5 {
            let signs = [
                ("\"__REALTIME_TIMESTAMP\"", Self::Journald),
                ("\"eventSource\"", Self::Cloudtrail),
                ("\"CloudTrailEvent\"", Self::Cloudtrail),
                ("\"Records\"", Self::Cloudtrail),
                ("\"resourceType\"", Self::Fhir),
                ("\"auditID\"", Self::Kubernetes),
                ("\"decision_id\"", Self::Opa),
            ];
            let fits = |(_, format): &(&str, Self)| *format != Self::Fhir || head.contains("\"AuditEvent\"");
            let first = signs
                .into_iter()
                .filter(fits)
                .filter_map(|(sign, format)| Some((head.find(sign)?, format)))
                .min();
            let counts = || serde_json::from_str::<HashMap<String, serde_json::Number>>(head).is_ok();
            return first
                .map_or_else(|| if counts() { Self::Counts } else { Self::Jsonl }, |(_, format)| format);
        }
        let table = lines().any(|line| line.contains([',', ';', '\t', '|']));
        match (share(&|line| auditd::is_record(line)), share(&syslog::is_message)) {
            (auditd, _) if auditd > 0.3 => Self::Auditd,
            (_, syslog) if syslog > 0.3 || !table => Self::Syslog,
            _ => Self::Csv,
        }
    }

    /// The keys under which a document of this format lists its records.
    pub(super) fn wrappers(self) -> &'static [&'static str] {
        match self {
            Self::Cloudtrail => &["\"Records\"", "\"Events\""],
            Self::Kubernetes => &["\"items\""],
            Self::Fhir => &["\"entry\""],
            _ => &[],
        }
    }
}
