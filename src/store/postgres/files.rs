//! Files as rows of fixed blocks. A block that is absent is a hole.

use std::ops::Range;
use std::path::PathBuf;

use uuid::Uuid;

use super::database::{Database, Statement, bigint, column, text, wait};
use crate::error::{Result, fail};
use crate::store::transaction::{Transaction, Writer, keys};
use crate::store::{DataFile, DataFiles, OpenedFile, Topic};

pub const BLOCK_BYTES: u64 = 32 << 10;

#[derive(Clone)]
pub struct PostgresFiles {
    pub database: Database,
    pub writer: Writer,
}

struct PostgresFile {
    files: PostgresFiles,
    name: String,
    job: Option<Uuid>,
    /// The last block and its number, as they were at the opening. For a short file, that is all of it.
    last_block: Option<(u64, Vec<u8>)>,
}

/// Each block that these bytes of a file lie in, with their place within it. An empty range has its block too.
fn blocks_of(offset: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let end = offset + length as u64;
    (offset / BLOCK_BYTES..=end.saturating_sub(1).max(offset) / BLOCK_BYTES).map(move |block| {
        let start = block * BLOCK_BYTES;
        (block, offset.saturating_sub(start) as usize..(end - start).min(BLOCK_BYTES) as usize)
    })
}

fn write_blocks(transaction: &mut Transaction, name: &str, offset: u64, mut bytes: &[u8]) -> Result<()> {
    for (number, place) in blocks_of(offset, bytes.len()) {
        let key = keys::file_block(name, number);
        let is_whole = place.len() as u64 == BLOCK_BYTES;
        let mut block = if is_whole { Vec::new() } else { transaction.bytes(&key)?.unwrap_or_default() };
        block.resize(block.len().max(place.end), 0);
        let (own, rest) = bytes.split_at(place.len());
        block[place].copy_from_slice(own);
        bytes = rest;
        transaction.put_bytes(key, block)?;
    }
    Ok(())
}

impl PostgresFiles {
    fn blocks(&self, name: &str, numbers: Range<u64>) -> Result<Vec<(u64, Vec<u8>)>> {
        let sql =
            "SELECT block, data FROM convoi.file_blocks WHERE name = $1 AND block >= $2 AND block < $3 ORDER BY block";
        let statement = Statement::new(sql).bind(text(name)).bind(bigint(numbers.start)).bind(bigint(numbers.end));
        let rows = wait(self.database.query(statement))?;
        rows.iter().map(|row| Ok((column::<i64>(row, 0)? as u64, column(row, 1)?))).collect()
    }

    fn removal(names: &[String]) -> Statement {
        let names: Vec<_> = names.iter().map(|name| text(name)).collect();
        Statement::new("DELETE FROM convoi.file_blocks WHERE name = ANY($1)").bind(names)
    }
}

impl DataFiles for PostgresFiles {
    fn path(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.database.address).into()
    }

    fn exists(&self, name: &str) -> Result<bool> {
        let look = Statement::new("SELECT FROM convoi.file_blocks WHERE name = $1 LIMIT 1").bind(text(name)).frequent();
        Ok(!wait(self.database.query(look))?.is_empty())
    }

    fn open(&self, name: &str) -> Result<Option<OpenedFile>> {
        let sql = "SELECT block, data, written_at FROM convoi.file_blocks WHERE name = $1 ORDER BY block DESC LIMIT 1";
        let Some(row) = wait(self.database.query(Statement::new(sql).bind(text(name)).frequent()))?.pop() else {
            return Ok(None);
        };
        let (number, block) = (column::<i64>(&row, 0)? as u64, column::<Vec<u8>>(&row, 1)?);
        Ok(Some(OpenedFile {
            length: number * BLOCK_BYTES + block.len() as u64,
            modified: Some(column(&row, 2)?),
            file: Box::new(PostgresFile {
                files: self.clone(),
                name: name.into(),
                job: None,
                last_block: Some((number, block)),
            }),
        }))
    }

    fn open_for_writing(&self, name: &str, job: Option<Uuid>) -> Result<Box<dyn DataFile>> {
        Ok(Box::new(PostgresFile { files: self.clone(), name: name.into(), job, last_block: None }))
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let blocks = self.blocks(name, 0..u64::MAX)?;
        Ok((!blocks.is_empty()).then(|| blocks.into_iter().flat_map(|(_, block)| block).collect()))
    }

    fn replace(&self, name: &str, content: &[u8]) -> Result<()> {
        let (name, content) = (name.to_owned(), content.to_vec());
        wait(self.writer.write(Vec::new(), move |transaction| {
            for key in transaction.source.first_keys(&keys::file_blocks(&name), usize::MAX)? {
                transaction.remove(key);
            }
            transaction.touch(Topic::File(name.as_str().into()));
            write_blocks(transaction, &name, 0, &content)
        }))
    }

    /// Each write was a commit.
    fn sync(&self, _: &[String]) -> Result<()> {
        Ok(())
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        wait(self.database.query(Self::removal(names))).map(drop)
    }

    fn remove_later(&self, name: String) {
        drop(self.database.query(Self::removal(&[name])));
    }

    fn names_in(&self, folder: &str) -> Result<Vec<String>> {
        // "0" is the character that follows "/".
        let sql = "SELECT name FROM convoi.file_blocks WHERE name > $1 || '/' AND name < $1 || '0' AND block = 0
            AND strpos(substr(name, length($1) + 2), '/') = 0";
        wait(self.database.query(Statement::new(sql).bind(text(folder))))?.iter().map(|row| column(row, 0)).collect()
    }

    /// The database says so when it is full.
    fn check_space(&self, _: &str, _: u64) -> Result<()> {
        Ok(())
    }
}

impl DataFile for PostgresFile {
    fn read_exact_at(&self, mut bytes: &mut [u8], offset: u64) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let numbers = offset / BLOCK_BYTES..(offset + bytes.len() as u64).div_ceil(BLOCK_BYTES);
        let blocks = match &self.last_block {
            Some(last) if last.0 == numbers.start => vec![last.clone()],
            _ => self.files.blocks(&self.name, numbers.clone())?,
        };
        for (number, place) in blocks_of(offset, bytes.len()) {
            let block = blocks.binary_search_by_key(&number, |(found, _)| *found).map_or(&[][..], |at| &blocks[at].1);
            // Only a hole can be followed by more.
            if number + 1 == numbers.end && block.len() < place.end {
                return Err(fail!("output_missing", path = self.files.path(&self.name)));
            }
            let (own, rest) = bytes.split_at_mut(place.len());
            let stored = block.get(place.start..place.end.min(block.len())).unwrap_or_default();
            own[..stored.len()].copy_from_slice(stored);
            own[stored.len()..].fill(0);
            bytes = rest;
        }
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let (name, job, bytes) = (self.name.clone(), self.job, bytes.to_vec());
        let edges = blocks_of(offset, bytes.len()).filter(|(_, place)| (place.len() as u64) < BLOCK_BYTES);
        let reads = edges.map(|(block, _)| keys::file_block(&name, block)).chain(job.map(|id| keys::id(id.as_bytes())));
        wait(self.files.writer.write(reads.collect(), move |transaction| {
            if let Some(job) = job.map_or(Ok(None), |id| transaction.own_job(id))? {
                for id in [job.id].into_iter().chain(job.batch) {
                    transaction.touch(Topic::Output(id));
                }
            }
            write_blocks(transaction, &name, offset, &bytes)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_fall_into_their_blocks() {
        let size = BLOCK_BYTES as usize;
        assert!(blocks_of(0, 0).eq([(0, 0..0)]));
        assert!(blocks_of(0, size).eq([(0, 0..size)]));
        assert!(blocks_of(BLOCK_BYTES - 1, size + 2).eq([(0, size - 1..size), (1, 0..size), (2, 0..1)]));
    }
}
