//! The best linear score of each row.

use nd_core::backend::{BestMatchLaunch, Operand};
use nd_core::kernel::MatchTile;
use nd_core::{Element, Literal, Result};

use super::{Elements, Temporary, with_bits};
use crate::Cpu;
use crate::stage::Patch;

const ROWS: usize = MatchTile::ROWS;
const CLASSES: usize = MatchTile::CLASSES;

/// # Safety
/// The launch is valid.
pub(super) unsafe fn run(cpu: &Cpu, launch: &BestMatchLaunch) -> Result<()> {
    // SAFETY: as the caller promises, and `B` has the size of the elements.
    unsafe { with_bits!(launch.x.dtype.size(), B => of_size::<B>(cpu, launch)) }
}

unsafe fn of_size<B: Element>(cpu: &Cpu, launch: &BestMatchLaunch) -> Result<()> {
    let BestMatchLaunch { x, rows, depth, classes, .. } = *launch;
    let ([weights, offsets, scores], positions) = (
        [launch.weights, launch.offsets, launch.scores].map(Elements::<B>::new),
        Elements::<i64>::new(launch.positions),
    );
    let block_count = classes.div_ceil(CLASSES);
    let room = Temporary::<[B; CLASSES]>::new(cpu, block_count * (1 + depth))?;
    let (blocks, never_wins) = (room.elements, B::from_word(Literal::from(f64::NAN).cast(x.dtype).bits()));
    // SAFETY: each access is inside an operand or the room that was taken for it, and a tile's results are one thread's.
    unsafe {
        cpu.team.share(block_count, 8 * classes * depth, |numbers| {
            for (number, at) in numbers.flat_map(|number| (0..=depth).map(move |at| (number, at))) {
                blocks.at(number * (1 + depth) + at).write(std::array::from_fn(|member| {
                    match number * CLASSES + member {
                        class if class >= classes => never_wins,
                        class if at == 0 => *offsets.at(class),
                        class => *weights.at(class * depth + at - 1),
                    }
                }));
            }
        });
        cpu.team.try_share(rows.div_ceil(ROWS), rows.saturating_mul((depth + 2) * (classes / 4 + 4)), |tiles| {
            let stage = Temporary::<[B; ROWS]>::new(cpu, depth)?;
            let (staged, mut best, mut winners) = (stage.elements.0.cast::<u8>(), [never_wins; ROWS], [0; ROWS]);
            // A last tile's spare rows are read too.
            stage.elements.0.write_bytes(0, depth);
            for first in tiles.map(|tile| tile * ROWS) {
                let (len, bits) = (ROWS.min(rows - first), Operand { dtype: B::DTYPE, ..x });
                if depth > 0 {
                    Patch::new(&bits, (first * depth) as isize, (depth, 1), (len, depth as isize))
                        .load(cpu.isa, staged, ROWS);
                }
                let (blocks, positions_room, scores_room) =
                    (blocks.at(0).cast(), winners.as_mut_ptr(), best.as_mut_ptr().cast());
                MatchTile { x: staged, blocks, block_count, depth, positions: positions_room, scores: scores_room }
                    .run(cpu.isa, x.dtype);
                positions.at(first).copy_from_nonoverlapping(winners.as_ptr(), len);
                scores.at(first).copy_from_nonoverlapping(best.as_ptr(), len);
            }
            Ok(())
        })
    }
}
