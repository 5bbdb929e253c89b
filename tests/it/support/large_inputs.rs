//! Writes regions and pools with very many counters, each like `big_m0_total{k="17"}`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The Windows counter type `RateOfCountsPerSecond32`, which the sampler watches.
const RATE: u32 = 0x1041_0400;

pub struct LargeInput<'a> {
    pub name: &'a str,
    pub series: usize,
    pub families: usize,
}

fn texts(items: &[&str]) -> Vec<u8> {
    let text = |it: &&str| [&(it.len() as u32).to_le_bytes(), it.as_bytes()].concat();
    items.iter().flat_map(text).collect()
}

fn append_record(region: &mut Vec<u8>, kind: u32, parts: &[&[u8]]) {
    let body = parts.concat();
    let length = 8 + body.len().next_multiple_of(8);
    let end = region.len() + length;
    region.extend([length as u32, kind].map(u32::to_le_bytes).as_flattened());
    region.extend(body);
    region.resize(end, 0);
}

impl LargeInput<'_> {
    /// Writes a region of our own format. The value of each series is its number.
    pub fn write_region(&self, directory: &Path) -> PathBuf {
        self.write_region_of(directory, 1, 0)
    }

    pub fn write_sampled_region(&self, directory: &Path) -> PathBuf {
        self.write_region_of(directory, 4, RATE)
    }

    fn write_region_of(&self, directory: &Path, kind: u32, windows_type: u32) -> PathBuf {
        let mut region = vec![0; 128];
        for family in 0..self.families {
            let offset = region.len() as u64;
            let names = texts(&[&format!("{}_m{family}", self.name), "", "Help.", "", ""]);
            let types = [kind, windows_type].map(u32::to_le_bytes);
            let parts = [types.as_flattened(), &1_f64.to_le_bytes(), &names];
            append_record(&mut region, 1, &parts);
            for number in (family..self.series).step_by(self.families) {
                let start = [offset, number as u64].map(u64::to_le_bytes);
                let labels = texts(&["k", &number.to_string()]);
                let parts = [start.as_flattened(), &1_u32.to_le_bytes(), &labels];
                append_record(&mut region, 2, &parts);
            }
        }
        let used = region.len() as u32;
        let fields = [1, 128, used, 1, 1, 0, used].map(u32::to_le_bytes);
        region[..36].copy_from_slice(&[b"shmcount", fields.as_flattened()].concat());
        region[64..][..self.name.len()].copy_from_slice(self.name.as_bytes());
        let path = directory.join(format!("shm_counters.1.{}", self.name));
        let draft = tempfile::NamedTempFile::new_in(directory.parent().unwrap()).unwrap();
        fs::write(&draft, region).unwrap();
        draft.persist(&path).unwrap();
        path
    }

    /// Writes a Python pool, in which each worker has counted 1 for every series.
    pub fn write_pool(&self, parent: &Path, workers: usize) -> PathBuf {
        let mut file = vec![0; 8];
        for number in 0..self.series {
            let name = format!("{}_m{}", self.name, number % self.families);
            let key = format!(r#"["{name}", "{name}_total", {{"k": "{number}"}}, "Help."]"#);
            file.extend(texts(&[&key]));
            file.resize((file.len() + 1).next_multiple_of(8), b' ');
            file.extend([1.0, 0.0].map(f64::to_le_bytes).as_flattened());
        }
        let used = file.len() as u64;
        file[..8].copy_from_slice(&used.to_le_bytes());
        let directory = parent.join(self.name);
        fs::create_dir(&directory).unwrap();
        for worker in 0..workers {
            fs::write(directory.join(format!("counter_{worker}.db")), &file).unwrap();
        }
        directory
    }
}

/// Does to a region's header what its writer does when it adds or removes a series.
pub fn announce_change(region: &Path, count: u32) {
    let file = File::options().write(true).open(region).unwrap();
    file.write_all_at(&count.to_le_bytes(), 36).unwrap();
}
