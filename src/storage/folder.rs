//! This module stores state in a local folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::ListedFile;
use crate::files::private::{self, Durability};

/// Stores files, logs and locks under one local directory.
#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

fn none_if_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Reads a file under a shared lock, so that it never sees a half-appended line.
pub fn read_locked(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut file) = none_if_not_found(File::open(path))? {
        file.lock_shared()?;
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

impl Folder {
    pub fn path(&self, name: &str) -> PathBuf {
        name.split('/').fold(self.0.clone(), |path, part| path.join(part))
    }

    pub fn read(&self, name: &str) -> io::Result<Option<Bytes>> {
        none_if_not_found(fs::read(self.path(name)).map(Bytes::from))
    }

    pub fn read_all(&self, within: &str, ending: &str) -> io::Result<Vec<ListedFile>> {
        let mut found = Vec::new();
        for entry in none_if_not_found(fs::read_dir(self.path(within)))?.into_iter().flatten() {
            let entry = entry?;
            let name = format!("{within}/{}", entry.file_name().to_string_lossy());
            if name.ends_with(ending)
                && let Some(contents) = self.read(&name).transpose()
            {
                let written = entry.metadata().ok().and_then(|data| data.modified().ok()?.try_into().ok());
                found.push(ListedFile { name, contents, modified: written });
            }
        }
        Ok(found)
    }

    pub fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.path(name);
        private::create_folder(path.parent().unwrap_or(&self.0))?;
        private::replace(&path, bytes, Durability::Synced)
    }

    pub fn try_lock(&self, name: &str) -> io::Result<Option<File>> {
        let path = self.path(name);
        private::try_lock(path.parent().unwrap_or(&self.0), &path)
    }

    pub fn append(&self, path: &Path, line: &str) -> io::Result<()> {
        private::create_folder(&self.0)?;
        let mut file = private::file().open(path)?;
        file.lock()?;
        // Terminate a partly written last line first, so that it doesn't corrupt the new one.
        let (is_new, mut last) = (file.metadata()?.len() == 0, [b'\n']);
        if !is_new {
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
        }
        let lead = if last == [b'\n'] { "" } else { "\n" };
        file.write_all(format!("{lead}{line}\n").as_bytes())?;
        file.sync_data()?;
        if is_new && cfg!(unix) {
            File::open(&self.0)?.sync_all()?;
        }
        Ok(())
    }
}
