//! Transfers through pinned buffers.
//!
//! The bus is several times faster than one thread's `memcpy`. So a large transfer is cut into strips, each with a
//! thread and two buffers: one is filled or emptied while the other is on the bus.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use cudarc::driver::sys;
use nd_core::Result;
use nd_core::backend::Address;

use crate::driver::{Context, Event, Pinned, While, lock};

const BUFFER_BYTES: usize = 2 << 20;
const SMALLEST_STRIP: usize = 8 << 20;
const MOST_STRIPS: usize = 6;

/// Two buffers, each with the event after which the GPU is done with it.
struct Channel([(Pinned, Event); 2]);

#[derive(Default)]
pub(crate) struct Staging {
    idle: Mutex<Vec<Channel>>,
}

fn strip_bytes(bytes: usize) -> usize {
    let most = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_STRIPS);
    let strips = if bytes < 2 * SMALLEST_STRIP { 1 } else { (bytes / SMALLEST_STRIP).min(most()) };
    bytes.div_ceil(strips).next_multiple_of(BUFFER_BYTES)
}

impl Staging {
    /// Runs `copy` on each strip with a channel of its own, the first on this thread.
    fn in_parallel<S: Send>(
        &self,
        context: Context,
        mut strips: impl Iterator<Item = S>,
        copy: impl Fn(&Channel, S) -> Result<()> + Sync,
    ) -> Result<()> {
        let run = &|strip| {
            context.bind()?;
            let buffer = || -> Result<_> { Ok((context.allocate_pinned(BUFFER_BYTES)?, Event::new(context)?)) };
            let idle = lock(&self.idle).pop();
            let mut channel = idle.map_or_else(|| Ok(Channel([buffer()?, buffer()?])), Result::<_>::Ok)?;
            let outcome = copy(&channel, strip);
            // The next small upload then need not wait for this one.
            channel.0.reverse();
            lock(&self.idle).push(channel);
            outcome
        };
        let first = strips.next();
        std::thread::scope(|scope| {
            let helpers: Vec<_> = strips.map(|strip| scope.spawn(move || run(strip))).collect();
            first.map_or(Ok(()), run)?;
            helpers
                .into_iter()
                .try_for_each(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    /// # Safety
    /// The bytes at `to` lie in a live allocation.
    pub unsafe fn upload(&self, context: Context, to: Address, from: &[u8]) -> Result<()> {
        let strip = strip_bytes(from.len());
        self.in_parallel(context, from.chunks(strip).zip((to..).step_by(strip)), |channel, (from, to)| {
            for ((part, to), &(buffer, event)) in
                from.chunks(BUFFER_BYTES).zip((to..).step_by(BUFFER_BYTES)).zip(channel.0.iter().cycle())
            {
                event.wait()?;
                // SAFETY: the buffer is free and has room for the part.
                unsafe {
                    buffer.0.copy_from_nonoverlapping(part.as_ptr(), part.len());
                    sys::cuMemcpyHtoDAsync_v2(to, buffer.0.cast(), part.len(), context.stream())
                        .result()
                        .while_("uploading")?;
                }
                event.record()?;
            }
            Ok(())
        })
    }

    /// # Safety
    /// The bytes at `from` lie in a live allocation.
    pub unsafe fn download(&self, context: Context, to: &mut [MaybeUninit<u8>], from: Address) -> Result<()> {
        let strip = strip_bytes(to.len());
        self.in_parallel(context, to.chunks_mut(strip).zip((from..).step_by(strip)), |channel, (to, from)| {
            let bytes = to.len();
            let request = |part: usize| {
                let (start, (buffer, event)) = (part * BUFFER_BYTES, channel.0[part % 2]);
                if start >= bytes {
                    return Ok(());
                }
                let (from, len) = (from + start as Address, BUFFER_BYTES.min(bytes - start));
                // SAFETY: the buffer has room, and whatever used it last comes earlier in the stream or is over.
                unsafe { sys::cuMemcpyDtoHAsync_v2(buffer.0.cast(), from, len, context.stream()) }
                    .result()
                    .while_("downloading")?;
                event.record()
            };
            request(0)?;
            for (at, part) in to.chunks_mut(BUFFER_BYTES).enumerate() {
                request(at + 1)?;
                let (buffer, event) = channel.0[at % 2];
                event.wait()?;
                // SAFETY: the buffer now holds the part.
                unsafe { part.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(buffer.0, part.len()) };
            }
            Ok(())
        })
    }
}
