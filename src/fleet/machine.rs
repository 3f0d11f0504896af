//! What the name of a Compute machine type says about it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine<'a>(pub &'a str);

pub const HYPERDISK: &str = "hyperdisk-balanced";

const ARM: [&str; 4] = ["t2a", "c4a", "n4a", "a4x"];
/// These take no Persistent Disk at all.
const HYPERDISK_ONLY: [&str; 14] =
    ["n4", "n4a", "n4d", "c4", "c4a", "c4d", "m4", "x4", "h4d", "g4", "a4", "a4x", "ct6e", "tpu7x"];
const NO_STANDARD_DISK: [&str; 7] = ["c3", "c3d", "h3", "m3", "z3", "g2", "a3"];
/// The start of a GPU's name, and the one series that has it. N1's are attached, and the others' built in.
const GPUS: [(&str, &str); 13] = [
    ("nvidia-l4", "g2"),
    ("nvidia-rtx-pro-6000", "g4"),
    ("nvidia-tesla-a100", "a2"),
    ("nvidia-a100", "a2"),
    ("nvidia-h100", "a3"),
    ("nvidia-h200", "a3"),
    ("nvidia-b200", "a4"),
    ("nvidia-gb200", "a4x"),
    ("nvidia-tesla-t4", "n1"),
    ("nvidia-tesla-p4", "n1"),
    ("nvidia-tesla-p100", "n1"),
    ("nvidia-tesla-v100", "n1"),
    ("nvidia-tesla-k80", "n1"),
];

impl<'a> Machine<'a> {
    /// `n2` of `n2-standard-4`. A custom type with no series in its name is an N1.
    pub fn series(self) -> &'a str {
        match self.0.split('-').next() {
            Some("custom") | None => "n1",
            Some(series) => series,
        }
    }

    /// The series that a GPU comes with, if the GPU is known.
    pub fn series_with_gpu(gpu: &str) -> Option<&'static str> {
        GPUS.iter().find(|(name, _)| gpu.starts_with(name)).map(|(_, series)| *series)
    }

    pub fn is_arm(self) -> bool {
        ARM.contains(&self.series())
    }

    pub fn has_gpus_built_in(self) -> bool {
        self.series() != "n1" && GPUS.iter().any(|(_, series)| *series == self.series())
    }

    /// The 4 of `ct5lp-hightpu-4t`. `None` for a machine without TPUs.
    pub fn tpu_chips(self) -> Option<u32> {
        let is_tpu = self.series().starts_with("ct") || self.series().starts_with("tpu");
        let chips = self.0.split('-').find_map(|part| part.strip_suffix('t')?.parse().ok());
        chips.filter(|chips| is_tpu && *chips > 0)
    }

    /// Returns its CPUs and its MiB of memory, where the name tells.
    pub fn size(self) -> Option<(u64, u64)> {
        let parts: Vec<&str> = self.0.split('-').collect();
        Some(match parts[..] {
            ["e2", "micro"] => (2, 1024),
            ["e2", "small"] => (2, 2048),
            ["e2", "medium"] => (2, 4096),
            [.., "custom", cores, memory] => (cores.parse().ok()?, memory.parse().ok()?),
            [series, shape, cores, ..] if !series.starts_with('m') && !self.has_gpus_built_in() => {
                let gibibytes_a_core = match shape {
                    "highcpu" if ["e2", "n1", "n2", "n2d"].contains(&series) => 1,
                    "highcpu" => 2,
                    "standard" => 4,
                    "highmem" => 8,
                    _ => return None,
                };
                let cores: u64 = cores.parse().ok()?;
                (cores, cores.checked_mul(gibibytes_a_core * 1024)?)
            }
            _ => return None,
        })
    }

    /// The most that a node could offer to Pods, in thousandths of a core and in bytes, where the name tells.
    /// It errs upwards, so that a Pod is never wrongly called too large.
    pub fn allocatable(self) -> Option<(u64, u64)> {
        const RESERVED_CPU: u64 = 60;
        let (cores, mebibytes) = self.size()?;
        // A node with shared cores offers one.
        let cores = if ["e2-micro", "e2-small", "e2-medium"].contains(&self.0) { 1 } else { cores };
        Some((cores.checked_mul(1000)?.checked_sub(RESERVED_CPU)?, mebibytes.checked_mul(1 << 20)?))
    }

    /// The least that a node offers to Pods, after what GKE reserves. Some series have less memory than their names suggest.
    pub fn least_allocatable(self) -> Option<(u64, u64)> {
        /// Up to so many GiB, this percentage is reserved.
        const RESERVED: [(u64, u64); 5] = [(4, 25), (8, 20), (16, 10), (128, 6), (1 << 20, 2)];
        let (cpu, memory) = self.allocatable()?;
        let memory = memory / 100 * if self.series() == "n1" { 80 } else { 92 };
        let (mut reserved, mut below) = (100 << 20, 0);
        for (gibibytes, percent) in RESERVED {
            let up_to = memory.min(gibibytes << 30);
            reserved += (up_to - below) / 100 * percent;
            below = up_to;
        }
        Some((cpu.saturating_sub(20 + cpu / 400), memory.saturating_sub(reserved)))
    }

    fn needs_hyperdisk(self) -> bool {
        HYPERDISK_ONLY.contains(&self.series()) || self.0.starts_with("a3-ultragpu")
    }

    /// Whether it can attach a disk of this type. Returns `None` for Hyperdisk on an older series, where that varies.
    pub fn attaches(self, disk: &str) -> Option<bool> {
        match disk {
            "pd-standard" if NO_STANDARD_DISK.contains(&self.series()) => Some(false),
            _ if disk.starts_with("pd-") => Some(!self.needs_hyperdisk()),
            _ => (self.needs_hyperdisk() && disk == HYPERDISK).then_some(true),
        }
    }

    /// A disk type that it can boot from, if it is known that it can't from this one.
    pub fn boot_disk_in_place_of(self, disk: &str) -> Option<&'static str> {
        if disk.starts_with("pd-") && self.needs_hyperdisk() {
            Some(HYPERDISK)
        } else if disk == "pd-standard" && NO_STANDARD_DISK.contains(&self.series()) {
            Some("pd-balanced")
        } else if disk.starts_with("hyperdisk-") && !disk.starts_with(HYPERDISK) {
            Some(HYPERDISK)
        } else {
            None
        }
    }
}

impl fmt::Display for Machine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
