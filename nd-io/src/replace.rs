//! Replacing a file atomically.

use std::fs::File;
use std::io::{BufWriter, ErrorKind};
use std::path::Path;

use nd_core::{Result, bail};

/// Where a format is written to.
pub(crate) type Output<'a> = BufWriter<&'a File>;

fn write_to(file: &File, write: impl FnOnce(&mut Output<'_>) -> Result<()>) -> Result<()> {
    let mut output = BufWriter::with_capacity(64 << 10, file);
    write(&mut output)?;
    output.into_inner().map_err(|error| error.into_error())?;
    Ok(())
}

/// Writes a file beside `path`, syncs it and then renames it. A link is followed, and the old permissions stay.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&mut Output<'_>) -> Result<()>) -> Result<()> {
    // This refuses a read-only file, which a rename would replace.
    let old = match File::options().write(true).open(path) {
        Ok(old) => Some(old),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    let metadata = old.as_ref().map(File::metadata).transpose()?;
    // A pipe or a device is written to, and not replaced.
    if let Some(old) = old.filter(|_| metadata.as_ref().is_some_and(|metadata| !metadata.is_file())) {
        return write_to(&old, write);
    }
    // Opening has ruled out a cycle of links.
    let mut path = path.to_owned();
    while let Ok(target) = path.read_link() {
        path = path.parent().unwrap_or(Path::new("")).join(target);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut options = File::options();
    options.write(true).create_new(true);
    // A private file's successor is never open to others. A new file gets the usual permissions.
    #[cfg(unix)]
    if metadata.is_some() {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let temporary = match tempfile::Builder::new().make_in(folder, |path| options.open(path)) {
        Ok(temporary) => temporary,
        Err(error) => bail!(Io, "no file can be made in the folder {}: {error}", folder.display()),
    };
    if let Some(old) = metadata {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root can give a file away, and others only to one of their groups.
            _ = fchown(&temporary, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&temporary, None, Some(old.gid())));
        }
        temporary.as_file().set_permissions(old.permissions())?;
    }
    write_to(temporary.as_file(), write)?;
    temporary.as_file().sync_all()?;
    temporary.persist(&path).map_err(|error| error.error)?;
    // This makes the rename outlast a crash. Some systems cannot sync a folder, and the file is whole either way.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
