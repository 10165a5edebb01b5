//! Rows of working tables, gathered by type so that each table is written once a batch.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use counterfoil_projections::table::{Statement, Working};

/// Ordered, so that batches with the same tables share a prepared statement.
#[derive(Default)]
pub(super) struct Writes(BTreeMap<TypeId, Box<dyn Rows>>);

trait Rows: Any + Send {
    fn absorb(&mut self, later: Box<dyn Rows>);
    fn write(self: Box<Self>, statement: &mut Statement);
}

impl<W: Working> Rows for Vec<W> {
    fn absorb(&mut self, later: Box<dyn Rows>) {
        self.extend(
            *(later as Box<dyn Any>)
                .downcast::<Self>()
                .expect("rows are filed by their type"),
        );
    }

    fn write(self: Box<Self>, statement: &mut Statement) {
        W::write(*self, statement);
    }
}

impl Writes {
    pub fn push<W: Working>(&mut self, row: W) {
        self.file(TypeId::of::<W>(), Box::new(vec![row]));
    }

    pub fn of<W: Working>(&self) -> &[W] {
        let rows = self.0.get(&TypeId::of::<W>());
        rows.and_then(|rows| (&**rows as &dyn Any).downcast_ref::<Vec<W>>())
            .map_or(&[], Vec::as_slice)
    }

    pub fn absorb(&mut self, later: Self) {
        for (kind, rows) in later.0 {
            self.file(kind, rows);
        }
    }

    pub fn write(self, statement: &mut Statement) {
        for rows in self.0.into_values() {
            rows.write(statement);
        }
    }

    fn file(&mut self, kind: TypeId, rows: Box<dyn Rows>) {
        match self.0.entry(kind) {
            Entry::Vacant(entry) => _ = entry.insert(rows),
            Entry::Occupied(mut entry) => entry.get_mut().absorb(rows),
        }
    }
}
