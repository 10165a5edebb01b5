//! Opens plain, gzipped and zipped files, within the limit on unpacked size.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use super::{BUFFER_BYTES, Cause, ReadError, reading::Reading, text, workbook};
use crate::channels::MAX_STATEMENT_BYTES;

const MAX_MEMBERS: usize = 1000;
const MAX_DEFLATE_RATIO: u64 = 1032;
const TOO_LARGE: Cause = Cause::TooLarge("1 GiB unpacked");
const GZIP: &[u8] = b"\x1f\x8b";
const ZIP: &[u8] = b"PK\x03\x04";
const OLD_EXCEL: &[u8] = b"\xd0\xcf\x11\xe0";

/// The file on disk, reporting how much of it has been read.
struct Metered<'a> {
    file: File,
    size: u64,
    bytes_read: &'a AtomicU64,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        let total = self.bytes_read.load(Relaxed) + length as u64;
        self.bytes_read.store(total.min(self.size), Relaxed);
        Ok(length)
    }
}

impl Seek for Metered<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

/// Counts what really comes out, because the sizes that an archive declares can be wrong.
struct Capped<'a, R>(R, &'a mut u64);

impl<R: Read> Read for Capped<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        *self.1 += length as u64;
        if *self.1 > MAX_STATEMENT_BYTES {
            return Err(io::Error::other(TOO_LARGE));
        }
        Ok(length)
    }
}

pub fn read(path: &Path, bytes_read: &AtomicU64, reading: &mut Reading) -> Result<(), ReadError> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_STATEMENT_BYTES {
        return Err(TOO_LARGE.into());
    }
    let magic = magic(&mut file)?;
    let is_workbook = magic == ZIP && workbook::is_within_limits(&mut file)?;
    if size * MAX_DEFLATE_RATIO > MAX_STATEMENT_BYTES {
        file.rewind()?;
        if magic.starts_with(GZIP) {
            measure(MultiGzDecoder::new(&mut file), &mut 0)?;
        } else if magic == ZIP && !is_workbook {
            measure_members(&mut file)?;
        }
    }
    file.rewind()?;
    let file = Metered {
        file,
        size,
        bytes_read,
    };
    if is_workbook {
        workbook::read(BufReader::new(file), reading)?;
    } else if magic == ZIP {
        members(BufReader::new(file), reading)?;
    } else if magic.starts_with(GZIP) {
        unpacked(Capped(MultiGzDecoder::new(file), &mut 0), "", reading)?;
    } else {
        unpacked(file, "", reading)?;
    }
    bytes_read.store(size, Relaxed);
    Ok(())
}

fn magic(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    input.take(ZIP.len() as u64).read_to_end(&mut magic)?;
    Ok(magic)
}

/// Unpacking to nowhere is far quicker than reading rows, so a bomb is refused before the first.
fn measure(unpacked: impl Read, total: &mut u64) -> io::Result<u64> {
    let mut buffered = BufReader::with_capacity(BUFFER_BYTES, Capped(unpacked, total));
    io::copy(&mut buffered, &mut io::sink())
}

fn measure_members(file: &mut File) -> Result<(), Cause> {
    let (mut archive, mut total) = (open_zip(BufReader::new(file))?, 0);
    for index in 0..archive.len() {
        measure(archive.by_index(index).map_err(Cause::damaged)?, &mut total)?;
    }
    Ok(())
}

pub fn open_zip<R: Read + Seek>(input: R) -> Result<ZipArchive<R>, Cause> {
    let archive = ZipArchive::new(input).map_err(Cause::damaged)?;
    if archive.len() > MAX_MEMBERS {
        return Err(Cause::TooLarge("1,000 files in an archive"));
    }
    Ok(archive)
}

fn members(input: impl Read + Seek, reading: &mut Reading) -> Result<(), ReadError> {
    let mut archive = open_zip(input)?;
    let mut declared = 0_u64;
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(Cause::damaged)?;
        declared = declared.saturating_add(member.size());
    }
    if declared > MAX_STATEMENT_BYTES {
        return Err(TOO_LARGE.into());
    }
    let mut total = 0;
    for index in 0..archive.len() {
        let member = archive.by_index(index).map_err(Cause::damaged)?;
        let path = text::decode(member.name_raw()).to_lowercase();
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        // Folders, and the shadow files that macOS adds.
        if name.is_empty() || name.starts_with('.') {
            continue;
        }
        let outcome = unpacked(Capped(member, &mut total), name, reading);
        reading.part_ended(name, outcome, name.ends_with(".csv"))?;
    }
    Ok(())
}

fn unpacked(mut input: impl Read, name: &str, reading: &mut Reading) -> Result<(), ReadError> {
    let magic = magic(&mut input)?;
    let mut input = magic.as_slice().chain(input);
    if magic == OLD_EXCEL {
        let what = "an XLS or password-protected workbook; save it as plain XLSX";
        return Err(Cause::WrongReport(what).into());
    }
    if magic != ZIP && !magic.starts_with(GZIP) {
        return text::read(&mut input, name, reading);
    }
    // A workbook is read out of order, which a stream does not allow.
    let mut file = tempfile::tempfile()?;
    io::copy(&mut input, &mut file)?;
    if magic != ZIP || !workbook::is_within_limits(&mut file)? {
        return Err(Cause::TooLarge("one layer of packing; unpack the outer archive").into());
    }
    file.rewind()?;
    workbook::read(BufReader::new(file), reading)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_comes_out_is_capped_whatever_was_declared() {
        let copy = |bytes| {
            let mut so_far = MAX_STATEMENT_BYTES - 10;
            io::copy(
                &mut Capped(io::repeat(0).take(bytes), &mut so_far),
                &mut io::sink(),
            )
        };
        assert_eq!(copy(10).unwrap(), 10);
        assert!(matches!(copy(11).unwrap_err().into(), Cause::TooLarge(_)));
    }
}
