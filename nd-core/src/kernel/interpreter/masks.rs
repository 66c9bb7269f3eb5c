//! Which items of a strip are in each open region.

use super::register::Register;
use super::step::LONGEST_STRIP;
use crate::lanes::Isa;

/// A level has room for its own mask, and for that of its `Else`.
pub(super) const BUFFERS_PER_LEVEL: usize = 2;

/// Some items of a strip.
#[derive(Clone, Copy)]
pub(super) struct Items {
    pub count: usize,
    /// A byte for each item of the strip, which is 1 for these and 0 for the others. All items, or none, need no mask.
    pub mask: Option<*const u8>,
}

impl Items {
    const NONE: Self = Self { count: 0, mask: None };

    /// Whether an item is among them, if any is.
    ///
    /// # Safety
    /// The item is in the strip.
    #[inline(always)]
    pub unsafe fn contains(&self, item: usize) -> bool {
        // SAFETY: as the caller promises.
        self.mask.is_none_or(|mask| unsafe { *mask.add(item) != 0 })
    }
}

/// An open region. It shares the mask of the one around it for as long as both have the same items.
#[derive(Clone, Copy)]
pub(super) struct Level {
    /// Those that entered and have not left.
    pub items: Items,
    /// Those that wait for the `Else`.
    waiting: Items,
    /// The step that closes it.
    pub closer: usize,
}

/// The open regions of the running functions. The first is the whole strip.
///
/// Every unsafe method needs a machine that has `isa`, and at `buffers` room for the levels that are open and one
/// more. A condition is a register of bools.
pub(super) struct Masks<'a> {
    levels: &'a mut Vec<Level>,
    buffers: *mut u8,
    isa: Isa,
    len: usize,
}

impl<'a> Masks<'a> {
    pub fn new(levels: &'a mut Vec<Level>, buffers: *mut u8, isa: Isa, len: usize) -> Self {
        levels.clear();
        levels.push(Level { items: Items { count: len, mask: None }, waiting: Items::NONE, closer: usize::MAX });
        Self { levels, buffers, isa, len }
    }

    /// The region that lies `up` levels out from the innermost.
    #[inline]
    pub fn level(&self, up: u32) -> &Level {
        &self.levels[self.levels.len() - 1 - up as usize]
    }

    #[inline]
    pub fn active(&self) -> Items {
        self.level(0).items
    }

    #[inline]
    pub fn enter(&mut self, closer: usize) {
        self.levels.push(Level { items: self.active(), waiting: Items::NONE, closer });
    }

    /// Opens a region for the active items whose condition holds.
    #[inline]
    pub unsafe fn enter_if(&mut self, condition: Register, closer: usize, has_else: bool) {
        // SAFETY: see the type.
        let (active, items) = (self.active(), unsafe { self.holding(condition) });
        let waiting = match items.count {
            0 => active,
            count if count == active.count || !has_else => Items::NONE,
            // The condition may be assigned before the `Else` is reached.
            // SAFETY: see the type.
            _ => unsafe { self.narrow(self.buffer(self.levels.len(), 1), active, condition.start, false) },
        };
        self.levels.push(Level { items, waiting, closer });
    }

    #[inline]
    pub fn enter_else(&mut self, closer: usize) {
        let level = self.levels.last_mut().expect("a region is open");
        *level = Level { items: level.waiting, waiting: Items::NONE, closer };
    }

    #[inline]
    pub fn close(&mut self) {
        self.levels.pop();
    }

    /// Takes the active items out of their region, and out of the `up` around it.
    #[inline]
    pub unsafe fn leave(&mut self, up: u32) {
        let leaving = self.active();
        for depth in self.levels.len() - 1 - up as usize..self.levels.len() {
            let items = self.levels[depth].items;
            self.levels[depth].items = match leaving.mask {
                // SAFETY: see the type. A level that has more items than are leaving does not own their mask.
                Some(mask) if items.count > leaving.count => unsafe {
                    self.narrow(self.buffer(depth, 0), items, mask, false)
                },
                _ => Items::NONE,
            };
        }
    }

    /// The active items whose condition holds. Their mask may lie in the next level's buffer.
    #[inline]
    pub unsafe fn holding(&self, condition: Register) -> Items {
        let active = self.active();
        // SAFETY: see the type.
        unsafe {
            if condition.is_uniform() {
                return if condition.element(0) { active } else { Items::NONE };
            }
            let items = self.narrow(self.buffer(self.levels.len(), 0), active, condition.start, true);
            if items.count == active.count { active } else { items }
        }
    }

    /// The whole strip, at depth 0, has no buffers.
    fn buffer(&self, depth: usize, which: usize) -> *mut u8 {
        self.buffers.wrapping_add(((depth - 1) * BUFFERS_PER_LEVEL + which) * self.len)
    }

    /// Those of the items whose bool in `flags` is `wanted`. Their mask is put at `to`, where the old one may be.
    unsafe fn narrow(&self, to: *mut u8, items: Items, flags: *const u8, wanted: bool) -> Items {
        const { assert!(LONGEST_STRIP <= u16::MAX as usize) };

        #[inline(always)]
        unsafe fn sweep(to: *mut u8, len: usize, is_kept: impl Fn(usize) -> u8) -> u16 {
            let mut count = 0u16;
            for item in 0..len {
                let is_kept = is_kept(item);
                // SAFETY: the buffer has a byte for each item.
                unsafe { to.add(item).write(is_kept) };
                count = count.wrapping_add(is_kept.into());
            }
            count
        }

        let (len, flip) = (self.len, u8::from(!wanted));
        // SAFETY: the masks and the flags have a byte for each item.
        let count = unsafe {
            self.isa.enter(inlined!(move || match items.mask {
                None => sweep(to, len, inlined!(|item| *flags.add(item) ^ flip)),
                // Apart, because the compiler's vector loop for two pointers stands aside if they overlap.
                Some(mask) if mask == to => sweep(to, len, inlined!(|item| *to.add(item) & (*flags.add(item) ^ flip))),
                Some(mask) => sweep(to, len, inlined!(|item| *mask.add(item) & (*flags.add(item) ^ flip))),
            }))
        };
        Items { count: count.into(), mask: Some(to) }
    }
}
