//! Reads a SQLite file, which is hostile, as its difference from the seeded one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;

const MAX_VALUE_BYTES: i32 = 16 << 20;
/// What its rows may take in memory.
const MAX_BYTES: usize = 256 << 20;
/// Steps of SQLite's machine in one statement. A damaged file can hold a loop.
const MAX_STEPS: i32 = 200_000_000;
/// Enough for some 20,000 tables and indexes. The time to load them grows with the square of their number.
const MAX_SCHEMA_STEPS: i32 = 150_000;

/// Its cells as SQL literals, so that types differ.
pub(super) type Row = Vec<String>;

/// A whole database, or the difference of two, in which a row that is gone counts as negative.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Database {
    /// Each table, index, trigger and view. In a difference, `None` is one that was dropped.
    pub(super) schema: BTreeMap<String, Option<String>>,
    pub(super) tables: BTreeMap<String, Table>,
    pub(super) unreadable: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Table {
    pub(super) columns: Vec<String>,
    pub(super) rows: BTreeMap<Row, i64>,
}

impl Database {
    /// Reads a private copy, which SQLite may have to recover. With `seeded`, it gives the difference, and reads
    /// only tables that are defined as they were: another definition could hold any expression.
    pub(super) fn read(copy: &Path, seeded: Option<&Self>) -> Self {
        match (Self::read_whole(copy, seeded), seeded) {
            (Ok(whole), Some(seeded)) => whole.less(seeded),
            (Ok(whole), None) => whole,
            (Err(error), _) => Self::unreadable(error),
        }
    }

    pub(super) fn unreadable(why: impl ToString) -> Self {
        Self { unreadable: Some(crate::text::cut(&why.to_string(), 300)), ..Self::default() }
    }

    pub(super) fn size(&self) -> usize {
        let rows = self.tables.values().flat_map(|table| table.rows.keys()).map(size);
        rows.chain(self.schema.iter().map(|(name, sql)| name.len() + sql.as_ref().map_or(0, String::len)))
            .sum()
    }

    /// The same with these columns, each as `table.column`, made alike.
    pub(super) fn without(&self, ignored: &BTreeSet<String>) -> Self {
        let mask = |(name, table): (&String, &Table)| {
            let kept = Vec::from_iter(
                table.columns.iter().map(|column| !ignored.contains(&format!("{name}.{column}"))),
            );
            let cell = |(cell, kept): (&String, &bool)| if *kept { cell.clone() } else { "(ignored)".into() };
            let rows =
                table.rows.iter().map(|(row, count)| (row.iter().zip(&kept).map(cell).collect(), *count));
            Table::of(&table.columns, rows).map(|table| (name.clone(), table))
        };
        Self { tables: self.tables.iter().filter_map(mask).collect(), ..self.clone() }
    }

    /// The columns whose values are not the same in `other`.
    pub(super) fn columns_unlike(&self, other: &Self) -> Vec<String> {
        let values = |table: &Table, place: usize| {
            Table::of(
                &[],
                table.rows.iter().map(|(row, count)| (row.get(place).cloned().into_iter().collect(), *count)),
            )
        };
        let both =
            self.tables.iter().filter_map(|(name, table)| Some((name, table, other.tables.get(name)?)));
        both.flat_map(|(name, own, other)| {
            let unlike = own
                .columns
                .iter()
                .enumerate()
                .filter(move |(place, _)| values(own, *place) != values(other, *place));
            unlike.map(move |(_, column)| format!("{name}.{column}"))
        })
        .collect()
    }

    fn read_whole(copy: &Path, seeded: Option<&Self>) -> Result<Self, Box<dyn std::error::Error>> {
        let mut connection = Connection::open(copy)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
        connection.progress_handler(MAX_SCHEMA_STEPS, Some(|| true))?;
        connection.execute_batch("PRAGMA cell_size_check = ON; PRAGMA synchronous = OFF")?;
        connection.progress_handler(MAX_STEPS, Some(|| true))?;
        let (mut database, mut allowance, mut tables) = (Self::default(), MAX_BYTES, Vec::new());
        let mut listing =
            connection.prepare("SELECT name, sql, type = 'table' AND rootpage > 0 FROM sqlite_schema")?;
        for found in listing.query_map([], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))? {
            let (name, sql, has_rows): (String, Option<String>, bool) = found?;
            let sql = Some(sql.unwrap_or_default());
            if has_rows && seeded.is_none_or(|seeded| seeded.schema.get(&name) == Some(&sql)) {
                tables.push(name.clone());
            }
            database.schema.insert(name, sql);
        }
        for name in tables {
            let mut statement =
                connection.prepare(&format!("SELECT * FROM \"{}\"", name.replace('"', "\"\"")))?;
            let mut table =
                Table { columns: statement.column_names().map(Into::into).collect(), ..Table::default() };
            let width = table.columns.len();
            for row in statement
                .query_map([], |row| (0..width).map(|place| row.get_ref(place).map(literal)).collect())?
            {
                let row = row?;
                allowance = allowance.checked_sub(size(&row)).ok_or("its rows take over 256 MiB")?;
                *table.rows.entry(row).or_default() += 1;
            }
            database.tables.insert(name, table);
        }
        Ok(database)
    }

    fn less(self, seeded: &Self) -> Self {
        let dropped = seeded
            .schema
            .keys()
            .filter(|name| !self.schema.contains_key(*name))
            .map(|name| (name.clone(), None));
        let changed = self.schema.iter().filter(|(name, sql)| seeded.schema.get(*name) != Some(sql));
        let schema = changed.map(|(name, sql)| (name.clone(), sql.clone())).chain(dropped).collect();
        let difference = |(name, table): (String, Table)| {
            let before = seeded.tables.get(&name).filter(|before| **before != table)?;
            let gone = before.rows.iter().map(|(row, count)| (row.clone(), -count));
            Some((name, Table::of(&table.columns, table.rows.into_iter().chain(gone))?))
        };
        Self { schema, tables: self.tables.into_iter().filter_map(difference).collect(), unreadable: None }
    }
}

impl Table {
    /// Sums the counts of equal rows. `None` if they all cancel.
    pub(super) fn of(columns: &[String], counted: impl Iterator<Item = (Row, i64)>) -> Option<Self> {
        let mut rows = BTreeMap::new();
        counted.for_each(|(row, count)| *rows.entry(row).or_default() += count);
        rows.retain(|_, count| *count != 0);
        (!rows.is_empty()).then(|| Self { columns: columns.into(), rows })
    }
}

fn size(row: &Row) -> usize {
    row.iter().map(|cell| cell.len() + size_of::<String>()).sum()
}

fn literal(value: ValueRef) -> String {
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(bytes) => match str::from_utf8(bytes) {
            Ok(text) => format!("'{text}'"),
            Err(_) => format!("CAST(x'{}' AS TEXT)", hex::encode(bytes)),
        },
        ValueRef::Blob(bytes) => format!("x'{}'", hex::encode(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The difference that `sql` makes.
    fn after(sql: &str) -> Database {
        let file = tempfile::NamedTempFile::new().unwrap();
        let run = |sql| Connection::open(file.path()).unwrap().execute_batch(sql).unwrap();
        run("CREATE TABLE t (a, b); INSERT INTO t VALUES (1, 'x')");
        let seeded = Database::read(file.path(), None);
        run(sql);
        Database::read(file.path(), Some(&seeded))
    }

    #[test]
    fn rows_types_and_the_schema_all_count() {
        assert_eq!(after("DELETE FROM t; INSERT INTO t VALUES (1, 'x')"), Database::default());
        let changes =
            ["UPDATE t SET a = 1.0", "UPDATE t SET a = '1'", "INSERT INTO t VALUES (1, 'x')", "DROP TABLE t"];
        let all = changes.into_iter().chain(["CREATE INDEX i ON t (a)", "CREATE TABLE u (c)", ""]).map(after);
        let all = Vec::from_iter(all);
        assert!(
            all.iter()
                .all(|one| one.unreadable.is_none() && all.iter().filter(|other| *other == one).count() == 1)
        );
    }

    #[test]
    fn an_ignored_column_hides_only_itself() {
        let (one, other) = (after("UPDATE t SET b = 'y'"), after("UPDATE t SET b = 'z'"));
        assert_eq!(one.columns_unlike(&other), ["t.b"]);
        let ignored = BTreeSet::from(["t.b".into()]);
        assert_eq!(one.without(&ignored), other.without(&ignored));
        assert_ne!(one.without(&ignored), after("UPDATE t SET a = 2, b = 'y'").without(&ignored));
    }

    #[test]
    fn a_huge_schema_is_not_loaded() {
        let with_views = |count: u32| {
            after(&format!(
                "PRAGMA writable_schema = ON;
                 WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
                 INSERT INTO sqlite_schema SELECT 'view', 'v' || i, 'v' || i, 0, 'CREATE VIEW v' || i || ' AS SELECT 1' FROM n"
            ))
        };
        assert_eq!(with_views(1000).schema.len(), 1000);
        assert!(with_views(30_000).unreadable.is_some());
    }

    #[test]
    fn a_view_is_never_run_and_other_bytes_are_unreadable() {
        let endless = after(
            "DROP TABLE t; CREATE VIEW t AS WITH RECURSIVE n(a) AS (SELECT 1 UNION ALL SELECT a FROM n) SELECT a FROM n",
        );
        assert!(
            endless.schema.contains_key("t") && endless.tables.is_empty() && endless.unreadable.is_none()
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), [7; 4096]).unwrap();
        assert!(Database::read(file.path(), None).unreadable.is_some());
    }
}
