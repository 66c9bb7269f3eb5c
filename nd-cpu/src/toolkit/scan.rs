//! Running reductions. A line is cut by its length alone, so the thread count changes no bit.

use nd_core::backend::{Lines, ScanLaunch};
use nd_core::kernel::{ScanLoops, ScanState};

use super::Elements;
use crate::Cpu;
use crate::loops::parts;

/// The elements of a part of a long line.
const PART: usize = 8 << 10;
/// The parts for each thread that are totalled and then scanned, while they are still in the cache.
const WAVE: usize = 8;
/// The most columns of a task.
const COLUMNS: usize = 4096;
/// What an element costs whose step waits for the last, in bytes moved.
const SERIAL_WORK: usize = 32;

struct Scan<'a> {
    cpu: &'a Cpu,
    loops: &'a ScanLoops,
    output: Elements<u8>,
    input: Elements<u8>,
    size: usize,
}

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cpu: &Cpu, launch: &ScanLaunch) {
    let (Lines { outer, len, inner }, dtype) = (launch.lines, launch.output.dtype);
    let (output, input) = (Elements::new(launch.output.address), Elements::new(launch.input));
    let scan = Scan { cpu, loops: launch.scan.loops(dtype, cpu.isa), output, input, size: dtype.size() };
    let count = outer * len * inner;
    // SAFETY: the launch is valid, and the tasks cover each element once.
    unsafe {
        if inner > 1 {
            let width =
                inner.div_ceil(cpu.team.threads().div_ceil(outer).max(inner.div_ceil(COLUMNS))).next_multiple_of(64);
            let across = inner.div_ceil(width);
            cpu.team.share(outer * across, 2 * count * scan.size, |tasks| {
                let mut states = vec![ScanState::default(); width.min(inner)];
                for task in tasks {
                    let column = task % across * width;
                    let (to, from) = scan.at(task / across * len * inner + column);
                    (scan.loops.across)(to, from, (len, inner), &mut states[..width.min(inner - column)]);
                }
            });
        } else if len <= 4 * PART || outer >= 64 {
            cpu.team.share(outer, count * SERIAL_WORK, |lines| {
                let (to, from) = scan.at(lines.start * len);
                (scan.loops.along)(to, from, (lines.len(), len), (scan.loops.identity)());
            });
        } else {
            (0..outer).for_each(|line| scan.long_line(line * len, len));
        }
    }
}

impl Scan<'_> {
    fn at(&self, element: usize) -> (*mut u8, *const u8) {
        (self.output.at(element * self.size), self.input.at(element * self.size))
    }

    unsafe fn long_line(&self, start: usize, len: usize) {
        let (loops, most) = (self.loops, WAVE * self.cpu.team.threads());
        let (mut carry, mut states) = ((loops.identity)(), vec![ScanState::default(); most]);
        for wave in parts(len, most * PART) {
            let part = |at: usize| (self.at(start + wave.start + at * PART), PART.min(wave.len() - at * PART));
            let (count, work, totals) =
                (wave.len().div_ceil(PART), wave.len() * SERIAL_WORK, Elements(states.as_mut_ptr()));
            self.cpu.team.share(count, work, |tasks| {
                // SAFETY: the part lies in the line, and has an entry of its own.
                tasks.for_each(|at| unsafe { totals.at(at).write((loops.total)(part(at).0.1, part(at).1)) });
            });
            for state in &mut states[..count] {
                (*state, carry) = (carry, (loops.merge)(carry, *state));
            }
            self.cpu.team.share(count, work, |tasks| {
                for at in tasks {
                    let ((to, from), len) = part(at);
                    // SAFETY: the part lies in the line, and is this thread's.
                    unsafe { (loops.along)(to, from, (1, len), states[at]) };
                }
            });
        }
    }
}
