//! What the OpenAPI document needs beyond the handlers' annotations, for clients to be generated from it.

use axum::http::StatusCode;
use utoipa::openapi::path::{Operation, Paths};
use utoipa::openapi::schema::{KnownFormat, ObjectBuilder, Schema, SchemaFormat, Type};
use utoipa::openapi::{OpenApi, Ref, RefOr};
use utoipa::{PartialSchema, ToSchema};

use super::extract::RawBody;

impl PartialSchema for RawBody {
    fn schema() -> RefOr<Schema> {
        let binary = SchemaFormat::KnownFormat(KnownFormat::Binary);
        let string = ObjectBuilder::new().schema_type(Type::String);
        string.format(Some(binary)).into()
    }
}

impl ToSchema for RawBody {}

pub(super) fn operations(paths: &mut Paths) -> impl Iterator<Item = &mut Operation> {
    let items = paths.paths.values_mut();
    items
        .flat_map(|item| {
            [
                &mut item.get,
                &mut item.put,
                &mut item.post,
                &mut item.delete,
            ]
        })
        .flatten()
}

pub(super) fn complete(document: &mut OpenApi) {
    describe_responses(&mut document.paths);
    name_page_items(document);
}

/// OpenAPI 3.1 requires a description of each.
fn describe_responses(paths: &mut Paths) {
    for (status, response) in operations(paths).flat_map(|it| &mut it.responses.responses) {
        if let RefOr::T(response) = response
            && response.description.is_empty()
        {
            let status = status.parse::<StatusCode>().ok();
            let reason = status.and_then(|status| status.canonical_reason());
            response.description = format!("{}.", reason.expect("a status has a name"));
        }
    }
}

/// utoipa copies an item's schema into its page's, which would give a client two types for a payment.
fn name_page_items(document: &mut OpenApi) {
    let schemas = &mut document.components.get_or_insert_default().schemas;
    for item in Vec::from_iter(schemas.keys().cloned()) {
        if let Some(RefOr::T(Schema::Object(page))) = schemas.get_mut(&format!("Page_{item}")) {
            let items = Ref::from_schema_name(item).to_array_builder();
            page.properties.insert("data".to_owned(), items.into());
        }
    }
}
