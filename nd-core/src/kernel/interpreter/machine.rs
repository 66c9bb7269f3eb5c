//! Running steps on one strip after another.

use std::cell::Cell;
use std::mem::MaybeUninit;

use super::access::{Elements, Store};
use super::masks::{Items, Level, Masks};
use super::register::Register;
use super::step::{Code, Slot, Step, View};
use crate::Faults;
use crate::ir::{Access, Memory};
use crate::kernel::{Column, MapKernel, Region, Tile};
use crate::lanes::Isa;

#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "it is reached through pointers")] [u8; 64]);

/// What a call works in. Nothing in it means anything to the next call.
#[derive(Default)]
struct Workspace {
    lines: Vec<MaybeUninit<CacheLine>>,
    registers: Vec<Register>,
    views: Vec<Region>,
    levels: Vec<Level>,
    /// Where each running subroutine returns to.
    returns: Vec<usize>,
}

thread_local! {
    /// A call takes it out, so one that interrupts another finds an empty one.
    static WORKSPACE: Cell<Workspace> = Cell::default();
}

/// A thread does not keep more working memory than this.
const MOST_KEPT_BYTES: usize = 16 << 20;

/// # Safety
/// As for [`Interpreter::run`](super::Interpreter::run).
pub(super) unsafe fn run(code: &Code, isa: Isa, tile: &Tile<'_>) -> Faults {
    let mut workspace = WORKSPACE.try_with(Cell::take).unwrap_or_default();
    // SAFETY: as the caller promises.
    let faults = unsafe { workspace.run(code, isa, tile) };
    if size_of_val(&workspace.lines[..]) <= MOST_KEPT_BYTES {
        _ = WORKSPACE.try_with(|kept| kept.set(workspace));
    }
    faults
}

/// A region of one axis.
fn row(start: *mut u8, item_stride: usize, len: usize, stride: usize) -> Region {
    Region { start, item_stride: item_stride as isize, axes: [(len, stride as isize); Memory::MAX_RANK] }
}

impl Workspace {
    unsafe fn run(&mut self, code: &Code, isa: Isa, tile: &Tile<'_>) -> Faults {
        let counts = (tile.outputs.len(), tile.inputs.len(), tile.regions.len());
        assert_eq!(counts, (code.outputs.len(), code.inputs.len(), code.memories.len()), "the tile does not fit");
        let lines = (code.item_bytes * code.strip).div_ceil(size_of::<CacheLine>());
        if self.lines.len() < lines {
            self.lines = Box::new_uninit_slice(lines).into_vec();
        }
        let base = self.lines.as_mut_ptr().cast::<u8>();
        let place = |offset: usize| base.wrapping_add(offset * code.strip);
        self.registers.clear();
        let registers =
            code.rooms.iter().map(|room| Register { start: place(room.offset), copies: 0, size: room.size });
        self.registers.extend(registers);
        self.views.resize(code.view_count, row(base, 0, 0, 0));

        let mut faults = Faults::NONE;
        // SAFETY: each register has room for a strip, in the lines or in the tile. The caller vouches for the rest.
        unsafe {
            for &(slot, constant) in &code.constants {
                self.registers[slot as usize].set(constant.bits());
            }
            for first in (0..tile.len).step_by(code.strip) {
                let len = code.strip.min(tile.len - first);
                self.attach(code, tile, first, len);
                let Self { registers, views, levels, returns, .. } = self;
                let (masks, locals) =
                    (Masks::new(levels, place(code.masks_offset), isa, len), place(code.locals_offset));
                faults = Strip { isa, len, registers, views, masks, locals, faults }.run(code, returns);
                for &slot in &code.outputs {
                    registers[slot as usize].spread(isa, len);
                }
            }
        }
        faults
    }

    /// Points the entry point's parameters and results at `len` items of the tile.
    unsafe fn attach(&mut self, code: &Code, tile: &Tile<'_>, first: usize, len: usize) {
        for (&slot, &column) in code.inputs.iter().zip(tile.inputs) {
            let register = &mut self.registers[slot as usize];
            // SAFETY: the register has room for a strip. No step writes an input.
            unsafe {
                match column {
                    Column::Each(start) => register.start = start.add(first * usize::from(register.size)).cast_mut(),
                    Column::Same(bits) if first == 0 => register.set(bits),
                    Column::Same(_) => {}
                    Column::Counting(start) => register.write(len, |item| start.wrapping_add((first + item) as u64)),
                }
            }
        }
        for (&slot, output) in code.outputs.iter().zip(tile.outputs) {
            let register = &mut self.registers[slot as usize];
            register.start = output.wrapping_add(first * usize::from(register.size));
        }
        for (&view, region) in code.memories.iter().zip(tile.regions) {
            let start = region.start.wrapping_offset(first as isize * region.item_stride);
            self.views[view as usize] = Region { start, ..*region };
        }
    }
}

/// The items that are being worked on.
///
/// Its unsafe methods need the steps of a valid program, in order, with the registers and views that those expect.
struct Strip<'a> {
    isa: Isa,
    len: usize,
    registers: &'a mut [Register],
    views: &'a mut [Region],
    masks: Masks<'a>,
    locals: *mut u8,
    /// With those of the strips before.
    faults: Faults,
}

impl Strip<'_> {
    unsafe fn run(mut self, code: &Code, returns: &mut Vec<usize>) -> Faults {
        let mut next = code.start;
        loop {
            let step = &code.steps[next];
            next += 1;
            // SAFETY: see the type.
            unsafe {
                match *step {
                    Step::If { condition, closer, has_else } => {
                        self.masks.enter_if(self.register(condition), closer, has_else);
                    }
                    Step::Else { closer } => self.masks.enter_else(closer),
                    Step::Enter { closer } => self.masks.enter(closer),
                    Step::Repeat { start } if self.masks.active().count > 0 && self.faults == Faults::NONE => {
                        next = start;
                    }
                    Step::Repeat { .. } | Step::End => self.masks.close(),
                    Step::Leave { up } => self.masks.leave(up),
                    Step::Call { start } => returns.push(std::mem::replace(&mut next, start)),
                    Step::Return => match returns.pop() {
                        Some(caller) => next = caller,
                        None => return self.faults,
                    },
                    _ => {
                        self.compute(step, code.strip);
                        continue;
                    }
                }
            }
            if self.masks.active().count == 0 {
                next = self.masks.level(0).closer;
            }
        }
    }

    /// Runs a step that does not change which items are active.
    #[inline(always)]
    unsafe fn compute(&mut self, step: &Step, longest: usize) {
        // SAFETY: see the type.
        unsafe {
            match *step {
                Step::Set { to, bits } => self.registers[to as usize].set(bits),
                Step::Apply { kernel, ref operands } => self.apply(kernel, operands),
                Step::Move { to, from, up, takes } => self.assign(to, from, up, takes),
                Step::Lookup { to, index, ref table } => {
                    let index = self.register(index);
                    self.registers[to as usize].look_up(table, index, self.len);
                }
                Step::Len { to, view, axis } => {
                    self.registers[to as usize].set(self.views[view as usize].axes[usize::from(axis)].0 as u64);
                }
                Step::Load { load, to, view, ref index } => {
                    let registers = self.index(index);
                    let elements = self.elements(view, &registers[..index.len()]);
                    self.faults |= load(&elements, &mut self.registers[to as usize]);
                }
                Step::Store { store, access, from, view, ref index } => {
                    let registers = self.index(index);
                    self.faults |= store(&self.elements(view, &registers[..index.len()]), access, self.register(from));
                }
                Step::Local { store, fill, view, offset, len, size } => {
                    // Items lie side by side, so that an index which they share names one contiguous run.
                    let size = usize::from(size);
                    self.views[view as usize] =
                        row(self.locals.add(offset * longest), size, len as usize, size * self.len);
                    self.fill_local(store, view, fill);
                }
                Step::Table { view, ref words, len, size } => {
                    self.views[view as usize] = row(words.as_ptr().cast_mut().cast(), 0, len, size.into());
                }
                Step::Bind { to, from } => self.views[to as usize] = self.views[from as usize],
                Step::Raise { condition, fault } => {
                    if self.masks.holding(self.register(condition)).count > 0 {
                        self.faults |= fault.into();
                    }
                }
                _ => unreachable!("the other steps are control flow"),
            }
        }
    }

    #[inline(always)]
    unsafe fn apply(&mut self, kernel: &MapKernel, operands: &[Slot]) {
        let is_uniform = operands[1..].iter().all(|&input| self.register(input).is_uniform());
        // Every instruction set gives the same bits, and this one need not pad a single element.
        let (isa, len) = if is_uniform { (Isa::Portable, 1) } else { (self.isa, self.len) };
        let fixes = kernel.takes_fixed_inputs() && len > MapKernel::MOST_LANES;
        let (mut starts, mut fixed) = ([std::ptr::null_mut(); 4], 0);
        self.registers[operands[0] as usize].copies = 0;
        // SAFETY: see the type. Each input has as many elements as the kernel reads.
        unsafe {
            for (at, &slot) in operands.iter().enumerate() {
                let register = &mut self.registers[slot as usize];
                register.spread(isa, if fixes { MapKernel::MOST_LANES } else { len });
                fixed |= u32::from(fixes && register.is_uniform()) << at;
                starts[at] = register.start;
            }
            kernel.run(isa, len, &starts[..operands.len()], fixed);
        }
        self.registers[operands[0] as usize].copies = is_uniform.into();
    }

    #[inline(always)]
    unsafe fn assign(&mut self, to: Slot, from: Slot, up: u32, takes: bool) {
        let active = self.masks.active();
        let [to, from] = self.registers.get_disjoint_mut([to as usize, from as usize]).expect("the slots differ");
        // SAFETY: see the type.
        unsafe {
            match active.mask {
                Some(mask) if active.count < self.masks.level(up).items.count => {
                    to.blend(self.isa, from, mask, self.len)
                }
                _ if takes => std::mem::swap(to, from),
                _ => to.copy(*from, self.len),
            }
        }
    }

    /// Stores the first element of every item, and doubles what is filled until all is.
    unsafe fn fill_local(&mut self, store: Store, view: View, fill: Slot) {
        let Region { start, axes: [(len, stride), ..], .. } = self.views[view as usize];
        let (mut filled, bytes, mut zero) = (stride as usize, len * stride as usize, 0u64);
        let index = [Register { start: (&raw mut zero).cast(), copies: 1, size: 8 }];
        let firsts = Elements { active: Items { count: self.len, mask: None }, ..self.elements(view, &index) };
        // SAFETY: see the type. The array has room for `bytes`.
        unsafe {
            store(&firsts, Access::Write, self.register(fill));
            while filled < bytes {
                start.add(filled).copy_from_nonoverlapping(start, filled.min(bytes - filled));
                filled *= 2;
            }
        }
    }

    #[inline(always)]
    fn register(&self, slot: Slot) -> Register {
        self.registers[slot as usize]
    }

    /// The registers of an index, and then some to be ignored.
    #[inline(always)]
    fn index(&self, slots: &[Slot]) -> [Register; Memory::MAX_RANK] {
        std::array::from_fn(|axis| self.register(slots[axis.min(slots.len() - 1)]))
    }

    #[inline(always)]
    fn elements<'i>(&self, view: View, index: &'i [Register]) -> Elements<'i> {
        Elements { isa: self.isa, len: self.len, active: self.masks.active(), region: self.views[view as usize], index }
    }
}
