//! ELF files with the tables that `verify` reads. They have no code.

#[derive(Default)]
pub struct Elf<'a> {
    pub interpreter: Option<&'a str>,
    /// Each library, with the symbol version that is needed of it.
    pub needs: &'a [(&'a str, &'a str)],
    pub runpath: Option<&'a str>,
    pub defines: Option<&'a str>,
    /// Stored as Go's linker stores a string that is set with `-X`.
    pub stamp: Option<&'a str>,
}

const BASE: u64 = 0x40_0000;
const DT_NEEDED: u64 = 1;
const DT_STRTAB: u64 = 5;
const DT_RUNPATH: u64 = 29;
const DT_VERDEF: u64 = 0x6fff_fffc;
const DT_VERNEED: u64 = 0x6fff_fffe;
const HEADERS: usize = 64 + 3 * 56;

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn halves(halves: &[u32]) -> Vec<u8> {
    halves.iter().flat_map(|half| half.to_le_bytes()).collect()
}

/// Appends at an aligned offset, which it returns.
fn place(file: &mut Vec<u8>, bytes: &[u8]) -> u64 {
    let offset = file.len() as u64;
    file.extend(bytes);
    file.resize((file.len() + 1).next_multiple_of(8), 0);
    offset
}

pub fn stamped(version: &str) -> Vec<u8> {
    Elf { stamp: Some(version), ..Elf::default() }.amd64()
}

impl Elf<'_> {
    pub fn amd64(&self) -> Vec<u8> {
        let mut file = vec![0; HEADERS];
        let mut strings = vec![0; 8];
        let mut name = |name: &str| place(&mut strings, name.as_bytes()) as u32;

        let (mut dynamic, mut needed) = (Vec::new(), Vec::new());
        for (at, (library, version)) in self.needs.iter().enumerate() {
            dynamic.extend([DT_NEEDED, name(library).into()]);
            let next = if at + 1 < self.needs.len() { 32 } else { 0 };
            needed.extend(halves(&[0x1_0001, name(library), 16, next, 0, 0x2_0000, name(version), 0]));
        }
        if !needed.is_empty() {
            dynamic.extend([DT_VERNEED, BASE + place(&mut file, &needed)]);
        }
        if let Some(version) = self.defines {
            dynamic.extend([DT_VERDEF, BASE + place(&mut file, &halves(&[1, 0x1_0002, 0, 20, 0, name(version), 0]))]);
        }
        dynamic.extend(self.runpath.iter().flat_map(|path| [DT_RUNPATH, name(path).into()]));
        let stamp = self.stamp.unwrap_or_default();
        let data = words(&[BASE + place(&mut file, stamp.as_bytes()), stamp.len() as u64]);

        // One string table, the first section, serves for every name.
        let (data_name, marker_name) = (name(".data"), name(".go.buildinfo"));
        dynamic.extend([DT_STRTAB, BASE + place(&mut file, &strings), 0, 0]);
        let mut table = vec![0; 64];
        for (name, kind, bytes) in [(0, 3, strings), (data_name, 1, data), (marker_name, 1, vec![0; 32])] {
            let offset = place(&mut file, &bytes);
            table.extend([halves(&[name, kind]), words(&[0, 0, offset, bytes.len() as u64, 0, 8, 0])].concat());
        }
        let mut segment = |kind, bytes: &[u8]| {
            let (offset, size) = (place(&mut file, bytes), bytes.len() as u64);
            [halves(&[kind, 4]), words(&[offset, BASE + offset, BASE + offset, size, size, 1])].concat()
        };
        let dynamic = segment(2, &words(&dynamic));
        let interpreter = self.interpreter.map_or(vec![0; 56], |path| segment(3, format!("{path}\0").as_bytes()));
        let size = place(&mut file, &table);

        let header = [
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
            halves(&[62 << 16 | 2, 1]),
            words(&[BASE, 64, size]),
            halves(&[0, 56 << 16 | 64, 64 << 16 | 3, 1 << 16 | 4]),
            [halves(&[1, 5]), words(&[0, BASE, BASE, size, size, 0x1000])].concat(),
            dynamic,
            interpreter,
        ];
        file[..HEADERS].copy_from_slice(&header.concat());
        file
    }
}
