//! Tells which event types an event is of.
//!
//! Sigma rules are evaluated by rsigma, but only those that can match: one pass over each field
//! finds the literals without which a rule is false.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use compact_str::CompactString;
use indexmap::IndexSet;
use rsigma_eval::{CompiledDetection, CompiledMatcher, CompiledRule, Engine, Event as _, EventValue};
use rsigma_parser::{ConditionExpr, Quantifier, SigmaCollection};

use super::CatalogueError;
use crate::input::table::folded;
use crate::input::trail::Event;

pub enum Matcher {
    /// Each [`folded`].
    Names(IndexSet<CompactString, foldhash::fast::RandomState>),
    Rules(Box<Rules>),
}

pub struct Rules {
    engine: Engine,
    searches: Vec<Search>,
    /// For each rule, a bit for each of its clauses.
    required: Vec<u8>,
    /// The rules that have no clause, and so are always evaluated.
    unfiltered: Vec<usize>,
}

/// The literals of one field, or with no field, of keyword search.
struct Search {
    field: Option<String>,
    automaton: AhoCorasick,
    /// For each literal, the rules and the bit of their clause that it meets.
    meets: Vec<Vec<(usize, u8)>>,
}

/// Literals, in lower case and with their field, of which an event must hold at least one.
type Clause<'r> = Vec<(Option<&'r str>, String)>;

/// Memory that one event after another reuses.
#[derive(Default)]
pub struct Scratch {
    met: Vec<u8>,
    touched: Vec<usize>,
    /// The last event's types.
    pub types: Vec<usize>,
    /// The last event had something that the catalogue looks at.
    pub relevant: bool,
}

/// What all of `alternatives` require between them: from each, its most telling clause.
fn either<'r>(alternatives: impl Iterator<Item = Vec<Clause<'r>>>) -> Vec<Clause<'r>> {
    let telling = |clause: &Clause| clause.iter().map(|(_, literal)| literal.len()).min();
    let best: Option<Vec<_>> = alternatives.map(|clauses| clauses.into_iter().max_by_key(telling)).collect();
    Vec::from_iter(best.filter(|best| !best.is_empty()).map(|best| best.concat()))
}

fn of_matcher<'r>(field: Option<&'r str>, matcher: &CompiledMatcher) -> Vec<Clause<'r>> {
    use CompiledMatcher::*;
    let literal = |text: &String| {
        Vec::from_iter(
            (text.is_ascii() && !text.is_empty()).then(|| vec![(field, text.to_ascii_lowercase())]),
        )
    };
    match matcher {
        Exact { value, .. } | Contains { value, .. } | StartsWith { value, .. } | EndsWith { value, .. } => {
            literal(value)
        }
        AhoCorasickSet { needles, .. } => either(needles.iter().map(literal)),
        AllOf(parts) => parts.iter().flat_map(|part| of_matcher(field, part)).collect(),
        // Whether a group needs all its members or any, it needs one.
        AnyOf(parts) | CaseInsensitiveGroup { children: parts, .. } => {
            either(parts.iter().map(|part| of_matcher(field, part)))
        }
        _ => Vec::new(),
    }
}

fn of_detection(detection: &CompiledDetection) -> Vec<Clause<'_>> {
    match detection {
        CompiledDetection::AllOf(items) => {
            let plain = items.iter().filter(|item| {
                item.exists.is_none() && item.field.as_ref().is_none_or(|field| !field.contains('['))
            });
            plain.flat_map(|item| of_matcher(item.field.as_deref(), &item.matcher)).collect()
        }
        CompiledDetection::AnyOf(parts) => either(parts.iter().map(of_detection)),
        CompiledDetection::Keywords(matcher) => of_matcher(None, matcher),
        _ => Vec::new(),
    }
}

fn of_condition<'r>(rule: &'r CompiledRule, condition: &ConditionExpr) -> Vec<Clause<'r>> {
    match condition {
        ConditionExpr::Identifier(name) => rule.detections.get(name).map(of_detection).unwrap_or_default(),
        ConditionExpr::And(parts) => parts.iter().flat_map(|part| of_condition(rule, part)).collect(),
        ConditionExpr::Or(parts) => either(parts.iter().map(|part| of_condition(rule, part))),
        ConditionExpr::Selector { quantifier, pattern } => {
            let chosen = rule
                .detections
                .iter()
                .filter(|(name, _)| pattern.matches_detection_name(name))
                .map(|(_, detection)| of_detection(detection));
            match quantifier {
                Quantifier::All => chosen.flatten().collect(),
                Quantifier::Count(0) => Vec::new(),
                _ => either(chosen),
            }
        }
        ConditionExpr::Not(_) => Vec::new(),
    }
}

impl Matcher {
    pub fn of_rules(collection: &SigmaCollection) -> Result<Self, CatalogueError> {
        let mut engine = Engine::new();
        if let Some((index, error)) = engine.add_rules(&collection.rules).into_iter().next() {
            return Err(CatalogueError::of(&collection.rules[index].title, error));
        }
        collection.filters.iter().try_for_each(|filter| {
            engine.apply_filter(filter).map_err(|error| CatalogueError::of(&filter.title, error))
        })?;
        let (mut literals, mut required) = (BTreeMap::<_, BTreeMap<_, Vec<_>>>::new(), Vec::new());
        for (index, rule) in engine.rules().iter().enumerate() {
            let clauses = match &rule.conditions[..] {
                [condition] => of_condition(rule, condition),
                several => either(several.iter().map(|condition| of_condition(rule, condition))),
            };
            required.push(0);
            for (clause, bit) in clauses.into_iter().zip((0..u8::BITS).map(|bit| 1u8 << bit)) {
                required[index] |= bit;
                clause.into_iter().for_each(|(field, literal)| {
                    literals.entry(field).or_default().entry(literal).or_default().push((index, bit))
                });
            }
        }
        let search = |(field, literals): (Option<&str>, BTreeMap<String, _>)| {
            let small = literals.keys().map(String::len).sum::<usize>() < 200_000;
            let automaton = AhoCorasick::builder()
                .ascii_case_insensitive(true)
                .prefilter(false)
                .kind(small.then_some(AhoCorasickKind::DFA))
                .build(literals.keys());
            let automaton = automaton.map_err(|error| CatalogueError::Whole(error.to_string()))?;
            Ok(Search { field: field.map(str::to_owned), automaton, meets: literals.into_values().collect() })
        };
        let searches = literals.into_iter().map(search).collect::<Result<_, CatalogueError>>()?;
        let unfiltered = (0..required.len()).filter(|rule| required[*rule] == 0).collect();
        Ok(Self::Rules(Box::new(Rules { engine, searches, required, unfiltered })))
    }

    pub fn types(&self) -> usize {
        match self {
            Self::Names(names) => names.len(),
            Self::Rules(rules) => rules.required.len(),
        }
    }

    /// Sets `scratch.types` and `scratch.relevant`.
    pub fn classify(&self, event: &Event, scratch: &mut Scratch) {
        scratch.types.clear();
        let rules = match self {
            Self::Rules(rules) => rules,
            Self::Names(names) => {
                scratch.relevant = event.name.is_some();
                let find = |name| names.get_index_of(&CompactString::from_iter(folded(name)));
                return scratch.types.extend(event.name.as_deref().and_then(find));
            }
        };
        scratch.met.resize(rules.required.len(), 0);
        scratch.relevant = !rules.unfiltered.is_empty();
        for search in &rules.searches {
            match &search.field {
                Some(field) => event.get(field).iter().for_each(|value| search.scan_value(value, scratch)),
                None => event.visit_string_values(&mut |text| search.scan(text, scratch)),
            }
        }
        let Scratch { met, touched, types, .. } = scratch;
        let complete =
            touched.drain(..).filter(|rule| std::mem::take(&mut met[*rule]) == rules.required[*rule]);
        let candidates = complete.chain(rules.unfiltered.iter().copied());
        types.extend(
            candidates
                .filter(|rule| rsigma_eval::evaluate_rule(&rules.engine.rules()[*rule], event).is_some()),
        );
    }
}

impl Search {
    fn scan_value(&self, value: &EventValue, scratch: &mut Scratch) {
        match value {
            EventValue::Array(items) => items.iter().for_each(|item| self.scan_value(item, scratch)),
            other => other.as_str().iter().for_each(|text| self.scan(text, scratch)),
        }
    }

    fn scan(&self, text: &str, scratch: &mut Scratch) {
        scratch.relevant = true;
        // Some letters outside ASCII, such as the Kelvin sign, have their lower case within it.
        let lowered = (!text.is_ascii()).then(|| text.to_lowercase());
        for found in self.automaton.find_overlapping_iter(lowered.as_deref().unwrap_or(text)) {
            for (rule, bit) in &self.meets[found.pattern().as_usize()] {
                scratch.touched.extend((scratch.met[*rule] == 0).then_some(*rule));
                scratch.met[*rule] |= bit;
            }
        }
    }
}
