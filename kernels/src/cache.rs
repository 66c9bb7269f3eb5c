//! Compiled images on disk, in a cache that survives concurrent processes and damaged entries.
//!
//! An entry is a file named by its key, which holds a checksum and then the image. It appears by a rename, so a
//! reader sees all of it or none. Nothing is locked or synced: what a crash leaves behind fails its checksum.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use etcetera::BaseStrategy;
use sha2::{Digest, Sha256};

use crate::nvrtc::{OPTIONS, Target};

/// Part of every key. Another layout of an entry needs another text here.
const FORMAT: &str = "nd4rs image 1";
const MOST_BYTES: u64 = 256 << 20;
/// Entries are spread over subfolders by their key's first digit, so that a write lists only a part of them.
const SHARDS: u64 = 16;
const ENTRY_SUFFIX: &str = ".image";
const PARTIAL_SUFFIX: &str = ".partial";
/// A partial file of this age has lost its writer.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);

type Hash = [u8; 32];

/// A folder of compiled images, which holds at most 256 MiB of them and drops the oldest first.
///
/// An image is found by its source, its target and the compiler's options. NVRTC's version is left out, so that a
/// hit need not load NVRTC. The checksum finds accidents: whoever can write to the folder is trusted.
#[derive(Clone, Debug)]
pub struct DiskCache {
    folder: PathBuf,
    shard_bytes: u64,
}

impl DiskCache {
    /// The cache in `ND_CACHE_DIR`, or else in `nd4rs` under the user's cache folder.
    ///
    /// There is none if the variable is empty, or if it is unset and the user has no home.
    pub fn from_env() -> Option<Self> {
        Self::from_setting(std::env::var_os("ND_CACHE_DIR"))
    }

    fn from_setting(setting: Option<OsString>) -> Option<Self> {
        match setting {
            Some(folder) => (!folder.is_empty()).then(|| Self::at(folder)),
            None => Some(Self::at(etcetera::base_strategy::choose_native_strategy().ok()?.cache_dir().join("nd4rs"))),
        }
    }

    /// The cache in that folder. The first write creates it, for this user alone.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        // The working directory may change later.
        Self { folder: std::path::absolute(&folder).unwrap_or(folder), shard_bytes: MOST_BYTES / SHARDS }
    }

    /// The image that was [put](Self::put) for the source and the target, unless it is gone or damaged.
    pub fn get(&self, source: &str, target: Target) -> Option<Vec<u8>> {
        let key = key(source, target);
        let path = self.path(&key);
        // Opening a pipe would block, and a file too large to be an entry is not worth the memory.
        let len = fs::metadata(&path).ok().filter(|file| file.is_file() && file.len() <= self.shard_bytes)?.len();
        let (mut file, mut stored, mut image) =
            (File::open(path).ok()?, Hash::default(), Vec::with_capacity(len as usize));
        file.read_exact(&mut stored).ok()?;
        file.take(self.shard_bytes).read_to_end(&mut image).ok()?;
        (stored == checksum(&key, &image)).then_some(image)
    }

    /// Keeps an image, in place of any other for the source and the target.
    ///
    /// It does nothing if the folder cannot be written, or if the entry would be over 16 MiB.
    pub fn put(&self, source: &str, target: Target, image: &[u8]) {
        _ = self.write(&key(source, target), image);
    }

    fn write(&self, key: &Hash, image: &[u8]) -> io::Result<()> {
        let bytes = (size_of::<Hash>() + image.len()) as u64;
        let room_for_others = self.shard_bytes.checked_sub(bytes).ok_or(io::ErrorKind::FileTooLarge)?;
        let path = self.path(key);
        let shard = path.parent().expect("an entry lies in a shard");
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(shard)?;
        // Before the write, which on a full disk may need the room.
        evict(shard, &path, room_for_others)?;
        let mut partial = tempfile::Builder::new().prefix(&hex(key)).suffix(PARTIAL_SUFFIX).tempfile_in(shard)?;
        partial.write_all(&checksum(key, image))?;
        partial.write_all(image)?;
        partial.persist(&path)?;
        Ok(())
    }

    fn path(&self, key: &Hash) -> PathBuf {
        let name = hex(key);
        self.folder.join(format!("images-{}", &name[..1])).join(name + ENTRY_SUFFIX)
    }
}

fn key(source: &str, target: Target) -> Hash {
    let target = match target {
        Target::Ptx(major) => format!("ptx {major}"),
        Target::Cubin(major, minor) => format!("cubin {major}.{minor}"),
    };
    let mut hasher = Sha256::new();
    for part in [FORMAT, &target, source].into_iter().chain(OPTIONS) {
        // With its length, so that no other parts give the same bytes.
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}

/// It covers the key, so an entry under another's name is damaged too.
fn checksum(key: &Hash, image: &[u8]) -> Hash {
    Sha256::new().chain_update(key).chain_update(image).finalize().into()
}

fn hex(key: &Hash) -> String {
    key.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

/// What follows the key in a file's name, if that starts with one.
fn after_key(name: &str) -> Option<&str> {
    let (key, rest) = name.split_at_checked(2 * size_of::<Hash>())?;
    key.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')).then_some(rest)
}

/// Removes abandoned partial files, and the oldest entries until those other than `replaced` fit in `room` bytes.
///
/// Another process may be doing the same, so any file may vanish meanwhile.
fn evict(shard: &Path, replaced: &Path, room: u64) -> io::Result<()> {
    let mut entries: Vec<(SystemTime, u64, PathBuf)> = Vec::new();
    for file in fs::read_dir(shard)?.flatten() {
        let (name, path) = (file.file_name(), file.path());
        let Some(rest) = name.to_str().and_then(after_key) else { continue };
        let Some(metadata) = file.metadata().ok().filter(fs::Metadata::is_file) else { continue };
        let written = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        if rest == ENTRY_SUFFIX && path != replaced {
            entries.push((written, metadata.len(), path));
        } else if rest.ends_with(PARTIAL_SUFFIX) && written.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
            _ = fs::remove_file(path);
        }
    }
    entries.sort_unstable();
    let mut total = 0u64;
    for (_, bytes, path) in entries.into_iter().rev() {
        total = total.saturating_add(bytes);
        if total > room {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const TARGET: Target = Target::Cubin(9, 0);

    fn empty_cache() -> (TempDir, DiskCache) {
        let root = TempDir::new().unwrap();
        let cache = DiskCache::at(root.path().join("new/cache"));
        (root, cache)
    }

    fn entry(cache: &DiskCache, source: &str) -> PathBuf {
        cache.path(&key(source, TARGET))
    }

    fn backdate(path: &Path, hours: u64) {
        let then = SystemTime::now() - Duration::from_secs(hours * 60 * 60);
        File::options().write(true).open(path).unwrap().set_modified(then).unwrap();
    }

    #[test]
    fn an_image_comes_back_for_its_own_source_and_target() {
        let (_root, cache) = empty_cache();
        assert_eq!(cache.get("a", TARGET), None);
        cache.put("a", TARGET, b"first");
        cache.put("a", TARGET, b"second");
        assert_eq!(DiskCache::at(&cache.folder).get("a", TARGET).unwrap(), b"second");
        assert_eq!(cache.get("b", TARGET), None);
        for target in [Target::Cubin(9, 1), Target::Cubin(8, 0), Target::Ptx(9)] {
            assert_eq!(cache.get("a", target), None);
        }
    }

    #[test]
    fn the_setting_names_the_folder_or_turns_the_cache_off() {
        assert!(DiskCache::from_setting(Some("".into())).is_none());
        let named = DiskCache::from_setting(Some("here".into())).unwrap();
        assert_eq!(named.folder, std::env::current_dir().unwrap().join("here"));
        assert!(DiskCache::from_setting(None).is_none_or(|cache| cache.folder.ends_with("nd4rs")));
    }

    #[test]
    fn a_damaged_entry_is_a_miss_and_is_replaced() {
        let (_root, mut cache) = empty_cache();
        cache.shard_bytes = 1000;
        cache.put("a", TARGET, b"image");
        cache.put("b", TARGET, b"other");
        let [whole, misplaced] = ["a", "b"].map(|source| fs::read(entry(&cache, source)).unwrap());
        let truncated = (0..whole.len()).map(|len| whole[..len].to_vec());
        let flipped = (0..whole.len()).map(|at| {
            let mut bytes = whole.clone();
            bytes[at] ^= 1 << (at % 8);
            bytes
        });
        let others = [misplaced, [&whole[..], &[0]].concat(), vec![0; whole.len()], vec![0; 2000]];
        for damaged in truncated.chain(flipped).chain(others) {
            fs::write(entry(&cache, "a"), &damaged).unwrap();
            assert_eq!(cache.get("a", TARGET), None, "{damaged:?}");
            cache.put("a", TARGET, b"image");
            assert_eq!(cache.get("a", TARGET).unwrap(), b"image");
        }
    }

    #[test]
    fn readers_see_whole_images_while_others_write() {
        let (_root, cache) = empty_cache();
        let image = |writer: u8| vec![writer; 1000 + 3000 * usize::from(writer)];
        std::thread::scope(|scope| {
            for writer in 0..8 {
                let cache = cache.clone();
                scope.spawn(move || {
                    for _ in 0..30 {
                        cache.put("a", TARGET, &image(writer));
                        let got = cache.get("a", TARGET).expect("once written, the entry is always there");
                        assert!(got == image(got[0]));
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(entry(&cache, "a").parent().unwrap()).unwrap().count(), 1);
    }

    #[test]
    fn eviction_takes_the_oldest_and_only_the_caches_own_files() {
        let (_root, mut cache) = empty_cache();
        cache.shard_bytes = 3 * (100 + size_of::<Hash>() as u64);
        let shard = entry(&cache, "0").parent().unwrap().to_owned();
        let sources = (0..).map(|n: u32| n.to_string()).filter(|source| entry(&cache, source).starts_with(&shard));
        let sources: Vec<String> = sources.take(4).collect();
        for (source, hours) in sources.iter().zip([2, 3, 1]) {
            cache.put(source, TARGET, &[0; 100]);
            backdate(&entry(&cache, source), hours);
        }
        let key = hex(&[0xab; 32]);
        let files = [
            (format!("{key}Ab12Cd.partial"), 2, false),
            (format!("{key}Ef34Gh.partial"), 0, true),
            (format!("{key}.txt"), 9, true),
            ("notes.image".into(), 9, true),
            ("notes.partial".into(), 9, true),
        ];
        for (name, hours, _) in &files {
            fs::write(shard.join(name), [0; 1000]).unwrap();
            backdate(&shard.join(name), *hours);
        }
        let kept = || Vec::from_iter(sources.iter().map(|source| cache.get(source, TARGET).is_some()));

        // Neither a replacement nor an image that can never fit pushes another out.
        cache.put(&sources[2], TARGET, &[1; 100]);
        cache.put(&sources[3], TARGET, &[0; 1000]);
        assert_eq!(kept(), [true, true, true, false]);
        cache.put(&sources[3], TARGET, &[0; 100]);
        assert_eq!(kept(), [true, false, true, true]);
        for (name, _, stays) in files {
            assert_eq!(shard.join(&name).exists(), stays, "{name}");
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_caches_nothing() {
        // Unlike permissions, a file in the way stops the superuser too.
        let (root, cache) = empty_cache();
        fs::write(root.path().join("new"), "in the way").unwrap();
        cache.put("a", TARGET, b"image");
        assert_eq!(cache.get("a", TARGET), None);

        let (_root, cache) = empty_cache();
        let entry = entry(&cache, "a");
        fs::create_dir_all(&entry).unwrap();
        cache.put("a", TARGET, b"image");
        assert_eq!(cache.get("a", TARGET), None);
        assert_eq!(fs::read_dir(entry.parent().unwrap()).unwrap().count(), 1, "a partial file is left");
    }

    #[cfg(unix)]
    #[test]
    fn the_folder_is_private() {
        use std::os::unix::fs::PermissionsExt;

        let (_root, cache) = empty_cache();
        cache.put("a", TARGET, b"image");
        for path in entry(&cache, "a").ancestors().take(3) {
            assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
    }
}
