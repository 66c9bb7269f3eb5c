//! Handing out registers, and room for them.

use super::step::{Room, Slot};
use crate::{DType, Literal};

/// The most constants that keep a register throughout. Any more are set where they are defined.
const MOST_PINNED_CONSTANTS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    /// That many live variables of one function.
    Variables(u32),
    /// An input or a constant, which no step writes.
    Pinned,
    Output,
}

#[derive(Default)]
pub(super) struct Slots {
    rooms: Vec<Room>,
    holders: Vec<Holder>,
    pub constants: Vec<(Slot, Literal)>,
    /// The present function's unused slots of 1, 2, 4 and 8 bytes.
    free: [Vec<Slot>; 4],
    /// Where the present function's frame ends.
    pub top: usize,
}

impl Slots {
    /// Starts the frame of another function at that offset.
    pub fn start_frame(&mut self, offset: usize) {
        (self.free, self.top) = (Default::default(), offset);
    }

    fn add(&mut self, dtype: DType, holder: Holder) -> Slot {
        self.rooms.push(Room { offset: 0, size: dtype.size() as u8 });
        self.holders.push(holder);
        Slot::try_from(self.rooms.len() - 1).expect("a program has under 2³² variables")
    }

    fn make_room(&mut self, slot: usize) {
        let room = &mut self.rooms[slot];
        room.offset = self.top.next_multiple_of(room.size.into());
        self.top = room.offset + usize::from(room.size);
    }

    /// A slot in the frame, for one variable. The last to be freed is the likeliest to be in the cache.
    pub fn take(&mut self, dtype: DType) -> Slot {
        let slot = self.free[dtype.size().ilog2() as usize].pop().unwrap_or_else(|| {
            let slot = self.add(dtype, Holder::Variables(0));
            self.make_room(slot as usize);
            slot
        });
        self.share(slot)
    }

    /// The same slot, for one more variable.
    pub fn share(&mut self, slot: Slot) -> Slot {
        if let Holder::Variables(count) = &mut self.holders[slot as usize] {
            *count += 1;
        }
        slot
    }

    pub fn release(&mut self, slot: Slot) {
        if let Holder::Variables(count) = &mut self.holders[slot as usize] {
            *count -= 1;
            if *count == 0 {
                self.free[self.rooms[slot as usize].size.ilog2() as usize].push(slot);
            }
        }
    }

    /// Whether it is in a frame, and one variable alone has it.
    pub fn is_unshared(&self, slot: Slot) -> bool {
        self.holders[slot as usize] == Holder::Variables(1)
    }

    pub fn input(&mut self, dtype: DType) -> Slot {
        self.add(dtype, Holder::Pinned)
    }

    pub fn output(&mut self, dtype: DType) -> Slot {
        self.add(dtype, Holder::Output)
    }

    /// The slot that always holds the constant, if it can have one.
    pub fn constant(&mut self, constant: Literal) -> Option<Slot> {
        let known = self.constants.iter().find(|(_, known)| *known == constant).map(|&(slot, _)| slot);
        if known.is_some() || self.constants.len() == MOST_PINNED_CONSTANTS {
            return known;
        }
        let slot = self.add(constant.dtype(), Holder::Pinned);
        self.constants.push((slot, constant));
        Some(slot)
    }

    /// Puts the pinned slots after the last frame. Gives the room of each slot, and where all of it ends.
    pub fn finish(mut self) -> (Vec<Room>, usize) {
        for slot in 0..self.rooms.len() {
            if self.holders[slot] == Holder::Pinned {
                self.make_room(slot);
            }
        }
        (self.rooms, self.top)
    }
}
