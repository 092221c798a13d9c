//! What forms send, and the proof that they are the console's own.

use axum::extract::multipart::{Field, MultipartError};
use axum::extract::{FromRequest, FromRequestParts, Multipart, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use maud::{Markup, html};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::http::extract::{self, MAX_DOCUMENT, MIB};
use crate::http::{Problem, Reply};
use crate::service::{BodyError, Error, Name, Visitor};

/// The longest text field beside a file.
const MAX_FIELD: usize = MIB;

/// A form that is sent, with its proof.
pub fn post(who: &Visitor, action: impl AsRef<str>, body: Markup) -> Markup {
    html! { form method="post" action=(action.as_ref()) { input type="hidden" name="proof" value=(who.proof); (body) } }
}

/// The same for a form with files, which come last.
pub fn upload(who: &Visitor, action: &str, body: Markup) -> Markup {
    html! { form method="post" action=(action) enctype="multipart/form-data" { input type="hidden" name="proof" value=(who.proof); (body) } }
}

/// A path with the parameters that have a value.
pub fn address(path: &str, parameters: &[(&str, &str)]) -> String {
    let query =
        serde_urlencoded::to_string(Vec::from_iter(parameters.iter().filter(|(_, value)| !value.is_empty())));
    query
        .ok()
        .filter(|query| !query.is_empty())
        .map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"))
}

#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn all<'f>(&'f self, name: &str) -> impl Iterator<Item = &'f str> {
        self.0
            .iter()
            .filter(move |(own, value)| own == name && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    /// Empty if there is none.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn optional(&self, name: &str) -> Option<String> {
        self.all(name).next().map(str::to_owned)
    }

    /// A field's items, one on each line.
    pub fn lines(&self, name: &str) -> Vec<String> {
        self.get(name).lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect()
    }

    pub fn name(&self, field: &str) -> Result<Name, Error> {
        self.get(field).trim().to_owned().try_into().map_err(|why| Error::invalid(field, why))
    }

    /// A field as one of the words of an enum.
    pub fn word<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        serde_json::from_value(self.get(name).into()).map_err(|error| Error::invalid(name, error))
    }

    /// The same parameters at `path`, with another cursor or none.
    pub fn at(&self, path: &str, cursor: &str) -> String {
        let kept =
            self.0.iter().filter(|(name, _)| name != "cursor").map(|(name, value)| (&**name, &**value));
        address(path, &Vec::from_iter(kept.chain([("cursor", cursor)])))
    }

    fn prove(&self, who: Option<&Visitor>) -> Reply<()> {
        // Comparing hashes takes the same time however much of a guess is right.
        let proved = who.is_some_and(|who| Sha256::digest(&who.proof) == Sha256::digest(self.get("proof")));
        proved.then_some(()).ok_or_else(|| {
            Problem::new(StatusCode::FORBIDDEN, "this form is out of date; go back, reload it and try again")
        })
    }
}

fn malformed(error: impl ToString) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, error)
}

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let limit = if request.extensions().get::<Visitor>().is_some() { MAX_DOCUMENT } else { MAX_FIELD };
        serde_urlencoded::from_bytes(&extract::read(request.into_body(), limit).await?).map_err(malformed)
    }
}

/// A form's fields, once its proof is checked.
pub struct Sent(pub Fields);

impl<S: Send + Sync> FromRequest<S> for Sent {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Reply<Self> {
        let (who, fields) =
            (request.extensions().get::<Visitor>().cloned(), Fields::from_request(request, state).await?);
        fields.prove(who.as_ref()).map(|()| Self(fields))
    }
}

/// A query, without the fields that were left empty.
pub struct Filter<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Filter<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        let filled = parts.uri.query().unwrap_or_default().split('&').filter(|pair| !pair.ends_with('='));
        serde_urlencoded::from_str(&Vec::from_iter(filled).join("&")).map(Self).map_err(malformed)
    }
}

/// A form with files.
pub struct Upload {
    parts: Multipart,
    who: Option<Visitor>,
}

impl<S: Send + Sync> FromRequest<S> for Upload {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Reply<Self> {
        let who = request.extensions().get::<Visitor>().cloned();
        Ok(Self { parts: Multipart::from_request(request, state).await.map_err(malformed)?, who })
    }
}

pub fn chunks(field: Field<'_>, limit: usize) -> impl Stream<Item = Result<Bytes, Error>> {
    extract::limited(field.map_err(|_: MultipartError| BodyError::CutShort), limit)
}

impl Upload {
    /// The next part. A text is added to `fields`. A file is given only if the fields before it hold the proof.
    pub async fn next(&mut self, fields: &mut Fields) -> Reply<Option<Option<Field<'_>>>> {
        let Some(field) = self.parts.next_field().await.map_err(malformed)? else { return Ok(None) };
        if field.file_name().is_some() {
            return fields.prove(self.who.as_ref()).map(|()| Some(Some(field)));
        } else if fields.0.len() > 100 {
            return Err(malformed("the form has too many fields"));
        }
        let name = field.name().unwrap_or_default().to_owned();
        fields.0.push((
            name,
            String::from_utf8_lossy(&extract::gather(chunks(field, MAX_FIELD)).await?).into_owned(),
        ));
        Ok(Some(None))
    }

    /// The fields, and the one file after them.
    pub async fn whole(mut self, limit: usize) -> Reply<(Fields, Bytes)> {
        let mut fields = Fields::default();
        while let Some(part) = self.next(&mut fields).await? {
            if let Some(file) = part {
                return Ok((fields, extract::gather(chunks(file, limit)).await?));
            }
        }
        Err(malformed("choose a file"))
    }
}
