//! A struct that is a table's row, and the one statement that writes many tables in bulk.

use std::collections::BTreeMap;
use std::fmt::Write;

use counterfoil_aggregates::TenantId;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Arguments, Encode, PgConnection, Postgres, Row, Type};

use crate::column::Column;

pub trait Table: Sized {
    const NAME: &'static str;
    /// The primary key, apart from `tenant_id`.
    const KEY: &'static str;
    /// Each column's name and [`Column::CAST`].
    const COLUMNS: &'static [(&'static str, Option<&'static str>)];

    /// Binds one array for each column.
    fn bind_all(rows: &[Self], statement: &mut Statement);

    /// Reads a row that begins with [`Table::select_list`].
    fn read(row: &PgRow) -> sqlx::Result<Self>;

    fn select_list() -> String {
        join(Self::COLUMNS.iter().map(|(name, cast)| {
            let as_text = if cast.is_some() { "::text" } else { "" };
            format!("{}.{}{as_text}", Self::NAME, quoted(name))
        }))
    }

    /// `SELECT` of every column, followed by `rest`.
    fn select(rest: &str) -> String {
        format!("SELECT {} FROM {} {rest}", Self::select_list(), Self::NAME)
    }
}

/// A row of a working table, which commits with the events of the use case that kept it.
pub trait Working: Sized + Send + 'static {
    /// Adds a whole batch's rows, oldest first, to the batch's one statement.
    fn write(rows: Vec<Self>, statement: &mut Statement);
}

/// Declares a struct whose fields are a table's columns, so that they are listed once.
#[macro_export]
macro_rules! table {
    (
        $table:literal, key $key:literal;
        $(#[$meta:meta])*
        pub struct $row:ident { $($(#[$field_meta:meta])* pub $field:ident: $kind:ty,)* }
    ) => {
        $(#[$meta])*
        pub struct $row { $($(#[$field_meta])* pub $field: $kind,)* }

        impl $crate::table::Table for $row {
            const NAME: &'static str = $table;
            const KEY: &'static str = $key;
            const COLUMNS: &'static [(&'static str, Option<&'static str>)] =
                &[$((stringify!($field), <$kind as $crate::column::Column>::CAST)),*];

            fn bind_all(rows: &[Self], statement: &mut $crate::table::Statement) {
                $(statement.bind(rows.iter().map(|row| $crate::column::Column::bound(&row.$field)).collect::<Vec<_>>());)*
            }

            fn read(row: &sqlx::postgres::PgRow) -> sqlx::Result<Self> {
                let mut index = 0;
                Ok(Self { $($field: $crate::table::next_column(row, &mut index)?,)* })
            }
        }
    };
}

pub fn next_column<C: Column>(row: &PgRow, index: &mut usize) -> sqlx::Result<C> {
    let value = row.try_get_raw(*index)?;
    *index += 1;
    C::read(value).map_err(|source| sqlx::Error::ColumnDecode {
        index: sqlx::Column::name(row.column(*index - 1)).to_owned(),
        source,
    })
}

/// Several writes to one tenant's rows, sent as one statement. `$1` is the tenant.
pub struct Statement {
    sql: String,
    arguments: PgArguments,
    parts: usize,
    failure: Option<sqlx::Error>,
}

impl Statement {
    pub fn new(tenant: TenantId) -> Self {
        let mut statement = Self {
            sql: String::new(),
            arguments: PgArguments::default(),
            parts: 0,
            failure: None,
        };
        statement.bind(tenant.0);
        statement
    }

    pub fn is_empty(&self) -> bool {
        self.parts == 0
    }

    /// Returns the number of the value's placeholder.
    pub fn bind<'a>(&mut self, value: impl Encode<'a, Postgres> + Type<Postgres> + 'a) -> usize {
        if let Err(error) = self.arguments.add(value) {
            self.failure = Some(sqlx::Error::Encode(error));
        }
        self.arguments.len()
    }

    /// Adds an `INSERT`, `UPDATE` or `DELETE`. No two parts may touch the same row.
    pub fn push(&mut self, write: &str) {
        let lead = if self.is_empty() { "WITH" } else { "," };
        let _ = writeln!(self.sql, "{lead} write_{} AS ({write})", self.parts);
        self.parts += 1;
    }

    pub fn insert<T: Table>(&mut self, rows: &[T]) {
        self.insert_with(rows, String::new);
    }

    pub fn upsert<T: Table>(&mut self, rows: &[T]) {
        self.insert_with(rows, || {
            let columns = T::COLUMNS
                .iter()
                .filter(|(name, _)| *name != T::KEY)
                .map(|(name, _)| quoted(name));
            let updates = join(columns.map(|name| format!("{name} = excluded.{name}")));
            format!(
                "ON CONFLICT (tenant_id, {}) DO UPDATE SET {updates}",
                T::KEY
            )
        });
    }

    /// An upsert in which the last row for each key wins.
    pub fn upsert_latest<T: Table, K: Ord>(&mut self, rows: Vec<T>, key: impl Fn(&T) -> K) {
        let latest: BTreeMap<K, T> = rows.into_iter().map(|row| (key(&row), row)).collect();
        self.upsert(&latest.into_values().collect::<Vec<_>>());
    }

    /// `conflict` gives the `ON CONFLICT` clause.
    pub fn insert_with<T: Table>(&mut self, rows: &[T], conflict: impl FnOnce() -> String) {
        if rows.is_empty() {
            return;
        }
        let first = self.arguments.len() + 1;
        T::bind_all(rows, self);
        let names = join(T::COLUMNS.iter().map(|(name, _)| quoted(name)));
        // In the select list, unnest streams its array; in FROM, it would be copied first.
        let values = join(
            T::COLUMNS
                .iter()
                .zip(first..)
                .map(|((_, cast), number)| match cast {
                    Some(cast) => format!("unnest(${number})::{cast}"),
                    None => format!("unnest(${number})"),
                }),
        );
        self.push(&format!(
            "INSERT INTO {} (tenant_id, {names}) SELECT $1, {values} {}",
            T::NAME,
            conflict()
        ));
    }

    /// Deletes by a key of one column.
    pub fn delete<'a, T: Table, K>(&mut self, keys: &'a [K])
    where
        &'a [K]: Encode<'a, Postgres> + Type<Postgres>,
    {
        if !keys.is_empty() {
            let keys = self.bind(keys);
            self.push(&format!(
                "DELETE FROM {} WHERE tenant_id = $1 AND {} = ANY(${keys})",
                T::NAME,
                T::KEY
            ));
        }
    }

    pub async fn execute(mut self, connection: &mut PgConnection) -> sqlx::Result<()> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        if !self.is_empty() {
            self.sql.push_str("SELECT");
            sqlx::query_with(&self.sql, self.arguments)
                .execute(connection)
                .await?;
        }
        Ok(())
    }
}

fn quoted(field: &str) -> String {
    ["\"", field.trim_start_matches("r#"), "\""].concat()
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
