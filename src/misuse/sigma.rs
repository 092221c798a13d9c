//! Compiles Sigma rules and their correlations to the matrix. What has no place in it is refused by name.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use itertools::Itertools;
use rsigma_parser::{
    ConditionOperator, CorrelationCondition, CorrelationRule, CorrelationType, Detection, Modifier,
    SigmaCollection, WindowMode,
};
use serde::Deserialize;
use serde_saphyr::granit_parser::{ErrorKind, Parser};

use super::catalogue::{About, Attack, Catalogue, CatalogueError, Level, Measure, Need, Row, Span};
use super::matcher::Matcher;
use crate::policy::quote;

type Compiled<T> = Result<T, String>;
/// An amount, and whether more than that is asked for.
type Threshold = (u64, bool);

const TEMPORAL_CONDITION: &str = "a condition on a temporal correlation";
const ONE: Threshold = (1, false);

/// The least count that meets it.
fn whole((amount, above): Threshold) -> u64 {
    amount.saturating_add(above.into())
}

enum Reference<'c> {
    Rule(usize),
    Correlation(&'c CorrelationRule),
}

struct Compiler<'c> {
    collection: &'c SigmaCollection,
    rows: IndexSet<Row>,
}

fn attack(
    title: &str,
    level: Option<rsigma_parser::Level>,
    tags: &[String],
    texts: [&Option<String>; 2],
) -> Attack {
    use rsigma_parser::Level as Sigma;
    let (level, weight) = match level {
        Some(Sigma::Informational) => (Level::Informational, 1.0),
        Some(Sigma::Low) => (Level::Low, 2.0),
        Some(Sigma::Medium) | None => (Level::Medium, 4.0),
        Some(Sigma::High) => (Level::High, 8.0),
        Some(Sigma::Critical) => (Level::Critical, 16.0),
    };
    let ids = tags
        .iter()
        .filter_map(|tag| tag.strip_prefix("attack.t"))
        .filter(|id| id.starts_with(|c: char| c.is_ascii_digit()));
    let [description, author] = texts.map(|text| text.as_deref().map(|text| text.trim().to_owned()));
    let about = About { level, techniques: ids.map(|id| format!("T{id}")).collect(), description, author };
    Attack { name: title.to_owned(), weight, about, needs: Vec::new(), window: None, ordered: false }
}

fn unsupported<T>(feature: impl std::fmt::Display) -> Compiled<T> {
    Err(format!("{feature} is not supported"))
}

/// Nothing here fills placeholders in, so such a rule would silently never match.
fn has_placeholder(detection: &Detection) -> bool {
    match detection {
        Detection::AllOf(items) => items.iter().any(|item| item.field.modifiers.contains(&Modifier::Expand)),
        Detection::AnyOf(parts) | Detection::And(parts) => parts.iter().any(has_placeholder),
        Detection::ArrayMatch { body, .. } => has_placeholder(body),
        Detection::Conditional { named, .. } => named.values().any(has_placeholder),
        Detection::Keywords(_) => false,
    }
}

/// The parser passes over a key that it does not know, and a lost `group-by` would pool all actors.
/// Nor does it tell a temporal rule that asks for any one step from one that has no condition.
fn check_keys(text: &str) -> Result<(), CatalogueError> {
    const KEYS: [&str; 9] =
        ["type", "rules", "group-by", "aliases", "timespan", "timeframe", "condition", "generate", "window"];
    for rule in
        yaml_serde::Deserializer::from_str(text).map_while(|rule| yaml_serde::Value::deserialize(rule).ok())
    {
        let Some(correlation) = rule["correlation"].as_mapping() else { continue };
        let unknown = correlation.keys().filter_map(|key| key.as_str()).find(|key| !KEYS.contains(key));
        let misplaced = ["group-by", "aliases"].into_iter().find(|key| rule.get(key).is_some());
        let body = &rule["correlation"];
        let any_one = body["type"].as_str().is_some_and(|kind| kind.starts_with("temporal"))
            && body["rules"].as_sequence().is_some_and(|rules| rules.len() > 1)
            && (body["condition"]["gte"] == 1 || body["condition"]["gt"] == 0);
        let fault = unknown
            .map(|key| format!("the key {} is not one of {}", quote(key), KEYS.join(", ")))
            .or(misplaced.map(|key| format!("{key} belongs inside `correlation`")))
            .or(any_one.then(|| format!("{TEMPORAL_CONDITION} is not supported")));
        if let Some(fault) = fault {
            return Err(CatalogueError::of(rule["title"].as_str().unwrap_or_default(), fault));
        }
    }
    Ok(())
}

/// Sigma's YAML parser takes time in the square of the depth before it refuses; this one stops at once.
fn check_depth(text: &str) -> Result<(), CatalogueError> {
    match Parser::new_from_str(text).find_map(Result::err) {
        Some(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
            Err(CatalogueError::Whole(format!("the YAML is nested too deeply: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn read(text: &str) -> Result<Catalogue, CatalogueError> {
    check_depth(text)?;
    let collection =
        rsigma_parser::parse_sigma_yaml(text).map_err(|error| CatalogueError::Whole(error.to_string()))?;
    if let Some(error) = collection.errors.first() {
        return Err(CatalogueError::Whole(format!("not a matrix of `attacks`, nor valid Sigma: {error}")));
    }
    if !collection.correlations.is_empty() {
        check_keys(text)?;
    }
    let mut compiler = Compiler { collection: &collection, rows: IndexSet::new() };
    // A rule that a correlation uses is only its part, unless that correlation says `generate`.
    let stands_alone = |names: [&Option<String>; 2]| {
        let users = collection
            .correlations
            .iter()
            .filter(|user| names.into_iter().flatten().any(|name| user.rules.contains(name)));
        users.clone().next().is_none() || users.clone().any(|user| user.generate)
    };
    let mut attacks = Vec::new();
    for (index, rule) in collection.rules.iter().enumerate() {
        if rule.detection.timeframe.is_some() {
            return Err(CatalogueError::of(&rule.title, "timeframe is not supported; write a correlation"));
        }
        if rule.detection.named.values().any(has_placeholder) {
            return Err(CatalogueError::of(
                &rule.title,
                "the modifier expand is not supported; write the values out",
            ));
        }
        if stands_alone([&rule.name, &rule.id]) {
            let needs = vec![compiler.need(vec![(index, None)], Measure::Count, ONE, None)];
            attacks.push(Attack {
                needs,
                ..attack(&rule.title, rule.level, &rule.tags, [&rule.description, &rule.author])
            });
        }
    }
    for rule in &collection.correlations {
        let needs = compiler.needs(rule).map_err(|message| CatalogueError::of(&rule.title, message))?;
        if stands_alone([&rule.name, &rule.id]) {
            let (window, ordered) = (
                Some(Span::of_seconds(rule.timespan.seconds)),
                rule.correlation_type == CorrelationType::TemporalOrdered,
            );
            attacks.push(Attack {
                needs,
                window,
                ordered,
                ..attack(&rule.title, rule.level, &rule.tags, [&rule.description, &rule.author])
            });
        }
    }
    Ok(Catalogue { attacks, rows: compiler.rows, matcher: Matcher::of_rules(&collection)?, formats: &[] })
}

impl<'c> Compiler<'c> {
    fn find(&self, reference: &str) -> Compiled<Reference<'c>> {
        let is = |names: [&Option<String>; 2]| names.into_iter().flatten().any(|name| name == reference);
        let rules =
            self.collection.rules.iter().positions(|rule| is([&rule.name, &rule.id])).map(Reference::Rule);
        let correlations = self
            .collection
            .correlations
            .iter()
            .filter(|rule| is([&rule.name, &rule.id]))
            .map(Reference::Correlation);
        rules
            .chain(correlations)
            .exactly_one()
            .map_err(|found| format!("{} rules have the name or id {}", found.count(), quote(reference)))
    }

    fn need(
        &mut self,
        types: Vec<(usize, Option<Vec<String>>)>,
        measure: Measure,
        (least, above): Threshold,
        window: Option<Span>,
    ) -> Need {
        let rules = types.iter().map(|(index, _)| &self.collection.rules[*index]);
        let events = rules.map(|rule| rule.name.as_ref().unwrap_or(&rule.title)).join(" or ");
        let name = match &measure {
            Measure::Count => events,
            Measure::Distinct(fields) => format!("distinct {} of {events}", fields.join(", ")),
            Measure::Sum(field) => format!("sum of {field} of {events}"),
        };
        let (least, above) =
            if let Measure::Sum(_) = measure { (least, above) } else { (whole((least, above)), false) };
        Need { row: self.rows.insert_full(Row { name, types, measure }).0, least, above, window }
    }

    /// The fields that name the actor in events of `reference`, in the order of `order`.
    fn grouping(rule: &CorrelationRule, reference: &str, order: &[String]) -> Option<Vec<String>> {
        let field = |name: &String| {
            rule.aliases
                .iter()
                .find(|alias| alias.alias == *name)
                .and_then(|alias| alias.mapping.get(reference))
                .unwrap_or(name)
                .clone()
        };
        Some(order.iter().map(field).collect())
    }

    fn needs(&mut self, rule: &CorrelationRule) -> Compiled<Vec<Need>> {
        if !matches!(rule.correlation_type, CorrelationType::Temporal | CorrelationType::TemporalOrdered) {
            return Ok(vec![self.counted(rule, &rule.group_by)?]);
        }
        let least = whole(threshold(rule)?.0);
        // The parser gives a temporal rule without a condition the threshold 1.
        if least != 1 && least != rule.rules.len() as u64 {
            return unsupported(TEMPORAL_CONDITION);
        }
        let need = |reference: &String| match self.find(reference)? {
            Reference::Rule(index) => Ok(self.need(
                vec![(index, Self::grouping(rule, reference, &rule.group_by))],
                Measure::Count,
                ONE,
                None,
            )),
            Reference::Correlation(inner)
                if BTreeSet::from_iter(&inner.group_by) == BTreeSet::from_iter(&rule.group_by) =>
            {
                self.counted(inner, &rule.group_by)
            }
            Reference::Correlation(_) => unsupported("a chained correlation with another group-by"),
        };
        let needs: Vec<_> = rule.rules.iter().map(need).collect::<Compiled<_>>()?;
        match needs.iter().map(|need| need.row).all_unique() {
            true if needs.is_empty() => Err("it names no rules".to_owned()),
            true => Ok(needs),
            false => unsupported("one rule at two steps of a temporal correlation"),
        }
    }

    fn counted(&mut self, rule: &CorrelationRule, order: &[String]) -> Compiled<Need> {
        let (least, fields) = threshold(rule)?;
        let measure = match (rule.correlation_type, fields) {
            (CorrelationType::EventCount, _) => Measure::Count,
            (CorrelationType::ValueCount, [_, ..]) => Measure::Distinct(fields.to_vec()),
            (CorrelationType::ValueSum, [field]) => Measure::Sum(field.clone()),
            (CorrelationType::ValueCount | CorrelationType::ValueSum, _) => {
                return Err("its condition needs a `field`".to_owned());
            }
            (CorrelationType::Temporal | CorrelationType::TemporalOrdered, _) => {
                return unsupported("a temporal correlation inside another");
            }
            (CorrelationType::ValueAvg, _) => return unsupported("value_avg"),
            (CorrelationType::ValuePercentile, _) => return unsupported("value_percentile"),
            (CorrelationType::ValueMedian, _) => return unsupported("value_median"),
        };
        let event_type = |reference: &String| match self.find(reference)? {
            Reference::Rule(index) => Ok((index, Self::grouping(rule, reference, order))),
            Reference::Correlation(_) => unsupported("counting the matches of another correlation"),
        };
        let types: Vec<_> = rule.rules.iter().map(event_type).collect::<Compiled<_>>()?;
        if types.is_empty() {
            return Err("it names no rules".to_owned());
        }
        Ok(self.need(types, measure, least, Some(Span::of_seconds(rule.timespan.seconds))))
    }
}

/// The least amount that a correlation asks for, and the fields that it measures.
fn threshold(rule: &CorrelationRule) -> Compiled<(Threshold, &[String])> {
    if rule.window != WindowMode::Sliding {
        return unsupported(format!("window: {:?}", rule.window).to_lowercase());
    }
    let CorrelationCondition::Threshold { predicates, field, .. } = &rule.condition else {
        return unsupported("an extended condition");
    };
    let least = predicates.iter().try_fold((0, true), |least, (operator, amount)| match operator {
        ConditionOperator::Gte => Ok(least.max((*amount, false))),
        ConditionOperator::Gt => Ok(least.max((*amount, true))),
        other => unsupported(format!("the condition `{other:?}`").to_lowercase()),
    });
    Ok((least?, field.as_deref().unwrap_or_default()))
}
