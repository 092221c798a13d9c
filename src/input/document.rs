//! Documents that people write, in JSON or YAML.

use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{message}", field.as_ref().map(|field| format!("{field}: ")).unwrap_or_default())]
pub struct DocumentError {
    /// The path of the field at fault, where the text itself is well formed.
    pub field: Option<String>,
    pub message: String,
    /// The text is not JSON or YAML at all.
    pub malformed: bool,
}

impl DocumentError {
    pub fn malformed(message: impl ToString) -> Self {
        Self { field: None, message: message.to_string(), malformed: true }
    }
}

impl From<serde_json::Error> for DocumentError {
    fn from(error: serde_json::Error) -> Self {
        Self { field: None, message: error.to_string(), malformed: !error.is_data() }
    }
}

/// Reads JSON if the text starts as JSON does, and YAML otherwise.
pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DocumentError> {
    let text = super::text(bytes).map_err(DocumentError::malformed)?;
    if opens_as_json(&text) { json(text.as_bytes()) } else { yaml(&text) }
}

/// YAML's flow style opens as JSON does, but with a bare word.
pub fn opens_as_json(text: &str) -> bool {
    let inner = text.trim_start_matches(|c: char| c.is_whitespace() || "[{".contains(c));
    is_json(text) && !inner.starts_with(char::is_alphabetic)
}

pub fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

pub fn json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, DocumentError> {
    // Tracking the path slows reading, so only a text that failed is read that way.
    serde_json::from_slice(bytes).map_err(|error| {
        let malformed = !error.is_data();
        let tracked =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes));
        let field =
            tracked.err().map(|error| error.path().to_string()).filter(|path| !malformed && path != ".");
        DocumentError { field, message: error.to_string(), malformed }
    })
}

pub fn yaml<T: DeserializeOwned>(text: &str) -> Result<T, DocumentError> {
    if text.trim().is_empty() {
        return Err(DocumentError::malformed("the document is empty"));
    }
    // YAML 1.1 would read the levels `no` and `yes` as booleans.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| DocumentError {
        field: None,
        message: error.to_string(),
        malformed: false,
    })
}
